"""Keeps a bounded sample of what a fast form of a function gave during the work, to compare with Python afterwards."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmc_kernels.direct.extremes import count_new, count_outside

Relevance = Callable[[np.ndarray], np.ndarray]  # From values, with a row for each point, to those that matter most.

_FEW = 128  # So few points are kept whole.
_MOST_NOTES = 128
_SPREAD = 16
_TILE = 512


class Cases(NamedTuple):
    """Points, the values that were found there, and whatever else it takes to repeat each call."""

    points: np.ndarray
    values: np.ndarray
    origins: np.ndarray

    def take(self, rows: np.ndarray | list[int]) -> "Cases":
        return Cases(self.points[rows], self.values[rows], self.origins[rows])


def as_rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)


def extreme_rows(table: np.ndarray, among: np.ndarray | None = None) -> list[int]:
    """For each column in turn, the rows of its least and its greatest entry. `among` masks the rows to search."""
    if among is None or among.all():
        return np.column_stack([table.argmin(axis=0), table.argmax(axis=0)]).ravel().tolist()
    rows = np.flatnonzero(among)
    return rows[extreme_rows(table[rows])].tolist() if len(rows) else []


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


def telling_rows(
    points: np.ndarray, values: np.ndarray, relevance: Relevance | None, *, spread: bool
) -> tuple[list[int], list[int]]:
    """The few rows that must be compared, and others in order of interest. Both arrays have a row for each point."""
    finite, x = np.isfinite(values).all(axis=1), points[:, :1]
    of_points, of_values, others = extreme_rows(points), extreme_rows(values, finite), []
    relevant = finite
    if relevance and finite.any():
        relevant, others = finite & relevance(values), of_points + of_values
        of_points, of_values = extreme_rows(points, relevant), extreme_rows(values, relevant)
    first = of_points[:2] + of_values[:2]
    if not finite.all():  # The outermost, and those on each side of the highest value that lie nearest to it.
        below = x[:, 0] < x[of_values[1] if of_values else 0, 0]
        first += extreme_rows(x, ~finite & below) + extreme_rows(x, ~finite & ~below)
    if spread:
        others = _spread_rows(x[:, 0], relevant) + _spread_rows(x[:, 0], ~finite)[-4:] + others
    others = list(dict.fromkeys(first + of_points + of_values + others))
    count = len(set(first))
    return others[:count], others[count:]


class _Bounds:
    """The least and greatest of each column so far."""

    def __init__(self, columns: int) -> None:
        repeats = max(1, _TILE // columns)
        self._low, self._high = np.full((repeats, columns), np.inf), np.full((repeats, columns), -np.inf)
        self.low, self.high = self._low.reshape(-1), self._high.reshape(-1)

    def widen(self, rows: np.ndarray) -> None:
        if len(rows):
            np.fmin(self._low, rows.min(axis=0), out=self._low)
            np.fmax(self._high, rows.max(axis=0), out=self._high)


class Witness:
    """Sees every block of one form's work, on any thread, and keeps its extremes and a few other cases."""

    def __init__(self, relevance: Relevance | None = None) -> None:
        self._relevance, self._lock = relevance, threading.Lock()
        self._notes: list[Cases] = []
        self._bounds: tuple[_Bounds, _Bounds, _Bounds] | None = None  # Of points, values, and undefined points.
        self._blocks, self._next_spread = 0, 1

    def note(
        self, points: np.ndarray, values: np.ndarray, origins: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        """`origins` gives, for some row numbers, what it takes to repeat those calls. By default the points do."""
        if not values.size:
            return
        if len(points) <= _FEW:
            rows = np.arange(len(points))
        else:
            self._blocks += 1
            spread = self._blocks >= self._next_spread
            if not (spread or self._holds_news(points, values)):
                return
            self._next_spread *= 8 if spread else 1
            first, others = telling_rows(as_rows(points), as_rows(values), self._relevance, spread=spread)
            rows = np.array(first + others)
        chosen = points[rows]
        cases = Cases(chosen, values[rows], origins(rows) if origins else chosen)
        with self._lock:
            if len(points) > _FEW:
                self._widen(as_rows(cases.points), as_rows(cases.values))
            self._notes.append(cases)
            if len(self._notes) > _MOST_NOTES:
                self._notes = [self._in_order()[0]]

    def _holds_news(self, points: np.ndarray, values: np.ndarray) -> bool:
        if self._bounds is None:
            return True
        of_points, of_values, undefined = self._bounds
        if count_outside(points.ravel(), of_points.low, of_points.high):
            return True
        flat = values.ravel()
        if not count_outside(flat, of_values.low, of_values.high):
            return False
        limits = of_values.low[0], of_values.high[0], undefined.low[0], undefined.high[0]
        return len(flat) > len(points) or count_new(as_rows(points)[:, 0], flat, *limits) > 0

    def _widen(self, points: np.ndarray, values: np.ndarray) -> None:
        self._bounds = self._bounds or (_Bounds(points.shape[1]), _Bounds(values.shape[1]), _Bounds(1))
        finite = np.isfinite(values).all(axis=1)
        for bounds, rows in zip(self._bounds, (points, values[finite], points[~finite, :1]), strict=True):
            bounds.widen(rows)

    def _in_order(self) -> tuple[Cases, int]:
        cases = Cases(*map(np.concatenate, zip(*self._notes, strict=True)))
        first, others = telling_rows(as_rows(cases.points), as_rows(cases.values), self._relevance, spread=True)
        return cases.take(first + others), len(first)

    def testify(self) -> tuple[Cases, int] | None:
        """The cases, the most telling first, and how many of them must be compared. The witness then starts afresh."""
        with self._lock:
            testimony = self._in_order() if self._notes else None
            self._notes, self._bounds, self._blocks, self._next_spread = [], None, 0, 1
        return testimony
