"""Runs a function on symbolic arrays, and records what it does as a graph."""
