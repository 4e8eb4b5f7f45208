"""Programs that print."""
