"""The negative binomial distribution, by its mean and dispersion."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import LARGEST_COUNT, count, guard, nonnegative
from mcmc_engine.distributions.large import has_many_rows, may_exceed, refined_binomial
from mcmc_engine.distributions.operations import betaln, gammaln, log_rising, times, where, xlogy
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import COUNTS
from mcmc_engine.distributions.tails import beta_tails
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails, Truths
from mcmc_kernels.jit import kernel
from mcmc_kernels.random.continuous import gamma
from mcmc_kernels.random.counts import LARGEST, draw_poisson
from mcmc_kernels.random.stream import Stream


@shared
def _log1p_ratio(a: Numbers, b: Numbers) -> Numbers:
    """`log1p(a / b)`, with no overflow."""
    return where(a > 1e150 * b, np.log(a) - np.log(b), np.log1p(a / b))


def negative_binomial(k: Numbers, mu: Numbers, phi: Numbers) -> Numbers:
    """Negative binomial with mean `mu` and variance `mu + mu**2 / phi`."""
    k, outside = count(k, LARGEST_COUNT)
    mu, invalid_mu = nonnegative(mu)
    phi, invalid_phi = guard(where(phi > LARGEST_COUNT, LARGEST_COUNT, phi), phi <= 0, 1.0)
    if may_exceed(k) or (may_exceed(1 / phi) and not has_many_rows(k + mu)):  # Or `mu / phi` can overflow.
        ways = where(k == 0, 0.0, -betaln(k + 1, phi) - np.log(k + phi))
        usual = ways - times(k, _log1p_ratio(phi, mu)) - phi * _log1p_ratio(mu, phi)
        refined = refined_binomial(usual, k, phi, (mu - k) * (phi / (mu + phi)), -np.log1p(k / phi))
        return refined + outside + invalid_mu + invalid_phi
    ways = log_rising(phi, k) + (outside - gammaln(k + 1))
    return xlogy(k, mu) - (k + phi) * np.log1p(mu / phi) + ways + invalid_mu + invalid_phi


@kernel
def _negative_binomial_variate(stream: Stream, mu: float, phi: float) -> int:
    """A Poisson count whose rate is gamma."""
    if not (0.0 <= mu < math.inf and phi > 0.0):
        raise ValueError("a negative binomial draw needs a finite mu >= 0 and a positive phi")
    rate = mu if phi == math.inf else mu * (gamma(stream, phi) / phi)
    if rate > LARGEST:
        raise ValueError("a negative binomial draw is above 2**53: mu is too large or phi too small")
    return draw_poisson(stream, rate)


def _draw_negative_binomial(rng: Generator, mu: ArrayLike, phi: ArrayLike, size: Size = None) -> Draws:
    return each(_negative_binomial_variate, size, rng.stream, mu, phi)


def _is_valid_nbinom(n: Numbers, p: Numbers) -> Truths:
    return (n > 0) & ((p > 0) & (p <= 1))


def _log_tails(k: Numbers, mu: Numbers, phi: Numbers) -> Tails:
    return beta_tails(phi, k + 1, phi / (mu + phi), mu / (mu + phi))


NEGATIVE_BINOMIAL = Family(
    negative_binomial,
    _draw_negative_binomial,
    COUNTS,
    log_tails=_log_tails,
    scipy=[ScipyName("nbinom", lambda n, p: {"mu": n * (1 - p) / p, "phi": n}, valid=_is_valid_nbinom)],
)
