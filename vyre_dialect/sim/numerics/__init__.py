"""Types, rounding, and the arithmetic of tensor cores."""
