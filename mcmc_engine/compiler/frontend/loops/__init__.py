"""Captures Python's loops: their bodies are run once, on a symbolic counter, and not once for each pass."""
