"""A random forest whose trees each see a balanced subset."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, compute_sample_weight
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from mcmc_engine.arguments import whole_number
from mcmc_engine.imbalance.annotations import Features, Outcomes, RandomState, Strategy
from mcmc_engine.imbalance.bagging import count_or_share
from mcmc_engine.imbalance.base import check_choice, read
from mcmc_engine.imbalance.classifiers import read_labels, require_same_classes
from mcmc_engine.imbalance.ensembles import member_seeds, score_out_of_bag, subset_sizes
from mcmc_engine.imbalance.labels import ClassLabels
from mcmc_engine.imbalance.metadata import read_weights
from mcmc_engine.imbalance.pipeline import Pipeline
from mcmc_engine.imbalance.random_samplers import RandomUnderSampler
from mcmc_engine.imbalance.seeds import legacy_random, with_new_seeds
from mcmc_engine.inputs import refuse_masked


class BalancedRandomForestClassifier(RandomForestClassifier):
    """A random forest in which each tree draws equally many rows of every class (Chen, Liaw and Breiman 2004).

    The arguments and attributes that are not listed are those of scikit-learn's `RandomForestClassifier`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default "all"
        As for `RandomUnderSampler`.
    replacement : bool, default True
        Whether a tree may draw a row more than once.
    bootstrap : bool, default False
        Whether to bootstrap each balanced subset again, to at most `max_samples` rows.
    oob_score : bool or callable, default False
        Score each row by the trees that did not learn from it, with accuracy or with `oob_score(y, predicted)`.

    Attributes
    ----------
    base_sampler_ : RandomUnderSampler
    samplers_, pipelines_ : list
        Each tree's fitted sampler, and the two as a `Pipeline`.
    estimators_samples_ : list of ndarray
        The rows on which each tree was trained.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        sampling_strategy: Strategy = "all",
        replacement: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: str | Mapping[Any, float] | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            n_estimators,
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_features=max_features,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            bootstrap=bootstrap,
            oob_score=oob_score,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
            warm_start=warm_start,
            class_weight=class_weight,
            ccp_alpha=ccp_alpha,
            max_samples=max_samples,
            monotonic_cst=monotonic_cst,
        )
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement

    def _check_columns(self, X: Features, *, reset: bool = False) -> Any:
        refuse_masked("X", X)
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float32, ensure_all_finite="allow-nan")

    def _weights(self, labels: ClassLabels, sample_weight: ArrayLike | None) -> np.ndarray:
        size = len(labels)
        weights = np.ones(size) if sample_weight is None else read_weights("sample_weight", sample_weight, size)
        if self.class_weight in (None, "balanced_subsample"):
            return weights
        return weights * compute_sample_weight(self.class_weight, labels.classes[labels.codes])

    def _grow(self, X: Any, labels: ClassLabels, weights: np.ndarray, seed: int) -> tuple[Pipeline, np.ndarray]:
        """A sampler with its tree, and the rows that the tree learned from."""
        random = legacy_random(seed)
        sampler, tree = with_new_seeds(self.base_sampler_, random), with_new_seeds(self.estimator_, random)
        subset = sampler.fit_resample(X, labels.classes[labels.codes])[0]
        rows = sampler.sample_indices_
        drawn = np.arange(rows.size)
        if self.bootstrap:
            most = count_or_share("max_samples", 1.0 if self.max_samples is None else self.max_samples, len(labels))
            drawn = random.randint(rows.size, size=min(most, rows.size))
        # A row that was not drawn stays, with no weight, so that every tree knows every class.
        codes, weights = labels.codes[rows], weights[rows] * np.bincount(drawn, minlength=rows.size)
        if self.class_weight == "balanced_subsample":
            weights *= compute_sample_weight("balanced", codes, indices=drawn)
        return Pipeline([("sampler", sampler), ("classifier", tree.fit(subset, codes, weights))]), rows[drawn]

    def fit(self, X: Features, y: Outcomes, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `X` of shape (n_rows, n_columns), labels `y` and any weights, both of shape (n_rows,)."""
        check_choice("bootstrap", self.bootstrap, (False, True))
        if self.max_samples is not None and not self.bootstrap:
            raise ValueError("max_samples needs bootstrap=True. Without it, sampling_strategy sets the rows of a tree.")
        kept = len(self) if self.warm_start and hasattr(self, "estimators_") else 0
        count = whole_number("n_estimators", self.n_estimators, least=max(kept, 1))
        table, labels = read(self._check_columns(X, reset=not kept), read_labels(y))
        if kept:
            require_same_classes(self.classes_, labels)
        subset_sizes(self.sampling_strategy, labels)
        weights = self._weights(labels, sample_weight)
        self.classes_: np.ndarray = labels.classes
        self.n_classes_, self.n_outputs_ = labels.classes.size, 1
        self.base_sampler_ = RandomUnderSampler(sampling_strategy=self.sampling_strategy, replacement=self.replacement)
        settings = {name: getattr(self, name) for name in self.estimator_params if name != "random_state"}
        self.estimator_ = DecisionTreeClassifier(**settings)

        grown = Parallel(self.n_jobs, verbose=self.verbose, prefer="threads")(
            delayed(self._grow)(table.given, labels, weights, seed)
            for seed in member_seeds(self.random_state, count)[kept:]
        )
        if not kept:
            self.pipelines_: list[Pipeline] = []
            self._samples: list[np.ndarray] = []
        self.pipelines_ += [pipeline for pipeline, _ in grown]
        self._samples += [rows for _, rows in grown]
        self.samplers_ = [pipeline["sampler"] for pipeline in self.pipelines_]
        self.estimators_ = [pipeline["classifier"] for pipeline in self.pipelines_]
        if self.oob_score:
            self.oob_decision_function_, self.oob_score_ = score_out_of_bag(
                labels,
                self._samples,
                lambda place, rows: self.estimators_[place].predict_proba(table.take(rows)),
                self.oob_score if callable(self.oob_score) else accuracy_score,
            )
        return self

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        return self._samples

    def predict_proba(self, X: Features) -> np.ndarray:
        """The trees' mean probabilities, (n_rows, n_classes). They assume balanced classes: see `correct_prior`."""
        check_is_fitted(self, "estimators_")
        X = self._check_columns(X)
        # They are added in the trees' order, whereas the sum in scikit-learn's forest depends on its threads.
        answers = Parallel(self.n_jobs, verbose=self.verbose, prefer="threads", return_as="generator")(
            delayed(tree.predict_proba)(X) for tree in self.estimators_
        )
        return np.asarray(sum(answers)) / len(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags
