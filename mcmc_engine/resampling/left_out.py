"""The summaries of the data without each unit in turn, by closed forms."""

from collections.abc import Callable

import numpy as np

from mcmc_engine.resampling.groups import Group
from mcmc_engine.resampling.moments import Moments, cluster_moments, moments_of
from mcmc_engine.resampling.recognition import Needs, SampleColumn, Summaries, between_ranks


class LeftOut(Summaries):
    """The summaries without each unit of one group in turn, in linear time."""

    def __init__(self, number: int, group: Group) -> None:
        self._number, self._group, self._whole = number, group, Needs()
        self._deleted = 1 if group.bounds is None else group.unit_sizes
        self._remaining = group.size - self._deleted

    def size(self, column: SampleColumn) -> int | np.ndarray:
        return self._remaining if column.group == self._number else self._whole.size(column)

    def _spread(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (*values.shape[:-1], self._group.unit_count))

    def _deviations_and_squares(self, column: SampleColumn) -> tuple[np.ndarray, np.ndarray]:
        """How far each unit's mean is from that of the data, and the sum of squares that the other units have."""
        whole, bounds = column.moments, self._group.bounds
        if bounds is None:
            deviations, between = column.values - whole.mean, whole.squares
        else:
            clusters = cluster_moments(column.values, bounds)
            deviations, between = (clusters.mean - whole.mean) + clusters.residue, whole.squares - clusters.squares
        deviations -= whole.residue
        squares = deviations * deviations
        squares *= -self._group.size * self._deleted / self._remaining
        squares += between
        return deviations, squares

    def _recompute(
        self, column: SampleColumn, results: np.ndarray, squares: np.ndarray, summary: Callable[[Moments], np.ndarray]
    ) -> np.ndarray:
        """Subtracting a unit that holds nearly all the variance leaves no digits. At most two do in a row."""
        for place in np.flatnonzero(squares < 1e-3 * column.moments.squares):
            index = np.unravel_index(place, results.shape)
            rest = np.delete(column.values[index[:-1]], self._group.span_of(int(index[-1])))
            results[index] = summary(moments_of(rest)).item()
        return results

    def mean(self, column: SampleColumn) -> np.ndarray:
        if column.group != self._number:
            return self._spread(column.moments.mean)
        means, squares = self._deviations_and_squares(column)
        means /= -self._remaining / self._deleted
        means += column.moments.mean
        return self._recompute(column, means, squares, lambda rest: rest.mean)

    def squares(self, column: SampleColumn) -> np.ndarray:
        if column.group != self._number:
            return self._spread(column.moments.squares)
        squares = self._deviations_and_squares(column)[1]
        return self._recompute(column, squares, squares, lambda rest: rest.squares)

    def quantile(self, column: SampleColumn, level: float) -> np.ndarray:
        if column.group != self._number:
            return self._spread(self._whole.quantile(column, level))
        bounds, units = self._group.bounds, self._group.units
        if bounds is None:

            def ranked(rank: np.ndarray) -> np.ndarray:
                at = column.ordered[..., rank, None]
                return np.where(column.values <= at, column.ordered[..., rank + 1, None], at)

        else:
            # Each cluster's positions in the sorted data, rising, and how many of other clusters come before each.
            positions = np.argsort(units[np.argsort(column.values, axis=-1)], axis=-1, kind="stable")
            others_before = positions - (np.arange(len(units)) - bounds[units])

            def ranked(rank: np.ndarray) -> np.ndarray:
                skipped = np.add.reduceat(others_before <= rank[units], bounds[:-1], axis=-1, dtype=int)
                return np.take_along_axis(column.ordered, rank + skipped, axis=-1)

        return between_ranks(ranked, self._remaining, level)
