"""Upstream MLIR ops and syntax that xDSL lacks."""
