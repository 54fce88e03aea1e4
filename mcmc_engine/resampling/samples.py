"""Users' data, checked and turned into arrays with their observations along the last axis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.inputs import refuse_masked, require_same_order

_MOST_OBSERVATIONS = 2**31


def _sample(values: ArrayLike) -> np.ndarray:
    refuse_masked("data", values)
    array = np.asarray(values)
    if array.dtype == object and all(isinstance(item, int | float | np.number) for item in array.flat):
        array = np.array(array.tolist())
    if not array.ndim:
        raise ValueError(f"data must be a tuple of samples, each an array of observations; one is {values!r}.")
    # Narrow types would overflow or round in a statistic's sums, and differently in each way of computing it.
    widest = {"f": np.float64, "i": np.int64, "u": np.int64 if array.itemsize < 8 else np.uint64}
    return array.astype(widest.get(array.dtype.kind, array.dtype), copy=False)


def _listed(data: Any) -> list[Any]:
    if not hasattr(data, "__len__") or isinstance(data, str | dict) or np.isscalar(data) or not len(data):
        raise ValueError("data must be a tuple of one or more samples, such as (x,).")
    alone = hasattr(data, "to_numpy") or np.ndim(next(iter(data))) == 0
    return [data] if alone else list(data)


def for_each_group(name: str, labels: Any, count: int) -> list[Any]:
    """The strata or the clusters of each group of samples that are resampled together."""
    listed = isinstance(labels, tuple | list) and len(labels) and np.ndim(labels[0]) == 1
    arrays = list(labels) if listed else [labels]
    if len(arrays) != count:
        raise ValueError(f"{name} needs {count} array(s) of labels: one for each sample, or one if paired=True.")
    return arrays


def _labels_along(values: Any, from_end: int) -> list[Any]:
    """The pandas indexes that `values` has along an axis, counted from the last as -1. Rows in a list may have many."""
    if isinstance(values, list | tuple):
        rows = values if len(values) and not np.isscalar(values[0]) else []
        return [index for row in rows for index in _labels_along(row, from_end)]
    axes = getattr(values, "axes", ())
    return [axes[from_end]] if len(axes) >= -from_end else []


def check_labels(data: ArrayLike, axis: int, rank: int, paired: bool, **labellings: ArrayLike | None) -> None:
    """Values are matched by position, so any pandas labels must match them in the same way."""
    given, observed = _listed(data), int(axis) % rank - rank
    members = [given] if paired else [[sample] for sample in given]
    indexes = [_labels_along(samples, observed) for samples in members]
    for own in indexes:
        require_same_order("The samples", own)
    for name, labelling in labellings.items():
        if labelling is not None:
            for own, labels in zip(indexes, for_each_group(name, labelling, len(members)), strict=True):
                own += _labels_along(labels, -1)
                require_same_order(f"The samples and their {name}", own)
    for other in set(range(-rank, 0)) - {observed}:
        require_same_order("The samples", _labels_along(given, other))


def as_samples(data: ArrayLike, axis: int) -> list[np.ndarray]:
    """The samples, broadcast against each other but for `axis`, which becomes the last."""
    arrays = [_sample(values) for values in _listed(data)]
    rank = max(array.ndim for array in arrays)
    if axis != int(axis) or not -rank <= axis < rank:
        raise ValueError(f"axis must be an integer from {-rank} to {rank - 1}; got {axis!r}.")
    arrays = [np.moveaxis(array[(None,) * (rank - array.ndim)], int(axis), -1) for array in arrays]
    try:
        leading = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    except ValueError:
        raise ValueError("The samples' shapes must broadcast against each other, apart from `axis`.") from None
    for array in arrays:
        if not (2 <= array.shape[-1] <= _MOST_OBSERVATIONS and array.size):
            raise ValueError(
                f"Each sample needs from 2 to 2**31 observations along axis {axis}; one has {min(array.shape)}. Pass "
                "a single sample as (x,)."
            )
    return [np.broadcast_to(array, (*leading, array.shape[-1])) for array in arrays]
