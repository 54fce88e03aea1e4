"""Variables whose values are made when they are first used, as xarray does with those that it opens from a file."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

Key = tuple[int | slice | np.ndarray, ...]  # One for each axis, and each acts on its own axis alone.

_PICKLED_BYTES = 2**24


class _OnDemand(BackendArray):
    def __init__(self, read: Callable[[Key], np.ndarray], shape: tuple[int, ...], dtype: type) -> None:
        self._read, self.shape, self.dtype = read, shape, np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the values, so that it opens without the model. If those are too many, it holds `read`."""
        if self.size * self.dtype.itemsize > _PICKLED_BYTES:
            return _OnDemand, (self._read, self.shape, self.dtype.type)
        return indexing.NumpyIndexingAdapter, (self._read((slice(None),) * len(self.shape)),)


def on_demand(
    axes: Sequence[str], read: Callable[[Key], np.ndarray], shape: tuple[int, ...], dtype: type, attrs: Any = None
) -> xr.Variable:
    lazy = indexing.CopyOnWriteArray(indexing.LazilyIndexedArray(_OnDemand(read, shape, dtype)))
    return xr.Variable(axes, indexing.MemoryCachedArray(lazy), attrs)


def _as_int64(narrow: xr.Variable, key: Key) -> np.ndarray:
    return narrow[key].values.astype(np.int64)


def widened(group: xr.Dataset) -> xr.Dataset:
    """Integers are held in the narrowest type that fits, and read as int64, in which arithmetic does not wrap."""
    wide = {
        name: on_demand(variable.dims, partial(_as_int64, variable), variable.shape, np.int64, variable.attrs)
        for name, variable in group.variables.items()
        if variable.dtype.kind in "iu" and variable.dtype.itemsize < 8 and name in group.data_vars
    }
    return group.assign(wide) if wide else group
