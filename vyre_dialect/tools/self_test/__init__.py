"""vyre-info self-test: tries each feature that the compiler relies on, from a copy to whole kernels."""
