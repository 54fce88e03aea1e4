"""The Voigt profile."""

from mcmc_engine.compiler.graph.linked import from_kernel, from_scipy
from mcmc_kernels.maths.voigt import voigt_slope_in_gamma, voigt_slope_in_sigma, voigt_slope_in_x

_SLOPES = [from_kernel(kernel) for kernel in (voigt_slope_in_x, voigt_slope_in_sigma, voigt_slope_in_gamma)]

voigt_profile = from_scipy("voigt_profile", 3, lambda y, *arguments: tuple(slope(*arguments) for slope in _SLOPES))
