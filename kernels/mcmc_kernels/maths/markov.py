"""The forward recursion over a chain of labels, and the smoothing that follows it (Rabiner 1989).

Each takes `count` problems laid end to end. `links` has each label's successor and its row of `pairs`, as floats.
"""

import math

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.maths.elementary import exp
from mcmc_kernels.maths.linear import Floats

# Weights are scaled so that the largest is about 1. Products of three that are above this cannot underflow.
_LOG_SAFE = -200.0
_SAFE = math.exp(_LOG_SAFE)


@inline
def _scale_rows(logs: Floats, start: int, out: Floats, first: int, rows: int, length: int) -> tuple[float, bool]:
    """Write the weights over the largest of their row. Give the sum of the logs of those, and whether any is tiny."""
    log_scale, has_tiny = 0.0, False
    for row in range(rows):
        largest = -np.inf
        for k in range(length):
            largest = max(largest, logs[uint64(start + row * length + k)])
        log_scale += largest
        for k in range(length):
            gap = logs[uint64(start + row * length + k)] - largest
            out[uint64(first + row * length + k)] = gap
            has_tiny |= (gap < _LOG_SAFE) & (gap > -np.inf)
    for k in range(rows * length):
        out[uint64(first + k)] = exp(out[uint64(first + k)])
    return log_scale, has_tiny


@inline
def _in_weights(
    singles: Floats, pairs: Floats, links: Floats, out: Floats, work: Floats, case: int, n: int, values: int, m: int
) -> float:
    """The log of the total, or NaN if underflow might have lost a path that matters."""
    square = values * values
    first, tables, shifts = case * (n * square + 1), n * values, n * values + m * square
    is_mixing = True  # If every move is possible, no path depends on a weight that has underflowed.
    for table in range(m):
        shift, has_tiny = _scale_rows(pairs, (case * m + table) * square, work, tables + table * square, 1, square)
        if has_tiny:
            return np.nan
        work[shifts + table] = shift
    for k in range(m * square):
        is_mixing &= work[uint64(tables + k)] > 0
    log_total, has_tiny = _scale_rows(singles, case * n * values, work, 0, n, values)
    if has_tiny and not is_mixing:
        return np.nan
    product = 1.0
    for i in range(n):
        successor, table = int64(links[uint64(2 * (case * n + i))]), int64(links[uint64(2 * (case * n + i) + 1)])
        own, chances, scale = i * values, first + i * square, 0.0
        for k in range(values):
            scale += work[uint64(own + k)]
        if not scale > _SAFE:
            return np.nan
        product *= scale
        if not _SAFE < product < 1 / _SAFE:
            log_total, product = log_total + math.log(product), 1.0
        inverse = 1 / scale
        if successor < 0:
            for k in range(values):
                out[uint64(chances + k)] = work[uint64(own + k)] * inverse
            continue
        log_total += work[uint64(shifts + table)]
        for j in range(values):
            message = 0.0
            for k in range(values):
                message += work[uint64(own + k)] * work[uint64(tables + table * square + k * values + j)]
            share = 1 / message if message > 0 else 0.0
            for k in range(values):
                pair = work[uint64(tables + table * square + k * values + j)]
                out[uint64(chances + j * values + k)] = work[uint64(own + k)] * pair * share
            weight = work[uint64(successor * values + j)] * message * inverse
            work[uint64(successor * values + j)] = weight
            if not is_mixing and 0 < weight < _SAFE:
                return np.nan
    return log_total + math.log(product)


@kernel
def _in_logs(
    singles: Floats, pairs: Floats, links: Floats, out: Floats, work: Floats, case: int, n: int, values: int, m: int
) -> float:
    square, log_total, row = values * values, 0.0, n * values
    for k in range(n * values):
        work[k] = singles[case * n * values + k]
    for i in range(n):
        successor, table = int64(links[2 * (case * n + i)]), case * m + int64(links[2 * (case * n + i) + 1])
        for j in range(1 if successor < 0 else values):
            chances, largest, total = case * (n * square + 1) + i * square + j * values, -np.inf, 0.0
            for k in range(values):
                work[row + k] = work[i * values + k] + (
                    0.0 if successor < 0 else pairs[table * square + k * values + j]
                )
                largest = max(largest, work[row + k])
            for k in range(values):
                out[chances + k] = math.exp(work[row + k] - largest) if largest > -np.inf else 0.0
                total += out[chances + k]
            for k in range(values if total > 0 else 0):
                out[chances + k] /= total
            if successor < 0:
                log_total += largest + math.log(total)
            else:
                work[successor * values + j] += largest + math.log(total)
    return log_total


@vector_kernel
def forward(
    singles: Floats, pairs: Floats, links: Floats, out: Floats, work: Floats, count: int, n: int, values: int, m: int
) -> None:
    """Write each label's chances given its successor, and then the log of the total."""
    for case in range(count):
        if values == 2:  # The loops over so few values are unrolled.
            log_total = _in_weights(singles, pairs, links, out, work, case, n, 2, m)
        elif values == 3:
            log_total = _in_weights(singles, pairs, links, out, work, case, n, 3, m)
        else:
            log_total = _in_weights(singles, pairs, links, out, work, case, n, values, m)
        if np.isnan(log_total):
            log_total = _in_logs(singles, pairs, links, out, work, case, n, values, m)
        out[(case + 1) * (n * values * values + 1) - 1] = log_total


@inline
def _smooth(links: Floats, chances: Floats, out: Floats, case: int, n: int, values: int, m: int) -> None:
    square = values * values
    first, tables = case * (n * values + m * square), case * (n * values + m * square) + n * values
    for k in range(m * square):
        out[uint64(tables + k)] = 0.0
    for i in range(n - 1, -1, -1):
        successor, table = int64(links[uint64(2 * (case * n + i))]), int64(links[uint64(2 * (case * n + i) + 1)])
        own = case * (n * square + 1) + i * square
        for k in range(values):
            marginal = chances[uint64(own + k)] if successor < 0 else 0.0
            if successor >= 0:
                for j in range(values):
                    joint = chances[uint64(own + j * values + k)] * out[uint64(first + successor * values + j)]
                    out[uint64(tables + table * square + k * values + j)] += joint
                    marginal += joint
            out[uint64(first + i * values + k)] = marginal


@vector_kernel
def smooth(
    singles: Floats, pairs: Floats, links: Floats, chances: Floats, out: Floats, count: int, n: int, values: int, m: int
) -> None:
    """From what `forward` wrote: the chance of each label's values, and how often each row's pairs are expected."""
    for case in range(count):
        if values == 2:
            _smooth(links, chances, out, case, n, 2, m)
        elif values == 3:
            _smooth(links, chances, out, case, n, 3, m)
        else:
            _smooth(links, chances, out, case, n, values, m)
