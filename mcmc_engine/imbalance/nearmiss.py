"""Under-sampling by distance from the smallest class."""

import numpy as np

from mcmc_engine.errors import warn
from mcmc_engine.imbalance.annotations import NeighbourCount, Strategy
from mcmc_engine.imbalance.base import Problem, Selector, by_class, check_choice
from mcmc_engine.imbalance.neighbours import Neighbourhood

_BLOCK = 2**16  # Queries whose neighbours are held at once.


def _lowest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` lowest scores, ascending, with ties in order."""
    places = (
        np.arange(scores.size) if count >= scores.size else np.flatnonzero(scores <= np.partition(scores, count)[count])
    )
    return places[np.argsort(scores[places], kind="stable")[:count]]


class NearMiss(Selector):
    """Keep the rows that lie closest to the smallest class (Zhang and Mani 2003).

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default "auto"
        The classes to reduce, and how far. By default, all to the size of the smallest.
    version : {1, 2, 3}, default 1
        1 keeps the rows with the least mean distance to their nearest minority rows, and 2 to their farthest.
        3 lists the rows nearest to each minority row, and keeps those of the list for which the mean of version 1
        is greatest. Its list may be too short, which gives a warning.
    n_neighbors : int or neighbours estimator, default 3
        The minority rows in each mean.
    n_neighbors_ver3 : int or neighbours estimator, default 3
        The rows that version 3 lists for each minority row.
    n_jobs : int, optional
        Threads. By default, one for each core.

    Attributes
    ----------
    sampling_strategy_, sample_indices_
        As for `RandomUnderSampler`.
    """

    _kind = "under-sampling"

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        version: int = 1,
        n_neighbors: NeighbourCount = 3,
        n_neighbors_ver3: NeighbourCount = 3,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.version = version
        self.n_neighbors = n_neighbors
        self.n_neighbors_ver3 = n_neighbors_ver3
        self.n_jobs = n_jobs

    def _select(self, problem: Problem) -> np.ndarray:
        check_choice("version", self.version, (1, 2, 3))
        near = Neighbourhood.of("n_neighbors", self.n_neighbors, counts_itself=False)
        listed = Neighbourhood.of("n_neighbors_ver3", self.n_neighbors_ver3, counts_itself=False)
        labels, point_set = problem.labels, problem.point_set()
        minority = labels.rows(labels.minority)
        near.require(minority.size, problem.describe(labels.minority), itself=False)
        search = near.searcher(point_set, minority, farthest=self.version == 2)

        chosen = {}
        for code, size in problem.targets.items():
            rows, own = labels.rows(code), code == labels.minority
            if self.version == 3 and not own:
                listed.require(rows.size, problem.describe(code), itself=False)
                rows = np.unique(listed.rows(point_set, minority, rows))
            if rows.size < size:
                warn(
                    f"{problem.describe(code)} keeps {rows.size} rows rather than {size}, since NearMiss-3 listed no "
                    "more. Raise n_neighbors_ver3."
                )
            best, scores, step = rows[:0], np.empty(0), max(_BLOCK, size)
            for first in range(0, rows.size, step):
                block = rows[first : first + step]
                distances = np.sqrt(search(block).squared)
                if own and (self.version != 2 or near.k == rows.size):
                    distances = distances[:, : near.k - 1]  # A minority row is in its own mean, at distance 0.
                scores = np.concatenate([scores, distances.sum(axis=1) * (-1 if self.version == 3 else 1)])
                places = _lowest(scores, size)
                best, scores = np.concatenate([best, block])[places], scores[places]
            chosen[code] = best
        return by_class(labels, chosen)
