"""What all samplers share: one check of the input, and the two ways of making the output."""

import math
import numbers
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import InputTags, Tags, TargetTags
from sklearn.utils.validation import check_is_fitted, validate_data

from mcmc_engine.imbalance.annotations import Features, Outcomes, Strategy
from mcmc_engine.imbalance.labels import ClassLabels
from mcmc_engine.imbalance.neighbours import threads_for
from mcmc_engine.imbalance.recipes import Recipe
from mcmc_engine.imbalance.search import PointSet
from mcmc_engine.imbalance.strategy import SamplerKind, resolve_strategy
from mcmc_engine.imbalance.tables import Table, as_table


# imbalanced-learn reads these three tags beyond scikit-learn's, and is not ours to import.
@dataclass(slots=True)
class _InputTags(InputTags):
    dataframe: bool = True


@dataclass(slots=True)
class _SamplerTags:
    sample_indices: bool = False


@dataclass(slots=True)
class _Tags(Tags):
    sampler_tags: _SamplerTags = field(default_factory=_SamplerTags)


def read(X: Features, y: Outcomes) -> tuple[Table, ClassLabels]:
    table, labels = as_table(X), ClassLabels(y)
    if table.shape[0] != len(labels):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {table.shape[0]} rows and y has {len(labels)}. "
            "Give one label for each row."
        )
    labels.require_two_classes()
    return table, labels


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_amount(name: str, value: object, most: float = math.inf) -> float:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) <= most and math.isfinite(value)):
        bound = "0 or more" if most == math.inf else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be a number, {bound}; got {value!r}.")
    return float(value)


def check_estimator(name: str, estimator: object, attribute: str, example: str) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, attribute):
        raise ValueError(f"{name} must be an estimator object with {attribute}, such as {example}; got {estimator!r}.")


def check_sampler(name: str, sampler: BaseEstimator) -> BaseEstimator:
    """A fresh copy of `sampler`."""
    if isinstance(sampler, type) or not hasattr(sampler, "fit_resample"):
        raise ValueError(f"{name} must be a sampler object with fit_resample, such as SMOTE(); got {sampler!r}.")
    if isinstance(sampler, Pipeline) and any(hasattr(step, "transform") for _, step in sampler.steps):
        raise ValueError(
            f"{name} is a pipeline with a transformer, which would change the rows to learn from but not those to "
            "predict. Put all the steps, and then the classifier, in one Pipeline."
        )
    return clone(sampler)


def with_index(X: Any, y: Any, *, keep: bool = False) -> tuple[Any, Any]:
    """Number new pandas objects from 0, unless told to `keep` their index, and let y follow X."""
    for part in X, y:
        if isinstance(part, pd.Series | pd.DataFrame):
            kept = X.index if isinstance(X, pd.DataFrame) else part.index
            part.index = kept if keep else pd.RangeIndex(len(part))
    return X, y


@dataclass
class Problem:
    """Checked input. `targets` gives each class to resample, by its code, the rows to add or to keep."""

    table: Table
    labels: ClassLabels
    targets: dict[int, int]
    threads: int

    def point_set(self, rows: np.ndarray | slice = slice(None)) -> PointSet:
        return PointSet(self.table.points(rows), self.threads)

    def features(self, rows: np.ndarray | slice = slice(None)) -> Any:
        """Some rows for a scikit-learn estimator, most of which refuse a sparse matrix with 64-bit indices."""
        points = self.table.points(rows)
        if not sparse.issparse(points):
            return points
        return sparse.csr_matrix((points.data, points.indices, points.indptr), shape=points.shape)

    def describe(self, code: int) -> str:
        return f"Class {self.labels.names[code]!r}"


