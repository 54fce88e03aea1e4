"""Loops over a block of points: applying a user's function to each, and accepting or rejecting each."""

import math

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.random.stream import Stream, next_bits, open_uniform
from mcmc_kernels.struct import Bytes, Indices, Routine, Vector

# What rounding may add to a log-ratio: this much, and this share of the size of its two terms.
SLACK, RELATIVE_SLACK = 1e-9, 1e-12

STATE_EVERY = 32  # Draws between two saved states of a stream.

_LOG_LEVELS = np.append(-np.inf, np.log(np.arange(1, 257) / 256))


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
def apply_in_runs(
    routine: Routine, argument: np.ndarray, result: Vector, points: np.ndarray, out: Vector, run: int
) -> None:
    """The same for flattened rows and a routine that takes `run` of them at once. The last run may overlap another."""
    width, result_width = len(argument) // run, len(result) // run
    count = len(points) // width
    for start in range(0, count, run):
        first = min(start, count - run)
        source, target = points[first * width :], out[first * result_width :]
        for i in range(len(argument)):
            argument[i] = source[i]
        invoke(routine)
        for i in range(len(result)):
            target[i] = result[i]


@kernel
def draw_rows(
    routine: Routine, stream: Stream, result: np.ndarray, out: np.ndarray, states: np.ndarray, at: Indices, end: int
) -> None:
    """Like `apply_to_rows`, for a routine that draws from `stream`, whose state is saved every so often."""
    for row in range(at[0], end):
        at[0] = row
        if row % STATE_EVERY == 0:
            state = states[row // STATE_EVERY]
            state[0], state[1], state[2], state[3] = stream.a, stream.b, stream.c, stream.counter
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
def _log_level(stream: Stream, byte: int) -> float:
    return math.log((byte + open_uniform(stream)) / 256)


@inline
def _passes(stream: Stream, log_chance: float, byte: int) -> bool:
    """The first byte of a uniform settles 255 tests in 256, and the rest of it is drawn only for the last."""
    low, high = _LOG_LEVELS[byte], _LOG_LEVELS[byte + uint64(1)]
    if (log_chance - low) * (high - log_chance) > 0.0:  # One test, since either of two would be unpredictable.
        high = _log_level(stream, int64(byte))
    return log_chance >= high


@kernel
def accept(
    stream: Stream,
    log_target: Vector,
    log_proposal: Vector,
    log_bound: float,
    points: np.ndarray,
    verdicts: Bytes,
    out: np.ndarray,
) -> tuple[int, int]:
    """Copy accepted rows of `points` to `out` until it is full. Returns how many were accepted, and how many tried."""
    size, count = len(points), 0
    for eight in range(size >> 3):
        bits = next_bits(stream)
        for k in range(8):
            i, byte = uint64(8 * eight + k), (bits >> uint64(8 * k)) & uint64(255)
            verdicts[i] = _passes(stream, log_target[i] - log_proposal[i] - log_bound, byte)
    for i in range(size & ~7, size):
        verdicts[i] = _passes(stream, log_target[i] - log_proposal[i] - log_bound, next_bits(stream) & uint64(255))
    for i in range(size):
        count += int64(verdicts[i])
    end = size  # Moves back to just after the last row that is kept.
    while end and (count > len(out) or not verdicts[end - 1]):
        end -= 1
        count -= int64(verdicts[end])
    for column in range(points.shape[1]):
        kept = uint64(0)
        for i in range(end):  # A rejected value is overwritten by the next, which needs no branch.
            out[kept, column] = points[i, column]
            kept += uint64(verdicts[i])
    return count, end if count == len(out) else size
