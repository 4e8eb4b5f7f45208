"""Ranges of values, and the types and groupings that they allow."""
