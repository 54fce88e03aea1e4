"""Log-probabilities of one count. A count that is not a whole number is outside the support."""

from typing import Any

import numpy as np

from mcmc_engine.model.logpdf.forms import scalar_formula, shared
from mcmc_engine.model.logpdf.primitives import (
    count,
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
    return k, n - k, gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1) + invalid + outside


@scalar_formula
def bernoulli(k: Any, p: Any) -> Any:
    """1 with probability `p`, or else 0."""
    k, outside = count(k, 1.0)
    p, invalid = probability(p)
    return np.log((1 - k) + (2 * k - 1) * p) + outside + invalid


@scalar_formula
def bernoulli_logit(k: Any, eta: Any) -> Any:
    """1 with log-odds `eta`, or else 0."""
    k, outside = count(k, 1.0)
    return outside - softplus((1 - 2 * k) * eta)


@scalar_formula
def binomial(k: Any, n: Any, p: Any) -> Any:
    """The successes in `n` trials, each with probability `p`."""
    successes, failures, ways = _trials(k, n)
    p, invalid = probability(p)
    return xlogy(successes, p) + xlog1py(failures, -p) + ways + invalid


@scalar_formula
def binomial_logit(k: Any, n: Any, eta: Any) -> Any:
    """The successes in `n` trials, each with log-odds `eta`."""
    successes, failures, ways = _trials(k, n)
    # One softplus serves both outcomes, and every term has the same sign, so nothing cancels.
    size = where(eta > 0, eta, -eta)
    return ways - (successes + failures) * softplus(-size) - times(where(eta > 0, failures, successes), size)


@scalar_formula
def poisson(k: Any, rate: Any) -> Any:
    """Poisson with mean `rate`."""
    k, outside = count(k, _MOST)
    rate, invalid = nonnegative(rate)
    return xlogy(k, rate) - rate + (outside - gammaln(k + 1)) + invalid


@scalar_formula
def poisson_log(k: Any, eta: Any) -> Any:
    """Poisson with mean `exp(eta)`."""
    k, outside = count(k, _MOST)
    return times(k, where(eta > 1e3, 1e3, eta)) - np.exp(eta) + (outside - gammaln(k + 1))


@scalar_formula
def negative_binomial(k: Any, mu: Any, phi: Any) -> Any:
    """Negative binomial with mean `mu` and variance `mu + mu**2 / phi`."""
    k, outside = count(k, _MOST)
    mu, invalid_mu = nonnegative(mu)
    phi, invalid_phi = guard(where(phi > 1e150, 1e150, phi), phi <= 0, 1.0)
    ways = log_rising(phi, k) + (outside - gammaln(k + 1))
    return xlogy(k, mu) - (k + phi) * np.log1p(mu / phi) + ways + invalid_mu + invalid_phi
