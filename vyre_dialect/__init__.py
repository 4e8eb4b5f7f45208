"""A tensor-core compiler on xDSL."""
