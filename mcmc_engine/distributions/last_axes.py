"""Operations along the last axes of an array, for multivariate formulas. Numba lacks each, or compiles it slowly."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_engine.compiler.backend.broadcast import elementwise
from mcmc_engine.compiler.backend.overloads import OPTIONS, shared
from mcmc_engine.compiler.frontend.array import Traced, apply, call
from mcmc_engine.compiler.graph import matrices
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.values import Array, Numbers
from mcmc_kernels.jit import inline
from mcmc_kernels.maths import last_axes as kernels
from mcmc_kernels.native.dispatchers import Dispatcher, specialise
from mcmc_kernels.native.linkage import Callee, link

F = TypeVar("F", bound=Callable[..., object])


def _compiled_as(choose: Callable[..., object]) -> Callable[[F], F]:
    """`choose` takes Numba's types for the arguments, and returns the function to compile."""

    def register(function: F) -> F:
        overload(function, jit_options=OPTIONS, strict=False)(choose)
        return function

    return register


def _link(function: Callable[..., object], choose: Callable[..., Dispatcher]) -> None:
    """The same for a kernel, which is called by its address so that none of it is compiled again."""
    link(function)(lambda *kinds: Callee(specialise(choose(*kinds), kinds)))


def _of_matrices(function: matrices.MatrixFunction, *arguments: Array) -> Array:
    if any(isinstance(argument, Traced) for argument in arguments):
        return apply(function, *arguments)
    return function.in_numpy(*arguments)


def sum_last(x: Array) -> Array:
    return np.sum(x, axis=-1)


_link(sum_last, lambda x: kernels.sum_of_vector if x.ndim == 1 else kernels.sums_of_rows)


def max_last(x: Array) -> Array:
    return np.max(x, axis=-1)


_link(max_last, lambda x: kernels.maximum_of_vector if x.ndim == 1 else kernels.maxima_of_rows)


def log_sum_exp_last(x: Array) -> Array:
    return np.logaddexp.reduce(x, axis=-1)


_link(log_sum_exp_last, lambda x: kernels.log_sum_exp_of_vector if x.ndim == 1 else kernels.log_sum_exp_of_rows)


@_compiled_as(lambda x: (lambda x: np.expand_dims(x, -1)) if isinstance(x, types.Array) else (lambda x: x))
def column(x: Array) -> Array:
    """`x`, to be broadcast along a new last axis."""
    return x[(*[slice(None)] * x.ndim, None)]  # A traced array whose length varies takes no ellipsis.


def diagonal(x: Array) -> Array:
    return np.diagonal(x, axis1=-2, axis2=-1)


_link(diagonal, lambda x: kernels.diagonals)


def transpose(x: Array) -> Array:
    """The transpose of each square matrix."""
    return np.swapaxes(x, -1, -2)


_link(transpose, lambda x: kernels.transposes)


def cholesky(matrix: Array) -> Array:
    """The lower factor of each matrix, or NaNs where it is not positive definite."""
    return _of_matrices(matrices.cholesky, matrix)


_link(cholesky, lambda matrix: kernels.factors)


def whiten(factor: Array, x: Array) -> Array:
    """Solve `factor @ z = x` for each vector in `x`, reading the lower triangle alone."""
    if factor.ndim == 2 and x.ndim > 1:
        columns = x.reshape(-1, x.shape[-1]).T
        return _of_matrices(matrices.solve_lower, factor, columns).T.reshape(x.shape)
    return _of_matrices(matrices.solve_lower, factor, x[..., None])[..., 0]


_link(whiten, lambda factor, x: kernels.solve_with_one if factor.ndim == 2 else kernels.solve_with_each)


def whiten_columns(factor: Array, x: Array) -> Array:
    """Solve `factor @ z = x` for each square matrix in `x`, reading the lower triangle of `factor` alone."""
    return _of_matrices(matrices.solve_lower, factor, x)


_link(
    whiten_columns,
    lambda factor, x: kernels.solve_columns_with_one if factor.ndim == 2 else kernels.solve_columns_with_each,
)


@scalar_formula
def select(test: Numbers, chosen: Numbers, otherwise: Numbers) -> Numbers:
    """`where`, for whole arrays."""
    return where(test != 0, chosen, otherwise)


@scalar_formula
def _index(k: Numbers, size: Numbers) -> Numbers:
    return where((k >= 0) & (k < size), np.floor(k), 0.0)


@scalar_formula
def _if_at(x: Numbers, position: Numbers, index: Numbers) -> Numbers:
    return where(position == index, x, 0.0)


def _take_from_rows(x: Array, k: Array) -> Array:
    return sum_last(_if_at(x, np.arange(x.shape[-1]), column(_index(k, x.shape[-1]))))


@inline
def _element(held: tuple[np.ndarray], k: float) -> float:
    (vector,) = held
    return vector[int(k) if 0 <= k < len(vector) else 0]


def _take_from_vector(x: np.ndarray, k: np.ndarray) -> np.ndarray:
    return elementwise(_element, np.float64, None, (x,), k)  # In a tuple, the vector is not broadcast.


@_compiled_as(lambda x, k: _take_from_vector if x.ndim == 1 else _take_from_rows)
def take_last(x: Array, k: Array) -> Array:
    """Element `k` of each vector, where `k` is a float. If there is no such element, it is the first."""
    if x.ndim > 1:
        return _take_from_rows(x, k)
    index = _index(k, x.shape[-1]).astype(int)
    return (call(np.array, x) if isinstance(index, Traced) else x)[index]


def previous_last(x: Array) -> Array:
    """The element before each one. The first stands for itself."""
    return x[..., np.maximum(np.arange(x.shape[-1]) - 1, 0)]


_link(previous_last, lambda x: kernels.previous_elements)


@shared
def require_square(matrix: Array, size: int) -> None:
    if matrix.ndim < 2 or matrix.shape[-1] != size or matrix.shape[-2] != size:
        raise ValueError("the matrix must be square, with a row for each element of the vector")


@shared
def length_of_last(x: Array) -> int:
    if len(np.shape(x)) == 0 or x.shape[-1] == 0:
        raise ValueError("a vector of at least one element belongs here, along the last axis")
    return x.shape[-1]