class Sampler(OneToOneFeatureMixin, BaseEstimator, ABC):
    """A scikit-learn estimator with `fit_resample`."""

    _kind: ClassVar[SamplerKind]
    _estimator_type = "sampler"
    _takes_images = False

    sampling_strategy: Strategy

    @property
    def _sampling_type(self) -> str:
        """The kind by imbalanced-learn's name for it, which its ensembles read."""
        return "clean-sampling" if self._kind == "cleaning" else self._kind

    @property
    def _reports_indices(self) -> bool:
        """Whether `fit_resample` sets `sample_indices_`."""
        return False

    @property
    def _only_copies(self) -> bool:
        """Whether the values in X are never read, so that they may be anything."""
        return False

    def fit(self, X: Features, y: Outcomes) -> Self:
        """Check the input and work out `sampling_strategy_`, without resampling."""
        self._check_input(X, y)
        return self

    def fit_resample(self, X: Features, y: Outcomes) -> tuple[Any, Any]:
        """Resample the rows.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_rows, n_columns)
        y : labels of shape (n_rows,), or one-hot rows of shape (n_rows, n_classes)

        Returns
        -------
        X_resampled, y_resampled
            In the same containers, with the same names and dtypes.
        """
        return self._resample(self._check_input(X, y))

    def _check_input(self, X: Features, y: Outcomes) -> Problem:
        table, labels = read(X, y)
        if len(table.shape) > 2 and not (self._takes_images or self._only_copies):
            raise ValueError(
                f"{type(self).__name__} needs a table, but X has shape {table.shape}. "
                "Use X.reshape(len(X), -1), or Augment for images."
            )
        self._check_values(table)
        # scikit-learn reads names through narwhals, which refuses repeated ones.
        repeated = isinstance(X, pd.DataFrame) and X.columns.has_duplicates
        validate_data(self, np.empty((1, table.shape[1])) if repeated else X, skip_check_array=True)
        targets = resolve_strategy(self.sampling_strategy, labels, self._kind)
        self.sampling_strategy_ = {labels.names[code]: size for code, size in targets.items()}
        return Problem(table, labels, targets, threads_for(getattr(self, "n_jobs", None)))

    def _check_values(self, table: Table) -> None:
        if not self._only_copies:
            table.check_numbers()

    @abstractmethod
    def _resample(self, problem: Problem) -> tuple[Any, Any]: ...

    def __sklearn_tags__(self) -> Tags:
        return _Tags(
            estimator_type="sampler",
            target_tags=TargetTags(required=True),
            input_tags=_InputTags(sparse=True, allow_nan=self._only_copies, string=self._only_copies),
            sampler_tags=_SamplerTags(self._reports_indices),
        )


class OverSampler(Sampler):
    """Returns the input, and then the new rows class by class."""

    _kind = "over-sampling"

    @abstractmethod
    def _recipes(self, problem: Problem, wanted: dict[int, int]) -> list[Recipe]:
        """Recipes for each class in `wanted` in turn, which gives its number of new rows."""

    def _resample(self, problem: Problem) -> tuple[Any, Any]:
        recipes = self._recipes(problem, {code: count for code, count in problem.targets.items() if count})
        size, parents = len(problem.labels), [recipe.parents for recipe in recipes]
        self._lineage = size, [(recipe.parents, *recipe.segments()) for recipe in recipes]
        if self._reports_indices:
            self.sample_indices_ = np.concatenate([np.arange(size), *parents])
        table, y = problem.table, problem.labels.extend(parents)
        X = table.take(self.sample_indices_) if self._only_copies else table.extend(recipes, problem.threads)
        return with_index(X, y)

    @property
    def parents_(self) -> np.ndarray:
        """For each output row, the input row that it starts from and the one that it moves toward: (n_out, 2)."""
        check_is_fitted(self, "_lineage")
        size, parts = self._lineage
        return np.column_stack([np.concatenate([np.arange(size), *(part[end] for part in parts)]) for end in (0, 1)])

    @property
    def steps_(self) -> np.ndarray:
        """For each output row, its share of the way from its first parent to its second: (n_out,)."""
        check_is_fitted(self, "_lineage")
        size, parts = self._lineage
        return np.concatenate([np.zeros(size), *(steps for _, _, steps in parts)])


class Selector(Sampler):
    """Returns some of the input's rows, whose numbers are then in `sample_indices_`."""

    _reports_indices = True

    @abstractmethod
    def _select(self, problem: Problem) -> np.ndarray: ...

    def _resample(self, problem: Problem) -> tuple[Any, Any]:
        rows = self.sample_indices_ = self._select(problem)
        return with_index(problem.table.take(rows), problem.labels.take(rows), keep=self._only_copies)


def by_class(labels: ClassLabels, chosen: dict[int, np.ndarray]) -> np.ndarray:
    """The `chosen` rows of each class, and all the rows of a class that has no entry, class after class."""
    return np.concatenate([chosen[code] if code in chosen else labels.rows(code) for code in range(labels.counts.size)])
