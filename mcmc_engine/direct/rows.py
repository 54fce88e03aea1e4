"""Runs a compiled routine once for each row of an array."""

import time
from collections.abc import Callable

import numpy as np

from mcmc_engine.threads import leave_if_halted
from mcmc_kernels.direct.blocks import apply_to_rows
from mcmc_kernels.struct import Routine

_SLICE_SECONDS = 0.05


def in_slices(run: Callable[[np.ndarray, int], None], count: int, failed: Callable[[int, Exception], None]) -> None:
    """Cover `count` rows in slices short enough for Ctrl-C. A row that raises goes to `failed`, which may raise too.

    `run(at, end)` works from row `at[0]` up to `end`, and keeps `at[0]` at the row that it has reached.
    """
    at, length = np.zeros(1, np.int64), 64
    while at[0] < count:
        leave_if_halted()
        first, start = int(at[0]), time.perf_counter()
        try:
            run(at, min(first + length, count))
        except Exception as error:
            failed(int(at[0]), error)
            at[0] += 1
        rows_per_second = (at[0] - first) / (time.perf_counter() - start + 1e-7)
        length = min(1 + int(rows_per_second * _SLICE_SECONDS), count)


def run_rows(
    routine: Routine,
    argument: np.ndarray,
    result: np.ndarray,
    rows: np.ndarray,
    failed: Callable[[int, Exception], None],
) -> np.ndarray:
    """The result for each row. It is NaN for a row that raises, unless `failed` does."""
    out = np.empty((len(rows), *result.shape), result.dtype)
    flat = argument.reshape(-1), result.reshape(-1), rows.reshape(len(rows), -1), out.reshape(len(rows), -1)

    def leave_undefined(row: int, error: Exception) -> None:
        failed(row, error)
        out[row] = np.nan

    in_slices(lambda at, end: apply_to_rows(routine, *flat, at, end), len(rows), leave_undefined)
    return out
