"""Integers are held in the narrowest type that fits, and always read as int64, in which arithmetic does not wrap."""

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing


class _Widened(BackendArray):
    def __init__(self, narrow: xr.Variable) -> None:
        self._narrow, self.shape, self.dtype = narrow, narrow.shape, np.dtype(np.int64)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
        return self._narrow[key].values.astype(np.int64)


def widened(group: xr.Dataset) -> xr.Dataset:
    """The wide array is made when it is first used, as xarray does with a variable that it opens from a file."""
    wide = {}
    for name, variable in group.variables.items():
        if variable.dtype.kind in "iu" and variable.dtype.itemsize < 8 and name in group.data_vars:
            lazy = indexing.CopyOnWriteArray(indexing.LazilyIndexedArray(_Widened(variable)))
            wide[name] = xr.Variable(variable.dims, indexing.MemoryCachedArray(lazy), variable.attrs)
    return group.assign(wide) if wide else group
