"""Users' data, checked and arranged into groups of samples that are resampled together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import whole_number
from mcmc_engine.inputs import refuse_masked, require_same_order
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.resampling.indices import Scheme

_MOST_OBSERVATIONS = 2**31


@dataclass(frozen=True)
class Group:
    """Samples that share their resampled indices. Observations lie along the last axis, sorted by stratum."""

    samples: list[np.ndarray]
    edges: np.ndarray  # Stratum s runs from edges[s] to edges[s + 1].
    block: int = 1
    places: np.ndarray | None = None  # Where each observation was before it was sorted, if there are strata.

    @property
    def size(self) -> int:
        return int(self.edges[-1])

    @property
    def simple(self) -> bool:
        return len(self.edges) == 2 and self.block == 1

    def scheme(self) -> Scheme:
        """Each thread needs its own."""
        return Scheme(stream=Stream(a=0, b=0, c=0, counter=0), edges=self.edges, block=self.block)

    def take(self, indices: np.ndarray) -> list[np.ndarray]:
        return [sample.take(indices, axis=-1) for sample in self.samples]

    def in_given_order(self, values: np.ndarray) -> np.ndarray:
        """Undo the sorting along the last axis, so that a statistic finds each stratum where the user had it."""
        if self.places is None:
            return values
        restored = np.empty_like(values)
        restored[..., self.places] = values
        return restored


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


def _for_each_group(strata: Any, count: int) -> list[Any]:
    if strata is None:
        return [None] * count
    listed = isinstance(strata, tuple | list) and len(strata) and np.ndim(strata[0]) == 1
    labels = list(strata) if listed else [strata]
    if len(labels) != count:
        raise ValueError(f"strata needs {count} array(s) of labels: one for each sample, or one if paired.")
    return labels


def _labels_along(values: Any, from_end: int) -> list[Any]:
    """The pandas indexes that `values` has along an axis, counted from the last as -1. Rows in a list may have many."""
    if isinstance(values, list | tuple):
        rows = values if len(values) and not np.isscalar(values[0]) else []
        return [index for row in rows for index in _labels_along(row, from_end)]
    axes = getattr(values, "axes", ())
    return [axes[from_end]] if len(axes) >= -from_end else []


def check_labels(data: ArrayLike, axis: int, groups: list[Group], strata: ArrayLike | None = None) -> None:
    """Values are matched by position, so any pandas labels must match them in the same way."""
    given, rank = _listed(data), groups[0].samples[0].ndim
    observed = int(axis) % rank - rank
    members = [given] if len(groups) == 1 else [[sample] for sample in given]
    name = "The samples" if strata is None else "The samples and their strata"
    for samples, labels in zip(members, _for_each_group(strata, len(groups)), strict=True):
        require_same_order(name, _labels_along(samples, observed) + _labels_along(labels, -1))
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


def _stratify(samples: list[np.ndarray], labels: ArrayLike) -> Group:
    import pandas as pd

    size = samples[0].shape[-1]
    refuse_masked("strata", labels)
    if np.shape(labels) != (size,):
        raise ValueError(f"strata needs one label for each of {size} observations; got shape {np.shape(labels)}.")
    codes = pd.factorize(pd.Series(labels))[0]
    if codes.min() < 0:
        raise ValueError(f"strata has a missing label, at position {codes.argmin()}.")
    if codes.max() == size - 1:
        raise ValueError("Every stratum has one observation, so every resample would be the data. Use coarser strata.")
    places, edges = np.argsort(codes, kind="stable"), np.append(0, np.bincount(codes).cumsum())
    return Group([sample[..., places] for sample in samples], edges, places=places)


def as_groups(
    samples: list[np.ndarray], paired: bool, strata: ArrayLike | None = None, block_size: int | None = None
) -> list[Group]:
    if paired not in (True, False):
        raise ValueError(f"paired must be True or False; got {paired!r}.")
    sizes = [sample.shape[-1] for sample in samples]
    if paired and len(set(sizes)) > 1:
        raise ValueError(f"Paired samples must have the same length along `axis`; got {sizes}.")
    members = [samples] if paired else [[sample] for sample in samples]
    if strata is not None:
        if block_size is not None:
            raise ValueError("Give strata or block_size, not both.")
        return [_stratify(*pair) for pair in zip(members, _for_each_group(strata, len(members)), strict=True)]
    block = 1 if block_size is None else whole_number("block_size", block_size, least=1)
    if 2 * block > min(sizes):
        raise ValueError(f"block_size must be at most half of the {min(sizes)} observations; got {block}.")
    return [Group(group, np.array([0, group[0].shape[-1]]), block) for group in members]
