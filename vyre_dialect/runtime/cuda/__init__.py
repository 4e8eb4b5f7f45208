"""NVIDIA cards, through the driver."""
