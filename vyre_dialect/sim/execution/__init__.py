"""Runs ops on a batch of threads."""
