"""The Laplace distribution."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import standardise
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import REAL_LINE
from mcmc_engine.distributions.tails import LOG_HALF, symmetric
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.random.blocks import fill_laplace
from mcmc_kernels.random.continuous import draw_laplace


def laplace(x: Numbers, loc: Numbers, scale: Numbers) -> Numbers:
    """Laplace (double exponential), with variance `2 * scale**2`."""
    z, log_jacobian = standardise(x, loc, scale)
    return (log_jacobian - np.log(2.0)) - np.abs(z)


def _draw_laplace(rng: Generator, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Draws:
    return each(draw_laplace, size, rng.stream, loc, scale)


def _log_tails(x: Numbers, loc: Numbers, scale: Numbers) -> Tails:
    return symmetric((x - loc) / scale, lambda distance: LOG_HALF - distance)


LAPLACE = Family(
    laplace,
    _draw_laplace,
    REAL_LINE,
    log_tails=_log_tails,
    centre="loc",
    scipy=[ScipyName("laplace", lambda loc, scale: {"loc": loc, "scale": scale}, fill=fill_laplace)],
)
