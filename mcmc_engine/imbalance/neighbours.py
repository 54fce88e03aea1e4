"""Neighbour searches as users ask for them: directly, or through a sampler's `k_neighbors` and `n_jobs`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from mcmc_engine.arguments import whole_number
from mcmc_engine.imbalance.annotations import Features
from mcmc_engine.imbalance.search import Neighbours, PointSet
from mcmc_engine.imbalance.tables import as_table
from mcmc_engine.threads import thread_count


def threads_for(n_jobs: int | None) -> int:
    """One thread a core for None, since no result depends on the number; otherwise scikit-learn's convention."""
    if n_jobs is None:
        return thread_count(None)
    if isinstance(n_jobs, int | np.integer) and n_jobs < 0:
        return max(thread_count(None) + 1 + int(n_jobs), 1)
    return whole_number("n_jobs", n_jobs, least=1)


@dataclass
class Neighbourhood:
    """A number of neighbours by Euclidean distance, or by a scikit-learn estimator that the user gave in its place."""

    argument: str
    k: int
    estimator: BaseEstimator | None = None

    @classmethod
    def of(cls, argument: str, value: Any, *, counts_itself: bool = True) -> "Neighbourhood":
        """`counts_itself`: whether an estimator's `n_neighbors` includes the row that asks, as in imbalanced-learn."""
        if not hasattr(value, "kneighbors"):
            return cls(argument, whole_number(argument, value, least=1))
        count = whole_number(f"{argument}.n_neighbors", value.n_neighbors, least=1 + counts_itself)
        return cls(argument, count - counts_itself, value)

    def require(self, rows: int, owner: str, *, itself: bool = True) -> None:
        """Raise an error unless `rows` rows are enough, counting the row that asks if `itself`."""
        if rows < self.k + itself:
            lower = f"Set {self.argument} to {rows - itself} or less, or use" if rows > itself else "Use"
            noun = "row" if rows == 1 else "rows"
            raise ValueError(
                f"{owner} has {rows} {noun}, but {self.argument}={self.k} needs at least "
                f"{self.k + itself}. {lower} a random sampler, which needs no neighbours."
            )

    def searcher(
        self, point_set: PointSet, among: np.ndarray | None = None, *, farthest: bool = False
    ) -> Callable[[np.ndarray], Neighbours]:
        """As `PointSet.searcher`."""
        if self.estimator is None:
            return point_set.searcher(self.k, among, farthest=farthest)
        among = np.arange(len(point_set)) if among is None else among
        fitted = clone(self.estimator).fit(point_set.given[among], np.zeros(among.size, int))

        def neighbours(queries: np.ndarray) -> Neighbours:
            count = among.size if farthest else min(self.k + 1, among.size)
            distances, places = fitted.kneighbors(point_set.given[queries], n_neighbors=count)
            rows = among[places]
            best = np.lexsort((rows, -distances if farthest else distances, rows == queries[:, None]))[:, : self.k]
            return Neighbours(np.take_along_axis(rows, best, 1), np.take_along_axis(distances, best, 1) ** 2)

        return neighbours

    def rows(self, point_set: PointSet, queries: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """The row numbers of each query's neighbours, nearest first."""
        return self.searcher(point_set, among)(queries).rows if queries.size else np.empty((0, self.k), np.int64)


def nearest_neighbors(X: Features, k: int = 5, *, n_jobs: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's `k` nearest other rows by Euclidean distance, exactly. Ties go to the lower row number.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_rows, n_columns)
    k : int
    n_jobs : int, optional
        Threads. By default, one for each core.

    Returns
    -------
    distances : ndarray of shape (n_rows, k)
        Ascending along each row.
    rows : ndarray of shape (n_rows, k)
    """
    table, k = as_table(X), whole_number("k", k, least=1)
    if len(table.shape) != 2 or k >= table.shape[0]:
        raise ValueError(f"X must be a table with more than k={k} rows, but has shape {table.shape}.")
    table.check_numbers()
    point_set = PointSet(table.points(), threads_for(n_jobs))
    found = point_set.searcher(k)(np.arange(len(point_set)))
    return np.sqrt(found.squared) * point_set.unit, found.rows
