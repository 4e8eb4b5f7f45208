"""Loops, branches, calls and assertions."""
