"""Solves and Cholesky factors of banded matrices, in time that is linear in their rows.

A band has a row for each diagonal from the highest down, with each entry in its own column.
"""

import numpy as np

from mcmc_engine.compiler.frontend.array import node_of
from mcmc_engine.compiler.frontend.registry import Rules, on_nodes, once_imported
from mcmc_engine.compiler.frontend.rules.linalg import by_columns
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import rearrange, reshape
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.matrix_function import MatrixFunction, one_by_one
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_kernels.maths import banded


def _rows_of_entries(shape: Shape, above: int) -> tuple[np.ndarray, np.ndarray]:
    """The row of the matrix that each entry of a band is in, and whether there is such a row. If not, it is 0."""
    diagonals, length = shape[-2:]
    rows = np.arange(length) + np.arange(diagonals)[:, None] - above
    is_inside = (rows >= 0) & (rows < length)
    return np.where(is_inside, rows, 0), is_inside


def _transposed(band: Node, above: int) -> Node:
    """The band of the transpose, with zeros in its corners."""
    diagonals = band.shape[-2]
    rows, is_inside = _rows_of_entries(band.shape, diagonals - 1 - above)
    return where(is_inside, rearrange(band, lambda index: index[..., np.arange(diagonals)[::-1, None], rows]), 0.0)


def _band_of_product(left: Node, right: Node, shape: Shape, above: int) -> Node:
    """Of `left @ right.T`."""
    rows, is_inside = _rows_of_entries(shape, above)
    terms = rearrange(left, lambda index: index[..., rows, :]) * rearrange(right, lambda index: index[..., None, :, :])
    return where(is_inside, reshape(sum_along(terms, [terms.ndim - 1]), shape), 0.0)


def _sizes(band: Shape, columns: Shape) -> tuple[int, ...]:
    if band[1] != columns[0]:
        raise ValueError("the band must have a column for each row of the right-hand side")
    return *band, columns[1]


def _cleaned(band: np.ndarray, above: int = 0) -> np.ndarray:
    band = np.where(_rows_of_entries(band.shape, above)[1], band, 0.0)
    if not np.isfinite(band).all():
        raise np.linalg.LinAlgError
    return band


def _solve_in_numpy(band: np.ndarray, columns: np.ndarray, below: int) -> np.ndarray:
    from scipy import linalg

    above = len(band) - 1 - below
    return linalg.solve_banded((below, above), _cleaned(band, above), columns, check_finite=False)


def _solve_triangle_in_numpy(band: np.ndarray, columns: np.ndarray, is_transposed: int) -> np.ndarray:
    from scipy.linalg import lapack

    solution, failure = lapack.dtbtrs(_cleaned(band), columns, "L", "T" if is_transposed else "N")
    if failure:
        raise np.linalg.LinAlgError
    return solution


def _cholesky_in_numpy(band: np.ndarray) -> np.ndarray:
    from scipy import linalg

    return linalg.cholesky_banded(_cleaned(band), lower=True)


def _cholesky_pullback_in_numpy(factor: np.ndarray, adjoint: np.ndarray) -> np.ndarray:
    """NumPy has no form of this loop, so it is the kernel's."""
    result = np.array(adjoint, order="C")
    banded.reverse_elimination(factor.flatten(), result.reshape(-1), *factor.shape)
    return result


def _shares_of_solve(solution: Node, adjoint: Node, band: Node, columns: Node, below: int) -> list[Node]:
    above = band.shape[-2] - 1 - below
    of_columns = _solve(_transposed(band, above), adjoint, settings=(above,))
    return [-_band_of_product(of_columns, solution, band.shape, above), of_columns]


def _shares_of_solve_triangle(
    solution: Node, adjoint: Node, band: Node, columns: Node, is_transposed: int
) -> list[Node]:
    of_columns = _solve_triangle(band, adjoint, settings=(1 - is_transposed,))
    left, right = (solution, of_columns) if is_transposed else (of_columns, solution)
    return [-_band_of_product(left, right, band.shape, 0), of_columns]


def _operations(diagonals: int, n: int, m: int = 0, setting: int = 0) -> int:
    return n * (diagonals * (diagonals + m) + 200)


# Its setting is the number of diagonals below the main one.
_solve = MatrixFunction(
    "solve_banded",
    one_by_one(_solve_in_numpy),
    banded.solve,
    _shares_of_solve,
    sizes=_sizes,
    work_space=lambda diagonals, n, m, below: (diagonals + below + m + 1) * n,
    operations=_operations,
    by_columns=True,
)
# The others take the band of a lower triangle. The setting of the first says whether that is to be transposed.
_solve_triangle = MatrixFunction(
    "solve_banded_triangle",
    one_by_one(_solve_triangle_in_numpy),
    banded.solve_triangle,
    _shares_of_solve_triangle,
    sizes=_sizes,
    work_space=lambda diagonals, n, m, is_transposed: (diagonals + m) * n,
    operations=_operations,
    by_columns=True,
)
_cholesky_pullback = MatrixFunction(
    "cholesky_banded_pullback",
    one_by_one(_cholesky_pullback_in_numpy),
    banded.cholesky_pullback,
    sizes=lambda factor, adjoint: factor,
    operations=_operations,
)
_cholesky = MatrixFunction(
    "cholesky_banded",
    one_by_one(_cholesky_in_numpy),
    banded.cholesky,
    lambda factor, adjoint, band: [_cholesky_pullback(factor, adjoint)],
    sizes=lambda band: band,
    work_space=lambda diagonals, n: diagonals * n,
    operations=_operations,
)


def _as_lower(band: Node, lower: bool) -> Node:
    return band if lower else _transposed(band, band.shape[-2] - 1)


def _solve_with_factor(factor: Node, columns: Node) -> Node:
    return _solve_triangle(factor, _solve_triangle(factor, columns, settings=(0,)), settings=(1,))


def solve_banded(l_and_u: tuple[int, int], ab: Node, b: Node, *, check_finite: bool = True) -> Node:
    below, above = map(int, l_and_u)
    if min(below, above) < 0 or below + above + 1 != ab.shape[-2]:
        raise ValueError("the band must have a row for each diagonal")
    return by_columns(lambda band, columns: _solve(band, columns, settings=(below,)), ab, b)


def solveh_banded(ab: Node, b: Node, *, lower: bool = False, check_finite: bool = True) -> Node:
    return by_columns(_solve_with_factor, _cholesky(_as_lower(ab, lower)), b)


def cholesky_banded(ab: Node, *, lower: bool = False, check_finite: bool = True) -> Node:
    """SciPy leaves the corner as it was given."""
    factor = _cholesky(_as_lower(ab, lower))
    _, is_inside = _rows_of_entries(ab.shape, 0 if lower else ab.shape[-2] - 1)
    return where(is_inside, factor if lower else _transposed(factor, 0), ab)


def cho_solve_banded(cb_and_lower: tuple[object, bool], b: object, *, check_finite: bool = True) -> Node:
    factor, lower = cb_and_lower
    return by_columns(_solve_with_factor, _as_lower(node_of(factor), lower), node_of(b))


@once_imported("scipy.linalg")
def _of_scipy() -> Rules:
    from scipy import linalg

    return {
        linalg.solve_banded: on_nodes(solve_banded, "ab", "b"),
        linalg.solveh_banded: on_nodes(solveh_banded, "ab", "b"),
        linalg.cholesky_banded: on_nodes(cholesky_banded, "ab"),
        linalg.cho_solve_banded: cho_solve_banded,
    }
