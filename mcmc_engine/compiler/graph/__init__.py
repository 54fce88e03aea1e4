"""Nodes, one `Primitive` for each operation, and evaluation in NumPy.

A function that builds a node does at once whatever depends on data alone, and drops what changes nothing.
"""
