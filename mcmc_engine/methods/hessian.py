"""Factorises the Hessian of a target, averaged over draws, as the triangle of a metric.

Draws alone show a covariance only once there are more of them than coordinates. Differences of the gradient show it at
once, and where the graph says that it is sparse, a few dozen random directions give every entry.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mcmc_engine.methods.learning import left_in_place
from mcmc_engine.model.sparsity import Sparsity
from mcmc_kernels.probes import Gradients
from mcmc_kernels.samplers.triangle import Decorrelation, Triangle
from mcmc_kernels.struct import zeros
from mcmc_kernels.target import Target

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

_FEWEST_COORDINATES = 30  # With fewer, the draws of a short warm-up are enough.
_ENTRIES_A_COORDINATE, _MOST_ENTRIES, _HUB_VALUES, _FEWEST_HUBS = 32, 2_000_000, 250_000, 8
_DRAWS = 12
_STEP = 1e-4  # In scales.
_SPARE_DIRECTIONS = 12
_MOST_SUMS = 3  # Terms that the pattern leaves out, each of which reads many coordinates through one sum.
_EXACT, _WRONG_PATTERN = 1e-8, 0.05  # Shares of the squared differences that the pattern leaves unexplained.
_MOST_REFINEMENTS = 30
_MOST_ELIMINATION = 3e10  # Operations, in the order of the narrowest band. The order that is used needs fewer.
_RIDGES = (1e-10, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1.0)
_SET_UP_WORK = 5e6


def new_triangle(size: int, is_possible: bool) -> Triangle:
    """With room for whatever could pay its way."""
    is_possible &= size >= _FEWEST_COORDINATES
    entries = min(_ENTRIES_A_COORDINATE * size, _MOST_ENTRIES) if is_possible else 0
    hubs = min(size, max(_HUB_VALUES // size, _FEWEST_HUBS)) if is_possible else 0
    return Triangle(
        rows=zeros(entries, np.uint32),
        columns=zeros(entries, np.uint32),
        values=zeros(entries),
        hub_places=zeros(hubs, np.int64),
        hub_rows=zeros((hubs, size)),
    )


def fitting_work(size: int, gradient_work: float) -> float:
    return _SET_UP_WORK + _DRAWS * min(size, 100) * gradient_work


def hessian_products(target: Target, positions: np.ndarray, scales: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Minus the mean Hessian over these positions, in units of the scales, times each row of directions."""
    moves = _STEP * scales * np.vstack([np.zeros(scales.size), directions])
    gradients, total, count = np.empty(moves.shape), np.zeros(directions.shape), 0
    with left_in_place(target):
        for position in positions:
            Gradients(target=target, positions=position + moves, gradients=gradients)()
            if np.isfinite(gradients).all():
                total += gradients[0] - gradients[1:]
                count += 1
    return total * scales / (_STEP * count)


def _regress(pattern: csr_array, directions: np.ndarray, sums: np.ndarray, products: np.ndarray) -> csr_array:
    """Explain each column of the products by its neighbours' directions, and by the sums, whose weights are dropped."""
    matrix, counts = pattern.astype(float), np.diff(pattern.indptr)
    basis = np.linalg.qr(sums)[0]
    directions = np.ascontiguousarray((directions - basis @ (basis.T @ directions)).T)
    for count in np.unique(counts):
        rows = np.flatnonzero(counts == count)
        entries = pattern.indptr[rows, None] + np.arange(count)
        own = directions[pattern.indices[entries]]
        matrix.data[entries] = np.linalg.solve(own @ own.swapaxes(1, 2), own @ products.T[rows, :, None])[..., 0]
    return matrix


def sparse_solution(pattern: csr_array, directions: np.ndarray, products: np.ndarray) -> csr_array | None:
    """The symmetric matrix with this pattern that gives these products, but for a few terms of rank one."""
    sums, whole = np.empty((len(directions), 0)), np.sum(products**2)
    unexplained = np.inf
    for _ in range(_MOST_REFINEMENTS):
        matrix = _regress(pattern, directions, sums, products)
        rest = products - (matrix @ directions.T).T
        sizes, axes = np.linalg.eigh(rest @ rest.T)
        count = min(int(np.sum(sizes > max(10 * np.median(sizes), _EXACT * whole))), _MOST_SUMS)
        before, unexplained = unexplained, sizes[: len(sizes) - count].sum()
        explained = np.sum((products - rest) ** 2)
        if not count or not _EXACT * explained < unexplained < 0.8 * before:
            break
        sums = axes[:, -count:]
    return (matrix + matrix.T) / 2 if unexplained < _WRONG_PATTERN * explained else None


