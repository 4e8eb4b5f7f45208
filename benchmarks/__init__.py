"""`make bench`: our kernels beside cuBLAS and Triton, or without a GPU what can be counted and timed on a CPU."""
