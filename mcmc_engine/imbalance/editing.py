"""Cleaning that builds on edited nearest neighbours: in several rounds, or followed by a second rule."""

import numpy as np
from sklearn.base import BaseEstimator, clone

from mcmc_engine.arguments import whole_number
from mcmc_engine.imbalance.annotations import NeighbourCount, Strategy
from mcmc_engine.imbalance.base import Problem, Selector, check_amount, check_choice, check_sampler
from mcmc_engine.imbalance.cleaning import EditedNearestNeighbours, agree, kept_by_class, majority_vote
from mcmc_engine.imbalance.labels import ClassLabels
from mcmc_engine.imbalance.neighbours import Neighbourhood
from mcmc_engine.imbalance.strategy import resolve_strategy


class _Rounds:
    """The rows `kept` by rounds of editing. A row is searched from again only if it has lost a neighbour."""

    def __init__(self, problem: Problem, strategy: Strategy, n_neighbors: NeighbourCount, kind_sel: str) -> None:
        check_choice("kind_sel", kind_sel, ("all", "mode"))
        self.labels, self.strategy, self.kind_sel = problem.labels, strategy, kind_sel
        self.near, size = Neighbourhood.of("n_neighbors", n_neighbors), len(problem.labels)
        self.near.require(size, "X")
        self.point_set, self.classes = problem.point_set(), problem.labels.codes.astype(np.int64)
        self.kept, self.searched = np.ones(size, bool), np.zeros(size, bool)
        self.neighbours = np.zeros((size, self.near.k), np.int64)

    def edit(self, k: int) -> bool:
        """Drop the rows that disagree with their `k` nearest, and say whether there were any."""
        # The strategy is read afresh, since another class may have become the largest or the smallest.
        remaining = ClassLabels(self.labels.classes[self.classes[self.kept]])
        cleaned = list(resolve_strategy(self.strategy, remaining, "cleaning"))
        judged = np.flatnonzero(self.kept & np.isin(self.classes, cleaned))
        current = self.searched[judged] & self.kept[self.neighbours[judged, :k]].all(axis=1)
        stale = judged[~current]
        self.neighbours[stale] = self.near.rows(self.point_set, stale, np.flatnonzero(self.kept))
        self.searched[stale] = True
        self.kept[judged] = agree(self.classes, judged, self.neighbours[judged, :k], self.kind_sel)
        return not self.kept[judged].all()

    def must_stop(self, *, allow_minority: bool = False) -> bool:
        """Whether a class is gone, too few rows are left to search, or a class has fallen below the smallest's size."""
        counts = np.bincount(self.classes[self.kept], minlength=self.labels.counts.size)
        if not counts.all() or counts.sum() <= self.near.k:
            return True
        return not allow_minority and np.delete(counts, self.labels.minority).min() < self.labels.counts.min()


class RepeatedEditedNearestNeighbours(Selector):
    """Repeat `EditedNearestNeighbours` on the rows that remain, until it removes none (Tomek 1976).

    It also stops after a round that empties a class, or leaves one with fewer rows than the smallest began with.

    Parameters
    ----------
    sampling_strategy, n_neighbors, kind_sel, n_jobs
        As for `EditedNearestNeighbours`.
    max_iter : int, default 100
        The most rounds.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_out,)
        The rows kept, class by class.
    n_iter_ : int
        The rounds that were run.
    """

    _kind = "cleaning"

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        n_neighbors: NeighbourCount = 3,
        max_iter: int = 100,
        kind_sel: str = "all",
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.kind_sel = kind_sel
        self.n_jobs = n_jobs

    def _select(self, problem: Problem) -> np.ndarray:
        most = whole_number("max_iter", self.max_iter, least=1)
        rounds = _Rounds(problem, self.sampling_strategy, self.n_neighbors, self.kind_sel)
        self.n_iter_ = 0
        while self.n_iter_ < most:
            self.n_iter_ += 1
            if not rounds.edit(rounds.near.k) or rounds.must_stop():
                break
        return kept_by_class(problem, rounds.kept)


