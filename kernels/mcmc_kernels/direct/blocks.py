"""Loops over a block of points: applying a user's function to each, and accepting or rejecting each."""

import numpy as np
from numba import uint64

from mcmc_kernels.jit import kernel
from mcmc_kernels.native import invoke
from mcmc_kernels.random.stream import Stream, fill_exponential
from mcmc_kernels.struct import Indices, Routine, Vector

# What rounding may add to a log-ratio: this much, and this share of the size of its two terms.
SLACK, RELATIVE_SLACK = 1e-9, 1e-12


@kernel
def apply_to_rows(
    routine: Routine, argument: np.ndarray, result: np.ndarray, rows: np.ndarray, out: np.ndarray, at: Indices, end: int
) -> None:
    """Run a routine that is bound to `argument` and `result` on rows `at[0]` to `end`. `at` survives an exception."""
    for row in range(at[0], end):
        at[0] = row
        if len(argument) == len(result) == 1:  # Spares the commonest case the set-up of two loops.
            argument[0] = rows[uint64(row), 0]
            invoke(routine)
            out[uint64(row), 0] = result[0]
            continue
        for i in range(len(argument)):
            argument[i] = rows[uint64(row), i]
        invoke(routine)
        for i in range(len(result)):
            out[uint64(row), i] = result[i]
    at[0] = end


@kernel
def count_irregular(log_target: Vector, log_proposal: Vector, log_bound: float) -> int:
    """How many log-ratios exceed the bound or are NaN. Most blocks have none, and need no closer look."""
    count = 0
    for i in range(log_target.size):
        count += not log_target[i] - log_proposal[i] <= log_bound + SLACK
    return count


@kernel
def accept(
    stream: Stream, log_target: Vector, log_proposal: Vector, log_bound: float, draws: Vector, kept: Indices
) -> int:
    """Write the positions of the accepted proposals to `kept`, and return their number. `draws` is scratch space."""
    fill_exponential(stream, draws)
    count = uint64(0)
    for i in range(draws.size):
        kept[count] = i
        count += uint64(log_target[i] - log_proposal[i] + draws[i] > log_bound)
    return count
