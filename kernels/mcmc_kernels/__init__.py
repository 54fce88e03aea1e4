"""The hot core: Numba kernels over arrays. Nothing here imports mcmc_engine."""

from mcmc_kernels.native.requirements import check_installation

check_installation()
