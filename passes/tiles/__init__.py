"""The tile level: layout assignment, pipelining and distribution, which serve every kernel on tiles."""
