"""Interpolation on nodes. `rules/interpolation.py` attaches it to NumPy's function and SciPy's objects."""
