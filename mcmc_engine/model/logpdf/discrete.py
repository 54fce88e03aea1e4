"""Log-probabilities of one count. A count that is not a whole number is outside the support."""

from typing import Any

import numpy as np

from mcmc_engine.model.logpdf.forms import scalar_formula, shared
from mcmc_engine.model.logpdf.large import has_many_rows, log_fall, log_peak, log_peak_of_count, may_exceed
from mcmc_engine.model.logpdf.primitives import (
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
    """The successes, the failures, and a penalty."""
    n, invalid = count(n, _MOST)
    k, outside = count(k, n)
    return k, n - k, invalid + outside


@shared
def _log_ways(successes: Any, failures: Any) -> Any:
    return gammaln(successes + failures + 1) - gammaln(successes + 1) - gammaln(failures + 1)


@shared
def _large_poisson(k: Any, excess: Any, log_mean: Any) -> Any:
    return log_fall(k, excess, log_mean, 0.0) + log_peak_of_count(k)


@shared
def _large_binomial(successes: Any, failures: Any, p: Any, q: Any, log_p: Any, log_q: Any) -> Any:
    """Two Poisson counts, given their sum. `q` is `1 - p`."""
    n, excess = successes + failures, failures * p - successes * q
    log_n = np.log(where(n == 0, 1.0, n))
    both = _large_poisson(successes, excess, log_n + log_p) + _large_poisson(failures, -excess, log_n + log_q)
    return both - log_peak_of_count(n)


@scalar_formula
def bernoulli(k: Any, p: Any) -> Any:
    """1 with probability `p`, or else 0."""
    k, outside = count(k, 1.0)
    p, invalid = probability(p)
    chance = (1 - k) + (2 * k - 1) * p
    # What rounding took from `1 - p` is at most 1e-16, which no sum of many rows would show.
    lost = 0.0 if has_many_rows(chance) else detached(((1 - k) - chance) + (2 * k - 1) * p)
    return np.log(chance) + lost + outside + invalid


@scalar_formula
def bernoulli_logit(k: Any, eta: Any) -> Any:
    """1 with log-odds `eta`, or else 0."""
    k, outside = count(k, 1.0)
    return outside - softplus((1 - 2 * k) * eta)


@scalar_formula
def binomial(k: Any, n: Any, p: Any) -> Any:
    """The successes in `n` trials, each with probability `p`."""
    successes, failures, outside = _trials(k, n)
    p, invalid = probability(p)
    if may_exceed(n):
        return _large_binomial(successes, failures, p, 1 - p, np.log(p), np.log1p(-p)) + outside + invalid
    ways = _log_ways(successes, failures) + outside
    return xlogy(successes, p) + xlog1py(failures, -p) + ways + invalid


@scalar_formula
def binomial_logit(k: Any, n: Any, eta: Any) -> Any:
    """The successes in `n` trials, each with log-odds `eta`."""
    successes, failures, outside = _trials(k, n)
    if may_exceed(n):
        log_p, log_q = -softplus(-eta), -softplus(eta)
        return _large_binomial(successes, failures, np.exp(log_p), np.exp(log_q), log_p, log_q) + outside
    ways = _log_ways(successes, failures) + outside
    # One softplus serves both outcomes, and every term has the same sign, so nothing cancels.
    size = where(eta > 0, eta, -eta)
    return ways - (successes + failures) * softplus(-size) - times(where(eta > 0, failures, successes), size)


@scalar_formula
def poisson(k: Any, rate: Any) -> Any:
    """Poisson with mean `rate`."""
    k, outside = count(k, _MOST)
    rate, invalid = nonnegative(rate)
    if may_exceed(k):
        return _large_poisson(k, rate - k, np.log(rate)) + outside + invalid
    return xlogy(k, rate) - rate + (outside - gammaln(k + 1)) + invalid


@scalar_formula
def poisson_log(k: Any, eta: Any) -> Any:
    """Poisson with mean `exp(eta)`."""
    k, outside = count(k, _MOST)
    capped = where(eta > 1e3, 1e3, eta)
    if may_exceed(k):
        return _large_poisson(k, np.exp(eta) - k, capped) + outside
    return times(k, capped) - np.exp(eta) + (outside - gammaln(k + 1))


@scalar_formula
def negative_binomial(k: Any, mu: Any, phi: Any) -> Any:
    """Negative binomial with mean `mu` and variance `mu + mu**2 / phi`."""
    k, outside = count(k, _MOST)
    mu, invalid_mu = nonnegative(mu)
    phi, invalid_phi = guard(where(phi > _MOST, _MOST, phi), phi <= 0, 1.0)
    if may_exceed(k) or (may_exceed(1 / phi) and not has_many_rows(k + mu)):  # Or `mu / phi` can overflow.
        excess, log_scale = (mu - k) * (phi / (mu + phi)), np.log(k + phi) - np.log(mu + phi)
        failures = log_fall(phi, -excess, np.log(phi) + log_scale, 0.0) + log_peak(phi) - log_peak(k + phi)
        return _large_poisson(k, excess, np.log(mu) + log_scale) + failures + outside + invalid_mu + invalid_phi
    ways = log_rising(phi, k) + (outside - gammaln(k + 1))
    return xlogy(k, mu) - (k + phi) * np.log1p(mu / phi) + ways + invalid_mu + invalid_phi
