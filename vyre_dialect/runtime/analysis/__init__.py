"""Judges a program's values and its machine code."""
