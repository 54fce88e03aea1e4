"""The summaries of resamples of observations, by kernels."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mcmc_engine.resampling.groups import Group
from mcmc_engine.resampling.moments import typical_values
from mcmc_engine.resampling.recognition import (
    Columns,
    Needs,
    SampleColumn,
    Summaries,
    between_ranks,
    by_column,
    stacked,
)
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


class Resampled(Summaries):
    """The summaries of each resample. A group's columns all get the indices that belong to its keys."""

    def __init__(self, needs: Needs, groups: list[Group], keys: list[np.ndarray], threads: int | None) -> None:
        self._threads = threads
        self._groups, self._keys = groups, keys
        self._writers: list[Callable[[Group, np.ndarray], list[np.ndarray]]] = [_plain_resample] * len(groups)
        self._moments: dict[int, np.ndarray] = {}
        self._ranked: dict[tuple[int, int], np.ndarray] = {}
        for number, (group, own_keys) in enumerate(zip(groups, keys, strict=True)):
            averaged, ordered = needs.of_group(number)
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

    def _add_moments(self, group: Group, keys: np.ndarray, columns: Columns, second: bool, tiled: bool) -> None:
        rows = stacked(column.values for column in columns.values())
        centres = typical_values(rows)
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
        self._moments |= by_column(columns, out)

    def _add_orders(self, group: Group, keys: np.ndarray, columns: Columns, ranks: np.ndarray, directly: bool) -> None:
        rows = np.vstack([column.ordered.reshape(-1, group.size) for column in columns.values()])
        out = np.empty((len(keys), len(rows), len(ranks)), np.int64)
        if directly:
            cost = 50 * len(ranks)

            def task(piece: slice) -> None:
                draw_orders(group.scheme().stream, keys[piece], group.size, ranks, out[piece])

        else:
            unsorted = stacked(column.values for column in columns.values())
            cost, orders = rows.size, np.argsort(unsorted, axis=1).astype(np.uint32)

            def task(piece: slice) -> None:
                scratch = np.empty((2, group.size), np.uint32)
                resample_orders(group.scheme(), keys[piece], orders, ranks, scratch, out[piece])

        self._run(task, len(keys), cost)
        for key, values in by_column(columns, rows[np.arange(len(rows))[:, None], out]).items():
            self._ranked |= {(key, rank): item for rank, item in zip(ranks.tolist(), values, strict=True)}

    def size(self, column: SampleColumn) -> int:
        return column.values.shape[-1]

    def mean(self, column: SampleColumn) -> np.ndarray:
        return self._moments[id(column)][0]

    def squares(self, column: SampleColumn) -> np.ndarray:
        return self._moments[id(column)][1]

    def quantile(self, column: SampleColumn, level: float) -> np.ndarray:
        return between_ranks(lambda rank: self._ranked[id(column), int(rank)], self.size(column), level)
