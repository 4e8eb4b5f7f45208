"""Builds the kernels that a schedule describes."""
