"""Tensors and vectors, which are values, become buffers, loops and scalars."""
