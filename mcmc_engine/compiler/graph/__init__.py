"""Nodes, one `Primitive` for each operation, and evaluation in NumPy."""
