"""From a graph, or a function that Numba or Python runs, to a routine."""
