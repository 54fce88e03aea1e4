"""The negative binomial distribution, by its mean and dispersion."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import LARGEST_COUNT, count, guard, nonnegative
from mcmc_engine.distributions.large import has_many_rows, may_exceed, refined_binomial
from mcmc_engine.distributions.operations import betaln, gammaln, log1p_ratio, log_rising, times, where, xlogy
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import COUNTS
from mcmc_engine.distributions.tails import beta_tails
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails, Truths
from mcmc_kernels.random.compound_counts import draw_negative_binomial_by_mean
from mcmc_kernels.random.counts import draw_negative_binomial

_AS_POISSON = 1e100  # A dispersion beyond which the tails no longer change.


@shared
def negative_binomial(k: Numbers, mu: Numbers, phi: Numbers) -> Numbers:
    """Negative binomial with mean `mu` and variance `mu + mu**2 / phi`."""
    k, outside = count(k, LARGEST_COUNT)
    mu, invalid_mu = nonnegative(mu)
    phi, invalid_phi = guard(where(phi > LARGEST_COUNT, LARGEST_COUNT, phi), phi <= 0, 1.0)
    if may_exceed(k) or (may_exceed(1 / phi) and not has_many_rows(k + mu)):  # Or `mu / phi` can overflow.
        ways = where(k == 0, 0.0, -betaln(k + 1, phi) - np.log(k + phi))
        usual = ways - times(k, log1p_ratio(phi, mu)) - phi * log1p_ratio(mu, phi)
        refined = refined_binomial(usual, k, phi, (mu - k) * (phi / (mu + phi)), -np.log1p(k / phi))
        return refined + outside + invalid_mu + invalid_phi
    ways = log_rising(phi, k) + (outside - gammaln(k + 1))
    return xlogy(k, mu) - (k + phi) * np.log1p(mu / phi) + ways + invalid_mu + invalid_phi


def _draw_negative_binomial(
    rng: Generator,
    n: ArrayLike | None = None,
    p: ArrayLike | None = None,
    size: Size = None,
    mu: ArrayLike | None = None,
    phi: ArrayLike | None = None,
) -> Draws:
    """The failures before the `n`-th success, as in NumPy, or with `mu=` and `phi=` the family of `logpdf`."""
    if mu is None and phi is None:
        if n is not None and p is not None:
            return each(draw_negative_binomial, size, rng.stream, n, p)
    elif n is None and p is None and mu is not None and phi is not None:
        return each(draw_negative_binomial_by_mean, size, rng.stream, mu, phi)
    raise ValueError("rng.negative_binomial takes either NumPy's (n, p) or logpdf's keywords mu= and phi=")


def _is_valid_nbinom(n: Numbers, p: Numbers) -> Truths:
    return (n > 0) & ((p > 0) & (p <= 1))


def log_tails_of_negative_binomial(k: Numbers, mu: Numbers, phi: Numbers) -> Tails:
    phi = where(phi > _AS_POISSON, _AS_POISSON, phi)
    return beta_tails(phi, k + 1, phi / (mu + phi), mu / (mu + phi))


NEGATIVE_BINOMIAL = Family(
    negative_binomial,
    _draw_negative_binomial,
    COUNTS,
    log_tails=log_tails_of_negative_binomial,
    scipy=[ScipyName("nbinom", lambda n, p: {"mu": n * (1 - p) / p, "phi": n}, valid=_is_valid_nbinom)],
)
