"""Under-sampling that removes rows which disagree with their neighbours."""

import numpy as np

from mcmc_engine.errors import warn
from mcmc_engine.imbalance.annotations import NeighbourCount, Strategy
from mcmc_engine.imbalance.base import Problem, Selector, by_class, check_choice
from mcmc_engine.imbalance.labels import ClassLabels
from mcmc_engine.imbalance.neighbours import Neighbourhood
from mcmc_engine.imbalance.search import PointSet
from mcmc_kernels.imbalance.condense import vote

_BLOCK = 2**18  # Queries whose neighbours are held at once.


def without_tomek_links(point_set: PointSet, rows: np.ndarray, labels: ClassLabels, cleaned: list[int]) -> np.ndarray:
    """`rows`, less those of the `cleaned` classes that are in a Tomek link among them."""
    search, codes = point_set.searcher(1, np.sort(rows)), labels.codes
    # A link joins two classes, so it has an end outside the largest, which need not be searched from.
    ends = rows[codes[rows] != np.bincount(codes[rows]).argmax()]
    nearest = search(ends).rows[:, 0]
    mixed = codes[nearest] != codes[ends]
    ends, nearest = ends[mixed], nearest[mixed]
    mutual = search(nearest).rows[:, 0] == ends
    linked = np.concatenate([ends[mutual], nearest[mutual]])
    keep = np.ones(len(labels), bool)
    keep[linked[np.isin(codes[linked], cleaned)]] = False
    return rows[keep[rows]]


def majority_vote(classes: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The commonest of the int64 `classes` in each row of `neighbours`; in a tie, the lowest."""
    winners = np.empty(len(neighbours), np.int64)
    vote(classes, neighbours, winners)
    return winners


def agree(classes: np.ndarray, rows: np.ndarray, neighbours: np.ndarray, kind_sel: str) -> np.ndarray:
    """Whether each of `rows` shares its class with "all" of its `neighbours`, or with their "mode"."""
    votes = classes[neighbours] if kind_sel == "all" else majority_vote(classes, neighbours)[:, None]
    return (votes == classes[rows, None]).all(axis=1)


def kept_by_class(problem: Problem, keep: np.ndarray) -> np.ndarray:
    """The rows that the mask keeps, class after class, with a warning if a class has none."""
    labels = problem.labels
    chosen = {code: np.flatnonzero(keep & (labels.codes == code)) for code in range(labels.counts.size)}
    for code in (code for code, rows in chosen.items() if not rows.size):
        warn(f"{problem.describe(code)} lost every row. Try kind_sel='mode', or a smaller n_neighbors.")
    return by_class(labels, chosen)


class TomekLinks(Selector):
    """Remove rows that are the nearest neighbour of their own nearest neighbour, in another class (Tomek 1976).

    Parameters
    ----------
    sampling_strategy : str or list, default "auto"
        The classes that may lose rows. By default, all but the smallest.
    n_jobs : int, optional
        Threads. By default, one for each core.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_out,)
        The rows kept, in their original order.
    """

    _kind = "cleaning"

    def __init__(self, *, sampling_strategy: Strategy = "auto", n_jobs: int | None = None) -> None:
        self.sampling_strategy = sampling_strategy
        self.n_jobs = n_jobs

    def _select(self, problem: Problem) -> np.ndarray:
        labels = problem.labels
        return without_tomek_links(problem.point_set(), np.arange(len(labels)), labels, list(problem.targets))


class EditedNearestNeighbours(Selector):
    """Remove rows whose neighbours belong to other classes (Wilson 1972).

    Parameters
    ----------
    sampling_strategy, n_jobs
        As for `TomekLinks`.
    n_neighbors : int or neighbours estimator, default 3
    kind_sel : {"all", "mode"}, default "all"
        Keep a row if all its neighbours share its class, or if its class wins their vote.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_out,)
        The rows kept, class by class.
    """

    _kind = "cleaning"

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        n_neighbors: NeighbourCount = 3,
        kind_sel: str = "all",
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.n_neighbors = n_neighbors
        self.kind_sel = kind_sel
        self.n_jobs = n_jobs

    def _select(self, problem: Problem) -> np.ndarray:
        check_choice("kind_sel", self.kind_sel, ("all", "mode"))
        near, labels = Neighbourhood.of("n_neighbors", self.n_neighbors), problem.labels
        near.require(len(labels), "X")
        search, classes = near.searcher(problem.point_set()), labels.codes.astype(np.int64)
        keep = ~np.isin(classes, list(problem.targets))
        judged = np.flatnonzero(~keep)
        for first in range(0, judged.size, _BLOCK):
            rows = judged[first : first + _BLOCK]
            keep[rows] = agree(classes, rows, search(rows).rows, self.kind_sel)
        return kept_by_class(problem, keep)
