"""Instructions for control flow, memory, vectors and warp-level ops."""
