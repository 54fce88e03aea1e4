"""One of several categories, by probabilities or by their logs."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.guards import TOLERANCE, count, nonnegative, penalty
from mcmc_engine.distributions.last_axes import (
    column,
    length_of_last,
    log_sum_exp_last,
    max_last,
    select,
    sum_last,
    take_last,
)
from mcmc_engine.distributions.operations import softplus, where
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.tails import from_the_smaller
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size, Tails
from mcmc_kernels.random.categories import draw_categorical, draw_categorical_logit


@scalar_formula
def _share(p: Numbers) -> Numbers:
    """A negative one spoils the sum."""
    return where(p < 0, np.inf, p)


@scalar_formula
def _log_share(k: Numbers, size: Numbers, chosen: Numbers, total: Numbers) -> Numbers:
    k, outside = count(k, size - 1)
    invalid = where(np.isnan(total), np.nan, penalty(np.abs(total - 1) > TOLERANCE))
    return np.log(nonnegative(chosen)[0]) + (outside + 0 * k) + invalid


def categorical(k: Array, p: Array) -> Numbers:
    """Category `k`, counted from 0, with probabilities `p` that sum to 1 along the last axis."""
    size = length_of_last(p)
    return _log_share(k, size, take_last(p, k), sum_last(_share(p)))


def _draw_categorical(rng: Generator, p: ArrayLike, size: Size = None) -> Draws:
    """An index along the last axis of `p`: one for each row."""
    return batched(draw_categorical, size, rng.stream, p)


def _log_tails(k: Array, p: Array) -> Tails:
    is_above = np.arange(p.shape[-1]) > column(k)
    tails = sum_last(select(is_above, 0.0, p)), sum_last(select(is_above, p, 0.0))
    lower, upper = (where(tail == 0, -np.inf, np.log(tail)) + 0 * k for tail in tails)  # A NaN passes through.
    return from_the_smaller(lower, upper)


CATEGORICAL = Family(
    categorical,
    _draw_categorical,
    VariateSupport("integer", 0.0, lambda parameters: np.shape(parameters["p"])[-1] - 1),
    parameter_axes={"p": 1},
    log_tails=_log_tails,
)


@scalar_formula
def _category(k: Numbers, size: Numbers, chosen: Numbers, largest: Numbers, total: Numbers) -> Numbers:
    k, outside = count(k, size - 1)
    return where(np.abs(largest) == np.inf, -np.inf, (chosen - largest) - np.log(total)) + (outside + 0 * k)


def categorical_logit(k: Array, eta: Array) -> Numbers:
    """Category `k`, counted from 0, with probabilities `softmax(eta)` along the last axis."""
    size, largest = eta.shape[-1], max_last(eta)
    chosen = sum_last(select(column(k) == np.arange(size), eta, 0.0))
    return _category(k, size, chosen, largest, sum_last(np.exp(eta - column(largest))))


def _draw_categorical_logit(rng: Generator, eta: ArrayLike, size: Size = None) -> Draws:
    """An index along the last axis of `eta`, with probability proportional to exp(eta): one for each row."""
    return batched(draw_categorical_logit, size, rng.stream, eta)


def _log_tails_of_logit(k: Array, eta: Array) -> Tails:
    is_above = np.arange(eta.shape[-1]) > column(k)
    log_odds = log_sum_exp_last(select(is_above, eta, -np.inf)) - log_sum_exp_last(select(is_above, -np.inf, eta))
    return 0 * k - softplus(log_odds), 0 * k - softplus(-log_odds)  # A NaN passes through.


CATEGORICAL_LOGIT = Family(
    categorical_logit,
    _draw_categorical_logit,
    VariateSupport("integer", 0.0, lambda parameters: np.shape(parameters["eta"])[-1] - 1),
    parameter_axes={"eta": 1},
    log_tails=_log_tails_of_logit,
)
