"""Takes the arguments of `fit`, such as weights, to a wrapped classifier and to the rows that it learns from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object, process_routing

from mcmc_engine.imbalance.annotations import Features, Outcomes
from mcmc_engine.inputs import refuse_masked


def routing_is_on() -> bool:
    return get_config()["enable_metadata_routing"]


def read_weights(name: str, values: object, size: int) -> np.ndarray:
    refuse_masked(name, values)
    weights = np.asarray(values, dtype=float)
    if weights.shape != (size,):
        raise ValueError(f"{name} must have one value for each of the {size} rows; got shape {weights.shape}.")
    return weights


def row_count(value: object) -> int:
    """The length of a list, an array or a frame, and 0 for anything else."""
    return len(value) if isinstance(value, list | tuple) else next(iter(getattr(value, "shape", ())), 0)


def _can_request(estimator: BaseEstimator) -> bool:
    try:
        get_routing_for_object(estimator)
    except NotImplementedError:  # As AdaBoost says, which is the ensembles' default.
        return False
    return True


def requests_of(estimator: BaseEstimator) -> MetadataRequest | MetadataRouter:
    """What the estimator asks to be sent. One that has no way to ask is sent `sample_weight`."""
    if _can_request(estimator):
        return get_routing_for_object(estimator)
    request = MetadataRequest(owner=type(estimator).__name__)
    request.fit.add_request(param="sample_weight", alias=True)
    return request


def _aliases_of_weights(requests: MetadataRequest | MetadataRouter) -> set[str | bool | None]:
    if isinstance(requests, MetadataRouter):
        return set().union(*(_aliases_of_weights(pair.router) for _, pair in requests))
    return {requests.fit.requests.get("sample_weight")}


@dataclass(frozen=True)
class FitArguments:
    """Keyword arguments for a classifier's `fit`: weights, others with a value for each row, and the rest."""

    weights: dict[str, np.ndarray]
    by_row: dict[str, object]
    fixed: dict[str, object]

    @classmethod
    def routed(cls, wrapper: BaseEstimator, estimator: BaseEstimator, given: dict[str, object], size: int) -> Self:
        """Those of the arguments `given` to a wrapper's `fit`, with `size` rows, that are for its estimator."""
        if routing_is_on():
            given = process_routing(wrapper, "fit", **given)["estimator"]["fit"]
        return cls.of(estimator, given, size)

    @classmethod
    def of(cls, estimator: BaseEstimator, given: dict[str, object], size: int) -> Self:
        """Sort the arguments `given` for an estimator's `fit`, with `size` rows."""
        aliases = _aliases_of_weights(requests_of(estimator)) if routing_is_on() else set()
        arguments = cls({}, {}, {})
        for name, value in given.items():
            if value is not None and (name.endswith("sample_weight") or name in aliases):
                arguments.weights[name] = read_weights(name, value, size)
            elif row_count(value) == size and not name.endswith("_val"):  # A validation set has rows of its own.
                arguments.by_row[name] = value
            else:
                arguments.fixed[name] = value
        return arguments

    def take(self, rows: np.ndarray) -> Self:
        weights = {name: values[rows] for name, values in self.weights.items()}
        by_row = {name: _safe_indexing(values, rows) for name, values in self.by_row.items()}
        return type(self)(weights, by_row, self.fixed)

    def for_rows(self, rows: np.ndarray) -> dict[str, object]:
        chosen = self.take(rows)
        return chosen.fixed | chosen.weights | chosen.by_row

    def after(self, sampler: BaseEstimator | None) -> dict[str, object]:
        """For a fitted sampler's output. A new row's weight is interpolated, and all else is its first parent's."""
        if sampler is None or not (self.weights or self.by_row):
            return self.fixed | self.weights | self.by_row
        if hasattr(sampler, "sample_indices_"):
            return self.for_rows(sampler.sample_indices_)
        if not hasattr(sampler, "parents_"):
            name = next(iter(self.weights | self.by_row))
            raise ValueError(f"{name} cannot follow {sampler!r}, which does not say where its rows come from.")
        first, second = sampler.parents_.T
        arguments, steps = self.for_rows(first), np.maximum(sampler.steps_, 0)  # Extrapolation could pass zero.
        for name, weights in self.weights.items():
            arguments[name] = weights[first] + steps * (weights[second] - weights[first])
        return arguments


def fit_with(estimator: BaseEstimator, X: Features, y: Outcomes, arguments: dict[str, object]) -> BaseEstimator:
    """Fit the estimator. One that takes no part in routing refuses weights for as long as routing is on."""
    with config_context(enable_metadata_routing=routing_is_on() and _can_request(estimator)):
        return estimator.fit(X, y, **arguments)
