"""Barriers, commit groups, and which access happens before which."""
