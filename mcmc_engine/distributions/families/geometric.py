"""The geometric distribution, which counts from 1."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import (
    LARGEST_COUNT,
    count,
    guard,
)
from mcmc_engine.distributions.operations import (
    xlog1py,
)
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.tails import log_complement
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.random.counts import draw_geometric


def geometric(k: Numbers, p: Numbers) -> Numbers:
    """The trials up to and including the first success, each with probability `p`."""
    whole, outside = count(k, LARGEST_COUNT)
    failures, too_few = guard(whole - 1, whole < 1, 0.0)
    p, invalid = guard(p, (p <= 0) | (p > 1), 0.5)
    return xlog1py(failures, -p) + (np.log(p) + invalid) + (outside + too_few)


def _draw_geometric(rng: Generator, p: ArrayLike, size: Size = None) -> Draws:
    """The trials up to and including the first success."""
    return each(draw_geometric, size, rng.stream, p)


def _log_tails(k: Numbers, p: Numbers) -> Tails:
    upper = k * np.log1p(-p)
    return log_complement(upper), upper


GEOMETRIC = Family(
    geometric,
    _draw_geometric,
    VariateSupport("integer", 1.0),
    log_tails=_log_tails,
    scipy=[ScipyName("geom", lambda p: {"p": p}, valid=lambda p: (p > 0) & (p <= 1))],
)
