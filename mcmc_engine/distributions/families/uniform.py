"""The uniform distribution on an interval."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import penalty, positive
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import BETWEEN_LOW_AND_HIGH
from mcmc_engine.distributions.tails import from_the_smaller
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.random.continuous import draw_uniform
from mcmc_kernels.random.stream import fill_open_uniform


def uniform(x: Numbers, low: Numbers, high: Numbers) -> Numbers:
    """Uniform on [`low`, `high`]."""
    width, invalid = positive(where(low >= high, 0.0, high - low))
    return where(np.isnan(x), np.nan, penalty((x < low) | (x > high))) + (invalid - np.log(width))


def _draw_uniform(rng: Generator, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Draws:
    return each(draw_uniform, size, rng.stream, low, high)


def _tails(x: Numbers, low: Numbers, high: Numbers) -> Tails:
    return (x - low) / (high - low), (high - x) / (high - low)


def _log_tails(x: Numbers, low: Numbers, high: Numbers) -> Tails:
    return from_the_smaller(*map(np.log, _tails(x, low, high)))


UNIFORM = Family(
    uniform,
    _draw_uniform,
    BETWEEN_LOW_AND_HIGH,
    log_tails=_log_tails,
    tails=_tails,
    scipy=[
        ScipyName(
            "uniform", lambda loc, scale: {"low": loc, "high": loc + scale}, standardises=True, fill=fill_open_uniform
        )
    ],
)
