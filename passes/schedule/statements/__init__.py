"""Reads a `vyre.map`, and decides which kernels it becomes and what their tiles are."""
