"""Factors, solves and determinants. Small matrices take our own loops, and large ones LAPACK."""

import numpy as np

from mcmc_engine.compiler.graph import pivoted
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import rearrange, transpose
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.matrix_function import SMALL_MATRIX, MatrixFunction, one_by_one
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.products import matmul
from mcmc_kernels.maths import dense, linear
from mcmc_kernels.maths.lapack import BLOCK


def _lower_triangle(matrix: Node) -> np.ndarray:
    return np.tri(matrix.shape[-1], dtype=bool)


def _halved_diagonal(matrix: Node) -> np.ndarray:
    return _lower_triangle(matrix) - 0.5 * np.eye(matrix.shape[-1])


def onto_lower_triangle(adjoint: Node) -> Node:
    """The adjoint of a lower triangle that stands for a symmetric matrix, from the adjoint of that matrix."""
    return (adjoint + transpose(adjoint)) * _halved_diagonal(adjoint)


def lower_from_symmetric(adjoint: Node) -> Node:
    """The same for an adjoint that is symmetric, of which only the lower triangle is read."""
    rows = adjoint.shape[-1]
    return where(np.tri(rows, k=-1, dtype=bool), 2 * adjoint, where(np.eye(rows, dtype=bool), adjoint, 0.0))


def _cholesky_in_numpy(matrix: np.ndarray) -> np.ndarray:
    """The lower factor of each matrix, or NaNs where it is not positive definite."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if matrix.ndim == 2:
            return np.full(matrix.shape, np.nan)
        return np.stack([_cholesky_in_numpy(item) for item in matrix])


def _shares_of_cholesky(factor: Node, adjoint: Node, matrix: Node) -> list[Node]:
    """Murray (2016), "Differentiation of the Cholesky decomposition"."""
    upper = transpose(factor)
    inner = matmul(upper, where(_lower_triangle(matrix), adjoint, 0.0)) * _halved_diagonal(matrix)
    return [onto_lower_triangle(solve_upper(upper, transpose(solve_upper(upper, inner))))]


def _solve_lower_in_numpy(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if factor.ndim == columns.ndim == 2:
        from scipy.linalg import solve_triangular

        return solve_triangular(factor, columns, lower=True, check_finite=False)
    out = columns + np.zeros((*factor.shape[:-1], 1))
    for i in range(factor.shape[-1]):  # SciPy would loop over the matrices, which are many and small.
        row = factor[..., i : i + 1, :]
        out[..., i : i + 1, :] = (out[..., i : i + 1, :] - row[..., :i] @ out[..., :i, :]) / row[..., i : i + 1]
    return out


def _shares_of_solve_lower(solution: Node, adjoint: Node, matrix: Node, columns: Node) -> list[Node]:
    of_columns = solve_upper(transpose(matrix), adjoint)
    return [where(_lower_triangle(matrix), -matmul(of_columns, transpose(solution)), 0.0), of_columns]


def _shares_of_solve(solution: Node, adjoint: Node, matrix: Node, columns: Node) -> list[Node]:
    of_columns = solve(transpose(matrix), adjoint)
    return [-matmul(of_columns, transpose(solution)), of_columns]


def _shares_of_slogdet(sign_and_log: Node, adjoint: Node, matrix: Node) -> list[Node]:
    weight = rearrange(adjoint, lambda index: index[..., 1, None, None])
    return [weight * solve(transpose(matrix), as_node(np.eye(matrix.shape[-1])))]


def _solve_triangle_in_numpy(factor: np.ndarray, columns: np.ndarray, is_transposed: int) -> np.ndarray:
    from scipy.linalg import solve_triangular

    return solve_triangular(factor, columns, is_transposed, lower=True, check_finite=False)


def _shares_of_solve_triangle(
    solution: Node, adjoint: Node, matrix: Node, columns: Node, is_transposed: int
) -> list[Node]:
    of_columns = solve_triangle(matrix, adjoint, settings=(1 - is_transposed,))
    left, right = (solution, of_columns) if is_transposed else (of_columns, solution)
    return [where(_lower_triangle(matrix), matmul(-left, transpose(right)), 0.0), of_columns]


def _large_cholesky_in_numpy(matrix: np.ndarray) -> np.ndarray:
    from scipy.linalg import cholesky

    factor = cholesky(matrix.T, check_finite=False).T
    if not np.isfinite(factor.diagonal()).all():
        raise np.linalg.LinAlgError
    return factor


def _lower_inverse_in_numpy(factor: np.ndarray) -> np.ndarray:
    from scipy.linalg import lapack

    return lapack.dpotri(factor.T)[0].T


def _cholesky_pullback_in_numpy(factor: np.ndarray, adjoint: np.ndarray) -> np.ndarray:
    weights = np.tri(len(factor)) - 0.5 * np.eye(len(factor))
    half = _solve_triangle_in_numpy(factor, (factor.T @ np.tril(adjoint)) * weights, 1)
    whole = _solve_triangle_in_numpy(factor, half.T, 1)
    return (whole + whole.T) * weights


def _cubic(n: int, *_: int) -> int:
    return n**3 // 3


# Of large matrices. The setting of `solve_triangle` says whether the lower triangle is to be transposed.
solve_triangle = MatrixFunction(
    "solve_triangle",
    one_by_one(_solve_triangle_in_numpy),
    dense.solve_triangle,
    _shares_of_solve_triangle,
    by_columns=True,
)
lower_inverse = MatrixFunction(
    "lower_inverse", one_by_one(_lower_inverse_in_numpy), dense.lower_inverse, operations=_cubic
)
_cholesky_pullback = MatrixFunction(
    "cholesky_pullback",
    one_by_one(_cholesky_pullback_in_numpy),
    dense.cholesky_pullback,
    sizes=lambda factor, adjoint: factor[:1],
    work_space=lambda n: BLOCK * BLOCK,
    operations=_cubic,
)
large_cholesky = MatrixFunction(
    "large_cholesky",
    one_by_one(_large_cholesky_in_numpy),
    dense.cholesky,
    lambda factor, adjoint, matrix: [_cholesky_pullback(factor, adjoint)],
    operations=_cubic,
)

# Of any size. The first two read the lower triangle alone.
cholesky = MatrixFunction(
    "cholesky", _cholesky_in_numpy, linear.cholesky, _shares_of_cholesky, when_large=large_cholesky
)
solve_lower = MatrixFunction(
    "solve_lower",
    _solve_lower_in_numpy,
    linear.solve_lower,
    _shares_of_solve_lower,
    by_columns=True,
    when_large=lambda matrix, columns: solve_triangle(matrix, columns, settings=(0,)),
)
solve = MatrixFunction(
    "solve",
    np.linalg.solve,
    linear.solve,
    _shares_of_solve,
    work_space=lambda n, m: n * n,
    by_columns=True,
    when_large=pivoted.solve,
)
slogdet = MatrixFunction(
    "slogdet",
    lambda matrix: np.stack(np.linalg.slogdet(matrix), axis=-1),
    linear.slogdet,
    _shares_of_slogdet,
    result_shape=lambda shape: (2,),
    work_space=lambda n: n * n,
    when_large=pivoted.slogdet,
)


def invert(matrix: Node) -> Node:
    rows = matrix.shape[-1]
    return pivoted.invert(matrix) if rows > SMALL_MATRIX else solve(matrix, as_node(np.eye(rows)))


def solve_upper(matrix: Node, columns: Node) -> Node:
    if matrix.shape[-1] > SMALL_MATRIX:
        return solve_triangle(transpose(matrix), columns, settings=(1,))
    # Reversing the order of the unknowns makes an upper triangle a lower one.
    lower = rearrange(matrix, lambda index: index[..., ::-1, ::-1])
    reversed_solution = solve_lower(lower, rearrange(columns, lambda index: index[..., ::-1, :]))
    return rearrange(reversed_solution, lambda index: index[..., ::-1, :])
