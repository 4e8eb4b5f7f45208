"""Ways in for those who have no MLIR at hand. Each writes a source program with locations, and calls `compile`."""
