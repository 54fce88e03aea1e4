"""Log-probabilities of one count. A count that is not a whole number is outside the support."""

from typing import Any

import numpy as np

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.distributions.family import family
from mcmc_engine.distributions.large import has_many_rows, is_near, log_fall, log_peak, log_split, may_exceed
from mcmc_engine.distributions.primitives import (
    betaln,
    count,
    detached,
    gammaln,
    guard,
    log_rising,
    nonnegative,
    probability,
    softplus,
    times,
    where,
    xlog1py,
    xlogy,
)

_MOST = 1e300


@shared
def _trials(k: Any, n: Any) -> tuple[Any, Any, Any]:
    """The successes, the failures, and the log of the number of ways to order them."""
    n, invalid = count(n, _MOST)
    k, outside = count(k, n)
    if may_exceed(n):
        ways = where((k == 0) | (k == n), 0.0, -betaln(k + 1, n - k + 1) - np.log1p(n))
    else:
        ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return k, n - k, ways + invalid + outside


@shared
def _refined_count(usual: Any, k: Any, excess: Any) -> Any:
    """A Poisson log-probability, with the series in its place where it has cancelled."""
    return where(is_near(k, excess), log_fall(k, excess) + log_peak(k), usual)


@shared
def _refined_split(usual: Any, a: Any, b: Any, excess: Any, log_factor: Any) -> Any:
    """The same for a binomial one, times a factor."""
    return where(is_near(where(a < b, a, b), excess), log_split(a, b, excess) + log_factor, usual)


@shared
def _log1p_ratio(a: Any, b: Any) -> Any:
    """`log1p(a / b)`, with no overflow."""
    return where(a > 1e150 * b, np.log(a) - np.log(b), np.log1p(a / b))


@family()
def bernoulli(k: Any, p: Any) -> Any:
    """1 with probability `p`, or else 0."""
    k, outside = count(k, 1.0)
    p, invalid = probability(p)
    chance = (1 - k) + (2 * k - 1) * p
    # What rounding took from `1 - p` is at most 1e-16, which no sum of many rows would show.
    lost = 0.0 if has_many_rows(chance) else detached(((1 - k) - chance) + (2 * k - 1) * p)
    return np.log(chance) + lost + outside + invalid


@family()
def bernoulli_logit(k: Any, eta: Any) -> Any:
    """1 with log-odds `eta`, or else 0."""
    k, outside = count(k, 1.0)
    return outside - softplus((1 - 2 * k) * eta)


@family()
def binomial(k: Any, n: Any, p: Any) -> Any:
    """The successes in `n` trials, each with probability `p`."""
    successes, failures, ways = _trials(k, n)
    p, invalid = probability(p)
    usual = xlogy(successes, p) + xlog1py(failures, -p) + ways + invalid
    if may_exceed(successes) and may_exceed(failures):
        return _refined_split(usual, successes, failures, failures * p - successes * (1 - p), invalid)
    return usual


@family()
def binomial_logit(k: Any, n: Any, eta: Any) -> Any:
    """The successes in `n` trials, each with log-odds `eta`."""
    successes, failures, ways = _trials(k, n)
    # One softplus serves both outcomes, and every term has the same sign, so nothing cancels.
    size = where(eta > 0, eta, -eta)
    usual = ways - (successes + failures) * softplus(-size) - times(where(eta > 0, failures, successes), size)
    if may_exceed(successes) and may_exceed(failures):
        excess = failures / (1 + np.exp(-eta)) - successes / (1 + np.exp(eta))
        return _refined_split(usual, successes, failures, excess, 0.0)
    return usual


@family()
def poisson(k: Any, rate: Any) -> Any:
    """Poisson with mean `rate`."""
    k, outside = count(k, _MOST)
    rate, invalid = nonnegative(rate)
    usual = xlogy(k, rate) - rate + (outside - gammaln(k + 1)) + invalid
    return _refined_count(usual, k, rate - k) if may_exceed(k) else usual


@family()
def poisson_log(k: Any, eta: Any) -> Any:
    """Poisson with mean `exp(eta)`."""
    k, outside = count(k, _MOST)
    usual = times(k, where(eta > 1e3, 1e3, eta)) - np.exp(eta) + (outside - gammaln(k + 1))
    return _refined_count(usual, k, np.exp(eta) - k) if may_exceed(k) else usual


@family()
def negative_binomial(k: Any, mu: Any, phi: Any) -> Any:
    """Negative binomial with mean `mu` and variance `mu + mu**2 / phi`."""
    k, outside = count(k, _MOST)
    mu, invalid_mu = nonnegative(mu)
    phi, invalid_phi = guard(where(phi > _MOST, _MOST, phi), phi <= 0, 1.0)
    if may_exceed(k) or (may_exceed(1 / phi) and not has_many_rows(k + mu)):  # Or `mu / phi` can overflow.
        ways = where(k == 0, 0.0, -betaln(k + 1, phi) - np.log(k + phi))
        usual = ways - times(k, _log1p_ratio(phi, mu)) - phi * _log1p_ratio(mu, phi)
        refined = _refined_split(usual, k, phi, (mu - k) * (phi / (mu + phi)), -np.log1p(k / phi))
        return refined + outside + invalid_mu + invalid_phi
    ways = log_rising(phi, k) + (outside - gammaln(k + 1))
    return xlogy(k, mu) - (k + phi) * np.log1p(mu / phi) + ways + invalid_mu + invalid_phi
