"""The hot core: Numba kernels over arrays. Nothing here imports mcmc_engine."""
