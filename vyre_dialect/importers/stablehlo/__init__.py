"""StableHLO, as JAX prints it. jaxlib is untyped here, since type checks also run where it is absent."""
