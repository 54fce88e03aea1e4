"""Finds where a density's mass is, before the chains start."""
