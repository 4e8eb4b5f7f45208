"""Instructions for scalar arithmetic."""