def _eliminate(matrix: csr_array) -> tuple[csc_array, np.ndarray, np.ndarray] | None:
    """L and the diagonal D of `L D L'`, with the least ridge that makes D positive, and their order."""
    from scipy.sparse import csgraph, eye_array, linalg

    banded = np.argsort(csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True))
    widths = banded - np.minimum.reduceat(banded[matrix.indices], matrix.indptr[:-1])
    if np.sum(widths.astype(float) ** 2) > _MOST_ELIMINATION:
        return None
    for ridge in _RIDGES:
        ridged = (matrix + ridge * eye_array(matrix.shape[0])).tocsc()
        factors = linalg.splu(ridged, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        pivots = factors.U.diagonal()
        if np.all(pivots > 0) and np.array_equal(factors.perm_r, factors.perm_c):
            return factors.L, pivots, np.argsort(factors.perm_c)
    return None


def _depths(rows: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
    """Of each column in the elimination tree, by pointer jumping."""
    ancestors = np.full(size + 1, size)
    np.minimum.at(ancestors, columns, rows)
    depths = (ancestors < size).astype(int)
    for _ in range(size.bit_length()):
        depths, ancestors = depths + depths[ancestors], ancestors[ancestors]
    return depths


def _set_entries(triangle: Triangle, matrix: csr_array) -> np.ndarray | None:
    """Returns each coordinate's pivot."""
    from scipy.sparse import tril

    if not (found := _eliminate(matrix)):
        return None
    lower, pivots, order = found
    lower = tril(lower, -1, "csc")
    lower.eliminate_zeros()
    if (count := lower.nnz) > triangle.values.size:
        return None
    rows, columns = lower.indices, np.repeat(np.arange(len(order)), np.diff(lower.indptr))
    # Columns at one depth take turns, so that an entry seldom has to wait for the one before.
    turns = np.lexsort([np.arange(count) - lower.indptr[columns], -_depths(rows, columns, len(order))[columns]])
    triangle.entries, triangle.values[:count] = count, lower.data[turns]
    triangle.rows[:count], triangle.columns[:count] = order[rows[turns]], order[columns[turns]]
    return pivots[np.argsort(order)]


def _set_hubs(triangle: Triangle, hubs: np.ndarray, rows: np.ndarray, pivots: np.ndarray) -> None:
    """`rows` are the hubs' rows of the matrix, whose sparse columns have been eliminated. It adds their pivots."""
    among_hubs = rows[:, hubs]
    rows[:, hubs] = 0
    Decorrelation(triangle=triangle, positions=rows[:0], gradients=rows)()
    multipliers = rows / pivots
    curvatures, axes = np.linalg.eigh((among_hubs + among_hubs.T) / 2 - multipliers @ rows.T)
    curvatures = np.maximum(np.abs(curvatures), 1e-10 * np.abs(curvatures).max(initial=1.0))
    lower = np.linalg.cholesky(axes * curvatures @ axes.T)
    multipliers[:, hubs] = np.tril(lower / np.diag(lower), -1)
    triangle.hubs, triangle.hub_places[: len(hubs)], triangle.hub_rows[: len(hubs)] = len(hubs), hubs, multipliers
    pivots[hubs] = np.diag(lower) ** 2


def _sparse_part(target: Target, positions: np.ndarray, scales: np.ndarray, sparsity: Sparsity) -> csr_array | None:
    """With ones for the hubs."""
    count = np.diff(sparsity.neighbours.indptr).max() + _SPARE_DIRECTIONS
    directions = np.random.default_rng(0).normal(size=(count, scales.size))
    is_hub = np.isin(np.arange(scales.size), sparsity.hubs)
    products = hessian_products(target, positions, scales, np.where(is_hub, 0.0, directions))
    products[:, is_hub] = directions[:, is_hub]
    return sparse_solution(sparsity.neighbours, directions, products) if np.isfinite(products).all() else None


def factorise_hessian(
    target: Target, positions: np.ndarray, scales: np.ndarray, sparsity: Sparsity, triangle: Triangle
) -> np.ndarray | None:
    """Fill the triangle, sparsely if the pattern holds and otherwise in full, and return the scales that go with it.

    That is None if there is no room for it, or no need.
    """
    size, room, hubs = scales.size, triangle.hub_places.size, sparsity.hubs
    positions = positions[:: max(len(positions) // _DRAWS, 1)][-_DRAWS:]
    triangle.entries = triangle.hubs = 0
    matrix = _sparse_part(target, positions, scales, sparsity) if len(hubs) < size else None
    pivots = None if matrix is None else _set_entries(triangle, matrix)
    if pivots is None:
        if room < size:
            return None
        hubs, pivots = np.arange(size), np.ones(size)
    hubs = hubs[:room]  # Any others keep to the diagonal.
    rows = hessian_products(target, positions, scales, (hubs[:, None] == np.arange(size)).astype(float))
    if not np.isfinite(rows).all():
        return None
    _set_hubs(triangle, hubs, rows, pivots)
    entries = slice(triangle.entries)
    triangle.values[entries] *= scales[triangle.columns[entries]] / scales[triangle.rows[entries]]
    triangle.hub_rows[: len(hubs)] *= scales / scales[hubs, None]
    return scales / np.sqrt(pivots) if triangle.entries or triangle.hubs else None
