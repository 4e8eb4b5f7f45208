"""Puts statements that work on the same rows into one kernel."""
