"""Reads regions that run for each cell: what they load and store, how widely, and whether TMA could."""
