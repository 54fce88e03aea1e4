"""Operations along the last axes of an array, for multivariate formulas. Numba lacks each, or compiles it slowly."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS, shared
from mcmc_engine.compiler.frontend.array import Traced, apply
from mcmc_engine.compiler.graph import matrices
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.values import Array, Numbers
from mcmc_kernels.maths import linear

F = TypeVar("F", bound=Callable[..., object])


def _compiled_as(choose: Callable[..., object]) -> Callable[[F], F]:
    """`choose` takes Numba's types for the arguments, and returns the function to compile."""

    def register(function: F) -> F:
        overload(function, jit_options=OPTIONS, strict=False)(choose)
        return function

    return register


def _of_matrices(function: matrices.MatrixFunction, *arguments: Array) -> Array:
    if any(isinstance(argument, Traced) for argument in arguments):
        return apply(function, *arguments)
    return function.in_numpy(*arguments)


def _sum_rows(x: np.ndarray) -> np.ndarray:
    out = np.zeros(x.shape[:-1])
    for index in np.ndindex(x.shape):
        out[index[:-1]] += x[index]
    return out


@_compiled_as(lambda x: (lambda x: x.sum()) if x.ndim == 1 else _sum_rows)
def sum_last(x: Array) -> Array:
    return np.sum(x, axis=-1)


def _max_rows(x: np.ndarray) -> np.ndarray:
    out = np.full(x.shape[:-1], -np.inf)
    for index in np.ndindex(x.shape):
        out[index[:-1]] = max(out[index[:-1]], x[index])
    return out


@_compiled_as(lambda x: (lambda x: x.max()) if x.ndim == 1 else _max_rows)
def max_last(x: Array) -> Array:
    return np.max(x, axis=-1)


def _log_sum_exp_rows(x: np.ndarray) -> np.ndarray:
    out = np.full(x.shape[:-1], -np.inf)
    for index in np.ndindex(x.shape):
        out[index[:-1]] = np.logaddexp(out[index[:-1]], x[index])
    return out


def _log_sum_exp(x: np.ndarray) -> float:
    total = -np.inf
    for item in x:
        total = np.logaddexp(total, item)
    return total


@_compiled_as(lambda x: _log_sum_exp if x.ndim == 1 else _log_sum_exp_rows)
def log_sum_exp_last(x: Array) -> Array:
    return np.logaddexp.reduce(x, axis=-1)


@_compiled_as(lambda x: (lambda x: np.expand_dims(x, -1)) if isinstance(x, types.Array) else (lambda x: x))
def column(x: Array) -> Array:
    """`x`, to be broadcast along a new last axis."""
    return x[..., None]


def _diagonals(x: np.ndarray) -> np.ndarray:
    out = np.empty(x.shape[:-1])
    for index in np.ndindex(out.shape):
        out[index] = x[index][index[-1]]
    return out


@_compiled_as(lambda x: _diagonals)
def diagonal(x: Array) -> Array:
    return np.diagonal(x, axis1=-2, axis2=-1)


def _transposes(x: np.ndarray) -> np.ndarray:
    out = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        out[index] = x[index[:-2]][index[-1], index[-2]]
    return out


@_compiled_as(lambda x: _transposes)
def transpose(x: Array) -> Array:
    """The transpose of each square matrix."""
    return np.swapaxes(x, -1, -2)


def _factorise(matrix: np.ndarray) -> np.ndarray:
    factor, size = np.empty(matrix.size), matrix.shape[-1]
    linear.cholesky(matrix.copy().reshape(-1), factor, matrix.size // (size * size), size)
    return factor.reshape(matrix.shape)


@_compiled_as(lambda matrix: _factorise)
def cholesky(matrix: Array) -> Array:
    """The lower factor of each matrix, or NaNs where it is not positive definite."""
    return _of_matrices(matrices.cholesky, matrix)


def _substitute(factor: np.ndarray, x: np.ndarray) -> np.ndarray:
    out = x + np.zeros(factor.shape[:-1])
    size = out.shape[-1]
    factors = factor.copy().reshape((-1, size, size))
    # The number of each factor, broadcast as the factors are, says which of them belongs to each row.
    numbers = np.arange(len(factors)).reshape((*factor.shape[:-2], 1))
    which = (np.zeros(out.shape) + numbers).reshape((-1, size))
    rows = out.reshape((-1, size))
    for row in range(len(rows)):
        linear.solve_lower(factors[int(which[row, 0])].reshape(-1), rows[row], rows[row], 1, size, 1)
    return out


def _substitute_one(factor: np.ndarray, x: np.ndarray) -> np.ndarray:
    out, size = x.copy(), len(factor)
    entries, flat = factor.copy().reshape(-1), out.reshape(-1)
    for start in range(0, out.size, size):
        linear.solve_lower(entries, flat[start:], flat[start:], 1, size, 1)
    return out


@_compiled_as(lambda factor, x: _substitute_one if factor.ndim == 2 else _substitute)
def whiten(factor: Array, x: Array) -> Array:
    """Solve `factor @ z = x` for each vector in `x`, reading the lower triangle alone."""
    if factor.ndim == 2 and x.ndim > 1:
        columns = x.reshape(-1, x.shape[-1]).T
        return _of_matrices(matrices.solve_lower, factor, columns).T.reshape(x.shape)
    return _of_matrices(matrices.solve_lower, factor, x[..., None])[..., 0]


@scalar_formula
def select(test: Numbers, chosen: Numbers, otherwise: Numbers) -> Numbers:
    """`where`, for whole arrays."""
    return where(test != 0, chosen, otherwise)


@shared
def require_square(matrix: Array, size: int) -> None:
    if matrix.ndim < 2 or matrix.shape[-1] != size or matrix.shape[-2] != size:
        raise ValueError("the matrix must be square, with a row for each element of the vector")
