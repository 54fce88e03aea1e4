"""Under-sampling that keeps only the rows which a nearest-neighbour classifier needs."""

import numpy as np
from scipy import sparse
from sklearn.base import clone

from mcmc_engine.arguments import whole_number
from mcmc_engine.imbalance.annotations import NeighbourCount, RandomState, Strategy
from mcmc_engine.imbalance.base import Problem, Selector, by_class
from mcmc_engine.imbalance.cleaning import majority_vote, without_tomek_links
from mcmc_engine.imbalance.neighbours import Neighbourhood
from mcmc_engine.imbalance.search import PointSet, read_only, without_empty_columns
from mcmc_engine.imbalance.seeds import legacy_random
from mcmc_kernels.imbalance.condense import condense

_DENSE_BLOCK, _SPARSE_BLOCK = 2048, 256  # Rows visited between searches of the store. A block is made dense.


def _draw_seeds(rows: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
    """`count` distinct rows, or all there are."""
    if count == 1:
        return rows[random.randint(rows.size, size=1)]  # The row that imbalanced-learn starts from.
    return random.choice(rows, min(count, rows.size), replace=False)


def _misclassified(
    point_set: PointSet, near: Neighbourhood, classes: np.ndarray, store: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Those of `rows` that the classifier trained on `store` gets wrong."""
    if hasattr(near.estimator, "predict") and rows.size:
        predicted = clone(near.estimator).fit(point_set.given[store], classes[store]).predict(point_set.given[rows])
    else:
        predicted = majority_vote(classes, near.rows(point_set, rows, np.sort(store)))
    return rows[predicted != classes[rows]]


def _absorb(
    point_set: PointSet, near: Neighbourhood, classes: np.ndarray, store: np.ndarray, block: np.ndarray
) -> np.ndarray:
    """Visit `block` in order, and return the store with each row added that it misclassified when its turn came."""
    if near.estimator is not None:
        while (wrong := _misclassified(point_set, near, classes, store, block)).size:
            store, block = np.append(store, wrong[0]), block[block > wrong[0]]
        return store
    found, points, added = (
        near.searcher(point_set, np.sort(store))(block),
        point_set.points[block],
        np.empty_like(block),
    )
    if sparse.issparse(points):
        points = without_empty_columns(points).toarray()
    count = condense(read_only(points), block, classes, found.squared, found.rows, added)
    return np.concatenate([store, block[added[:count]]])


class _Condenser(Selector):
    _kind = "cleaning"

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        n_neighbors: NeighbourCount | None = None,
        n_seeds_S: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.n_neighbors = n_neighbors
        self.n_seeds_S = n_seeds_S
        self.n_jobs = n_jobs

    def _start(self, problem: Problem) -> tuple[Neighbourhood, dict[int, np.ndarray]]:
        """The classifier's neighbours, and the seeds of each class to condense. The smallest class stays whole."""
        near = Neighbourhood.of("n_neighbors", 1 if self.n_neighbors is None else self.n_neighbors, counts_itself=False)
        count, random = whole_number("n_seeds_S", self.n_seeds_S, least=1), legacy_random(self.random_state)
        labels = problem.labels
        codes = [code for code in problem.targets if code != labels.minority]
        seeds = {code: _draw_seeds(labels.rows(code), count, random) for code in codes}
        for rows in seeds.values():
            owner = f"{problem.describe(labels.minority)}, with the seeds,"
            near.require(int(labels.counts[labels.minority]) + rows.size, owner, itself=False)
        return near, seeds


class CondensedNearestNeighbour(_Condenser):
    """Keep a subset by which the nearest-neighbour rule classifies every other row correctly (Hart 1968).

    The store starts with the classes that stay whole, and seeds from the rest. Each row that it misclassifies is
    added, pass after pass, until a pass adds none.

    Parameters
    ----------
    sampling_strategy : str or list, default "auto"
        The classes to condense. The smallest always stays whole.
    random_state : int, RandomState or Generator, optional
    n_neighbors : int or KNeighborsClassifier, optional
        The neighbours that vote. By default, one.
    n_seeds_S : int, default 1
        The random rows with which each class starts.
    n_jobs : int, optional
        Threads. By default, one for each core.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_out,)
        The rows kept, class by class, in the order in which they were added.
    """

    def _select(self, problem: Problem) -> np.ndarray:
        near, seeds = self._start(problem)
        point_set, classes = problem.point_set(), problem.labels.codes.astype(np.int64)
        store = by_class(problem.labels, seeds)
        step, before = _SPARSE_BLOCK if sparse.issparse(point_set.points) else _DENSE_BLOCK, 0
        while store.size > before:
            before, waiting = store.size, np.delete(np.arange(classes.size), store)
            for first in range(0, waiting.size, step):
                store = _absorb(point_set, near, classes, store, waiting[first : first + step])
        return store[np.argsort(classes[store], kind="stable")]


class OneSidedSelection(_Condenser):
    """One step of condensing, and then the removal of Tomek links (Kubat and Matwin 1997).

    Each class keeps its seeds, and the rows that a classifier trained on those and the smallest class gets wrong.

    Parameters
    ----------
    sampling_strategy : str or list, default "auto"
        The classes that may lose rows. The smallest loses only Tomek links, and only if it is named.
    random_state, n_neighbors, n_seeds_S, n_jobs
        As for `CondensedNearestNeighbour`.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_out,)
        The rows kept, class by class.
    """

    def _select(self, problem: Problem) -> np.ndarray:
        near, seeds = self._start(problem)
        labels, point_set, classes = problem.labels, problem.point_set(), problem.labels.codes.astype(np.int64)
        chosen = {}
        for code, first in seeds.items():
            store = np.concatenate([labels.rows(labels.minority), first])
            others = np.setdiff1d(labels.rows(code), first, assume_unique=True)
            chosen[code] = np.concatenate([first, _misclassified(point_set, near, classes, store, others)])
        return without_tomek_links(point_set, by_class(labels, chosen), labels, list(problem.targets))
