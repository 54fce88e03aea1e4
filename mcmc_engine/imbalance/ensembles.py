"""Ensembles in which every member sees a balanced subset (Liu, Wu and Zhou 2009)."""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import AdaBoostClassifier, BaseEnsemble
from sklearn.metrics import accuracy_score
from sklearn.utils.parallel import Parallel, delayed

from mcmc_engine.arguments import whole_number
from mcmc_engine.errors import warn
from mcmc_engine.imbalance.annotations import Features, Outcomes, RandomState, Strategy
from mcmc_engine.imbalance.base import by_class, check_choice
from mcmc_engine.imbalance.classifiers import Wrapper
from mcmc_engine.imbalance.labels import ClassLabels
from mcmc_engine.imbalance.metadata import FitArguments, fit_with
from mcmc_engine.imbalance.seeds import SEED_LIMIT, legacy_random, with_new_seeds
from mcmc_engine.imbalance.strategy import resolve_strategy
from mcmc_engine.imbalance.tables import Table


def member_seeds(random_state: RandomState, count: int) -> np.ndarray:
    """A seed for each member. The first ones do not depend on `count`, so a warm start gives the same ensemble."""
    return legacy_random(random_state).randint(SEED_LIMIT, size=count)


def subset_sizes(strategy: Strategy, labels: ClassLabels) -> dict[int, int]:
    """The rows that a member keeps of each class that is reduced, or an error if it would lack a class."""
    sizes = resolve_strategy(strategy, labels, "under-sampling")
    if not all(sizes.values()):
        raise ValueError("sampling_strategy leaves a class with no rows. Drop that class from X and y instead.")
    return sizes


def score_out_of_bag(
    labels: ClassLabels,
    samples: list[np.ndarray],
    probabilities: Callable[[int, np.ndarray], np.ndarray],
    metric: Callable[..., float] = accuracy_score,
) -> tuple[np.ndarray, float]:
    """Each row's mean `probabilities(member's place, rows)` over the members whose samples lack it, and their score."""
    totals, votes = np.zeros((len(labels), labels.counts.size)), np.zeros(len(labels))
    for place, sample in enumerate(samples):
        if (unseen := np.delete(np.arange(len(labels)), sample)).size:
            totals[unseen] += probabilities(place, unseen)
            votes[unseen] += 1
    scored = votes > 0
    if not np.bincount(labels.codes[scored], minlength=labels.counts.size).all():
        raise ValueError(
            "oob_score has no rows to score in one class, since every member learned from all of them. "
            "Use bootstrap=True, with enough members, or cross-validation."
        )
    if not scored.all():
        warn(f"{np.sum(~scored)} rows are in every member's sample, so oob_score_ leaves them out. Raise n_estimators.")
    score = metric(labels.classes[labels.codes[scored]], labels.classes[totals[scored].argmax(axis=1)])
    return totals / np.where(scored, votes, np.nan)[:, None], float(score)


def _fit_member(
    template: BaseEstimator, table: Table, labels: ClassLabels, arguments: FitArguments, rows: np.ndarray, seed: int
) -> BaseEstimator:
    member = with_new_seeds(template, legacy_random(seed))
    return fit_with(member, table.take(rows), labels.classes[labels.codes[rows]], arguments.for_rows(rows))


