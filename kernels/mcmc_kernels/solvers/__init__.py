"""Solvers of differential equations, integrals and roots. Each calls the function that it works on as a routine."""
