"""The Wishart distribution of a covariance matrix, and that of its inverse."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.covariances import factorise, from_lower_triangle, unless_failed
from mcmc_engine.distributions.families.gamma import gamma
from mcmc_engine.distributions.family import Family, ScipyRule
from mcmc_engine.distributions.forms import scalar_formula, traced_floats
from mcmc_engine.distributions.last_axes import (
    column,
    diagonal,
    require_square,
    sum_last,
    whiten_columns,
)
from mcmc_engine.distributions.operations import (
    where,
)
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.matrices import draw_wishart

_COVARIANCES = VariateSupport("covariance")


@scalar_formula
def _square_below_diagonal(entry: Numbers, row: Numbers, position: Numbers) -> Numbers:
    return where(position < row, entry * entry, 0.0)


@scalar_formula
def _log_row(pivot: Numbers, squares: Numbers, row: Numbers, size: Numbers, df: Numbers) -> Numbers:
    """The square of the pivot is chi-square and the other entries are normal. The last term is from the Jacobian."""
    chi_square = gamma(pivot * pivot, 0.5 * (df - row), 2.0, None)
    return chi_square - 0.5 * squares - row * LOG_SQRT_2PI - (size - 1 - row) * np.log(pivot)


@shared
def _log_standard(factor: Array, df: Array) -> Array:
    """With the identity as scale, from the lower factor of the variate, by Bartlett's decomposition."""
    size = factor.shape[-1]
    rows = np.arange(size)
    squares = sum_last(_square_below_diagonal(factor, column(rows), rows))
    return sum_last(_log_row(diagonal(factor), squares, rows, size, column(df)))


def wishart(x: Array, df: Array, scale: Array) -> Numbers:
    """A symmetric, positive definite matrix with mean `df * scale`. `df` must exceed its dimension minus 1."""
    size = x.shape[-1]
    require_square(x, size)
    require_square(scale, size)
    factor, log_root, outside = factorise(x)
    scale_factor, scale_log_root, invalid = factorise(scale)
    value = _log_standard(whiten_columns(scale_factor, factor), df) - (size + 1) * scale_log_root
    return unless_failed(value, log_root + scale_log_root) + (outside + invalid)


def inverse_wishart(x: Array, df: Array, scale: Array) -> Numbers:
    """The inverse of a Wishart(`df`, `inv(scale)`) matrix. Its mean is `scale / (df - dimension - 1)`."""
    size = x.shape[-1]
    require_square(x, size)
    require_square(scale, size)
    factor, log_root, outside = factorise(x)
    scale_factor, scale_log_root, invalid = factorise(scale)
    value = _log_standard(whiten_columns(factor, scale_factor), df) + (size + 1) * (scale_log_root - 2 * log_root)
    return unless_failed(value, log_root + scale_log_root) + (outside + invalid)


def _draw_wishart(rng: Generator, df: ArrayLike, scale: ArrayLike, size: Size = None) -> Draws:
    """A matrix with mean df * scale."""
    return batched(draw_wishart, size, rng.stream, df, scale, False)


def _draw_inverse_wishart(rng: Generator, df: ArrayLike, scale: ArrayLike, size: Size = None) -> Draws:
    """A matrix with mean scale / (df - dimension - 1)."""
    return batched(draw_wishart, size, rng.stream, df, scale, True)


def _as_in_scipy(family: Family, x: ArrayLike, df: ArrayLike, scale: ArrayLike) -> Numbers:
    """SciPy stacks matrices along the last axis, and takes numbers and vectors for diagonals."""
    variate, matrix = traced_floats(x), traced_floats(scale)
    if variate.ndim != 2 or variate.shape != matrix.shape:
        refuse("SciPy's Wishart distributions are traced only for one matrix, with a matrix as scale")
    return family.logpdf(from_lower_triangle(variate), df, from_lower_triangle(matrix))


WISHART: Family = Family(
    wishart,
    _draw_wishart,
    _COVARIANCES,
    variate_axes=2,
    parameter_axes={"scale": 2},
    scipy=[ScipyRule("wishart", lambda x, df, scale: _as_in_scipy(WISHART, x, df, scale), ("df", "scale"))],
)
INVERSE_WISHART: Family = Family(
    inverse_wishart,
    _draw_inverse_wishart,
    _COVARIANCES,
    variate_axes=2,
    parameter_axes={"scale": 2},
    scipy=[ScipyRule("invwishart", lambda x, df, scale: _as_in_scipy(INVERSE_WISHART, x, df, scale), ("df", "scale"))],
)
