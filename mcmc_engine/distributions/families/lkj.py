"""The LKJ distribution of a correlation matrix, as that of its Cholesky factor."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.guards import TOLERANCE, penalty, positive
from mcmc_engine.distributions.last_axes import column, diagonal, require_square, select, sum_last
from mcmc_engine.distributions.operations import log_rising, where
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size
from mcmc_kernels.random.matrices import draw_lkj_factor


@scalar_formula
def _lkj_row(pivot: Numbers, length: Numbers, upper: Numbers, row: Numbers, size: Numbers, eta: Numbers) -> Numbers:
    """Lewandowski, Kurowicka and Joe's (2009) density and constant, times the Jacobian of the factor, by row."""
    pivot, outside = positive(pivot)
    eta, invalid = positive(eta)
    power = where(row == 0, 0.0, size - row - 3 + 2 * eta)
    shape = eta + 0.5 * (size - 1 - row)
    constant = log_rising(shape, 0.5 * row) + 0.5 * row * np.log(shape / np.pi)
    misshapen = where(np.isnan(length), np.nan, penalty((np.abs(length - 1) > TOLERANCE) | (upper > TOLERANCE)))
    return power * np.log(pivot) + (constant + invalid) + outside + misshapen


def lkj_cholesky(factor: Array, eta: Array) -> Numbers:
    """The lower Cholesky factor of a correlation matrix that is LKJ(`eta`). The density is that of the factor."""
    size = factor.shape[-1]
    require_square(factor, size)
    rows = np.arange(size)
    upper = sum_last(select(column(rows) < rows, np.abs(factor), 0.0))
    return sum_last(_lkj_row(diagonal(factor), sum_last(factor * factor), upper, rows, size, column(eta)))


def _draw_lkj_cholesky(rng: Generator, eta: ArrayLike, dimension: int, size: Size = None) -> Draws:
    """The lower Cholesky factor of a correlation matrix with `dimension` rows."""
    return batched(draw_lkj_factor, size, rng.stream, eta, dimension)


LKJ_CHOLESKY = Family(lkj_cholesky, _draw_lkj_cholesky, VariateSupport("correlation factor", -1.0, 1.0), variate_axes=2)
