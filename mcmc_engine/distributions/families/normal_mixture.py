"""A finite mixture of normal distributions."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.families.normal import normal
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.guards import (
    TOLERANCE,
    finite,
    nonnegative,
    penalty,
    positive,
)
from mcmc_engine.distributions.last_axes import (
    column,
    log_sum_exp_last,
    sum_last,
)
from mcmc_engine.distributions.operations import (
    log_ndtr,
    where,
)
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import REAL_LINE
from mcmc_engine.distributions.tails import from_the_smaller
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size, Tails
from mcmc_kernels.random.categories import draw_normal_mixture


@scalar_formula
def _log_weight(weight: Numbers) -> Numbers:
    return where(weight <= 0, -np.inf, np.log(weight))


@scalar_formula
def _log_component(x: Numbers, weight: Numbers, mu: Numbers, sigma: Numbers) -> Numbers:
    return _log_weight(nonnegative(weight)[0]) + normal(x, finite(mu)[0], sigma)


@scalar_formula
def _weight_if_valid(weight: Numbers, mu: Numbers, sigma: Numbers) -> Numbers:
    invalid = nonnegative(weight)[1] + finite(mu)[1] + positive(sigma)[1]
    return where(invalid < 0, np.inf, weight)


@scalar_formula
def _if_normalised(value: Numbers, total: Numbers) -> Numbers:
    return value + penalty(np.abs(total - 1) > TOLERANCE)


def normal_mixture(x: Array, weights: Array, mu: Array, sigma: Array) -> Numbers:
    """Normal(`mu`, `sigma`) with probability `weights`, for components that lie along the last axis of those three."""
    value = log_sum_exp_last(_log_component(column(x), weights, mu, sigma))
    return _if_normalised(value, sum_last(_weight_if_valid(weights, mu, sigma)))


def _draw_normal_mixture(
    rng: Generator, weights: ArrayLike, mu: ArrayLike, sigma: ArrayLike, size: Size = None
) -> Draws:
    return batched(draw_normal_mixture, size, rng.stream, weights, mu, sigma)


def _log_tails(x: Array, weights: Array, mu: Array, sigma: Array) -> Tails:
    z, log_weights = (column(x) - mu) / sigma, _log_weight(weights)
    return from_the_smaller(log_sum_exp_last(log_weights + log_ndtr(z)), log_sum_exp_last(log_weights + log_ndtr(-z)))


NORMAL_MIXTURE = Family(
    normal_mixture,
    _draw_normal_mixture,
    REAL_LINE,
    parameter_axes={"weights": 1, "mu": 1, "sigma": 1},
    log_tails=_log_tails,
)
