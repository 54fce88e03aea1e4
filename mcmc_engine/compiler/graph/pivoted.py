"""Solves, determinants and inverses of a large matrix, which share one factorisation.

`mcmc_kernels.maths.pivoted` says what that holds. It has no gradient: each of the others gives its share to the matrix.
"""

import numpy as np

from mcmc_engine.compiler.graph.indexing import rearrange, transpose
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.matrix_function import MatrixFunction, one_by_one, square_sizes
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.products import matmul
from mcmc_kernels.maths import pivoted
from mcmc_kernels.maths.lapack import BLOCK


def _with_pivots(shape: Shape) -> Shape:
    return shape[0] + 1, shape[1]


def _without_pivots(shape: Shape) -> Shape:
    return shape[0] - 1, shape[1]


def _sizes(factorised: Shape, *right_hand_sides: Shape) -> tuple[int, ...]:
    return square_sizes(_without_pivots(factorised), *right_hand_sides)


def _factorise_in_numpy(matrix: np.ndarray) -> np.ndarray:
    from scipy.linalg import lapack

    if not np.isfinite(matrix).all():
        raise np.linalg.LinAlgError
    factors, pivots, _ = lapack.dgetrf(matrix.T)
    return np.vstack([factors.T, pivots + 1])


def _factors_and_pivots(factorised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not np.isfinite(factorised.diagonal()).all() or not factorised.diagonal().all():
        raise np.linalg.LinAlgError
    return factorised[:-1].T, factorised[-1].astype(np.int32) - 1


def _solve_in_numpy(factorised: np.ndarray, columns: np.ndarray, is_transposed: int) -> np.ndarray:
    from scipy.linalg import lu_solve

    return lu_solve(_factors_and_pivots(factorised), columns, trans=1 - is_transposed, check_finite=False)


def _invert_in_numpy(factorised: np.ndarray) -> np.ndarray:
    from scipy.linalg import lapack

    return lapack.dgetri(*_factors_and_pivots(factorised), lwork=BLOCK * len(factorised))[0].T


def _slogdet_in_numpy(factorised: np.ndarray) -> np.ndarray:
    diagonal, pivots = np.diagonal(factorised, 0, -2, -1), factorised[..., -1, :]
    signs = np.where(pivots == np.arange(1, pivots.shape[-1] + 1), 1, -1) * np.sign(diagonal)
    return np.stack([signs.prod(axis=-1), np.log(np.abs(diagonal)).sum(axis=-1)], axis=-1)


def _shares_of_solve(
    solution: Node, adjoint: Node, matrix: Node, factorised: Node, columns: Node, is_transposed: int
) -> list[Node | None]:
    of_columns = _solve(matrix, factorised, adjoint, settings=(1 - is_transposed,))
    left, right = (solution, of_columns) if is_transposed else (of_columns, solution)
    return [matmul(-left, transpose(right)), None, of_columns]


def _shares_of_inverse(inverse: Node, adjoint: Node, matrix: Node, factorised: Node) -> list[Node | None]:
    return [-matmul(matmul(transpose(inverse), adjoint), transpose(inverse)), None]


def _shares_of_slogdet(sign_and_log: Node, adjoint: Node, matrix: Node, factorised: Node) -> list[Node | None]:
    return [rearrange(adjoint, lambda index: index[..., 1, None, None]) * transpose(_invert(matrix, factorised)), None]


_factorise = MatrixFunction(
    "factorise",
    one_by_one(_factorise_in_numpy, _with_pivots),
    pivoted.factorise,
    result_shape=_with_pivots,
    work_space=lambda n: n,
    operations=lambda n: n**3 // 3,
)
_solve = MatrixFunction(
    "solve_by_factors",
    one_by_one(_solve_in_numpy),
    pivoted.solve,
    _shares_of_solve,
    sizes=_sizes,
    work_space=lambda n, m, is_transposed: n * (m + 1),
    unread=1,
    by_columns=True,
)
_invert = MatrixFunction(
    "inverse_by_factors",
    one_by_one(_invert_in_numpy, _without_pivots),
    pivoted.invert,
    _shares_of_inverse,
    result_shape=_without_pivots,
    sizes=_sizes,
    work_space=lambda n: n * (BLOCK + 1),
    unread=1,
)
_slogdet = MatrixFunction(
    "slogdet_by_factors",
    _slogdet_in_numpy,
    pivoted.slogdet,
    _shares_of_slogdet,
    result_shape=lambda shape: (2,),
    sizes=_sizes,
    operations=lambda n: n,
    unread=1,
)


def solve(matrix: Node, columns: Node) -> Node:
    return _solve(matrix, _factorise(matrix), columns, settings=(0,))


def invert(matrix: Node) -> Node:
    return _invert(matrix, _factorise(matrix))


def is_inverse(node: Node) -> bool:
    return node.primitive is _invert


def inverse_times(inverse: Node, columns: Node, is_transposed: bool = False) -> Node:
    """As a solve, whose gradient needs no product of whole matrices."""
    return _solve(*inverse.args, columns, settings=(int(is_transposed),))


def slogdet(matrix: Node) -> Node:
    return _slogdet(matrix, _factorise(matrix))
