"""Loops of multiply-adds to contractions, and the four-FMA idiom to an MMA."""
