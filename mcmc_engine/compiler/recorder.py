"""Keeps a bounded sample of what a fast form of a function gave during the work, to compare with Python afterwards."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmc_kernels.direct.extremes import track_extremes

Relevance = Callable[[np.ndarray], np.ndarray]  # From values, with a row for each point, to those that matter most.

_FEW = 128  # So few points are kept whole.
_MOST_RECORDS = 128
_SPREAD = 16
_MOST_COLUMNS = 32
_TILE = 1024


class Cases(NamedTuple):
    """Points, the values that were found there, and whatever else it takes to repeat each call."""

    points: np.ndarray
    values: np.ndarray
    origins: np.ndarray

    def take(self, rows: np.ndarray | list[int]) -> "Cases":
        return Cases(self.points[rows], self.values[rows], self.origins[rows])


def as_rows(array: np.ndarray) -> np.ndarray:
    """A row for each point, with some of its columns if they are very many."""
    rows = array.reshape(len(array), -1)
    return rows[:, :: 1 + rows.shape[1] // _MOST_COLUMNS]


def extreme_rows(table: np.ndarray, among: np.ndarray) -> list[int]:
    """For each column in turn, the rows of its least and its greatest entry. `among` masks the rows to search."""
    if not among.all():
        rows = np.flatnonzero(among)
        return rows[extreme_rows(table[rows], among[rows])].tolist() if len(rows) else []
    return [int(row) for column in table.T for row in (column.argmin(), column.argmax())]


def _spread_rows(x: np.ndarray, among: np.ndarray) -> list[int]:
    """Rows whose `x` lie evenly over its range, and rows that lie evenly through the array."""
    rows = np.flatnonzero(among)
    if not len(rows):
        return []
    rows = rows[:: 1 + len(rows) // 1024]
    x = x[rows].astype(float)
    with np.errstate(all="ignore"):
        bins = np.floor(_SPREAD * (x - x.min()) / np.ptp(x))
    return [*rows[np.unique(bins, return_index=True)[1]].tolist(), *rows[:: 1 + 2 * len(rows) // _SPREAD].tolist()]


def _rows_to_compare(
    points: np.ndarray, values: np.ndarray, relevance: Relevance | None
) -> tuple[list[int], list[int]]:
    """The few rows that must be compared, and others in order of interest."""
    finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    points, values = as_rows(points), as_rows(values)
    x = points[:, :1]
    of_points, of_values, others = extreme_rows(points, np.ones_like(finite)), extreme_rows(values, finite), []
    relevant = finite
    if relevance and finite.any():
        relevant, others = finite & relevance(values), of_points + of_values
        of_points, of_values = extreme_rows(points, relevant), extreme_rows(values, relevant)
    first = of_points[:2] + of_values[:2]
    below = x[:, 0] < x[of_values[1] if of_values else 0, 0]  # The side of the highest value that each point is on.
    if not finite.all():  # The nearest and the farthest on each side.
        first += extreme_rows(x, ~finite & below) + extreme_rows(x, ~finite & ~below)
    if relevance:  # The nearest on each side that seem not to matter.
        slight = finite & ~relevant
        first += extreme_rows(x, slight & below)[1:] + extreme_rows(x, slight & ~below)[:1]
    others = _spread_rows(x[:, 0], relevant) + _spread_rows(x[:, 0], ~finite)[-4:] + others
    others = list(dict.fromkeys(first + of_points + of_values + others))
    count = len(set(first))
    return others[:count], others[count:]


class _Extremes:
    """The least and greatest of each column so far."""

    def __init__(self, columns: int) -> None:
        self._bounds = np.empty((3, columns * max(2, _TILE // columns)))
        self._bounds[0], self._bounds[1], self._bounds[2, :2] = np.inf, -np.inf, (np.inf, -np.inf)
        self._rows = np.empty(2 * columns + 2, np.int64)

    def new_rows(self, table: np.ndarray, x: np.ndarray) -> list[int]:
        if not track_extremes(table, x, self._bounds, self._rows):
            return []
        return self._rows[self._rows >= 0].tolist()


class _Progress(threading.local):
    """What one thread has seen."""

    extremes: tuple[_Extremes, _Extremes] | None = None  # Of the points and of the values.
    blocks = 0
    next_spread = 1


class CaseRecorder:
    """Sees every block of one form's work, on any thread, and keeps its extremes and a few other cases."""

    def __init__(self, relevance: Relevance | None = None) -> None:
        self._relevance, self._lock = relevance, threading.Lock()
        self._records: list[Cases] = []
        self._progress = _Progress()

    def record(
        self, points: np.ndarray, values: np.ndarray, origins: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        """`origins` gives, for some row numbers, what it takes to repeat those calls. By default the points do."""
        if not values.size:
            return
        rows = np.arange(len(points)) if len(points) <= _FEW else self._choose(points, values)
        if not len(rows):
            return
        chosen = points[rows]
        with self._lock:
            self._records.append(Cases(chosen, values[rows], origins(np.array(rows)) if origins else chosen))
            if len(self._records) > _MOST_RECORDS:
                self._records = [self._in_order()[0]]

    def _choose(self, points: np.ndarray, values: np.ndarray) -> list[int]:
        """The rows with new extremes, and from ever fewer of the blocks some others."""
        progress, count = self._progress, len(points)
        if progress.extremes is None:
            progress.extremes = _Extremes(points.size // count), _Extremes(values.size // count)
        of_points, of_values = progress.extremes
        flat = points.ravel()
        x = flat if len(flat) == count else flat[:: len(flat) // count]
        rows = of_points.new_rows(flat, x) + of_values.new_rows(values.ravel(), x)
        progress.blocks += 1
        if progress.blocks == progress.next_spread:
            progress.next_spread *= 8
            if self._relevance and not self._records:  # The grid of a search.
                first, others = _rows_to_compare(points, values, self._relevance)
                return rows + first + others
            rows += range(0, count, count // (2 * _SPREAD if self._relevance else _FEW))
        return rows

    def _in_order(self) -> tuple[Cases, int]:
        cases = Cases(*map(np.concatenate, zip(*self._records, strict=True)))
        first, others = _rows_to_compare(cases.points, cases.values, self._relevance)
        return cases.take(first + others), len(first)

    def take_cases(self) -> tuple[Cases, int] | None:
        """The cases, most important first, and how many must be compared. The recorder then starts afresh."""
        with self._lock:
            ordered = self._in_order() if self._records else None
            self._records, self._progress = [], _Progress()
        return ordered
