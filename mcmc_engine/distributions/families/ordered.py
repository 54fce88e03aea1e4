"""Ordered categories: which of the intervals between cutpoints a logistic or normal variate falls in."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.families.truncated_normal import log_normal_mass
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.guards import (
    FAR,
    count,
    penalty,
)
from mcmc_engine.distributions.last_axes import (
    length_of_last,
    previous_last,
    sum_last,
    take_last,
)
from mcmc_engine.distributions.operations import (
    log_ndtr,
    softplus,
    where,
)
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size, Tails
from mcmc_kernels.random.categories import draw_ordered

_CATEGORIES = VariateSupport("integer", 0.0, lambda parameters: np.shape(parameters["cutpoints"])[-1])


@scalar_formula
def _disorder(previous: Numbers, cutpoint: Numbers) -> Numbers:
    return where(np.isnan(cutpoint), np.nan, penalty((cutpoint < previous) | (np.abs(cutpoint) == np.inf)))


@scalar_formula
def _before(k: Numbers) -> Numbers:
    return k - 1


@shared
def _interval(k: Array, cutpoints: Array) -> tuple[int, Array, Array, Array]:
    """The last category, the cutpoints below and above category `k` where it has them, and their penalty."""
    last = length_of_last(cutpoints)
    invalid = sum_last(_disorder(previous_last(cutpoints), cutpoints))
    return last, take_last(cutpoints, _before(k)), take_last(cutpoints, k), invalid


@scalar_formula
def _log_width(previous: Numbers, cutpoint: Numbers) -> Numbers:
    return where(previous < cutpoint, np.log(-np.expm1(previous - cutpoint)), -np.inf)


@scalar_formula
def _logistic_mass(
    k: Numbers, eta: Numbers, last: Numbers, lower: Numbers, upper: Numbers, log_width: Numbers, invalid: Numbers
) -> Numbers:
    """The difference of two logistic functions is a product of three factors, of which one is free of `eta`."""
    k, outside = count(k, last)
    above = where(k == 0, 0.0, softplus(lower - eta))
    below = where(k == last, 0.0, softplus(eta - upper))
    between = where((k == 0) | (k == last), 0.0, log_width)
    return where(invalid < 0, 0.0, between - above - below) + (outside + 0 * k) + invalid


def ordered_logistic(k: Array, eta: Array, cutpoints: Array) -> Numbers:
    """Category `k`, counted from 0, where `P(category <= k) = expit(cutpoints[k] - eta)`. The cutpoints rise."""
    last, lower, upper, invalid = _interval(k, cutpoints)
    log_width = take_last(_log_width(previous_last(cutpoints), cutpoints), k)
    return _logistic_mass(k, eta, last, lower, upper, log_width, invalid)


def _draw_ordered_logistic(rng: Generator, eta: ArrayLike, cutpoints: ArrayLike, size: Size = None) -> Draws:
    return batched(draw_ordered, size, rng.stream, eta, cutpoints, False)


def _log_tails_of_logistic(k: Array, eta: Array, cutpoints: Array) -> Tails:
    z = take_last(cutpoints, k) - eta + 0 * k  # A NaN passes through.
    return -softplus(-z), -softplus(z)


ORDERED_LOGISTIC = Family(
    ordered_logistic,
    _draw_ordered_logistic,
    _CATEGORIES,
    parameter_axes={"cutpoints": 1},
    log_tails=_log_tails_of_logistic,
)


@scalar_formula
def _normal_mass(k: Numbers, eta: Numbers, last: Numbers, lower: Numbers, upper: Numbers, invalid: Numbers) -> Numbers:
    k, outside = count(k, last)
    a, b = where(k == 0, -FAR, lower - eta), where(k == last, FAR, upper - eta)
    mass = log_normal_mass(a, b, where((k == 0) | (k == last), FAR, upper - lower))
    limit = where(k == where(eta > 0, last, 0.0), 0.0, -np.inf)
    return where(invalid < 0, 0.0, where(np.abs(eta) == np.inf, limit, mass)) + (outside + 0 * k) + invalid


def ordered_probit(k: Array, eta: Array, cutpoints: Array) -> Numbers:
    """Category `k`, counted from 0, where `P(category <= k) = ndtr(cutpoints[k] - eta)`. The cutpoints rise."""
    last, lower, upper, invalid = _interval(k, cutpoints)
    return _normal_mass(k, eta, last, lower, upper, invalid)


def _draw_ordered_probit(rng: Generator, eta: ArrayLike, cutpoints: ArrayLike, size: Size = None) -> Draws:
    return batched(draw_ordered, size, rng.stream, eta, cutpoints, True)


def _log_tails_of_probit(k: Array, eta: Array, cutpoints: Array) -> Tails:
    z = take_last(cutpoints, k) - eta + 0 * k  # A NaN passes through.
    return log_ndtr(z), log_ndtr(-z)


ORDERED_PROBIT = Family(
    ordered_probit,
    _draw_ordered_probit,
    _CATEGORIES,
    parameter_axes={"cutpoints": 1},
    log_tails=_log_tails_of_probit,
)
