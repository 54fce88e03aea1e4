"""Compiled MCMC for log-densities written in plain NumPy."""

import mcmc_kernels  # noqa: F401  First, since it checks that Numba is one that the rest can use.
from mcmc_engine.analysis.benchmark import benchmark
from mcmc_engine.analysis.calibration import calibrate
from mcmc_engine.analysis.check_gibbs import check_gibbs
from mcmc_engine.analysis.kfold import kfold
from mcmc_engine.analysis.optimize import optimize
from mcmc_engine.analysis.pointwise import log_likelihood
from mcmc_engine.analysis.predict import predict
from mcmc_engine.analysis.prior import sample_prior
from mcmc_engine.api import sample, sample_many
from mcmc_engine.compiler.scan import scan
from mcmc_engine.compiler.solvers.black_box import with_pullback
from mcmc_engine.distributions import logcdf, logpdf, logsf
from mcmc_engine.errors import ConvergenceWarning, ModelError, PerformanceWarning, StoreError
from mcmc_engine.methods.evolution import DifferentialEvolution
from mcmc_engine.methods.gibbs import Gibbs
from mcmc_engine.methods.metropolis import Metropolis
from mcmc_engine.methods.nuts import NUTS
from mcmc_engine.methods.slice import Slice
from mcmc_engine.methods.tempering import Tempering
from mcmc_engine.model.model import Model
from mcmc_engine.model.supports import (
    CholeskyCorr,
    Covariance,
    Integer,
    Interval,
    Ordered,
    Periodic,
    Positive,
    Real,
    Simplex,
    ZeroSum,
)
from mcmc_engine.store.reader import open_trace

__all__ = [
    "NUTS",
    "CholeskyCorr",
    "ConvergenceWarning",
    "Covariance",
    "DifferentialEvolution",
    "Gibbs",
    "Integer",
    "Interval",
    "Metropolis",
    "Model",
    "ModelError",
    "Ordered",
    "PerformanceWarning",
    "Periodic",
    "Positive",
    "Real",
    "Simplex",
    "Slice",
    "StoreError",
    "Tempering",
    "ZeroSum",
    "benchmark",
    "calibrate",
    "check_gibbs",
    "kfold",
    "log_likelihood",
    "logcdf",
    "logpdf",
    "logsf",
    "open_trace",
    "optimize",
    "predict",
    "sample",
    "sample_many",
    "sample_prior",
    "scan",
    "with_pullback",
]
