"""A recognised statistic, on resamples by kernels and on leave-one-out samples by closed forms."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mcmc_engine.resampling.auditing import IsRight, StatisticAudit, Versions
from mcmc_engine.resampling.general import GeneralStatistic
from mcmc_engine.resampling.moments import Moments, moments_of
from mcmc_engine.resampling.recognition import Formula, Needs, SampleColumn, Summaries
from mcmc_engine.resampling.samples import Group
from mcmc_engine.threads import run_pieces
from mcmc_kernels.resampling.indices import fill_indices
from mcmc_kernels.resampling.summaries import (
    TILE,
    draw_orders,
    resample_moments,
    resample_orders,
    tiled_indices,
    tiled_moments,
)

_PIECE_VALUES = 2**22  # Values resampled in one piece, which takes a few milliseconds.


def _rows(column: SampleColumn) -> np.ndarray:
    return column.values.reshape(-1, column.values.shape[-1]).astype(float, order="C")


def _plain_resample(group: Group, key: np.ndarray) -> list[np.ndarray]:
    indices = np.empty(group.size, np.uint32)
    fill_indices(group.scheme(), key, indices)
    return group.take(group.in_given_order(indices))


def _tiled_resample(group: Group, key: np.ndarray) -> list[np.ndarray]:
    indices = np.empty(group.size, np.uint32)
    tiled_indices(group.scheme().stream, key, indices)
    return group.take(indices)


def _ordered_resample(column: SampleColumn, ranks: np.ndarray, group: Group, key: np.ndarray) -> list[np.ndarray]:
    """`draw_orders` draws some order statistics alone. This is the resample nearest to the data that has them."""
    found = np.empty((1, 1, len(ranks)), np.int64)
    draw_orders(group.scheme().stream, key[None], group.size, ranks, found)
    known, positions = found.ravel(), np.arange(group.size)
    for stretch, low, high in zip(np.split(positions, ranks), [0, *known], [*known, group.size], strict=True):
        np.clip(stretch, low, high, out=stretch)
    positions[ranks] = known
    if len(group.samples) == 1 and column.values is group.samples[0]:
        return [column.ordered.take(positions, axis=-1).astype(column.values.dtype, copy=False)]
    return group.take(np.argsort(column.values.ravel())[positions])


class _Resampled:
    """The summaries of each resample. A group's columns all get the indices that belong to its keys."""

    def __init__(self, needs: Needs, groups: list[Group], keys: list[np.ndarray], threads: int | None) -> None:
        self.size, self._threads = needs.size, threads
        self._groups, self._keys = groups, keys
        self._writers: list[Callable[[Group, np.ndarray], list[np.ndarray]]] = [_plain_resample] * len(groups)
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
                    self._writers[number] = _tiled_resample
            if ordered:
                ranks = np.array(sorted(set().union(*(needs.ranks[key] for key in ordered))))
                directly = short_cut and sum(column.values.size for column in ordered.values()) == group.size
                self._add_orders(group, own_keys, ordered, ranks, directly)
                if directly:
                    self._writers[number] = partial(_ordered_resample, next(iter(ordered.values())), ranks)

    def samples(self, resample: int) -> list[np.ndarray]:
        """One resample, written out."""
        parts = zip(self._writers, self._groups, self._keys, strict=True)
        return [sample for write, group, keys in parts for sample in write(group, keys[resample])]

    def _run(self, task: Callable[[slice], None], count: int, cost: int) -> None:
        run_pieces(task, count, max(1, _PIECE_VALUES // cost), self._threads)

    @staticmethod
    def _split(columns: dict[int, SampleColumn], found: np.ndarray) -> dict[int, np.ndarray]:
        """From axes (resample, row, summary) to each column's (summary, leading axes, resample)."""
        leading = next(iter(columns.values())).values.shape[:-1]
        by_column = found.T.reshape(found.shape[2], len(columns), *leading, len(found)).swapaxes(0, 1)
        return dict(zip(columns, by_column, strict=True))

    def _add_moments(
        self, group: Group, keys: np.ndarray, columns: dict[int, SampleColumn], second: bool, tiled: bool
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
        self, group: Group, keys: np.ndarray, columns: dict[int, SampleColumn], ranks: np.ndarray, directly: bool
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

    def mean(self, column: SampleColumn) -> np.ndarray:
        return self._moments[id(column)][0]

    def squares(self, column: SampleColumn) -> np.ndarray:
        return self._moments[id(column)][1]

    def ranked(self, column: SampleColumn, rank: int) -> np.ndarray:
        return self._ranked[id(column), rank]


class _LeftOut:
    """The summaries without each observation of one group in turn, in linear time."""

    def __init__(self, group: int, size: int) -> None:
        self._group, self._size, self._whole = group, size, Needs()

    def size(self, column: SampleColumn) -> int:
        return self._whole.size(column) - (column.group == self._group)

    def _spread(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (*values.shape[:-1], self._size))

    def _deviations(self, column: SampleColumn) -> np.ndarray:
        deviations = column.values - column.moments.mean
        deviations -= column.moments.residue
        return deviations

    def _recompute(
        self, column: SampleColumn, results: np.ndarray, dominant: np.ndarray, summary: Callable[[Moments], np.ndarray]
    ) -> np.ndarray:
        """Subtracting an observation that holds nearly all the variance leaves no digits. At most two do in a row."""
        for place in np.flatnonzero(dominant):
            index = np.unravel_index(place, results.shape)
            results[index] = summary(moments_of(np.delete(column.values[index[:-1]], index[-1]))).item()
        return results

    def mean(self, column: SampleColumn) -> np.ndarray:
        if column.group != self._group:
            return self._spread(column.moments.mean)
        means, n = self._deviations(column), self._size
        dominant = np.abs(means) > np.sqrt(column.moments.squares * (0.999 * (n - 1) / n))
        means /= 1 - n
        means += column.moments.mean
        return self._recompute(column, means, dominant, lambda rest: rest.mean)

    def squares(self, column: SampleColumn) -> np.ndarray:
        if column.group != self._group:
            return self._spread(column.moments.squares)
        squares, total, n = self._deviations(column), column.moments.squares, self._size
        squares *= squares
        squares *= -n / (n - 1)
        squares += total
        return self._recompute(column, squares, squares < 1e-3 * total, lambda rest: rest.squares)

    def ranked(self, column: SampleColumn, rank: int) -> np.ndarray:
        at = self._whole.ranked(column, rank)
        if column.group != self._group:
            return self._spread(at)
        return np.where(column.values <= at, self._whole.ranked(column, rank + 1), at)


class SummarisedStatistic:
    """A statistic that is a formula in the summaries of its samples."""

    def __init__(
        self,
        formula: Formula,
        needs: Needs,
        groups: list[Group],
        threads: int | None,
        audit: StatisticAudit,
        general: Callable[[], GeneralStatistic],
    ) -> None:
        self._formula, self._needs, self._groups, self._threads = formula, needs, groups, threads
        self.audit, self._general = audit, general
        self._successor: GeneralStatistic | None = None
        self._has_resampled = False

    @property
    def form(self) -> "SummarisedStatistic | GeneralStatistic":
        """The statistic in the form to use now: this one, until the audit finds it wrong."""
        return self._successor or self

    def _give_up(self, reason: str, is_right: IsRight) -> str:
        self._successor = self._general()
        return "Starting again, on whole samples."

    def resample(self, keys: list[np.ndarray]) -> np.ndarray:
        """The statistic on the resample of each key, along a last axis. `keys` has an array for each group."""
        summaries = _Resampled(self._needs, self._groups, keys, self._threads)
        self._has_resampled = True
        return self._evaluate(summaries, Versions("resample", summaries.samples, at_risk=False), optional=False)

    def leave_one_out(self, number: int) -> np.ndarray:
        """The statistic without each observation of one group, along a last axis."""
        versions = Versions("deletion", partial(self._without, self._groups[number]), at_risk=False)
        # After resamples, which put the same formula to the test, deletions only adjust an interval.
        return self._evaluate(_LeftOut(number, self._groups[number].size), versions, optional=self._has_resampled)

    def _without(self, chosen: Group, observation: int) -> list[np.ndarray]:
        place = observation if chosen.places is None else chosen.places[observation]
        return [
            np.delete(group.in_given_order(sample), place if group is chosen else [], axis=-1)
            for group in self._groups
            for sample in group.samples
        ]

    def _evaluate(self, summaries: Summaries, versions: Versions, optional: bool) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = np.require(self._formula(summaries), float, ["W"])
        form = "worked out from means, variances and quantiles"
        self.audit.note(form, values, versions, self._give_up, optional=optional)
        return values
