"""Finds, names and shares kernels."""
