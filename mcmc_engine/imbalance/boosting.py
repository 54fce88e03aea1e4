"""AdaBoost in which each round learns from a balanced subset."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit, softmax
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter, validate_data

from mcmc_engine.arguments import positive_number, whole_number
from mcmc_engine.imbalance.annotations import Features, Outcomes, RandomState, Strategy
from mcmc_engine.imbalance.base import check_choice, check_estimator, read
from mcmc_engine.imbalance.classifiers import read_labels
from mcmc_engine.imbalance.ensembles import subset_sizes
from mcmc_engine.imbalance.labels import ClassLabels
from mcmc_engine.imbalance.metadata import fit_with, read_weights
from mcmc_engine.imbalance.pipeline import Pipeline
from mcmc_engine.imbalance.random_samplers import RandomUnderSampler
from mcmc_engine.imbalance.seeds import legacy_random, with_new_seeds
from mcmc_engine.inputs import refuse_masked


class RUSBoostClassifier(AdaBoostClassifier):
    """AdaBoost that under-samples at random before each round, and judges it on all the rows (Seiffert et al. 2010).

    The classes start with total weights in proportion to their rows in a subset, and a row that is drawn also carries
    the weight of those that it stands for. So a round is trained for the same error by which it is judged. One that
    is no better than chance is left out, and boosting goes on.

    The arguments and attributes that are not listed are those of scikit-learn's `AdaBoostClassifier`.

    Parameters
    ----------
    algorithm : {"deprecated", "SAMME"}, default "deprecated"
        Accepted for imbalanced-learn's sake. Both mean SAMME.
    sampling_strategy, replacement
        As for `RandomUnderSampler`.

    Attributes
    ----------
    base_sampler_ : RandomUnderSampler
    samplers_, pipelines_ : list
        Each round's fitted sampler, and that with its classifier as a `Pipeline`.
    """

    get_metadata_routing = BaseEstimator.get_metadata_routing  # AdaBoost's own refuses to take part.

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        algorithm: str = "deprecated",
        sampling_strategy: Strategy = "auto",
        replacement: bool = False,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(estimator, n_estimators=n_estimators, learning_rate=learning_rate, random_state=random_state)
        self.algorithm = algorithm
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement

    def _check_X(self, X: Features) -> Any:
        refuse_masked("X", X)
        return super()._check_X(X)

    def _template(self) -> BaseEstimator:
        template = DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator
        check_estimator("estimator", template, "predict", "DecisionTreeClassifier()")
        if not has_fit_parameter(template, "sample_weight"):
            raise ValueError(f"Boosting weights the rows, so estimator must take sample_weight; {template!r} does not.")
        return template

    def _rounds(self, X: Any, labels: ClassLabels, weights: np.ndarray) -> Iterator[tuple[Pipeline, float, float]]:
        """Each useful round with its vote and its error, by SAMME (Zhu, Zou, Rosset and Hastie 2009)."""
        rate, random = positive_number("learning_rate", self.learning_rate), legacy_random(self.random_state)
        y, sizes = labels.classes[labels.codes], subset_sizes(self.sampling_strategy, labels)
        drawn_share = np.array([sizes.get(code, count) / count for code, count in enumerate(labels.counts)])
        with np.errstate(divide="ignore"):
            log_weights, log_shares = np.log(weights), np.log(drawn_share)[labels.codes]
        for _ in range(whole_number("n_estimators", self.n_estimators, least=1)):
            member, sampler = with_new_seeds(self.estimator_, random), with_new_seeds(self.base_sampler_, random)
            subset, rows = sampler.fit_resample(X, y)[0], sampler.sample_indices_
            if not weights[rows].any():
                continue
            wrong = fit_with(member, subset, y[rows], {"sample_weight": softmax(log_weights[rows])}).predict(X) != y
            error = softmax(log_weights + log_shares)[wrong].sum()
            stage = Pipeline([("sampler", sampler), ("classifier", member)])
            if error == 0:
                yield stage, 1.0, error
                return
            if error < 1 - 1 / self.n_classes_:
                vote = rate * (np.log(self.n_classes_ - 1) - logit(error))
                log_weights += vote * wrong
                yield stage, vote, error

    def fit(self, X: Features, y: Outcomes, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `X` of shape (n_rows, n_columns), labels `y` and any first weights, both of shape (n_rows,)."""
        check_choice("algorithm", self.algorithm, ("deprecated", "SAMME"))
        refuse_masked("X", X)
        table, labels = read(validate_data(self, X, accept_sparse="csr", allow_nd=True, dtype=None), read_labels(y))
        size = len(labels)
        weights = np.ones(size) if sample_weight is None else read_weights("sample_weight", sample_weight, size)
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("sample_weight must hold finite weights that are not negative, and not all zero.")
        self.classes_, self.n_classes_, self.estimator_ = labels.classes, labels.classes.size, clone(self._template())
        self.base_sampler_ = RandomUnderSampler(sampling_strategy=self.sampling_strategy, replacement=self.replacement)
        rounds = list(self._rounds(table.given, labels, weights))
        if not rounds:
            raise ValueError("No round did better than chance. Use a stronger estimator, or raise n_estimators.")
        stages, votes, errors = zip(*rounds, strict=True)
        self.pipelines_ = list(stages)
        self.estimator_weights_, self.estimator_errors_ = np.array(votes), np.array(errors)
        self.samplers_ = [stage["sampler"] for stage in stages]
        self.estimators_ = [stage["classifier"] for stage in stages]
        return self
