"""The bootstrap and the jackknife."""

from mcmc_engine.resampling.intervals import ConfidenceInterval
from mcmc_engine.resampling.methods import BootstrapResult, JackknifeResult, bootstrap, jackknife

__all__ = ["BootstrapResult", "ConfidenceInterval", "JackknifeResult", "bootstrap", "jackknife"]
