"""Merges statements on the same cells, and moves producers into their readers."""
