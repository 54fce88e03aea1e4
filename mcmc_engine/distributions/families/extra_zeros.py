"""Counts with more zeros, or fewer, than their family gives: zero-inflated and hurdle distributions."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.families.binomial import binomial, log_tails_of_binomial
from mcmc_engine.distributions.families.negative_binomial import log_tails_of_negative_binomial, negative_binomial
from mcmc_engine.distributions.families.poisson import log_tails_of_poisson, poisson
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.guards import (
    LARGEST_COUNT,
    count,
    guard,
    nonnegative,
    positive,
    probability,
)
from mcmc_engine.distributions.large import has_many_rows
from mcmc_engine.distributions.operations import (
    log1p_ratio,
    where,
    xlog1py,
)
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import COUNTS, UP_TO_N
from mcmc_engine.distributions.tails import LOG_HALF, from_the_smaller, log_complement
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.random import compound_counts


@shared
def _unless_zero(k: Numbers, mean: Numbers) -> Numbers:
    """With this mean a family's log-probability is 0 where `k` is. So it is added unmasked, and its sum can fold."""
    return where(k == 0, 0.0, mean)


@shared
def _log_negative_binomial_at_zero(mu: Numbers, phi: Numbers) -> Numbers:
    return where(mu < 1e-100 * phi, -mu, -phi * log1p_ratio(mu, phi))  # The ratio must not underflow.


@shared
def _log_one_or(p: Numbers, log_other: Numbers, is_rough: bool) -> Numbers:
    """`log(p + (1 - p) * exp(log_other))`. Unless it `is_rough`, it keeps its digits near 0 too."""
    total = p + (1 - p) * np.exp(log_other)
    rough = where((p == 0) & (total < 1e-300), log_other, np.log(total))
    return rough if is_rough else where(total > 0.5, np.log1p((1 - p) * np.expm1(log_other)), rough)


@shared
def _inflation(k: Numbers, log_mass_of_zero: Numbers, p_extra_zero: Numbers) -> Numbers:
    """The log-probability of a zero, and for any other count what is added to the family's."""
    p, invalid = probability(p_extra_zero)
    # The rough form is off by at most 1e-16, which no sum of many rows would show.
    of_zero = _log_one_or(p, log_mass_of_zero, has_many_rows(k + log_mass_of_zero))
    return where(k == 0, of_zero, np.log1p(-p)) + invalid


def _inflated_tails(tails: Tails, p_extra_zero: Numbers) -> Tails:
    lower, upper = tails
    return _log_one_or(p_extra_zero, lower, is_rough=False), np.log1p(-p_extra_zero) + upper


def zero_inflated_poisson(k: Numbers, rate: Numbers, p_extra_zero: Numbers) -> Numbers:
    """0 with probability `p_extra_zero`, or else Poisson with mean `rate`, which may give 0 too."""
    rate, invalid = nonnegative(rate)
    return poisson(k, _unless_zero(k, rate)) + _inflation(k, -rate, p_extra_zero) + invalid


def _draw_inflated_poisson(rng: Generator, rate: ArrayLike, p_extra_zero: ArrayLike, size: Size = None) -> Draws:
    return each(compound_counts.draw_zero_inflated_poisson, size, rng.stream, rate, p_extra_zero)


def _log_tails_of_inflated_poisson(k: Numbers, rate: Numbers, p_extra_zero: Numbers) -> Tails:
    return _inflated_tails(log_tails_of_poisson(k, rate), p_extra_zero)


ZERO_INFLATED_POISSON = Family(
    zero_inflated_poisson, _draw_inflated_poisson, COUNTS, log_tails=_log_tails_of_inflated_poisson
)


def zero_inflated_negative_binomial(k: Numbers, mu: Numbers, phi: Numbers, p_extra_zero: Numbers) -> Numbers:
    """0 with probability `p_extra_zero`, or else negative binomial(`mu`, `phi`), which may give 0 too."""
    mu, invalid_mu = nonnegative(mu)
    phi, invalid_phi = guard(phi, phi <= 0, 1.0)
    inflation = _inflation(k, _log_negative_binomial_at_zero(mu, phi), p_extra_zero)
    return negative_binomial(k, _unless_zero(k, mu), phi) + inflation + invalid_mu + invalid_phi


def _draw_inflated_negative_binomial(
    rng: Generator, mu: ArrayLike, phi: ArrayLike, p_extra_zero: ArrayLike, size: Size = None
) -> Draws:
    return each(compound_counts.draw_zero_inflated_negative_binomial, size, rng.stream, mu, phi, p_extra_zero)


def _log_tails_of_inflated_negative_binomial(k: Numbers, mu: Numbers, phi: Numbers, p_extra_zero: Numbers) -> Tails:
    return _inflated_tails(log_tails_of_negative_binomial(k, mu, phi), p_extra_zero)


