"""Samplers that begin with k-means: to stand in for a large class, or to find where a small one may grow."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import euclidean_distances
from threadpoolctl import threadpool_limits

from mcmc_engine import blas
from mcmc_engine.arguments import whole_number
from mcmc_engine.errors import warn
from mcmc_engine.imbalance.annotations import NeighbourCount, RandomState, Strategy
from mcmc_engine.imbalance.base import (
    OverSampler,
    Problem,
    Sampler,
    by_class,
    check_amount,
    check_choice,
    check_estimator,
    with_index,
)
from mcmc_engine.imbalance.neighbours import Neighbourhood
from mcmc_engine.imbalance.recipes import Jitter, Recipe
from mcmc_engine.imbalance.search import PointSet
from mcmc_engine.imbalance.seeds import legacy_random, with_default_seed
from mcmc_engine.imbalance.smote import apportion, class_neighbours, draw_segments, require_classes
from mcmc_engine.imbalance.tables import as_table

_MOST_DISTANCES = 2**21  # Held at once.
_MOST_STRIP_ROWS = 256  # The pairs within a strip are measured twice.


def _fit_predict(clusterer: BaseEstimator, points: Any) -> np.ndarray:
    """Each row's cluster, found on one thread, since k-means adds up its threads' sums as they arrive."""
    with blas.one_thread(), threadpool_limits(1, user_api="openmp"):
        return clusterer.fit_predict(points)


def _nearest_rows(points: Any, centres: np.ndarray, threads: int) -> np.ndarray:
    """For each centre, the place of the nearest of `points`."""
    if sparse.issparse(points):
        both = sparse.vstack([points, sparse.csr_array(centres)], format="csr")
    else:
        both = np.concatenate([points, centres])
    own, queries = np.split(np.arange(both.shape[0]), [points.shape[0]])
    return PointSet(both, threads).searcher(1, own)(queries).rows[:, 0]


def _mean_distance(points: Any) -> float:
    """Over all pairs of different rows. Each strip of rows meets itself and those after it."""
    if not sparse.issparse(points):
        points = points - points[0].astype(np.float64)  # Distances from products lose what a large offset hides.
    count, total = points.shape[0], 0.0
    height = max(1, min(_MOST_STRIP_ROWS, _MOST_DISTANCES // count))
    with blas.one_thread():
        for start in range(0, count, height):
            distances = euclidean_distances(points[start : start + height], points[start:])
            total += np.triu(distances[:, :height], 1).sum() + distances[:, height:].sum()
    return total / (count * (count - 1) / 2)


class ClusterCentroids(Sampler):
    """Replace each of the larger classes by the centres of its k-means clusters.

    Parameters
    ----------
    sampling_strategy, random_state
        As for `RandomUnderSampler`.
    estimator : clusterer with `n_clusters` and `cluster_centers_`, optional
        By default, `KMeans`.
    voting : {"auto", "soft", "hard"}, default "auto"
        "soft" returns the centres, and "hard" the row of the class nearest to each. "auto" is "hard" for a sparse
        matrix, and otherwise "soft".

    Attributes
    ----------
    sampling_strategy_
        As for `RandomUnderSampler`.
    estimator_ : clusterer
        As fitted to the last class that was reduced.
    voting_ : str
    sample_indices_ : ndarray of shape (n_out,)
        The rows kept, class by class. Only with hard voting.
    """

    _kind = "under-sampling"

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        estimator: BaseEstimator | None = None,
        voting: str = "auto",
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.estimator = estimator
        self.voting = voting

    @property
    def _reports_indices(self) -> bool:
        return self.voting == "hard"

    def _centres(self, problem: Problem, code: int, size: int) -> Jitter:
        """Each centre as a move from its nearest row, so that the table can write it in its own types."""
        rows = problem.labels.rows(code)
        points = problem.features(rows)
        _fit_predict(self.estimator_.set_params(n_clusters=size), points)
        if not hasattr(self.estimator_, "cluster_centers_"):
            raise ValueError(f"estimator must set cluster_centers_, as KMeans does; {self.estimator_!r} does not.")
        centres = self.estimator_.cluster_centers_
        nearest = _nearest_rows(points, centres, problem.threads)
        return Jitter(rows[nearest], np.asarray(centres.astype(np.float64) - points[nearest]))

    def _resample(self, problem: Problem) -> tuple[Any, Any]:
        check_choice("voting", self.voting, ("auto", "soft", "hard"))
        template = KMeans() if self.estimator is None else self.estimator
        check_estimator("estimator", template, "n_clusters", "KMeans()")
        self.estimator_ = with_default_seed(template, self.random_state)
        table, labels = problem.table, problem.labels
        automatic = "hard" if sparse.issparse(table.given) else "soft"
        self.voting_ = automatic if self.voting == "auto" else self.voting

        centres = {code: self._centres(problem, code, size) for code, size in problem.targets.items() if size}
        emptied = {code: np.empty(0, int) for code in problem.targets}
        rows = by_class(labels, emptied | {code: recipe.parents for code, recipe in centres.items()})
        if self.voting_ == "hard":
            self.sample_indices_ = rows
            return with_index(table.take(rows), labels.take(rows))
        if hasattr(self, "sample_indices_"):  # From a fit with hard voting.
            del self.sample_indices_
        places, is_centre = rows.copy(), np.isin(labels.codes[rows], list(centres))
        places[is_centre] = len(labels) + np.arange(is_centre.sum())
        extended = as_table(table.extend(list(centres.values()), problem.threads))
        return with_index(extended.take(places), labels.take(rows))


class KMeansSMOTE(OverSampler):
    """SMOTE inside the clusters where a class is common, and most where it is sparse (Douzas, Bacao and Last 2018).

    A class with no such cluster gets plain SMOTE, and a warning.

    Parameters
    ----------
    sampling_strategy, random_state, n_jobs
        As for `SMOTE`.
    k_neighbors : int or neighbours estimator, default 2
        As for `SMOTE`. A cluster needs more rows of the class than this.
    kmeans_estimator : int or clusterer, optional
        A number of clusters for `MiniBatchKMeans`, which by default has 8, or a clusterer to use instead.
    cluster_balance_threshold : "auto" or float, default "auto"
        The least share of a cluster that the class must hold. "auto" is half of the class's share of all new rows.
    density_exponent : "auto" or float, default "auto"
        A cluster's part of the new rows follows the mean distance between its rows of the class, to this power,
        over their number. "auto" is the number of columns.

    Attributes
    ----------
    sampling_strategy_, parents_, steps_
        As for `SMOTE`.
    kmeans_estimator_ : clusterer
        As fitted to all the rows.
    cluster_balance_threshold_ : "auto" or float
        The argument, or minus infinity if there is only one cluster.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
        k_neighbors: NeighbourCount = 2,
        n_jobs: int | None = None,
        kmeans_estimator: int | BaseEstimator | None = None,
        cluster_balance_threshold: str | float = "auto",
        density_exponent: str | float = "auto",
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.n_jobs = n_jobs
        self.kmeans_estimator = kmeans_estimator
        self.cluster_balance_threshold = cluster_balance_threshold
        self.density_exponent = density_exponent

    def _clusterer(self) -> BaseEstimator:
        if self.kmeans_estimator is None:
            return MiniBatchKMeans()
        if isinstance(self.kmeans_estimator, int | np.integer):
            return MiniBatchKMeans(whole_number("kmeans_estimator", self.kmeans_estimator, least=1))
        check_estimator("kmeans_estimator", self.kmeans_estimator, "fit_predict", "KMeans()")
        return self.kmeans_estimator

    def _weights(self, problem: Problem, groups: list[np.ndarray]) -> np.ndarray:
        """The sparsity of each group of rows, as a share. It is found in logs, since the power can be vast."""
        if len(groups) == 1:  # It has the whole share, however sparse it is.
            return np.ones(1)
        exponent = problem.table.shape[1] if self.density_exponent == "auto" else float(self.density_exponent)
        distances = np.array([_mean_distance(problem.table.points(rows)) for rows in groups])
        log_distances = np.log(np.maximum(distances, np.finfo(float).tiny))
        return softmax(exponent * log_distances - np.log([rows.size for rows in groups]))

    def _recipes(self, problem: Problem, wanted: dict[int, int]) -> list[Recipe]:
        for name in "cluster_balance_threshold", "density_exponent":
            if getattr(self, name) != "auto":
                check_amount(f"{name}, unless it is 'auto',", getattr(self, name))
        near, labels = Neighbourhood.of("k_neighbors", self.k_neighbors), problem.labels
        require_classes(problem, near, wanted)
        self.kmeans_estimator_ = with_default_seed(self._clusterer(), self.random_state)
        found = _fit_predict(self.kmeans_estimator_, problem.features())
        clusters, sizes = np.unique(found, return_inverse=True, return_counts=True)[1:]
        threshold = self.cluster_balance_threshold_ = self.cluster_balance_threshold if sizes.size > 1 else -np.inf

        random, recipes = legacy_random(self.random_state), list[Recipe]()
        for code, count in wanted.items():
            rows = labels.rows(code)
            least = count / sum(wanted.values()) / 2 if threshold == "auto" else float(threshold)
            held = np.bincount(clusters[rows], minlength=sizes.size)
            suitable = np.flatnonzero((held / sizes >= least) & (held > near.k))
            groups = [rows[clusters[rows] == cluster] for cluster in suitable]
            if groups:
                shares = apportion(count, self._weights(problem, groups), random).tolist()
            else:
                warn(
                    f"{problem.describe(code)} has no cluster with more than {near.k} of its rows and a share of "
                    f"{least:.3g}, so its new rows come from all of its rows, as in SMOTE. Lower "
                    "cluster_balance_threshold, or give kmeans_estimator more clusters."
                )
                groups, shares = [rows], [count]
            for group, share in zip(groups, shares, strict=True):
                if share:
                    recipes.append(draw_segments(random, group, class_neighbours(problem, near, group), share))
        return recipes
