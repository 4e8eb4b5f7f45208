"""The vyre and ptx dialects."""
