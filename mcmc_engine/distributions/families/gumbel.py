"""The Gumbel distribution of a maximum."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import (
    finite,
    standardise,
)
from mcmc_engine.distributions.operations import (
    where,
)
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import REAL_LINE
from mcmc_engine.distributions.tails import log_complement
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.random.continuous import draw_gumbel


def gumbel(x: Numbers, loc: Numbers, scale: Numbers) -> Numbers:
    """Gumbel, with distribution function `exp(-exp(-(x - loc) / scale))`. Its long tail is on the right."""
    z, log_jacobian = standardise(x, loc, scale)
    z, outside = finite(z)
    return log_jacobian - z - np.exp(-z) + outside


def _draw_gumbel(rng: Generator, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Draws:
    return each(draw_gumbel, size, rng.stream, loc, scale)


def _log_tails(x: Numbers, loc: Numbers, scale: Numbers) -> Tails:
    z = (x - loc) / scale
    lower = -np.exp(-z)
    return lower, where(z > 40, -z, where(z < -7, 0.0, log_complement(lower)))


GUMBEL = Family(
    gumbel,
    _draw_gumbel,
    REAL_LINE,
    log_tails=_log_tails,
    scipy=[ScipyName("gumbel_r", lambda loc, scale: {"loc": loc, "scale": scale})],
)
