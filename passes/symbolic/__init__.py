"""Index arithmetic as polynomials: reading it from IR, reasoning about it, and building it."""
