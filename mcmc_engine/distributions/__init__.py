"""One record for each family of distributions, and the `logpdf` and `rng` that come from them."""

from mcmc_engine.distributions import scipy_stats

__all__ = ["scipy_stats"]  # Importing it registers its rules with the compiler.
