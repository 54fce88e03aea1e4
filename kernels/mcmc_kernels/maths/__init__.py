"""Scalar functions and small dense linear algebra, for kernels and generated code."""
