"""Arrays of draws, and the recorders through which kernels fill them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from mcmc_kernels.loop import Column, NarrowColumn, Recorder

Key = tuple[str, str]  # An ArviZ group, and a variable in it.
Tables = dict[Key, np.ndarray]
K = TypeVar("K")

POSTERIOR, STATS = "posterior", "sample_stats"
WARMUP = "warmup_"  # Before the name of either, for the draws that have been moved out of it.


class Variable(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def row_bytes(variables: Mapping[K, Variable]) -> int:
    return sum(variable.nbytes for variable in variables.values())


def new_tables(variables: Mapping[K, Variable], *lead: int) -> dict[K, np.ndarray]:
    """Memory is taken only as rows are written."""
    return {key: np.empty((*lead, *variable.shape), variable.dtype) for key, variable in variables.items()}


def fits_anywhere(size: int) -> bool:
    """Whether so few bytes are not worth asking the system about."""
    return size <= 2**24


def by_axes(array: np.ndarray, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
    """Index each axis on its own."""
    for axis in reversed(range(len(key))):
        array = array[(slice(None),) * axis + (key[axis], ...)]
    return array


def _flat(array: np.ndarray, dtype: type) -> np.ndarray:
    return array.reshape(-1).view(dtype)


def column(cells: np.ndarray, table: np.ndarray) -> Column:
    return Column(cells=_flat(cells, np.int64), table=_flat(table, np.int64))


def recorder(cells: Mapping[K, np.ndarray], tables: Mapping[K, np.ndarray]) -> Recorder:
    """Copies each array of cells to a row of its table, which may hold narrower integers."""
    columns, narrow = [], []
    for key, source in cells.items():
        table = tables[key]
        if table.itemsize == 8:
            columns.append(column(source, table))
        else:
            ends = {"cells": _flat(source, np.uint8), "table": _flat(table, np.uint8)}
            narrow.append(NarrowColumn(**ends, size=source.size, spacing=source.itemsize, width=table.itemsize))
    return Recorder(columns=columns, narrow=narrow)


def redirect(recorder: Recorder, tables: Sequence[np.ndarray]) -> None:
    """To other tables of the same types, in the order of its cells."""
    columns, narrow = iter(recorder.columns), iter(recorder.narrow)
    for table in tables:
        if table.itemsize == 8:
            next(columns).table = _flat(table, np.int64)
        else:
            next(narrow).table = _flat(table, np.uint8)
