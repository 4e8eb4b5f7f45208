"""One call of a program: its arguments, and its host code."""
