"""Global and shared memory, and the checks on accesses to them."""
