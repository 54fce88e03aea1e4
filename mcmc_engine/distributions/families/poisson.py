"""The Poisson distribution, by its mean or by the log of that."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import LARGEST_COUNT, LOG_TINY, count, guard, nonnegative
from mcmc_engine.distributions.large import is_near, log_poisson_at_mean, log_poisson_ratio, may_exceed
from mcmc_engine.distributions.operations import gammaln, times, where, xlogy
from mcmc_engine.distributions.rng_calls import each, first_given
from mcmc_engine.distributions.support import COUNTS
from mcmc_engine.distributions.tails import from_the_smaller, gamma_tails
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.jit import kernel
from mcmc_kernels.random.counts import LARGEST, draw_poisson
from mcmc_kernels.random.stream import Stream


@shared
def _refined_poisson(usual: Numbers, k: Numbers, excess: Numbers) -> Numbers:
    """A Poisson log-probability, with the series in its place where it has cancelled."""
    return where(is_near(k, excess), log_poisson_ratio(k, excess) + log_poisson_at_mean(k), usual)


@shared
def poisson(k: Numbers, rate: Numbers) -> Numbers:
    """Poisson with mean `rate`."""
    k, outside = count(k, LARGEST_COUNT)
    rate, invalid = nonnegative(rate)
    usual = xlogy(k, rate) - rate + (outside - gammaln(k + 1)) + invalid
    return _refined_poisson(usual, k, rate - k) if may_exceed(k) else usual


def _draw_poisson(
    rng: Generator, lam: ArrayLike | None = None, size: Size = None, rate: ArrayLike | None = None
) -> Draws:
    """`lam` is NumPy's name for `rate`, which is 1 by default."""
    if lam is not None and rate is not None:
        raise ValueError("rng.poisson takes either NumPy's lam or logpdf's keyword rate=")
    return each(draw_poisson, size, rng.stream, first_given(lam, rate, 1.0))


def log_tails_of_poisson(k: Numbers, rate: Numbers) -> Tails:
    upper, lower = gamma_tails(k + 1, rate)
    return lower, upper


POISSON = Family(
    poisson,
    _draw_poisson,
    COUNTS,
    log_tails=log_tails_of_poisson,
    scipy=[ScipyName("poisson", lambda mu: {"rate": mu}, valid=lambda mu: mu >= 0)],
)


def poisson_log(k: Numbers, eta: Numbers) -> Numbers:
    """Poisson with mean `exp(eta)`."""
    k, outside = count(k, LARGEST_COUNT)
    held, _ = guard(eta, eta > 1e3, 1e3)  # The rate overflows there, which gives -inf by itself.
    usual = times(k, held) - np.exp(eta) + (outside - gammaln(k + 1))
    return _refined_poisson(usual, k, np.exp(eta) - k) if may_exceed(k) else usual


@kernel
def _poisson_log_variate(stream: Stream, eta: float) -> int:
    rate = math.exp(eta)
    if not rate <= LARGEST:
        raise ValueError("rng.poisson_log needs an eta of at most log(2**53)")
    return draw_poisson(stream, rate)


def _draw_poisson_log(rng: Generator, eta: ArrayLike, size: Size = None) -> Draws:
    return each(_poisson_log_variate, size, rng.stream, eta)


def _log_tails_of_poisson_log(k: Numbers, eta: Numbers) -> Tails:
    """Where the rate would underflow, the upper tail is a power of it."""
    lower, upper = log_tails_of_poisson(k, np.exp(where(eta < LOG_TINY, LOG_TINY, eta)))
    return from_the_smaller(lower, upper + where(eta < LOG_TINY, (k + 1) * (eta - LOG_TINY), 0.0))


POISSON_LOG = Family(poisson_log, _draw_poisson_log, COUNTS, log_tails=_log_tails_of_poisson_log)
