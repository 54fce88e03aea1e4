"""One record for each family of distributions, and the `logpdf`, `rng` and SciPy rules that come from them."""

from mcmc_engine.distributions import scipy_rules

__all__ = ["scipy_rules"]  # Importing it registers them with the compiler.
