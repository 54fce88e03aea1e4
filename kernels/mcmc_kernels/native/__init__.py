"""All that the kernels know of Numba's internals: its memory layout, calling convention, code generation and cache."""
