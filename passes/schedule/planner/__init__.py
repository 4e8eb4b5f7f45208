"""Chooses a schedule for a contraction."""
