"""Draws from a log-density `x @ quadratic @ x + linear @ x`."""

import math

import numpy as np

from mcmc_kernels.derived.truncation import ATTEMPTS, NORMAL, Bounds, bounds_of, slice_within
from mcmc_kernels.derived.update import Update, begin, finish
from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.random.continuous import HUGE, draw_truncated_normal, is_positive
from mcmc_kernels.random.stream import Stream, fill_normal
from mcmc_kernels.struct import Indices, Matrix, Routine, Vector

_LEAST_PIVOT = 1e-11  # As a share of its entry on the diagonal. Below it, too few digits are left.


@kernel
def draw_within(stream: Stream, linear: float, precision: float, old: float, low: float, high: float) -> float:
    if is_positive(precision) and abs(linear / precision) < HUGE:
        return draw_truncated_normal(stream, linear / precision, 1 / math.sqrt(precision), low, high)
    new = slice_within(stream, NORMAL, linear, precision, old, low, high)
    return new if low < new < high else old


class NormalElements(Routine):
    """The elements are independent, so `quadratic` is a diagonal."""

    update: Update
    bounds: Bounds
    quadratic: Vector
    linear: Vector
    drawn: Vector


@NormalElements.runs
@kernel
def draw_elements(step: NormalElements) -> None:
    point, slots, quadratic, linear, drawn = (
        step.update.point,
        step.update.slots,
        step.quadratic,
        step.linear,
        step.drawn,
    )
    values, is_usual = point.values[slots[0] :], not step.bounds.truncates
    begin(step.update)
    if is_usual:
        fill_normal(point.stream, drawn)
        for i in range(drawn.size):
            variance = -0.5 / quadratic[i]
            drawn[i] = linear[i] * variance + math.sqrt(variance) * drawn[i]
            is_usual &= abs(drawn[i]) < HUGE
    if is_usual:
        for i in range(drawn.size):
            values[i] = drawn[i]
    else:
        for i in range(drawn.size):
            low, high = bounds_of(step.bounds, point.values, slots, i)
            values[i] = draw_within(point.stream, linear[i], -2 * quadratic[i], values[i], low, high)
    finish(step.update)


class NormalBlock(Routine):
    update: Update
    size: int  # How many of the leading elements of these arrays are in use.
    slots: Indices
    bounds: Bounds
    quadratic: Matrix
    linear: Vector
    factor: Matrix  # The upper Cholesky factor of the precision.
    whitened: Vector  # The factor times the mean.
    drawn: Vector


@vector_kernel
def _factorise(step: NormalBlock) -> bool:
    """It passes over zeros, so elements that nothing ties to the others cost little."""
    quadratic, factor, whitened, size = step.quadratic, step.factor, step.whitened, step.size
    for i in range(size):
        whitened[i] = step.linear[i]
        for j in range(i, size):
            factor[i, j] = -(quadratic[i, j] + quadratic[j, i])
    for i in range(size):
        row = factor[i, i:size]
        if not (is_positive(row[0]) and row[0] > -2 * _LEAST_PIVOT * quadratic[i, i]):
            return False
        inverse = 1 / math.sqrt(row[0])
        whitened[i] *= inverse
        for j in range(row.size):
            row[j] *= inverse
        for j in range(1, row.size):
            if row[j] != 0:
                multiple, source, later = row[j], row[j:], factor[i + j, i + j : size]
                whitened[i + j] -= multiple * whitened[i]
                for k in range(later.size):
                    later[k] -= multiple * source[k]
    return True


@vector_kernel
def _draw_jointly(step: NormalBlock) -> bool:
    """And say whether the draw is inside the bounds."""
    drawn, bounds, is_inside = step.drawn[: step.size], step.bounds, True
    fill_normal(step.update.point.stream, drawn)
    for i in range(drawn.size - 1, -1, -1):
        row, later, rest = step.factor[i, i + 1 : step.size], drawn[i + 1 :], step.whitened[i] + drawn[i]
        for k in range(row.size):
            rest -= row[k] * later[k]
        drawn[i] = rest / step.factor[i, i]
        is_inside &= bounds.low[i] < drawn[i] < bounds.high[i]
        if bounds.ordered and (i + 1) % bounds.ordered:
            is_inside &= drawn[i] < drawn[i + 1]
    return is_inside


@inline
def _draw_in_turn(step: NormalBlock) -> None:
    point, slots, quadratic = step.update.point, step.slots[: step.size], step.quadratic
    for i in range(slots.size):
        linear = step.linear[i]
        for j in range(slots.size):
            if j != i:
                linear += (quadratic[i, j] + quadratic[j, i]) * point.values[slots[j]]
        low, high = bounds_of(step.bounds, point.values, slots, i)
        old = point.values[slots[i]]
        point.values[slots[i]] = draw_within(point.stream, linear, -2 * quadratic[i, i], old, low, high)


@NormalBlock.runs
@kernel
def draw_block(step: NormalBlock) -> None:
    begin(step.update)
    for _ in range(ATTEMPTS if _factorise(step) else 0):
        if _draw_jointly(step):
            for i in range(step.size):
                step.update.point.values[np.uint64(step.slots[i])] = step.drawn[i]
            break
    else:
        _draw_in_turn(step)
    finish(step.update)
