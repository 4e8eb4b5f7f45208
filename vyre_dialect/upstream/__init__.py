"""Reads and prints MLIR as upstream's tools do, supplying the ops and syntax that xDSL lacks."""