class Ensemble(Wrapper, BaseEnsemble):
    """Averages its members' probabilities. It has their number as its length, and gives them by index or in a loop."""

    n_estimators: int
    sampling_strategy: Strategy
    classes_: np.ndarray
    estimators_: list[BaseEstimator]
    estimators_samples_: list[np.ndarray]
    estimators_features_: list[np.ndarray]

    def _template(self) -> BaseEstimator:
        return AdaBoostClassifier() if self.estimator is None else self.estimator

    @property
    def n_classes_(self) -> int:
        return self.classes_.size

    def _probabilities(self, place: int, X: Features) -> np.ndarray:
        """Those of one member, with zero for any class that its sampler removed."""
        member = self.estimators_[place]
        if hasattr(member, "predict_proba"):
            known = member.predict_proba(X)
        elif hasattr(member, "decision_function"):
            scores = member.decision_function(X)
            known = softmax(np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores, axis=1)
        else:
            return (member.predict(X)[:, None] == self.classes_).astype(float)
        if known.shape[1] == self.n_classes_:
            return known
        probabilities = np.zeros((len(known), self.n_classes_))
        probabilities[:, np.searchsorted(self.classes_, member.classes_)] = known
        return probabilities

    def predict_proba(self, X: Features) -> np.ndarray:
        """The members' mean probabilities, (n_rows, n_classes). They assume balanced classes: see `correct_prior`.

        A member with no probabilities gives the softmax of its decision function, or else its vote.
        """
        X = self._check_columns(X)
        return np.asarray(sum(self._probabilities(place, X) for place in range(len(self)))) / len(self)

    def predict_log_proba(self, X: Features) -> np.ndarray:
        """The log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Features) -> np.ndarray:
        """Scores that agree with `predict_proba`: for two classes, the second's probability less the first's."""
        p = self.predict_proba(X)
        return p[:, 1] - p[:, 0] if p.shape[1] == 2 else p

    def predict(self, X: Features) -> np.ndarray:
        """The most probable label of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class EasyEnsembleClassifier(Ensemble):
    """Average classifiers that are each trained on an independent, balanced subset.

    Parameters
    ----------
    n_estimators : int, default 10
    estimator : classifier, optional
        By default, AdaBoost.
    warm_start : bool, default False
        Keep the members of the last fit, and add more up to `n_estimators`.
    sampling_strategy, replacement
        As for `RandomUnderSampler`.
    n_jobs : int, optional
        Members fitted at once, through joblib. By default, one.
    random_state : int, RandomState or Generator, optional
        Seeds the subsets and the members.
    verbose : int, default 0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    estimator_ : classifier
        The one of which each member is a copy.
    estimators_ : list of classifiers
        The members, which `len`, indexing and loops also reach.
    estimators_samples_, estimators_features_ : list of ndarray
        The rows and the columns on which each was trained.
    class_prior_, resampled_prior_ : ndarray of shape (n_classes,)
        Each class's share of all the rows and of a subset, which is what `correct_prior` needs.
    """

    def __init__(
        self,
        n_estimators: int = 10,
        estimator: BaseEstimator | None = None,
        *,
        warm_start: bool = False,
        sampling_strategy: Strategy = "auto",
        replacement: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.estimator = estimator
        self.warm_start = warm_start
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Features, y: Outcomes, **fit_params: object) -> Self:
        """Fit to `X` of shape (n_rows, n_columns) and labels `y` of shape (n_rows,).

        Each member gets the `fit_params`, such as `sample_weight`, for its own rows.
        """
        check_choice("replacement", self.replacement, (False, True))
        warm = self.warm_start and hasattr(self, "estimators_")
        members, samples = (self.estimators_, self.estimators_samples_) if warm else ([], [])
        count = whole_number("n_estimators", self.n_estimators, least=max(len(members), 1))
        table, labels = self._read(X, y, reset=not warm)
        arguments = FitArguments.routed(self, self._template(), fit_params, len(labels))
        sizes, subsets = subset_sizes(self.sampling_strategy, labels), []
        seeds = legacy_random(self.random_state).randint(SEED_LIMIT, size=(count, 2))[len(members) :]
        for random in map(legacy_random, seeds[:, 0]):
            drawn = {code: labels.draw(code, size, self.replacement, random) for code, size in sizes.items()}
            subsets.append(by_class(labels, drawn))
        self.estimators_ = members + Parallel(self.n_jobs, verbose=self.verbose)(
            delayed(_fit_member)(self._template(), table, labels, arguments, rows, seed)
            for rows, seed in zip(subsets, seeds[:, 1], strict=True)
        )
        self.estimator_, self.estimators_samples_ = clone(self._template()), samples + subsets
        self.estimators_features_ = [np.arange(table.shape[1])] * count
        counts = np.bincount(labels.codes[self.estimators_samples_[-1]])
        self.class_prior_, self.resampled_prior_ = labels.counts / len(labels), counts / counts.sum()
        return self


class BalanceCascadeClassifier(Ensemble):
    """Train stages in turn, each on a balanced subset of the majority rows that earlier stages found hardest.

    After each stage, the majority rows that it gets right most surely leave the pool. The threshold keeps the share
    (minority / majority) ** (1 / (n_estimators - 1)), so the last pool is as small as the minority. With several
    classes, each of the larger ones has its own pool. The prediction is the mean of all the stages' probabilities.

    Parameters
    ----------
    n_estimators : int, default 10
        The number of stages.
    estimator : classifier, optional
        By default, AdaBoost.
    sampling_strategy : str, float, dict or callable, default "auto"
        The size of each class in a stage's subset, as for `RandomUnderSampler`.
    random_state : int, RandomState or Generator, optional
        Seeds the subsets and the stages.

    Attributes
    ----------
    classes_, n_classes_, estimator_, estimators_, estimators_samples_, estimators_features_
        As for `EasyEnsembleClassifier`.
    pool_sizes_ : ndarray of shape (n_estimators, n_classes)
        The rows of each class from which each stage drew.
    thresholds_ : ndarray of shape (n_estimators - 1, n_classes)
        A row left its pool if the stage gave its own class a probability above this. Ties were drawn.
    """

    def __init__(
        self,
        n_estimators: int = 10,
        estimator: BaseEstimator | None = None,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.estimator = estimator
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state

    def fit(self, X: Features, y: Outcomes, **fit_params: object) -> Self:
        """Fit to `X` of shape (n_rows, n_columns) and labels `y` of shape (n_rows,).

        Each member gets the `fit_params`, such as `sample_weight`, for its own rows.
        """
        stages = whole_number("n_estimators", self.n_estimators, least=1)
        table, labels = self._read(X, y)
        arguments = FitArguments.routed(self, self._template(), fit_params, len(labels))
        sizes, random = subset_sizes(self.sampling_strategy, labels), legacy_random(self.random_state)
        last = [sizes.get(code, count) for code, count in enumerate(labels.counts)]
        self.pool_sizes_ = np.rint(np.geomspace(labels.counts, last, stages)).astype(int)
        self.thresholds_ = np.ones((stages - 1, labels.counts.size))
        self.estimator_, self.estimators_, self.estimators_samples_ = clone(self._template()), [], []
        self.estimators_features_ = [np.arange(table.shape[1])] * stages

        pools = {code: labels.rows(code) for code in sizes}
        for stage in range(stages):
            rows = by_class(labels, {code: random.choice(pools[code], sizes[code], replace=False) for code in pools})
            member = _fit_member(self._template(), table, labels, arguments, rows, random.randint(SEED_LIMIT))
            self.estimators_.append(member)
            self.estimators_samples_.append(rows)
            for code in pools if stage < stages - 1 else ():
                pool = random.permutation(pools[code])  # So that a stable sort breaks ties at random.
                sureness = self._probabilities(stage, table.take(pool))[:, code]
                hardest = np.argsort(sureness, kind="stable")[: self.pool_sizes_[stage + 1, code]]
                pools[code], self.thresholds_[stage, code] = pool[hardest], sureness[hardest[-1]]
        return self
