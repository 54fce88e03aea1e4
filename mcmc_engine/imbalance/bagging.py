"""Bagging in which each member rebalances its own bootstrap sample."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from mcmc_engine.arguments import whole_number
from mcmc_engine.imbalance.annotations import Features, Outcomes, RandomState, Strategy
from mcmc_engine.imbalance.base import by_class, check_choice, check_sampler
from mcmc_engine.imbalance.ensembles import Ensemble, member_seeds, score_out_of_bag
from mcmc_engine.imbalance.labels import ClassLabels
from mcmc_engine.imbalance.metadata import FitArguments, fit_with
from mcmc_engine.imbalance.pipeline import Pipeline
from mcmc_engine.imbalance.random_samplers import RandomUnderSampler
from mcmc_engine.imbalance.seeds import legacy_random, with_new_seeds
from mcmc_engine.imbalance.smote import apportion
from mcmc_engine.imbalance.tables import Table


def count_or_share(name: str, value: Any, total: int) -> int:
    """An integer as it is, and a float as that share of `total`."""
    if isinstance(value, numbers.Integral) and 1 <= int(value) <= total:
        return int(value)
    if isinstance(value, float | np.floating) and 0 < value <= 1:
        return max(int(value * total), 1)
    raise ValueError(f"{name} must be a count from 1 to {total}, or a share in (0, 1]; got {value!r}.")


def _take_columns(X: Any, columns: np.ndarray) -> Any:
    return X if np.array_equal(columns, np.arange(X.shape[1])) else _safe_indexing(X, columns, axis=1)


def _fit_member(
    member: Pipeline, table: Table, labels: ClassLabels, arguments: FitArguments, rows: np.ndarray, columns: np.ndarray
) -> Pipeline:
    sampler, classifier = member["sampler"], member["classifier"]
    X, y = sampler.fit_resample(_take_columns(table.take(rows), columns), labels.classes[labels.codes[rows]])
    fit_with(classifier, X, y, arguments.take(rows).after(sampler))
    return member


class BalancedBaggingClassifier(Ensemble):
    """Average classifiers that are each trained on a bootstrap sample, after a sampler has rebalanced it.

    Each class is drawn in proportion to its size, so that no sample lacks a rare one.

    Parameters
    ----------
    estimator : classifier, optional
        By default, a decision tree.
    n_estimators, warm_start, n_jobs, random_state, verbose
        As for `EasyEnsembleClassifier`.
    max_samples, max_features : int or float, default 1.0
        The rows and the columns drawn for each member, as a count or a share.
    bootstrap : bool, default True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default False
        Whether columns are.
    oob_score : bool, default False
        Score each row by the members whose samples lack it.
    sampling_strategy : str, float, dict or callable, default "auto"
        Unless it is "auto", it replaces the sampler's own.
    replacement : bool, default False
        For the default sampler.
    sampler : sampler, optional
        By default, `RandomUnderSampler`.

    Attributes
    ----------
    classes_, n_classes_
    estimator_, sampler_
        The pipeline of which each member is a copy, and its sampler.
    estimators_ : list of Pipeline
        Each has the steps "sampler" and "classifier".
    estimators_samples_, estimators_features_ : list of ndarray
        The rows and the columns that each was given.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        With `oob_score`, the probabilities out of the bag. A row that is in every sample has NaN.
    oob_score_ : float
        Their accuracy.
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        n_estimators: int = 10,
        *,
        max_samples: float = 1.0,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        sampling_strategy: Strategy = "auto",
        replacement: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        sampler: BaseEstimator | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.sampler = sampler

    def _template(self) -> BaseEstimator:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    def _sampler(self) -> BaseEstimator:
        default = RandomUnderSampler(replacement=self.replacement)
        sampler = default if self.sampler is None else check_sampler("sampler", self.sampler)
        if not (isinstance(self.sampling_strategy, str) and self.sampling_strategy == "auto"):
            sampler.set_params(sampling_strategy=self.sampling_strategy)
        return sampler

    def _draw_rows(self, labels: ClassLabels, random: np.random.RandomState) -> np.ndarray:
        total = count_or_share("max_samples", self.max_samples, len(labels))
        sizes = np.maximum(apportion(total, labels.counts, random), 1).tolist()
        drawn = {code: labels.draw(code, size, self.bootstrap, random) for code, size in enumerate(sizes)}
        return np.sort(by_class(labels, drawn))  # In the order of the data, so that ties favour no class.

    def _draw_columns(self, width: int, random: np.random.RandomState) -> np.ndarray:
        count = count_or_share("max_features", self.max_features, width)
        return np.sort(random.choice(width, count, replace=self.bootstrap_features))

    def fit(self, X: Features, y: Outcomes, **fit_params: object) -> Self:
        """Fit to `X` of shape (n_rows, n_columns) and labels `y` of shape (n_rows,).

        Each member's classifier gets the `fit_params`, such as `sample_weight`, for its own rows.
        """
        for name in "bootstrap", "bootstrap_features", "oob_score":
            check_choice(name, getattr(self, name), (False, True))
        kept = len(self) if self.warm_start and hasattr(self, "estimators_") else 0
        count = whole_number("n_estimators", self.n_estimators, least=max(kept, 1))
        table, labels = self._read(X, y, reset=not kept)
        arguments = FitArguments.routed(self, self._template(), fit_params, len(labels))
        self.sampler_ = self._sampler()
        self.estimator_ = Pipeline([("sampler", self.sampler_), ("classifier", clone(self._template()))])

        members, samples, features = [], [], []
        for random in map(legacy_random, member_seeds(self.random_state, count)[kept:]):
            members.append(with_new_seeds(self.estimator_, random))
            samples.append(self._draw_rows(labels, random))
            features.append(self._draw_columns(table.shape[1], random))
        members = Parallel(self.n_jobs, verbose=self.verbose)(
            delayed(_fit_member)(member, table, labels, arguments, rows, columns)
            for member, rows, columns in zip(members, samples, features, strict=True)
        )
        if not kept:
            self.estimators_, self.estimators_samples_, self.estimators_features_ = [], [], []
        self.estimators_ += members
        self.estimators_samples_ += samples
        self.estimators_features_ += features
        if self.oob_score:
            self.oob_decision_function_, self.oob_score_ = score_out_of_bag(
                labels, self.estimators_samples_, lambda place, rows: self._probabilities(place, table.take(rows))
            )
        return self

    def _probabilities(self, place: int, X: Features) -> np.ndarray:
        return super()._probabilities(place, _take_columns(X, self.estimators_features_[place]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.sampler is not None:
            tags.input_tags.allow_nan &= get_tags(self.sampler).input_tags.allow_nan
        return tags
