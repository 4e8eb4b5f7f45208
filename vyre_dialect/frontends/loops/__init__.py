"""`jit`: plain Python loops over arrays, read from their source."""