ZERO_INFLATED_NEGATIVE_BINOMIAL = Family(
    zero_inflated_negative_binomial,
    _draw_inflated_negative_binomial,
    COUNTS,
    log_tails=_log_tails_of_inflated_negative_binomial,
)


def zero_inflated_binomial(k: Numbers, n: Numbers, p: Numbers, p_extra_zero: Numbers) -> Numbers:
    """0 with probability `p_extra_zero`, or else binomial(`n`, `p`), which may give 0 too."""
    n, invalid_n = count(n, LARGEST_COUNT)
    p, invalid_p = probability(p)
    return binomial(k, n, _unless_zero(k, p)) + _inflation(k, xlog1py(n, -p), p_extra_zero) + invalid_n + invalid_p


def _draw_inflated_binomial(
    rng: Generator, n: ArrayLike, p: ArrayLike, p_extra_zero: ArrayLike, size: Size = None
) -> Draws:
    return each(compound_counts.draw_zero_inflated_binomial, size, rng.stream, n, p, p_extra_zero)


def _log_tails_of_inflated_binomial(k: Numbers, n: Numbers, p: Numbers, p_extra_zero: Numbers) -> Tails:
    return _inflated_tails(log_tails_of_binomial(k, n, p), p_extra_zero)


ZERO_INFLATED_BINOMIAL = Family(
    zero_inflated_binomial, _draw_inflated_binomial, UP_TO_N, log_tails=_log_tails_of_inflated_binomial
)


@shared
def _hurdle(k: Numbers, log_mass_of_zero: Numbers, p_zero: Numbers) -> Numbers:
    """The log-probability of a zero, and for any other count what is added to the family's."""
    p, invalid = probability(p_zero)
    if_positive = np.log1p(-p) - np.log(-np.expm1(log_mass_of_zero))
    return where(k == 0, np.log(p), if_positive) + where(np.isnan(log_mass_of_zero), np.nan, invalid)


def _hurdle_tails(k: Numbers, tails: Tails, log_mass_of_zero: Numbers, p_zero: Numbers) -> Tails:
    """The mass from 1 to `k` is a difference of whichever tails are the smaller."""
    (lower, upper), log_positive = tails, log_complement(log_mass_of_zero)
    above = upper - log_positive
    from_below = lower + log_complement(log_mass_of_zero - lower) - log_positive
    within, above = from_the_smaller(where(log_mass_of_zero < LOG_HALF, from_below, log_complement(above)), above)
    return _inflated_tails((where(k < 1, -np.inf, within), where(k < 1, 0.0, above)), p_zero)


def hurdle_poisson(k: Numbers, rate: Numbers, p_zero: Numbers) -> Numbers:
    """0 with probability `p_zero`, or else Poisson(`rate`) given that it is positive."""
    rate, invalid = positive(rate)
    return poisson(k, _unless_zero(k, rate)) + _hurdle(k, -rate, p_zero) + invalid


def _draw_hurdle_poisson(rng: Generator, rate: ArrayLike, p_zero: ArrayLike, size: Size = None) -> Draws:
    return each(compound_counts.draw_hurdle_poisson, size, rng.stream, rate, p_zero)


def _log_tails_of_hurdle_poisson(k: Numbers, rate: Numbers, p_zero: Numbers) -> Tails:
    return _hurdle_tails(k, log_tails_of_poisson(k, rate), -rate, p_zero)


HURDLE_POISSON = Family(hurdle_poisson, _draw_hurdle_poisson, COUNTS, log_tails=_log_tails_of_hurdle_poisson)


def hurdle_negative_binomial(k: Numbers, mu: Numbers, phi: Numbers, p_zero: Numbers) -> Numbers:
    """0 with probability `p_zero`, or else negative binomial(`mu`, `phi`) given that it is positive."""
    mu, invalid_mu = positive(mu)
    phi, invalid_phi = guard(phi, phi <= 0, 1.0)
    hurdle = _hurdle(k, _log_negative_binomial_at_zero(mu, phi), p_zero)
    return negative_binomial(k, _unless_zero(k, mu), phi) + hurdle + invalid_mu + invalid_phi


def _draw_hurdle_negative_binomial(
    rng: Generator, mu: ArrayLike, phi: ArrayLike, p_zero: ArrayLike, size: Size = None
) -> Draws:
    return each(compound_counts.draw_hurdle_negative_binomial, size, rng.stream, mu, phi, p_zero)


def _log_tails_of_hurdle_negative_binomial(k: Numbers, mu: Numbers, phi: Numbers, p_zero: Numbers) -> Tails:
    return _hurdle_tails(k, log_tails_of_negative_binomial(k, mu, phi), _log_negative_binomial_at_zero(mu, phi), p_zero)


HURDLE_NEGATIVE_BINOMIAL = Family(
    hurdle_negative_binomial, _draw_hurdle_negative_binomial, COUNTS, log_tails=_log_tails_of_hurdle_negative_binomial
)
