"""Recipes for new rows. A sampler decides them by row number; a table then applies them to its own kind of storage."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import sparse

from mcmc_engine.imbalance.search import read_only
from mcmc_engine.threads import run_jobs
from mcmc_kernels.imbalance.interpolate import interpolate_floats, interpolate_integers

_JOB_CELLS = 2**20


def row_slices(rows: int, cells_in_row: int) -> list[slice]:
    """Cut rows into pieces that are small enough for a short job or a temporary array."""
    step = _JOB_CELLS // max(cells_in_row, 1) + 1
    return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats as `dtype`: rounded rather than truncated, and held at its limits rather than wrapped."""
    if dtype.kind == "f":
        return np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.clip(np.rint(values), low, high if high < 2**53 else np.nextafter(high, 0)).astype(dtype)


@dataclass
class Recipe:
    """New rows of one class, each of which starts from a row in `parents`."""

    parents: np.ndarray

    def segments(self) -> tuple[np.ndarray, np.ndarray]:
        """The row toward which each new row lies, and how far along."""
        return self.parents, np.zeros(self.parents.size)

    def donors(self, column: int) -> np.ndarray | None:
        """The rows whose values this column takes unchanged, or None if `fill` computes it."""
        return None

    def fill(self, source: np.ndarray, columns: slice, out: np.ndarray, threads: int) -> None:
        """Write the new rows into `out`. Both arrays are C-ordered, of one numeric dtype, and hold `columns`."""
        raise NotImplementedError

    def sparse_rows(self, X: sparse.csr_array) -> sparse.csr_array:
        """The new rows for a CSR matrix."""
        raise NotImplementedError


@dataclass
class Interpolation(Recipe):
    """Each new row lies `steps` of the way from its parent to its partner."""

    partners: np.ndarray
    steps: np.ndarray
    categories: dict[int, np.ndarray] = field(default_factory=dict)

    def segments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.partners, self.steps

    def donors(self, column: int) -> np.ndarray | None:
        return self.categories.get(column)

    def fill(self, source: np.ndarray, columns: slice, out: np.ndarray, threads: int) -> None:
        if source.dtype.kind == "b":
            source, out = source.view(np.uint8), out.view(np.uint8)
        if source.dtype.kind == "f" and source.itemsize not in (4, 8):  # Numba has no such floats.
            start, end = (source[rows].astype(np.longdouble) for rows in (self.parents, self.partners))
            out[:] = start + self.steps[:, None] * (end - start)
            return
        kernel = interpolate_floats if source.dtype.kind == "f" else interpolate_integers
        jobs = (
            partial(kernel, read_only(source), self.parents[part], self.partners[part], self.steps[part], out[part])
            for part in row_slices(*out.shape)
        )
        run_jobs(jobs, threads)

    def sparse_rows(self, X: sparse.csr_array) -> sparse.csr_array:
        # One sum lines up the two rows: in each cell that either stores, the place of each one's value in `source`.
        source = np.concatenate([np.zeros(1, X.dtype), X.data])[:, None]
        places = sparse.csr_array((np.arange(1.0, len(source)), X.indices, X.indptr), shape=X.shape)
        cells = places[self.parents] + (1j * places)[self.partners]
        ends = cells.data.real.astype(np.int64), cells.data.imag.astype(np.int64)
        values = np.empty((cells.nnz, 1), X.dtype)
        type(self)(*ends, np.repeat(self.steps, np.diff(cells.indptr))).fill(source, slice(None), values, 1)
        return sparse.csr_array((values[:, 0], cells.indices, cells.indptr), shape=cells.shape)


class Extrapolation(Interpolation):
    """The `steps` are negative, so a new row may lie beyond the limits of its dtype, at which it is then held."""

    def fill(self, source: np.ndarray, columns: slice, out: np.ndarray, threads: int) -> None:
        for part in row_slices(*out.shape):
            start, end = source[self.parents[part]], source[self.partners[part]]
            out[part] = _shifted(start, self.steps[part, None] * _gaps(start, end))


@dataclass
class Jitter(Recipe):
    """Each new row is its parent plus `noise`, and if `bounded` is held within the range of each column."""

    noise: np.ndarray
    bounded: bool = False

    def fill(self, source: np.ndarray, columns: slice, out: np.ndarray, threads: int) -> None:
        for part in row_slices(*out.shape):
            out[part] = _shifted(source[self.parents[part]], self.noise[part, columns])
        if self.bounded:
            np.clip(out, source.min(axis=0), source.max(axis=0), out=out)

    def sparse_rows(self, X: sparse.csr_array) -> sparse.csr_array:
        new = _shifted(X[self.parents].toarray(), self.noise)
        if self.bounded:
            np.clip(new, X.min(axis=0).toarray(), X.max(axis=0).toarray(), out=new)
        return sparse.csr_array(new)


def _gaps(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """`end - start`. Integers are subtracted before they become floats, so that none wraps or loses low bits."""
    if start.dtype.kind == "f":
        return end - start
    sizes = np.maximum(start, end).astype(np.uint64) - np.minimum(start, end).astype(np.uint64)
    return np.where(start < end, 1.0, -1.0) * sizes


def _shifted(values: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return cast(values + shifts, values.dtype)
    # Floats cannot hold every 64-bit integer, so add in integers, and stop at the limit where that wraps around.
    steps = cast(shifts, np.dtype(np.int64))
    exact = values + steps.astype(values.dtype)
    low, high = np.array([np.iinfo(values.dtype).min, np.iinfo(values.dtype).max], values.dtype)
    return np.where((exact < values) == (steps < 0), exact, np.where(steps < 0, low, high))
