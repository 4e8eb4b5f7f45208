"""Turns the frameworks' own dialects into source programs, with the frameworks' own MLIR libraries."""
