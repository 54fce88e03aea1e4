"""Successes in one trial or in many, each by a probability or by log-odds."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import LARGEST_COUNT, LOG_TINY, count, probability
from mcmc_engine.distributions.large import has_many_rows, may_exceed, refined_binomial
from mcmc_engine.distributions.operations import (
    betaln,
    detached,
    expit,
    gammaln,
    softplus,
    times,
    where,
    xlog1py,
    xlogy,
)
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import UP_TO_N, VariateSupport
from mcmc_engine.distributions.tails import beta_tails, from_the_smaller
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails, Truths
from mcmc_kernels.jit import kernel
from mcmc_kernels.random.counts import draw_binomial, is_count
from mcmc_kernels.random.stream import Stream, uniform

_ZERO_OR_ONE = VariateSupport("integer", 0.0, 1.0)


def bernoulli(k: Numbers, p: Numbers) -> Numbers:
    """1 with probability `p`, or else 0."""
    k, outside = count(k, 1.0)
    p, invalid = probability(p)
    chance = (1 - k) + (2 * k - 1) * p
    # What rounding took from `1 - p` is at most 1e-16, which no sum of many rows would show.
    lost = 0.0 if has_many_rows(chance) else detached(((1 - k) - chance) + (2 * k - 1) * p)
    return np.log(chance) + lost + outside + invalid


@kernel
def _bernoulli_variate(stream: Stream, p: float) -> int:
    if not 0.0 <= p <= 1.0:
        raise ValueError("rng.bernoulli needs a p from 0 to 1")
    return 1 if uniform(stream) < p else 0


def _draw_bernoulli(rng: Generator, p: ArrayLike, size: Size = None) -> Draws:
    return each(_bernoulli_variate, size, rng.stream, p)


def _is_probability(p: Numbers) -> Truths:
    return (p >= 0) & (p <= 1)


def _log_tails_of_bernoulli(k: Numbers, p: Numbers) -> Tails:
    return np.log1p(-p) + 0 * k, np.log(p) + 0 * k  # A NaN passes through.


BERNOULLI = Family(
    bernoulli,
    _draw_bernoulli,
    _ZERO_OR_ONE,
    log_tails=_log_tails_of_bernoulli,
    scipy=[ScipyName("bernoulli", lambda p: {"p": p}, valid=_is_probability)],
)


def bernoulli_logit(k: Numbers, eta: Numbers) -> Numbers:
    """1 with log-odds `eta`, or else 0."""
    k, outside = count(k, 1.0)
    return outside - softplus((1 - 2 * k) * eta)


@kernel
def _bernoulli_logit_variate(stream: Stream, eta: float) -> int:
    if math.isnan(eta):
        raise ValueError("rng.bernoulli_logit needs an eta that is not NaN")
    return _bernoulli_variate(stream, 1.0 / (1.0 + math.exp(-eta)))


def _draw_bernoulli_logit(rng: Generator, eta: ArrayLike, size: Size = None) -> Draws:
    return each(_bernoulli_logit_variate, size, rng.stream, eta)


def _log_tails_of_bernoulli_logit(k: Numbers, eta: Numbers) -> Tails:
    return 0 * k - softplus(eta), 0 * k - softplus(-eta)  # A NaN passes through.


BERNOULLI_LOGIT = Family(bernoulli_logit, _draw_bernoulli_logit, _ZERO_OR_ONE, log_tails=_log_tails_of_bernoulli_logit)


@shared
def _trials(k: Numbers, n: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """The successes, the failures, and the log of the number of ways to order them."""
    n, invalid = count(n, LARGEST_COUNT)
    k, outside = count(k, n)
    if may_exceed(n):
        ways = where((k == 0) | (k == n), 0.0, -betaln(k + 1, n - k + 1) - np.log1p(n))
    else:
        ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return k, n - k, ways + invalid + outside


@shared
def binomial(k: Numbers, n: Numbers, p: Numbers) -> Numbers:
    """The successes in `n` trials, each with probability `p`."""
    successes, failures, ways = _trials(k, n)
    p, invalid = probability(p)
    usual = xlogy(successes, p) + xlog1py(failures, -p) + ways + invalid
    if may_exceed(successes) and may_exceed(failures):
        return refined_binomial(usual, successes, failures, failures * p - successes * (1 - p), invalid)
    return usual


def _draw_binomial(rng: Generator, n: ArrayLike, p: ArrayLike, size: Size = None) -> Draws:
    return each(draw_binomial, size, rng.stream, n, p)


def _is_valid_binom(n: Numbers, p: Numbers) -> Truths:
    return (n >= 0) & ((n == np.floor(n)) & _is_probability(p))


def log_tails_of_binomial(k: Numbers, n: Numbers, p: Numbers) -> Tails:
    return beta_tails(n - k, k + 1, 1 - p, p)


BINOMIAL = Family(
    binomial,
    _draw_binomial,
    UP_TO_N,
    log_tails=log_tails_of_binomial,
    scipy=[ScipyName("binom", lambda n, p: {"n": n, "p": p}, valid=_is_valid_binom)],
)


def binomial_logit(k: Numbers, n: Numbers, eta: Numbers) -> Numbers:
    """The successes in `n` trials, each with log-odds `eta`."""
    successes, failures, ways = _trials(k, n)
    # One softplus serves both outcomes, and every term has the same sign, so nothing cancels.
    size = where(eta > 0, eta, -eta)
    usual = ways - (successes + failures) * softplus(-size) - times(where(eta > 0, failures, successes), size)
    if may_exceed(successes) and may_exceed(failures):
        excess = failures / (1 + np.exp(-eta)) - successes / (1 + np.exp(eta))
        return refined_binomial(usual, successes, failures, excess, 0.0)
    return usual


@kernel
def _binomial_logit_variate(stream: Stream, n: float, eta: float) -> int:
    """Counts the rarer outcome, whose probability keeps its digits at any `eta`."""
    if not is_count(n) or math.isnan(eta):
        raise ValueError("rng.binomial_logit needs a whole n from 0 to 2**53, and an eta that is not NaN")
    rarer = draw_binomial(stream, n, 1.0 / (1.0 + math.exp(abs(eta))))
    return rarer if eta <= 0.0 else int(n) - rarer


def _draw_binomial_logit(rng: Generator, n: ArrayLike, eta: ArrayLike, size: Size = None) -> Draws:
    return each(_binomial_logit_variate, size, rng.stream, n, eta)


def _log_tails_of_binomial_logit(k: Numbers, n: Numbers, eta: Numbers) -> Tails:
    """Where the probability of an outcome would underflow, the far tail is a power of it."""
    held = where(eta < LOG_TINY, LOG_TINY, where(eta > -LOG_TINY, -LOG_TINY, eta))
    lower, upper = beta_tails(n - k, k + 1, expit(-held), expit(held))
    lower = lower - where(eta > held, (n - k) * (eta - held), 0.0)
    return from_the_smaller(lower, upper + where(eta < held, (k + 1) * (eta - held), 0.0))


BINOMIAL_LOGIT = Family(binomial_logit, _draw_binomial_logit, UP_TO_N, log_tails=_log_tails_of_binomial_logit)
