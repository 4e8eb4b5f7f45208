"""From a source to a compiled program, through the cache."""
