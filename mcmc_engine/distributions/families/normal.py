"""The normal distribution, and its positive half."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import standardise
from mcmc_engine.distributions.operations import erf, erfc, log_ndtr, where
from mcmc_engine.distributions.rng_calls import each, first_given
from mcmc_engine.distributions.support import POSITIVE, REAL_LINE
from mcmc_engine.distributions.tails import LOG_HALF, from_one_tail
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.blocks import fill_half_normal
from mcmc_kernels.random.continuous import draw_normal
from mcmc_kernels.random.stream import fill_normal


@shared
def normal(x: Numbers, mu: Numbers, sigma: Numbers) -> Numbers:
    """Normal with mean `mu` and standard deviation `sigma`."""
    z, log_jacobian = standardise(x, mu, sigma)
    return -0.5 * (z * z) + (log_jacobian - LOG_SQRT_2PI)


def _draw_normal(
    rng: Generator,
    loc: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    size: Size = None,
    mu: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
) -> Draws:
    """`loc` and `scale` are NumPy's names for `mu` and `sigma`, which are 0 and 1 by default."""
    if (loc is not None and mu is not None) or (scale is not None and sigma is not None):
        raise ValueError("rng.normal takes either NumPy's (loc, scale) or logpdf's keywords mu= and sigma=")
    return each(draw_normal, size, rng.stream, first_given(loc, mu, 0.0), first_given(scale, sigma, 1.0))


def _log_tails(x: Numbers, mu: Numbers, sigma: Numbers) -> Tails:
    z = (x - mu) / sigma
    return log_ndtr(z), log_ndtr(-z)


def _tails(x: Numbers, mu: Numbers, sigma: Numbers) -> Tails:
    z = (x - mu) / sigma * math.sqrt(0.5)
    return 0.5 * erfc(-z), 0.5 * erfc(z)


NORMAL = Family(
    normal,
    _draw_normal,
    REAL_LINE,
    log_tails=_log_tails,
    tails=_tails,
    centre="mu",
    scipy=[ScipyName("norm", lambda loc, scale: {"mu": loc, "sigma": scale}, fill=fill_normal)],
)


def half_normal(x: Numbers, scale: Numbers) -> Numbers:
    return normal(x, 0.0, scale) + where(x < 0, -np.inf, math.log(2))


def _draw_half_normal(rng: Generator, scale: ArrayLike, size: Size = None) -> Draws:
    return abs(_draw_normal(rng, 0.0, scale, size))


def _log_tails_of_half(x: Numbers, scale: Numbers) -> Tails:
    z = x / scale
    return from_one_tail(where(z > 1, log_ndtr(-z) - LOG_HALF, np.log(erf(z * math.sqrt(0.5)))), z > 1)


HALF_NORMAL = Family(
    half_normal,
    _draw_half_normal,
    POSITIVE,
    log_tails=_log_tails_of_half,
    scipy=[ScipyName("halfnorm", lambda scale: {"scale": scale}, fill=fill_half_normal)],
    is_public=False,
)
