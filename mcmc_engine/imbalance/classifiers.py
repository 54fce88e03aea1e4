"""Classifiers that wrap another one, and choose the rows that it learns from."""

from collections.abc import Callable
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from mcmc_engine.imbalance.annotations import Features, Outcomes
from mcmc_engine.imbalance.base import check_sampler, read
from mcmc_engine.imbalance.labels import ClassLabels
from mcmc_engine.imbalance.metadata import FitArguments, fit_with, requests_of
from mcmc_engine.imbalance.tables import Table
from mcmc_engine.inputs import refuse_masked


def read_labels(y: Any) -> Any:
    """`y` as a vector, with the errors and the warning that scikit-learn's classifiers give."""
    if y is None:
        return y  # `ClassLabels` explains.
    refuse_masked("y", y)
    shape = np.asarray(y).shape
    if len(shape) == 2 and shape[1] > 1:
        raise ValueError("Multilabel and multioutput targets are not supported. Give one label a row.")
    return column_or_1d(y, warn=True) if len(shape) == 2 else y


def require_same_classes(before: np.ndarray, labels: ClassLabels) -> None:
    if not np.array_equal(before, labels.classes):
        raise ValueError(f"warm_start needs the same classes as before, {before.tolist()}. Turn it off.")


class Wrapper(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Leaves the values in `X` for the wrapped classifier to judge, so that frames with text or NaN reach it whole."""

    estimator: BaseEstimator

    def _template(self) -> BaseEstimator:
        return self.estimator

    def _check_columns(self, X: Features, *, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self, "classes_")
        refuse_masked("X", X)
        if not nw.dependencies.is_into_dataframe(X):
            mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
            X = check_array(
                X, accept_sparse=["csr", "csc"], dtype=object if mixed else None, ensure_all_finite=False, allow_nd=True
            )
        return validate_data(self, X, skip_check_array=True, reset=reset)

    def _read(self, X: Features, y: Outcomes, *, reset: bool = True) -> tuple[Table, ClassLabels]:
        template = self._template()
        if isinstance(template, type) or not (hasattr(template, "fit") and hasattr(template, "predict")):
            raise ValueError(f"estimator must be a classifier object, such as LogisticRegression(); got {template!r}.")
        table, labels = read(self._check_columns(X, reset=reset), read_labels(y))
        if not reset:
            require_same_classes(self.classes_, labels)
        self.classes_: np.ndarray = labels.classes
        return table, labels

    def get_metadata_routing(self) -> MetadataRouter:
        """For scikit-learn's metadata routing: `fit` takes what the estimator's `fit` requests."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=requests_of(self._template()), method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template())
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.input_tags.sparse, inner.input_tags.allow_nan
        if inner.classifier_tags:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags


def _estimator_has(method: str) -> Callable[[BaseEstimator], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class ResampledClassifier(Wrapper):
    """Resample inside `fit` only, so that cross-validation never scores a model on rows made from its training data.

    Parameters
    ----------
    sampler : sampler or None
        None resamples nothing, so that a grid of samplers can include that choice.
    estimator : classifier

    Attributes
    ----------
    sampler_, estimator_
        The fitted copies.
    classes_ : ndarray of shape (n_classes,)
    class_prior_, resampled_prior_ : ndarray of shape (n_classes,)
        Each class's share of the rows before and after resampling, which is what `correct_prior` needs.
    """

    def __init__(self, sampler: BaseEstimator | None, estimator: BaseEstimator) -> None:
        self.sampler = sampler
        self.estimator = estimator

    def fit(self, X: Features, y: Outcomes, **fit_params: object) -> Self:
        """Resample `X` (n_rows, n_columns) and `y` (n_rows,), and fit the estimator with any `fit_params`.

        Those with a value for each row follow the rows. Weights are interpolated for new ones.
        """
        sampler = None if self.sampler is None else check_sampler("sampler", self.sampler)
        table, labels = self._read(X, y)
        arguments = FitArguments.routed(self, self.estimator, fit_params, len(labels))
        X, y = table.given, labels.classes[labels.codes]
        if sampler is not None:
            X, y = sampler.fit_resample(X, y)
        after = ClassLabels(y)
        if lost := [name for name in labels.names if name not in after.names]:
            raise ValueError(f"The sampler removed every row of class {lost[0]!r}. Choose a gentler one.")
        self.sampler_, self.estimator_ = sampler, fit_with(clone(self.estimator), X, y, arguments.after(sampler))
        self.class_prior_, self.resampled_prior_ = labels.counts / len(labels), after.counts / len(after)
        return self

    def _ask(self, method: str, X: Features) -> np.ndarray:
        X = self._check_columns(X)
        return getattr(self.estimator_, method)(X)

    def predict(self, X: Features) -> np.ndarray:
        """The estimator's label for each row."""
        return self._ask("predict", X)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Features) -> np.ndarray:
        """The estimator's probabilities, (n_rows, n_classes). They assume `resampled_prior_`: see `correct_prior`."""
        return self._ask("predict_proba", X)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Features) -> np.ndarray:
        """The log of `predict_proba`."""
        return self._ask("predict_log_proba", X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Features) -> np.ndarray:
        """The estimator's scores."""
        return self._ask("decision_function", X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.sampler is not None:
            tags.input_tags.allow_nan &= get_tags(self.sampler).input_tags.allow_nan
        return tags
