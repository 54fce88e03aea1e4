"""A recognised statistic, on resamples by kernels and on leave-one-out samples by closed forms."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from mcmc_engine.direct.pieces import run_pieces
from mcmc_engine.resampling.auditing import Audit, IsRight, Versions
from mcmc_engine.resampling.general import General
from mcmc_engine.resampling.recognition import Column, Formula, Needs, Summaries
from mcmc_engine.resampling.samples import Group, gather
from mcmc_kernels.resampling.indices import fill_indices
from mcmc_kernels.resampling.summaries import (
    TILE,
    draw_orders,
    leave_out_moments,
    resample_moments,
    resample_orders,
    tiled_indices,
    tiled_moments,
)

_PIECE_VALUES = 2**22  # Values resampled in one piece, which takes a few milliseconds.


def _rows(column: Column) -> np.ndarray:
    return column.values.reshape(-1, column.values.shape[-1]).astype(float, order="C")


def _plain_indices(group: Group, key: np.ndarray) -> np.ndarray:
    fill_indices(group.scheme(), key, out := np.empty(group.size, np.uint32))
    return out


def _tiled_indices(group: Group, key: np.ndarray) -> np.ndarray:
    tiled_indices(group.scheme().stream, key, out := np.empty(group.size, np.uint32))
    return out


class _OrderedIndices:
    """Completes a resample of which `draw_orders` drew some order statistics alone."""

    def __init__(self, column: Column, ranks: np.ndarray) -> None:
        self._column, self._ranks = column, ranks

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self._column.values.ravel())

    def __call__(self, group: Group, key: np.ndarray) -> np.ndarray:
        found = np.empty((1, 1, len(self._ranks)), np.int64)
        draw_orders(group.scheme().stream, key[None], group.size, self._ranks, found)
        known, generator = found.ravel(), np.random.default_rng(key)
        # The other observations lie anywhere between the known ones on each side of them in rank.
        counts = np.diff(self._ranks, prepend=-1, append=group.size) - 1
        stretches = zip([0, *known], [*known, group.size - 1], counts, strict=True)
        others = [generator.integers(low, high + 1, count) for low, high, count in stretches]
        return self._order[np.concatenate([known, *others])]


class _Resampled:
    """The summaries of each resample. A group's columns all get the indices that belong to its keys."""

    def __init__(self, needs: Needs, groups: list[Group], keys: list[np.ndarray], threads: int | None) -> None:
        self.size, self._threads = needs.size, threads
        self._groups, self._keys = groups, keys
        self._indices: list[Callable[[Group, np.ndarray], np.ndarray]] = [_plain_indices] * len(groups)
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
                tiled = short_cut and group.size > TILE
                self._add_moments(group, own_keys, averaged, second, tiled)
                if tiled:
                    self._indices[number] = _tiled_indices
            if ordered:
                ranks = np.array(sorted(set().union(*(needs.ranks[key] for key in ordered))))
                directly = short_cut and sum(column.values.size for column in ordered.values()) == group.size
                self._add_orders(group, own_keys, ordered, ranks, directly)
                if directly:
                    self._indices[number] = _OrderedIndices(next(iter(ordered.values())), ranks)

    def samples(self, resample: int) -> list[np.ndarray]:
        """One resample, written out."""
        parts = zip(self._indices, self._groups, self._keys, strict=True)
        return gather(
            self._groups, [group.in_given_order(indices(group, keys[resample])) for indices, group, keys in parts]
        )

    def _run(self, task: Callable[[slice], None], count: int, cost: int) -> None:
        run_pieces(task, count, max(1, _PIECE_VALUES // cost), self._threads)

    @staticmethod
    def _split(columns: dict[int, Column], found: np.ndarray) -> dict[int, np.ndarray]:
        """From axes (resample, row, summary) to each column's (summary, leading axes, resample)."""
        leading = next(iter(columns.values())).values.shape[:-1]
        by_column = found.T.reshape(found.shape[2], len(columns), *leading, len(found)).swapaxes(0, 1)
        return dict(zip(columns, by_column, strict=True))

    def _add_moments(
        self, group: Group, keys: np.ndarray, columns: dict[int, Column], second: bool, tiled: bool
    ) -> None:
        rows = np.vstack([_rows(column) for column in columns.values()])
        # About a typical value, so that neither an offset nor an outlier costs digits.
        centres = np.median(rows[:, :: max(1, group.size // 100)], axis=1)
        rows -= centres[:, None]
        out = np.empty((len(keys), len(rows), 2))

        def task(piece: slice) -> None:
            scheme, indices = group.scheme(), np.empty(group.size, np.uint32)
            if tiled:
                tiled_moments(scheme.stream, keys[piece], rows, indices, out[piece])
            else:
                resample_moments(scheme, keys[piece], rows, indices, second, out[piece])

        self._run(task, len(keys), rows.size)
        out[:, :, 0] += centres
        self._moments |= self._split(columns, out)

    def _add_orders(
        self, group: Group, keys: np.ndarray, columns: dict[int, Column], ranks: np.ndarray, directly: bool
    ) -> None:
        rows = np.vstack([column.ordered.reshape(-1, group.size) for column in columns.values()])
        out = np.empty((len(keys), len(rows), len(ranks)), np.int64)
        if directly:
            cost = 50 * len(ranks)

            def task(piece: slice) -> None:
                draw_orders(group.scheme().stream, keys[piece], group.size, ranks, out[piece])

        else:
            unsorted = np.vstack([_rows(column) for column in columns.values()])
            cost, orders = rows.size, np.argsort(unsorted, axis=1).astype(np.uint32)

            def task(piece: slice) -> None:
                scratch = np.empty((2, group.size), np.uint32)
                resample_orders(group.scheme(), keys[piece], orders, ranks, scratch, out[piece])

        self._run(task, len(keys), cost)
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
        rows, n = column.values.reshape(-1, self._size).astype(float, copy=False), self._size
        mean = rows.mean(axis=1, keepdims=True)
        means, squares = np.subtract(rows, mean, order="C"), np.empty(rows.shape)
        means -= means.mean(axis=1, keepdims=True)
        total = np.square(means, out=squares).sum(axis=1, keepdims=True)
        leave_out_moments(mean[:, 0], total[:, 0], means, squares)
        # Subtracting an observation that holds nearly all the variance leaves no digits. At most two do in a row.
        for place in np.flatnonzero(squares < 1e-3 * total):
            row, i = divmod(place, n)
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

    def __init__(
        self,
        formula: Formula,
        needs: Needs,
        groups: list[Group],
        threads: int | None,
        audit: Audit,
        general: Callable[[], General],
    ) -> None:
        self._formula, self._needs, self._groups, self._threads = formula, needs, groups, threads
        self.audit, self._general = audit, general
        self._successor: General | None = None

    @property
    def form(self) -> "Summarised | General":
        """The statistic in the form to use now: this one, until the audit finds it wrong."""
        return self._successor or self

    def _give_up(self, reason: str, is_right: IsRight) -> str:
        self._successor = self._general()
        return "Starting again, on whole samples."

    def resample(self, keys: list[np.ndarray]) -> np.ndarray:
        """The statistic on the resample of each key, along a last axis. `keys` has an array for each group."""
        summaries = _Resampled(self._needs, self._groups, keys, self._threads)
        return self._evaluate(summaries, Versions("resample", summaries.samples))

    def leave_one_out(self, number: int) -> np.ndarray:
        """The statistic without each observation of one group, along a last axis."""
        versions = Versions("deletion", partial(self._without, self._groups[number]))
        return self._evaluate(_LeftOut(number, self._groups[number].size), versions)

    def _without(self, chosen: Group, observation: int) -> list[np.ndarray]:
        place = observation if chosen.places is None else chosen.places[observation]
        return [
            np.delete(group.in_given_order(sample), place if group is chosen else [], axis=-1)
            for group in self._groups
            for sample in group.samples
        ]

    def _evaluate(self, summaries: Summaries, versions: Versions) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = np.require(self._formula(summaries), float, ["W"])
        self.audit.note("worked out from means, variances and quantiles", values, versions, self._give_up)
        return values
