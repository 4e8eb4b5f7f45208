"""Source dialects to one normal form of loops."""
