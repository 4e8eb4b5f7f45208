"""vyre-distribute: turns a block's program into a thread's."""
