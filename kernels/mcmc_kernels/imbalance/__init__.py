"""Kernels for imbalanced data: the exact neighbour search, and the rows made from its results."""
