"""From PTX text to a list of ops."""
