"""The successes in trials whose common probability is beta."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.graph.elementwise import Derivative
from mcmc_engine.compiler.graph.linked import from_kernel
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import (
    LARGEST_COUNT,
    count,
    positive,
)
from mcmc_engine.distributions.large import log_poisson_gain
from mcmc_engine.distributions.operations import (
    on_arrays,
    stirling,
    where,
)
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import UP_TO_N
from mcmc_engine.distributions.tails import from_the_smaller
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails, Truths
from mcmc_kernels.maths import tail_sums
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.compound_counts import draw_beta_binomial


@shared
def _rest_of_log_beta(a: Numbers, b: Numbers) -> Numbers:
    """`betaln(a, b)` without `a * log(a / (a + b)) + b * log(b / (a + b))`, which is its large part."""
    return LOG_SQRT_2PI - 0.5 * (np.log(a) + np.log(b) - np.log(a + b)) + (stirling(a) + stirling(b) - stirling(a + b))


@shared
def beta_binomial(k: Numbers, n: Numbers, a: Numbers, b: Numbers) -> Numbers:
    """The successes in `n` trials, whose common probability is beta(`a`, `b`)."""
    n, invalid_n = count(n, LARGEST_COUNT)
    k, outside = count(k, n)
    a, invalid_a = positive(a)
    b, invalid_b = positive(b)
    failures, total = n - k, n + (a + b)
    # The large parts of the three beta functions make up the deviance of the table [[k, failures], [a, b]] from
    # independence. Its four terms have one sign, so no size of count or shape makes them cancel.
    excess = failures * (a / total) - k * (b / total)
    log_p, log_q = np.log(k + a) - np.log(total), np.log(failures + b) - np.log(total)
    log_n, log_weight = np.log(where(n == 0, 1.0, n)), np.log(a + b)
    of_counts = log_poisson_gain(k, excess, log_n + log_p) + log_poisson_gain(failures, -excess, log_n + log_q)
    of_shapes = log_poisson_gain(a, -excess, log_weight + log_p) + log_poisson_gain(b, excess, log_weight + log_q)
    ways = where((k == 0) | (k == n), 0.0, log_n - np.log(k) - np.log(failures) - _rest_of_log_beta(k, failures))
    rest = _rest_of_log_beta(k + a, failures + b) - _rest_of_log_beta(a, b)
    return of_counts + of_shapes + rest + (ways + outside + invalid_n) + (invalid_a + invalid_b)


def _draw_beta_binomial(rng: Generator, n: ArrayLike, a: ArrayLike, b: ArrayLike, size: Size = None) -> Draws:
    return each(draw_beta_binomial, size, rng.stream, n, a, b)


_slope_of_log_sum = from_kernel(tail_sums.log_beta_binomial_sum_slope)


def _derivatives_of_log_sum(result: Node, k: Node, n: Node, a: Node, b: Node) -> tuple[Derivative, ...]:
    return 0.0, 0.0, _slope_of_log_sum(k, n, a, b, 0), _slope_of_log_sum(k, n, a, b, 1)


_log_sum = on_arrays(from_kernel(tail_sums.log_beta_binomial_sum, _derivatives_of_log_sum))


def _log_tails(k: Numbers, n: Numbers, a: Numbers, b: Numbers) -> Tails:
    def log_at_most(most: Numbers, own: Numbers, other: Numbers) -> Numbers:
        return beta_binomial(most, n, own, other) + _log_sum(most, n, own, other)

    return from_the_smaller(log_at_most(k, a, b), log_at_most(n - k - 1, b, a))


def _is_valid_betabinom(n: Numbers, a: Numbers, b: Numbers) -> Truths:
    return (n >= 0) & (n == np.floor(n)) & (a > 0) & (b > 0)


BETA_BINOMIAL = Family(
    beta_binomial,
    _draw_beta_binomial,
    UP_TO_N,
    log_tails=_log_tails,
    scipy=[ScipyName("betabinom", lambda n, a, b: {"n": n, "a": a, "b": b}, valid=_is_valid_betabinom)],
)
