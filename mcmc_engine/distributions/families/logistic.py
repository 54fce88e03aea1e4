"""The logistic distribution."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import standardise
from mcmc_engine.distributions.operations import expit, softplus
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import REAL_LINE
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.random.blocks import fill_logistic
from mcmc_kernels.random.continuous import draw_logistic


def logistic(x: Numbers, loc: Numbers, scale: Numbers) -> Numbers:
    """Logistic, with distribution function `expit((x - loc) / scale)`."""
    z, log_jacobian = standardise(x, loc, scale)
    return log_jacobian - np.abs(z) - 2 * softplus(-np.abs(z))


def _draw_logistic(rng: Generator, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Draws:
    return each(draw_logistic, size, rng.stream, loc, scale)


def _log_tails(x: Numbers, loc: Numbers, scale: Numbers) -> Tails:
    z = (x - loc) / scale
    return -softplus(-z), -softplus(z)


def _tails(x: Numbers, loc: Numbers, scale: Numbers) -> Tails:
    z = (x - loc) / scale
    return expit(z), expit(-z)


LOGISTIC = Family(
    logistic,
    _draw_logistic,
    REAL_LINE,
    log_tails=_log_tails,
    tails=_tails,
    centre="loc",
    scipy=[ScipyName("logistic", lambda loc, scale: {"loc": loc, "scale": scale}, fill=fill_logistic)],
)
