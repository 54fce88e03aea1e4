"""The summaries of resamples that are given by frequencies: counts of clusters, or the Bayesian bootstrap's weights."""

import numpy as np

from mcmc_engine.resampling.groups import Group
from mcmc_engine.resampling.moments import cluster_moments, typical_values
from mcmc_engine.resampling.recognition import Columns, Needs, SampleColumn, Summaries, by_column, stacked
from mcmc_engine.threads import run_pieces, spans
from mcmc_kernels.resampling.frequencies import (
    fill_counts,
    fill_dirichlet,
    passing_positions,
    pooled_moments,
    total_sizes,
)

_PIECE_VALUES = 2**21  # Values read in one piece, which takes a few milliseconds.
_FREQUENCIES_AT_ONCE = 2**16  # These stay in the cache.


def firm_level(level: float) -> float:
    """The level at which to take a weighted quantile.

    Strata have fixed shares, so weights can add up to a level exactly. Rounding must not decide whether they reach it.
    """
    return level * (1 - 1e-11) if level < 1 else level


class _Pooling:
    """The moments of some columns in each resample, from those of their units. A resample costs no more than those."""

    def __init__(self, group: Group, columns: Columns, count: int) -> None:
        rows = stacked(column.values for column in columns.values())
        bounds = np.arange(group.size + 1) if group.bounds is None else group.bounds
        self._moments, self._centres = np.stack(cluster_moments(rows, bounds), axis=1), typical_values(rows)
        self._sizes = group.unit_sizes.astype(float)
        self.cost, self.found = len(rows) * group.unit_count, np.empty((count, len(rows), 2))

    def fill(self, piece: slice, frequencies: np.ndarray, totals: np.ndarray) -> None:
        pooled_moments(frequencies, totals, self._sizes, self._moments, self._centres, self.found[piece])


class _Ranking:
    """The quantiles of some columns in each resample.

    Counts give NumPy's default quantile of the resample that they stand for, and weights the inverse of their CDF.
    """

    def __init__(self, group: Group, columns: Columns, count: int, levels: list[float], weighted: bool) -> None:
        rows = stacked(column.values for column in columns.values())
        self._sorted = stacked(column.ordered for column in columns.values())
        self._units = group.units[np.argsort(rows, axis=1)].astype(np.uint32)
        self._levels, self._weighted = np.array(list(map(firm_level, levels)) if weighted else levels), weighted
        self.cost, self.found = rows.size, np.empty((count, len(rows), len(levels)))

    def _values_past(self, frequencies: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        positions = np.empty((len(frequencies), len(self._units), thresholds.shape[1]), np.int64)
        passing_positions(frequencies, self._units, thresholds, positions)
        return self._sorted[np.arange(len(self._units))[:, None], positions]

    def fill(self, piece: slice, frequencies: np.ndarray, totals: np.ndarray) -> None:
        if self._weighted:
            self.found[piece] = self._values_past(frequencies, np.outer(totals, self._levels))
            return
        ranks = np.outer(totals - 1, self._levels)
        neighbours = np.stack([np.floor(ranks), np.ceil(ranks)], axis=-1).reshape(len(ranks), -1)
        values = self._values_past(frequencies, neighbours)
        below, above = values[..., 0::2], values[..., 1::2]
        self.found[piece] = below + (ranks % 1)[:, None] * (above - below)


class Reweighted(Summaries):
    """The summaries of the resample of each key: with Dirichlet frequencies if `weighted`, and otherwise counts."""

    def __init__(
        self, needs: Needs, groups: list[Group], keys: list[np.ndarray], threads: int | None, *, weighted: bool
    ) -> None:
        self.weighted, self._threads = weighted, threads
        self._totals: list[np.ndarray] = []
        self._moments: dict[int, np.ndarray] = {}
        self._quantiles: dict[tuple[int, float], np.ndarray] = {}
        for number, (group, own_keys) in enumerate(zip(groups, keys, strict=True)):
            averaged, ordered = needs.of_group(number)
            levels = sorted(set().union(*(needs.levels[key] for key in ordered)))
            pooling = _Pooling(group, averaged, len(own_keys)) if averaged else None
            ranking = _Ranking(group, ordered, len(own_keys), levels, weighted) if ordered else None
            self._totals.append(self._draw(group, own_keys, [part for part in (pooling, ranking) if part]))
            if pooling:
                self._moments |= by_column(averaged, pooling.found)
            if ranking:
                for key, values in by_column(ordered, ranking.found).items():
                    self._quantiles |= {(key, level): item for level, item in zip(levels, values, strict=True)}

    def _draw(self, group: Group, keys: np.ndarray, parts: list[_Pooling | _Ranking]) -> np.ndarray:
        """Fill the parts from each key's frequencies, and give the number of observations that those stand for."""
        totals, sizes = np.empty(len(keys)), group.unit_sizes.astype(float)
        at_once = max(1, _FREQUENCIES_AT_ONCE // group.unit_count)

        def task(piece: slice) -> None:
            scheme, indices = group.scheme(), np.empty(group.unit_count, np.uint32)
            room = np.empty((min(at_once, piece.stop - piece.start), group.unit_count))
            for span in spans(piece.start, piece.stop, at_once):
                frequencies = room[: span.stop - span.start]
                if self.weighted:
                    fill_dirichlet(scheme, keys[span], frequencies)
                else:
                    fill_counts(scheme, keys[span], indices, frequencies)
                total_sizes(frequencies, sizes, totals[span])
                for part in parts:
                    part.fill(span, frequencies, totals[span])

        cost = group.unit_count + sum(part.cost for part in parts)
        run_pieces(task, len(keys), max(1, _PIECE_VALUES // cost), self._threads)
        return totals

    def size(self, column: SampleColumn) -> np.ndarray:
        return self._totals[column.group]

    def mean(self, column: SampleColumn) -> np.ndarray:
        return self._moments[id(column)][0]

    def squares(self, column: SampleColumn) -> np.ndarray:
        return self._moments[id(column)][1]

    def quantile(self, column: SampleColumn, level: float) -> np.ndarray:
        return self._quantiles[id(column), level]
