"""The Pareto distribution."""

import math
from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import (
    penalty,
    positive,
)
from mcmc_engine.distributions.large import is_spread, log_ratio, may_exceed
from mcmc_engine.distributions.operations import (
    log1p_ratio,
)
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.tails import log_complement
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.jit import kernel
from mcmc_kernels.random.continuous import HUGE, draw_pareto, is_positive
from mcmc_kernels.random.stream import Stream, exponential


def pareto(x: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
    """Pareto from `scale` up, with survival function `(scale / x)**shape`."""
    shape, invalid_shape = positive(shape)
    scale, invalid_scale = positive(scale)
    too_small = penalty(x < scale)
    x, outside = positive(x)
    if may_exceed(shape) and not is_spread(x, shape, scale):
        log_score = log_ratio(x, scale, shape)
    else:
        log_score = np.log(x) - np.log(scale)
    constant = np.log(shape) - np.log(scale) + invalid_shape + invalid_scale
    return constant - (shape + 1) * log_score + outside + too_small


@kernel
def _pareto_variate(stream: Stream, shape: float, scale: float) -> float:
    if not (is_positive(shape) and is_positive(scale)):
        raise ValueError("rng.pareto needs a positive, finite shape and scale")
    return min(scale * math.exp(exponential(stream) / shape), HUGE)


def _draw_pareto(
    rng: Generator,
    a: ArrayLike | None = None,
    size: Size = None,
    shape: ArrayLike | None = None,
    scale: ArrayLike | None = None,
) -> Draws:
    """With `shape=` and `scale=`, the family of `logpdf`. With `a`, NumPy's Lomax distribution, which starts at 0."""
    if shape is None and scale is None:
        if a is not None:
            return each(draw_pareto, size, rng.stream, a)
    elif a is None and shape is not None and scale is not None:
        return each(_pareto_variate, size, rng.stream, shape, scale)
    raise ValueError("rng.pareto takes either NumPy's a, which starts at 0, or logpdf's keywords shape= and scale=")


def _log_tails(x: Numbers, shape: Numbers, scale: Numbers) -> Tails:
    upper = -shape * log1p_ratio(x - scale, scale)
    return log_complement(upper), upper


PARETO = Family(
    pareto,
    _draw_pareto,
    VariateSupport("real", itemgetter("scale")),
    log_tails=_log_tails,
    scipy=[ScipyName("pareto", lambda b, scale: {"shape": b, "scale": scale}, standardises=True)],
)
