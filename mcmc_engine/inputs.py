"""Guards for what a plain array would lose or refuse: masks, the labels of pandas objects, and huge integers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def has_masked(values: object) -> bool:
    """Whether an array, or any array in nested lists, has a masked entry."""
    if not isinstance(values, list | tuple):
        return isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)
    nested = any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in set(map(type, values)))
    return nested and any(map(has_masked, values))


def refuse_masked(name: str, values: object) -> None:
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


def in_different_orders(first: "pd.Index", second: "pd.Index") -> bool:
    """Whether two pandas indexes of one length hold shared labels in different orders. A lag or a filter does not."""
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    shared_first, shared_second = first[first.isin(second)], second[second.isin(first)]
    return 1 < len(shared_first) == len(shared_second) and not shared_first.equals(shared_second)


def require_same_order(name: str, indexes: Sequence["pd.Index"]) -> None:
    """Values are paired by position here, so their labels must not ask for another pairing."""
    if any(in_different_orders(index, indexes[0]) for index in indexes[1:]):
        raise ValueError(
            f"{name} have pandas labels in different orders. Match them up first, as b.reindex_like(a) does, or pass "
            ".to_numpy() of each to pair them by position."
        )


def huge_as_float(array: np.ndarray) -> np.ndarray:
    """NumPy holds a Python integer of over 64 bits as an object."""
    if array.dtype == object and all(isinstance(item, int | float) for item in array.flat):
        return array.astype(float)
    return array
