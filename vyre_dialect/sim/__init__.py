"""The PTX simulator."""
