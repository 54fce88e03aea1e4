"""Normal effects that sum to zero."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.guards import (
    TOLERANCE,
    penalty,
    positive,
)
from mcmc_engine.distributions.last_axes import (
    column,
    length_of_last,
    sum_last,
)
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.elliptical import draw_zero_sum_normal


@scalar_formula
def _square(x: Numbers, sigma: Numbers) -> Numbers:
    z = x / positive(sigma)[0]
    return z * z


@scalar_formula
def _on_subspace(squares: Numbers, total: Numbers, magnitude: Numbers, sigma: Numbers, size: Numbers) -> Numbers:
    sigma, invalid = positive(sigma)
    outside = penalty(np.abs(total) > TOLERANCE * (magnitude + sigma))
    return -0.5 * squares + (invalid - (size - 1) * (np.log(sigma) + LOG_SQRT_2PI)) + outside


def zero_sum_normal(x: Array, sigma: Array) -> Numbers:
    """Independent normal(0, `sigma`) elements, given that the last axis sums to 0. Normalised on that subspace."""
    size = length_of_last(x)
    return _on_subspace(sum_last(_square(x, column(sigma))), sum_last(x), sum_last(np.abs(x)), sigma, size)


def _draw_zero_sum_normal(rng: Generator, sigma: ArrayLike, dimension: int, size: Size = None) -> Draws:
    """`dimension` numbers that sum to 0. Each has variance sigma**2 * (1 - 1 / dimension)."""
    return batched(draw_zero_sum_normal, size, rng.stream, sigma, dimension)


ZERO_SUM_NORMAL = Family(zero_sum_normal, _draw_zero_sum_normal, VariateSupport("zero sum"), variate_axes=1)
