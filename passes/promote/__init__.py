"""Loops to contractions, and four FMAs to one MMA."""