class AllKNN(Selector):
    """Run `EditedNearestNeighbours` with one neighbour, then with two on the rows that remain, and so on (Tomek 1976).

    Parameters
    ----------
    sampling_strategy, kind_sel, n_jobs
        As for `EditedNearestNeighbours`.
    n_neighbors : int or neighbours estimator, default 3
        The neighbours in the last round.
    allow_minority : bool, default False
        Go on after a round that leaves a class with fewer rows than the smallest began with.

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
        allow_minority: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.n_neighbors = n_neighbors
        self.kind_sel = kind_sel
        self.allow_minority = allow_minority
        self.n_jobs = n_jobs

    def _select(self, problem: Problem) -> np.ndarray:
        check_choice("allow_minority", self.allow_minority, (False, True))
        rounds = _Rounds(problem, self.sampling_strategy, self.n_neighbors, self.kind_sel)
        for k in range(1, rounds.near.k + 1):
            rounds.edit(k)
            if rounds.must_stop(allow_minority=self.allow_minority):
                break
        return kept_by_class(problem, rounds.kept)


class NeighbourhoodCleaningRule(Selector):
    """Edit by the neighbours' vote, and also remove the neighbours of misclassified minority rows (Laurikkala 2001).

    A row of the smallest class is misclassified if it loses a vote among its `n_neighbors` nearest rows. As in
    imbalanced-learn, the row itself is the first of those.

    Parameters
    ----------
    sampling_strategy, n_neighbors, n_jobs
        As for `EditedNearestNeighbours`.
    edited_nearest_neighbours : EditedNearestNeighbours, optional
        A first step with settings of its own, in place of one with `kind_sel="mode"`.
    threshold_cleaning : float, default 0.5
        The second step spares a class with no more than this many rows for each row of the smallest.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_out,)
        The rows kept, in their original order.
    edited_nearest_neighbours_ : sampler
        The fitted first step.
    classes_to_clean_ : list
        The classes that may lose rows in the second.
    """

    _kind = "cleaning"

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        edited_nearest_neighbours: BaseEstimator | None = None,
        n_neighbors: NeighbourCount = 3,
        threshold_cleaning: float = 0.5,
        n_jobs: int | None = None,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.edited_nearest_neighbours = edited_nearest_neighbours
        self.n_neighbors = n_neighbors
        self.threshold_cleaning = threshold_cleaning
        self.n_jobs = n_jobs

    def _first_step(self) -> BaseEstimator:
        if self.edited_nearest_neighbours is not None:
            return check_sampler("edited_nearest_neighbours", self.edited_nearest_neighbours)
        return EditedNearestNeighbours(
            sampling_strategy=self.sampling_strategy, n_neighbors=self.n_neighbors, kind_sel="mode", n_jobs=self.n_jobs
        )

    def _around_misclassified(self, problem: Problem) -> np.ndarray:
        """The neighbours of the rows of the smallest class that lose their vote."""
        is_classifier = hasattr(self.n_neighbors, "predict")
        near = Neighbourhood.of("n_neighbors", self.n_neighbors, counts_itself=not is_classifier)
        labels, point_set = problem.labels, problem.point_set()
        near.require(len(labels), "X")
        rows, classes = labels.rows(labels.minority), labels.codes.astype(np.int64)
        neighbours = near.rows(point_set, rows)
        if is_classifier:
            votes = clone(near.estimator).fit(point_set.given, classes).predict(point_set.given[rows])
        else:
            votes = majority_vote(classes, np.column_stack([rows, neighbours[:, :-1]]))
        return neighbours[votes != labels.minority].ravel()

    def _select(self, problem: Problem) -> np.ndarray:
        labels = problem.labels
        least = check_amount("threshold_cleaning", self.threshold_cleaning) * labels.counts.min()
        cleaned = [code for code in problem.targets if labels.counts[code] > least]
        self.classes_to_clean_ = [labels.names[code] for code in cleaned]
        self.edited_nearest_neighbours_ = self._first_step()
        self.edited_nearest_neighbours_.fit_resample(problem.table.given, labels.given)
        around = self._around_misclassified(problem)
        dropped = around[np.isin(labels.codes[around], cleaned)]
        return np.setdiff1d(self.edited_nearest_neighbours_.sample_indices_, dropped)
