"""Guards for what a plain array would lose: the mask of a masked array, and the labels of pandas objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def has_masked(values: Any) -> bool:
    """Whether an array, or any array in nested lists, has a masked entry."""
    if not isinstance(values, list | tuple):
        return isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)
    nested = any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in set(map(type, values)))
    return nested and any(map(has_masked, values))


def refuse_masked(name: str, values: Any) -> None:
    if has_masked(values):
        raise ValueError(
            f"{name} has masked values, which would count as data. Drop them, as .compressed() does, or fill them."
        )


def nan_where_masked(result: Any) -> np.ndarray:
    """A function's result as an array. What it masked is undefined."""
    if not has_masked(result):
        return np.asarray(result)
    if isinstance(result, list | tuple):
        return np.array([nan_where_masked(item) for item in result])
    return np.where(result.mask, np.nan, result.data)


def require_same_labels(name: str, indexes: Sequence[Any]) -> None:
    """Refuse pandas indexes that would pair values by label otherwise than they are paired here, by position."""
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise ValueError(
            f"{name} have pandas labels that differ, or are in different orders. Match them up first, as "
            "b.reindex_like(a) does, or pass .to_numpy() of each to pair them by position."
        )
