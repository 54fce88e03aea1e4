"""One record for each family of distributions, and the `logpdf`, `logcdf`, `logsf`, `rng` and SciPy rules from them."""

from mcmc_engine.distributions import scipy_rules

__all__ = ["scipy_rules"]  # Importing it registers them with the compiler.
