"""Where users find the class of the `rng` that their functions get."""

from mcmc_engine.distributions.rng import Rng

__all__ = ["Rng"]
