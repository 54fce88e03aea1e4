"""The bootstrap, the Bayesian bootstrap and the jackknife."""

from mcmc_engine.resampling.bayesian import bayesian_bootstrap
from mcmc_engine.resampling.intervals import ConfidenceInterval
from mcmc_engine.resampling.methods import bootstrap, jackknife
from mcmc_engine.resampling.results import BootstrapResult, JackknifeResult

__all__ = ["BootstrapResult", "ConfidenceInterval", "JackknifeResult", "bayesian_bootstrap", "bootstrap", "jackknife"]
