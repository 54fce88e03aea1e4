"""Reads the data sets in each form that users hold them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.errors import ModelError
from mcmc_engine.model.data import is_frame
from mcmc_engine.model.model import Model

_FORMS = 'a list of dicts or data frames, a dict of them by name, or a grouped frame such as `df.groupby("site")`'


class Case(NamedTuple):
    """What sets one fit apart from the model."""

    changes: Mapping[str, Any]  # To its data, by name.
    held_out: Mapping[str, np.ndarray] | None = None
    point: Mapping[str, np.ndarray] | None = None  # Values at which the fit's log-density is wanted.
    fault: str = ""  # Why the data set could not be read.


def _changes(model: Model, item: Any) -> dict[str, Any]:
    if is_frame(item) or isinstance(item, Mapping):
        changes = model.named_changes(item)
    elif model.is_positional and isinstance(item, tuple | list):
        changes = model.changes_in(item, {})
    elif len(model.data_names) == 1:
        changes = {model.data_names[0]: item}
    else:
        raise ModelError(f"A data set must be a dict or a data frame; got {type(item).__name__}.")
    if is_frame(item) and not changes:
        raise ModelError(f"The data frame has none of the model's data: {', '.join(model.data_names)}.")
    return changes


def _case(model: Model, item: Any) -> Case:
    try:
        return Case(_changes(model, item))
    except ModelError as error:
        return Case({}, fault=str(error))


def _with_common_names(cases: list[Case]) -> list[Case]:
    """One that lacks what most of the others have would otherwise be fitted with the model's own, in silence."""
    counts = Counter(name for case in cases for name in case.changes)
    common = [name for name, count in counts.items() if 2 * count > len(cases)]

    def checked(case: Case) -> Case:
        lacking = [name for name in common if name not in case.changes]
        if case.fault or not lacking:
            return case
        return Case({}, fault=f"The data set lacks `{lacking[0]}`, which most of the others have.")

    return list(map(checked, cases))


def _as_labels(keys: Iterable[object]) -> np.ndarray:
    """Numbers, dates or text, which any trace can be saved with."""
    import pandas as pd

    single = [key[0] if isinstance(key, tuple) and len(key) == 1 else key for key in keys]
    labels = pd.Index(single, tupleize_cols=False).to_numpy()
    if labels.dtype != object:
        return labels
    return np.array([", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in single])


def read_cases(model: Model, datasets: Any) -> tuple[np.ndarray, list[Case]]:
    """The label of each fit, and its case."""
    if not model.data_names:
        raise ModelError("The model has no data to replace. Build it with one of the data sets, as Model(data=...).")
    is_grouped = hasattr(datasets, "agg") and not hasattr(datasets, "shape")
    if isinstance(datasets, str) or not isinstance(datasets, Iterable) or (not is_grouped and is_frame(datasets)):
        raise TypeError(f"datasets must be {_FORMS}; got {type(datasets).__name__}.")
    if isinstance(datasets, Mapping):
        if datasets and all(name in model.data_names for name in datasets):
            raise TypeError(f"datasets must be {_FORMS}; got a single data set.")
        keys, items = list(datasets), list(datasets.values())
    else:
        items = list(datasets)
        keys = list(range(len(items)))
        if items and is_grouped:
            keys, items = [key for key, _ in items], [item for _, item in items]
    if not items:
        raise ValueError("datasets is empty.")
    return _as_labels(keys), _with_common_names([_case(model, item) for item in items])
