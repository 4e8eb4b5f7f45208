"""Reads and prints MLIR text."""
