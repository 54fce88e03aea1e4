"""The second route: Numba compiles the function as it is written, with passes that keep Python's meaning."""
