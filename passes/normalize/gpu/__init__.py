"""Kernels and warp-level ops."""
