"""A recognised statistic, on resamples by kernels and on leave-one-out samples by closed forms."""

from collections.abc import Callable

import numpy as np

from mcmc_engine.direct.pieces import run_pieces
from mcmc_engine.resampling.recognition import Column, Formula, Needs
from mcmc_engine.resampling.samples import Group
from mcmc_kernels.resampling.summaries import TILE, draw_orders, resample_moments, resample_orders, tiled_moments

_PIECE_VALUES = 2**22  # Values resampled in one piece, which takes a few milliseconds.


def _rows(column: Column) -> np.ndarray:
    return column.values.reshape(-1, column.values.shape[-1]).astype(float, order="C")


class _Resampled:
    """The summaries of each resample. A group's columns all get the indices that belong to its keys."""

    def __init__(self, needs: Needs, groups: list[Group], keys: list[np.ndarray], threads: int | None) -> None:
        self.size, self._threads = needs.size, threads
        self._moments: dict[int, np.ndarray] = {}
        self._ranked: dict[tuple[int, int], np.ndarray] = {}
        for number, (group, own_keys) in enumerate(zip(groups, keys, strict=True)):
            columns = {key: column for key, column in needs.columns.items() if column.group == number}
            averaged = {key: column for key, column in columns.items() if key in needs.moments}
            ordered = {key: column for key, column in columns.items() if key in needs.ranks}
            # A short cut draws its resamples in its own way, so it serves only where nothing else has to share them.
            short_cut = group.simple and not (averaged and ordered)
            if averaged:
                second = any(needs.moments[key] == 2 for key in averaged)
                self._add_moments(group, own_keys, averaged, second, short_cut)
            if ordered:
                ranks = np.array(sorted(set().union(*(needs.ranks[key] for key in ordered))))
                self._add_orders(group, own_keys, ordered, ranks, short_cut)

    def _run(self, task: Callable[[slice], None], count: int, cost: int) -> None:
        run_pieces(task, count, max(1, _PIECE_VALUES // cost), self._threads)

    @staticmethod
    def _split(columns: dict[int, Column], found: np.ndarray) -> dict[int, np.ndarray]:
        """From axes (resample, row, summary) to each column's (summary, leading axes, resample)."""
        leading = next(iter(columns.values())).values.shape[:-1]
        by_column = found.T.reshape(found.shape[2], len(columns), *leading, len(found)).swapaxes(0, 1)
        return dict(zip(columns, by_column, strict=True))

    def _add_moments(
        self, group: Group, keys: np.ndarray, columns: dict[int, Column], second: bool, short_cut: bool
    ) -> None:
        rows = np.vstack([_rows(column) for column in columns.values()])
        # About a typical value, so that neither an offset nor an outlier costs digits.
        centres = np.median(rows[:, :: max(1, group.size // 100)], axis=1)
        rows -= centres[:, None]
        out = np.empty((len(keys), len(rows), 2))

        def task(piece: slice) -> None:
            scheme, indices = group.scheme(), np.empty(group.size, np.uint32)
            if short_cut and group.size > TILE:
                tiled_moments(scheme.stream, keys[piece], rows, indices, out[piece])
            else:
                resample_moments(scheme, keys[piece], rows, indices, second, out[piece])

        self._run(task, len(keys), rows.size)
        out[:, :, 0] += centres
        self._moments |= self._split(columns, out)

    def _add_orders(
        self, group: Group, keys: np.ndarray, columns: dict[int, Column], ranks: np.ndarray, short_cut: bool
    ) -> None:
        rows = np.vstack([_rows(column) for column in columns.values()])
        out = np.empty((len(keys), len(rows), len(ranks)), np.int64)
        if short_cut and len(rows) == 1:
            cost = 50 * len(ranks)

            def task(piece: slice) -> None:
                draw_orders(group.scheme().stream, keys[piece], group.size, ranks, out[piece])

        else:
            cost, orders = rows.size, np.argsort(rows, axis=1).astype(np.uint32)

            def task(piece: slice) -> None:
                scratch = np.empty((2, group.size), np.uint32)
                resample_orders(group.scheme(), keys[piece], orders, ranks, scratch, out[piece])

        self._run(task, len(keys), cost)
        rows.sort(axis=1)
        for key, values in self._split(columns, rows[np.arange(len(rows))[:, None], out]).items():
            self._ranked |= {(key, rank): item for rank, item in zip(ranks.tolist(), values, strict=True)}

    def mean(self, column: Column) -> np.ndarray:
        return self._moments[id(column)][0]

    def squares(self, column: Column) -> np.ndarray:
        return self._moments[id(column)][1]

    def ranked(self, column: Column, rank: int) -> np.ndarray:
        return self._ranked[id(column), rank]


class _LeftOut:
    """The summaries without each observation of one group in turn, in linear time."""

    def __init__(self, group: int, size: int) -> None:
        self._group, self._size, self._whole = group, size, Needs()

    def size(self, column: Column) -> int:
        return self._whole.size(column) - (column.group == self._group)

    def _spread(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (*values.shape[:-1], self._size))

    def _moments(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        if column.group != self._group:
            return self._spread(self._whole.mean(column)), self._spread(self._whole.squares(column))
        rows, n = _rows(column), self._size
        mean = rows.mean(axis=1, keepdims=True)
        deviations = rows - mean
        deviations -= deviations.mean(axis=1, keepdims=True)
        squares = deviations**2
        total = squares.sum(axis=1, keepdims=True)
        means, squares = mean - deviations / (n - 1), total - squares * (n / (n - 1))
        # Subtracting an observation that holds nearly all the variance leaves no digits. At most two do in a row.
        for row, i in zip(*np.nonzero(squares < 1e-3 * total), strict=True):
            rest = np.delete(rows[row], i)
            means[row, i], squares[row, i] = rest.mean(), rest.var() * (n - 1)
        return means.reshape(column.values.shape), squares.reshape(column.values.shape)

    def mean(self, column: Column) -> np.ndarray:
        return self._moments(column)[0]

    def squares(self, column: Column) -> np.ndarray:
        return self._moments(column)[1]

    def ranked(self, column: Column, rank: int) -> np.ndarray:
        at = self._whole.ranked(column, rank)
        if column.group != self._group:
            return self._spread(at)
        return np.where(column.values <= at, self._whole.ranked(column, rank + 1), at)


class Summarised:
    """A statistic that is a formula in the summaries of its samples."""

    def __init__(self, formula: Formula, needs: Needs, groups: list[Group], threads: int | None) -> None:
        self._formula, self._needs, self._groups, self._threads = formula, needs, groups, threads

    def resample(self, keys: list[np.ndarray]) -> np.ndarray:
        """The statistic on the resample of each key, along a last axis. `keys` has an array for each group."""
        summaries = _Resampled(self._needs, self._groups, keys, self._threads)
        with np.errstate(all="ignore"):
            return np.array(self._formula(summaries), float)

    def leave_one_out(self, number: int) -> np.ndarray:
        """The statistic without each observation of one group, along a last axis."""
        with np.errstate(all="ignore"):
            return np.array(self._formula(_LeftOut(number, self._groups[number].size)), float)
