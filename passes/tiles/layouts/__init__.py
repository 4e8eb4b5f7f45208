"""vyre-assign-layouts: says which thread holds which cell."""
