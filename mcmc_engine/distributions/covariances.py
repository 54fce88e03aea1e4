"""What the formulas share that take a symmetric, positive definite matrix."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.distributions.forms import scalar_formula, traced_floats
from mcmc_engine.distributions.guards import TOLERANCE, finite, penalty
from mcmc_engine.distributions.last_axes import cholesky, column, diagonal, require_square, sum_last, transpose, whiten
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.values import Array, Numbers


@scalar_formula
def finite_part(x: Numbers) -> Numbers:
    return finite(x)[0]


@scalar_formula
def _asymmetry(entry: Numbers, transposed: Numbers, variance: Numbers) -> Numbers:
    apart = np.abs(entry - transposed) > TOLERANCE * (np.abs(entry) + variance)
    return where(np.isnan(entry), np.nan, penalty(apart))


@scalar_formula
def _nan_or_finite_penalty(x: Numbers) -> Numbers:
    return where(np.isnan(x), np.nan, finite(x)[1])


@scalar_formula
def unless_failed(value: Numbers, log_root: Numbers) -> Numbers:
    """The value, or -inf where a matrix had no factor."""
    return where(np.abs(log_root) < np.inf, value, -np.inf)


@scalar_formula
def _mean(entry: Numbers, transposed: Numbers) -> Numbers:
    return 0.5 * (entry + transposed)


@scalar_formula
def _log(pivot: Numbers) -> Numbers:
    return np.log(pivot)


@shared
def factorise(matrix: Array) -> tuple[Array, Array, Array]:
    """The lower factor, the log of its determinant, and a penalty for asymmetry, which is NaN if any entry is."""
    transposed = transpose(matrix)
    invalid = sum_last(sum_last(_asymmetry(matrix, transposed, column(diagonal(matrix)))))
    # The factor is used unguarded, so that the compiler sees a log-determinant and a quadratic form.
    factor = cholesky(_mean(matrix, transposed))
    return factor, sum_last(_log(diagonal(factor))), invalid


@shared
def squared_distance(residual: Array, matrix: Array) -> tuple[Array, Array, Array]:
    """`residual @ inv(matrix) @ residual`, half the log-determinant, and the penalty for both arguments."""
    require_square(matrix, residual.shape[-1])
    factor, log_root, invalid = factorise(matrix)
    z = whiten(factor, finite_part(residual))
    return sum_last(z * z), log_root, sum_last(_nan_or_finite_penalty(residual)) + invalid


def from_lower_triangle(matrix: Array) -> Array:
    """The symmetric matrix that SciPy takes this one for."""
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)


def vector_and_matrix(name: str, x: ArrayLike, centre: ArrayLike | None, spread: ArrayLike) -> tuple[Array, Array]:
    """The parameters of one of SciPy's elliptical distributions, if it would not reinterpret their shapes."""
    matrix = traced_floats(spread)
    vector = np.zeros(matrix.shape[:1]) if centre is None else traced_floats(centre)
    length, shapes = vector.size, (traced_floats(x).shape[-1:], vector.shape, matrix.shape)
    if length < 2 or shapes != ((length,), (length,), (length, length)):
        refuse(f"`{name}` is traced only with a vector for its centre and a matrix for its spread")
    return vector, from_lower_triangle(matrix)
