"""Importance and rejection sampling of a `Model`, on its unconstrained scale."""
