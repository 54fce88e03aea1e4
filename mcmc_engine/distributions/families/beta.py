"""The beta distribution."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import positive, probability
from mcmc_engine.distributions.large import is_near, is_spread_share, log_binomial_near_mode, log_mean_ratio, may_exceed
from mcmc_engine.distributions.operations import betaln, where, xlog1py, xlogy
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import UNIT_INTERVAL
from mcmc_engine.distributions.tails import beta_tails
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.random.blocks import fill_beta
from mcmc_kernels.random.continuous import draw_beta


def beta(x: Numbers, a: Numbers, b: Numbers) -> Numbers:
    """Beta with mean `a / (a + b)`."""
    x, outside = probability(x)
    a, invalid_a = positive(a)
    b, invalid_b = positive(b)
    invalid = invalid_a + invalid_b
    constant = -betaln(a, b)
    left, right = x, x
    if may_exceed(a) and may_exceed(b) and not is_spread_share(x, a, b):
        excess = b * x - a * (1 - x)
        near = is_near(where(a < b, a, b), excess)
        series = log_binomial_near_mode(a, b, excess) - log_mean_ratio(a, excess) - log_mean_ratio(b, -excess)
        series = series + np.log(a + b)
        constant = where(near, series, constant)
        left, right = where(near, 1.0, x), where(near, 0.0, x)  # The series holds both powers already.
    powers = xlogy(where(invalid < 0, 0.0, a - 1), left) + xlog1py(where(invalid < 0, 0.0, b - 1), -right)
    return powers + outside + (constant + invalid)


def _draw_beta(rng: Generator, a: ArrayLike, b: ArrayLike, size: Size = None) -> Draws:
    return each(draw_beta, size, rng.stream, a, b)


def _log_tails(x: Numbers, a: Numbers, b: Numbers) -> Tails:
    return beta_tails(a, b, x, 1 - x)


BETA = Family(
    beta,
    _draw_beta,
    UNIT_INTERVAL,
    log_tails=_log_tails,
    scipy=[ScipyName("beta", lambda a, b: {"a": a, "b": b}, fill=fill_beta)],
)
