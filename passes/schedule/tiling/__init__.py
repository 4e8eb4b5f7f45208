"""Writes a contraction as programs on tiles. It knows loops, tile sizes and edges, and no instruction."""
