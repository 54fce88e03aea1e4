"""Drives the exact neighbour kernels: prepares the points, builds the index and shares the queries among threads."""

import math
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mcmc_engine.imbalance.tree import grow_tree, make_screen
from mcmc_engine.threads import run_jobs, thread_count
from mcmc_kernels.imbalance.pairs import BLOCK_UNIT, join
from mcmc_kernels.imbalance.ranking import NO_ROW
from mcmc_kernels.imbalance.search import Index, Packet, search
from mcmc_kernels.imbalance.sparse_search import Compressed, search_sparse
from mcmc_kernels.imbalance.tree import find_leaves
from mcmc_kernels.native.lanes import LANES
from mcmc_kernels.struct import zeros

_JOB_PRODUCTS = 2**32  # About a tenth of a second, which is how long Ctrl-C may have to wait.
_RECHECK_PRODUCTS = 6000  # What a search by pairs adds for each neighbour, in the screen's multiplications.
_DENSE_CELLS_PER_ENTRY = 16  # A sparse matrix that is at least this full is searched as a dense one.


class Neighbours(NamedTuple):
    """For each query, best first: row numbers, and squared distances in the units of `PointSet.points`."""

    rows: np.ndarray
    squared: np.ndarray


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that one compiled kernel serves writable and read-only input alike."""
    view = array.view()
    view.flags.writeable = False
    return view


def without_empty_columns(matrix: sparse.csr_array) -> sparse.csr_array:
    """A CSR matrix with the same distances between its rows, and at least one column."""
    used, indices = np.unique(matrix.indices, return_inverse=True)
    return sparse.csr_array((matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], max(used.size, 1)))


def empty_lists(count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((count, k), np.inf), np.full((count, k), NO_ROW)


def _rows_held(index: Index) -> int:
    """The rows in the tree, which drops the copies of a row that could never be chosen."""
    return int(np.count_nonzero(index.upper_offsets < np.inf))


class PointSet:
    """Finite points, as a C-ordered float array or a canonical CSR matrix, among which neighbours are sought."""

    def __init__(self, points: Any, threads: int | None = None) -> None:
        self.given, self.threads = points, thread_count(threads)
        if sparse.issparse(points):
            points = without_empty_columns(points)
            if math.prod(points.shape) <= _DENSE_CELLS_PER_ENTRY * max(points.nnz, points.shape[0]):
                points = points.toarray()
        values = points.data if sparse.issparse(points) else points
        self.exponent = math.frexp(max(values.max(initial=0), -values.min(initial=0)))[1]
        self.unit = 1.0
        if abs(self.exponent) > 200:  # Squares might leave the range of float64. A power of two rescales exactly.
            shift = min(max(self.exponent, -1000), 1000)
            points, self.unit, self.exponent = points * 2.0**-shift, 2.0**shift, self.exponent - shift
        self.points: Any = points if sparse.issparse(points) else read_only(points)

    def __len__(self) -> int:
        return self.points.shape[0]

    def searcher(
        self, k: int, among: np.ndarray | None = None, *, farthest: bool = False
    ) -> Callable[[np.ndarray], Neighbours]:
        """A function from query rows to their `k` neighbours among the ascending rows `among` (default: all).

        A row is never its own neighbour, and ties go to the lower row. There must be `k` candidates for each query.
        """
        order = np.arange(len(self)) if among is None else among.astype(np.int64)
        sign = -1.0 if farthest else 1.0
        if sparse.issparse(self.points):
            return self._sparse_searcher(k, order, sign)
        return partial(self._search_tree, self._index(k, order, sign), k)

    def _index(self, k: int, order: np.ndarray, sign: float) -> Index:
        X, (size, width) = self.points, (order.size, self.points.shape[1])
        # The more columns, the less a box rules out, so the more rows must share the cost of testing it.
        leaf_size = min(16 + width * width, 1024)
        # The screen's error grows with the distance from its centre, which outliers must therefore not move.
        sample = X[order[:: size // 64 + 1]]
        centre = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
        nodes = grow_tree(X, order, leaf_size, k + 1, self.threads)
        screen, held = make_screen(X, order, nodes, centre, 2.0 ** (40 - self.exponent), self.threads)
        # In units of float32's rounding error: 2 a column for the product and 1 for the norm (Higham 2002,
        # section 3.1), and the rest for rounding the coordinates and the thresholds.
        error = math.expm1((3 * width + 24) * 2.0**-24)
        norms = np.einsum("ij,ij->i", screen.points, screen.points)
        upper = np.where(held, norms * np.float32(sign + error), np.float32(np.inf))
        return Index(order, nodes, screen, sign, error, norms * np.float32(sign - error), upper)

    def _search_tree(self, index: Index, k: int, queries: np.ndarray) -> Neighbours:
        X, homes = self.points, np.empty(queries.size, np.int64)
        self._share(queries.size, 1, lambda part: find_leaves(X, queries[part], index.nodes, homes[part]))
        by_home = np.argsort(index.nodes.start[homes])

        def fill(slots: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> int:
            packet = Packet.empty(X.shape[1], k, len(index.screen.low))
            return search(X, index, packet, queries[slots], homes[slots], keys, rows)

        # Screening each pair once costs half of the rows a query, and more rechecks, as lists fill in a worse order.
        break_even = (0.55 * len(X) + _RECHECK_PRODUCTS * k / X.shape[1]) * len(X)
        if break_even < queries.size * len(X) and index.sign > 0 and _rows_held(index) == len(X) > 16 * LANES:
            starts = np.linspace(0, queries.size - LANES, 6, dtype=int)[1:-1]
            probe = by_home[(starts[:, None] + np.arange(LANES)).ravel()]
            if break_even < queries.size * fill(probe, *empty_lists(probe.size, k)) / starts.size:
                return Neighbours(*(part[queries] for part in self._search_pairs(index, k)))
        return self._collect(by_home, k, index.screen.points.size, fill)

    def _search_pairs(self, index: Index, k: int) -> Neighbours:
        X, (size, width) = self.points, self.points.shape
        keys, rows = empty_lists(size, k)
        limits = np.full(size + LANES, np.inf, np.float32)
        most = min(math.isqrt(_JOB_PRODUCTS // width), size if self.threads == 1 else size // (8 * self.threads))
        step = BLOCK_UNIT * (most // BLOCK_UNIT + 1)
        locks = [threading.Lock() for _ in range(0, size, step)]

        def job(a: int, b: int) -> None:
            with locks[a], locks[b] if a < b else nullcontext():
                join(X, index, a * step, b * step, step, zeros((width, LANES), np.float32), limits, keys, rows)

        # Blocks that are close in the tree meet first, and consecutive jobs seldom share a block.
        pairs = sorted(combinations_with_replacement(range(len(locks)), 2), key=lambda pair: pair[0] ^ pair[1])
        run_jobs((partial(job, *pair) for pair in pairs), self.threads)
        return Neighbours(rows, keys)

    def _sparse_searcher(self, k: int, among: np.ndarray, sign: float) -> Callable[[np.ndarray], Neighbours]:
        X, by_column = (
            Compressed(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data.astype(np.float64))
            for matrix in (self.points, self.points[among].tocsc())
        )
        norms = self.points.astype(np.float64).power(2).sum(axis=1)
        error = (4 * int(np.diff(X.starts).max()) + 16) * 2.0**-53

        def neighbours(queries: np.ndarray) -> Neighbours:
            def fill(slots: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> None:
                search_sparse(X, norms, among, by_column, sign, error, np.zeros(among.size), queries[slots], keys, rows)

            return self._collect(np.arange(queries.size), k, 64 * among.size + by_column.values.size, fill)

        return neighbours

    def _collect(self, slots: np.ndarray, k: int, cost: int, fill: Callable[..., object]) -> Neighbours:
        found = Neighbours(np.empty((slots.size, k), np.int64), np.empty((slots.size, k)))

        def job(part: slice) -> None:
            mine = slots[part]
            keys, rows = empty_lists(mine.size, k)
            fill(mine, keys, rows)
            found.rows[mine], found.squared[mine] = rows, np.abs(keys)

        self._share(slots.size, cost, job)
        return found

    def _share(self, size: int, cost: int, job: Callable[[slice], None]) -> None:
        """Run `job` on slices of `size` queries, each of which takes at most `cost` multiplications."""
        fair = size if self.threads == 1 else max(size // (16 * self.threads), 2**22 // (cost + 512))
        step = LANES * (min(fair, _JOB_PRODUCTS // cost, 2**14) // LANES + 1)
        run_jobs((partial(job, slice(first, first + step)) for first in range(0, size, step)), self.threads)
