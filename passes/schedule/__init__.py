"""Contractions and loops to kernels."""
