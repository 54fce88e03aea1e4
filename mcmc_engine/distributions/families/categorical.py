"""One of several categories."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.guards import count
from mcmc_engine.distributions.last_axes import column, max_last, select, sum_last
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size
from mcmc_kernels.random.categories import draw_categorical_logit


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


CATEGORICAL_LOGIT = Family(
    categorical_logit,
    _draw_categorical_logit,
    VariateSupport("integer", 0.0, lambda parameters: np.shape(parameters["eta"])[-1] - 1),
    parameter_axes={"eta": 1},
)
