"""What runs a launch, other than an NVIDIA card."""
