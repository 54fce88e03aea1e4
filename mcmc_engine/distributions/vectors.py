"""Operations along the last axes of an array, for multivariate formulas. Numba lacks each, or compiles it slowly."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS
from mcmc_engine.compiler.frontend.array import Traced, apply
from mcmc_engine.compiler.graph import matrices
from mcmc_kernels.maths import linear


def _compiled_as(choose: Callable[..., Any]) -> Callable[[Any], Any]:
    """`choose` takes Numba's types for the arguments, and returns the function to compile."""

    def register(function: Any) -> Any:
        overload(function, jit_options=OPTIONS, strict=False)(choose)
        return function

    return register


def _of_matrices(function: matrices.MatrixFunction, *arguments: Any) -> Any:
    if any(isinstance(argument, Traced) for argument in arguments):
        return apply(function, *arguments)
    return function.in_numpy(*arguments)


def _sum_rows(x: Any) -> Any:
    out = np.zeros(x.shape[:-1])
    for index in np.ndindex(x.shape):
        out[index[:-1]] += x[index]
    return out


@_compiled_as(lambda x: (lambda x: x.sum()) if x.ndim == 1 else _sum_rows)
def sum_last(x: Any) -> Any:
    return np.sum(x, axis=-1)


def _max_rows(x: Any) -> Any:
    out = np.full(x.shape[:-1], -np.inf)
    for index in np.ndindex(x.shape):
        out[index[:-1]] = max(out[index[:-1]], x[index])
    return out


@_compiled_as(lambda x: (lambda x: x.max()) if x.ndim == 1 else _max_rows)
def max_last(x: Any) -> Any:
    return np.max(x, axis=-1)


@_compiled_as(lambda x: (lambda x: np.expand_dims(x, -1)) if isinstance(x, types.Array) else (lambda x: x))
def column(x: Any) -> Any:
    """`x`, to be broadcast along a new last axis."""
    return x[..., None]


def _diagonals(x: Any) -> Any:
    out = np.empty(x.shape[:-1])
    for index in np.ndindex(out.shape):
        out[index] = x[index][index[-1]]
    return out


@_compiled_as(lambda x: _diagonals)
def diagonal(x: Any) -> Any:
    return np.diagonal(x, axis1=-2, axis2=-1)


def _transposes(x: Any) -> Any:
    out = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        out[index] = x[index[:-2]][index[-1], index[-2]]
    return out


@_compiled_as(lambda x: _transposes)
def mirror(x: Any) -> Any:
    """The transpose of each square matrix."""
    return np.swapaxes(x, -1, -2)


def _factorise(matrix: Any) -> Any:
    factor, size = np.empty(matrix.size), matrix.shape[-1]
    linear.cholesky(matrix.copy().reshape(-1), factor, matrix.size // (size * size), size)
    return factor.reshape(matrix.shape)


@_compiled_as(lambda matrix: _factorise)
def cholesky(matrix: Any) -> Any:
    """The lower factor of each matrix, or NaNs where it is not positive definite."""
    return _of_matrices(matrices.cholesky, matrix)


def _substitute(factor: Any, x: Any) -> Any:
    out = x + np.zeros(factor.shape[:-1])
    size = out.shape[-1]
    factors = factor.copy().reshape((-1, size, size))
    which = (np.zeros(out.shape) + np.arange(len(factors)).reshape((*factor.shape[:-2], 1))).reshape((-1, size))
    rows = out.reshape((-1, size))
    for row in range(len(rows)):
        linear.solve_lower(factors[int(which[row, 0])].reshape(-1), rows[row], rows[row], 1, size, 1)
    return out


def _substitute_one(factor: Any, x: Any) -> Any:
    out, size = x.copy(), len(factor)
    entries, flat = factor.copy().reshape(-1), out.reshape(-1)
    for start in range(0, out.size, size):
        linear.solve_lower(entries, flat[start:], flat[start:], 1, size, 1)
    return out


@_compiled_as(lambda factor, x: _substitute_one if factor.ndim == 2 else _substitute)
def whiten(factor: Any, x: Any) -> Any:
    """Solve `factor @ z = x` for each vector in `x`, reading the lower triangle alone."""
    if factor.ndim == 2 and x.ndim > 1:
        return _of_matrices(matrices.solve_lower, factor, x.reshape(-1, x.shape[-1]).T).T.reshape(x.shape)
    return _of_matrices(matrices.solve_lower, factor, x[..., None])[..., 0]
