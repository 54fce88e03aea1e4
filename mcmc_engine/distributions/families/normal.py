"""The normal distribution, and its positive half."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import standardise
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import POSITIVE, REAL_LINE
from mcmc_engine.distributions.values import Draws, Numbers, Size
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.blocks import fill_half_normal
from mcmc_kernels.random.continuous import draw_normal
from mcmc_kernels.random.stream import fill_normal


def normal(x: Numbers, mu: Numbers, sigma: Numbers) -> Numbers:
    """Normal with mean `mu` and standard deviation `sigma`."""
    z, log_jacobian = standardise(x, mu, sigma)
    return -0.5 * (z * z) + (log_jacobian - LOG_SQRT_2PI)


def _draw_normal(rng: Generator, mu: ArrayLike, sigma: ArrayLike, size: Size = None) -> Draws:
    return each(draw_normal, size, rng.stream, mu, sigma)


NORMAL = Family(
    normal,
    _draw_normal,
    REAL_LINE,
    scipy=[ScipyName("norm", lambda loc, scale: {"mu": loc, "sigma": scale}, fill=fill_normal)],
)


def half_normal(x: Numbers, scale: Numbers) -> Numbers:
    return normal(x, 0.0, scale) + where(x < 0, -np.inf, math.log(2))


def _draw_half_normal(rng: Generator, scale: ArrayLike, size: Size = None) -> Draws:
    return abs(_draw_normal(rng, 0.0, scale, size))


HALF_NORMAL = Family(
    half_normal,
    _draw_half_normal,
    POSITIVE,
    scipy=[ScipyName("halfnorm", lambda scale: {"scale": scale}, fill=fill_half_normal)],
    is_public=False,
)
