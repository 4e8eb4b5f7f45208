"""Finds chains: a product whose sums become the weights of a second product, as in attention."""
