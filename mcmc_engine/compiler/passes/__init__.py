"""Analyses and rewritings of a graph: factors and rows, folding, gradient and batching."""
