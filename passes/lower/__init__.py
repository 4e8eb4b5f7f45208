"""Kernels to the ptx dialect."""
