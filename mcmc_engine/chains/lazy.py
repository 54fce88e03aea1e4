"""Variables whose values are made when they are first used, as xarray does with those that it opens from a file."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

Key = tuple[int | slice | np.ndarray, ...]  # One for each axis, and each acts on its own axis alone.


class _OnDemand(BackendArray):
    def __init__(self, read: Callable[[Key], np.ndarray], shape: tuple[int, ...], dtype: type) -> None:
        self._read, self.shape, self.dtype = read, shape, np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the values, so that it opens without the model."""
        return indexing.NumpyIndexingAdapter, (self._read((slice(None),) * len(self.shape)),)


def on_demand(
    axes: Sequence[str], read: Callable[[Key], np.ndarray], shape: tuple[int, ...], dtype: type, attrs: Any = None
) -> xr.Variable:
    lazy = indexing.CopyOnWriteArray(indexing.LazilyIndexedArray(_OnDemand(read, shape, dtype)))
    return xr.Variable(axes, indexing.MemoryCachedArray(lazy), attrs)


def _as_int64(narrow: xr.Variable) -> xr.Variable:
    return on_demand(narrow.dims, lambda key: narrow[key].values.astype(np.int64), narrow.shape, np.int64, narrow.attrs)


def widened(group: xr.Dataset) -> xr.Dataset:
    """Integers are held in the narrowest type that fits, and read as int64, in which arithmetic does not wrap."""
    wide = {
        name: _as_int64(variable)
        for name, variable in group.variables.items()
        if variable.dtype.kind in "iu" and variable.dtype.itemsize < 8 and name in group.data_vars
    }
    return group.assign(wide) if wide else group
