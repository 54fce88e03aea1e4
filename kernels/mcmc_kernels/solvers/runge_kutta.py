"""Explicit embedded Runge-Kutta pairs, with dense output and a test for stiffness.

Hairer, Nørsett and Wanner (1993), "Solving Ordinary Differential Equations I", sections II.4 to II.6 and II.10.
"""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.solvers.failure import Cause, fail
from mcmc_kernels.solvers.trajectory import (
    MOST_FACTOR,
    Trajectory,
    end_of_step,
    next_output,
    next_stop,
    record,
    resize_step,
    tolerance,
)
from mcmc_kernels.struct import Matrix, Routine, Vector

BLOCK = 4  # The state is padded with zeros to a multiple of this.
# Across a jump in the derivative, the error may be a hundred times its estimate. A gross error is the sign of one.
_GROSS_ERROR, _CAUTION = 30.0, 100.0
_SHORTEST_CAUTIOUS = 1e-11  # As a share of the time.
_STIFF_STEPS_TO_SWITCH, _STIFF_STEPS_TO_FAIL = 15, 500
_WORTH_SWITCHING = 100  # Steps that are left.
_HOPELESS = 10  # The steps that are left, as a multiple of all that are allowed.


class RungeKutta(Routine):
    """The last stage is the end of the step, and the first of the next. With no dense output, steps end at results."""

    trajectory: Trajectory
    stages: list[Routine]  # Each reads its row of `points`, and writes its row of `slopes`.
    nodes: Vector
    weights: Matrix  # A row for each stage.
    errors: Matrix  # The weights of the error estimate, and of one of lower order that tempers it, or zeros.
    error_order: int
    dense: Matrix  # For each stage, its weight as a polynomial in the share of the step, without a constant term.
    stiff_step: float  # The step times the fastest rate, from which it is stiffness that holds a step back.
    yields_if_stiff: bool
    points: Matrix  # The time of each stage, and then its state.
    slopes: Matrix
    dense_weights: Vector
    between: Vector  # The state within a step.


@inline
def _combine(
    state: np.ndarray, slopes: np.ndarray, weights: np.ndarray, count: int, step: float, out: np.ndarray
) -> None:
    """The state, moved by the first `count` slopes with these weights. Four sums at a time stay in registers."""
    for block in range(state.size // BLOCK):
        i = BLOCK * block
        a, b, c, d = state[i], state[i + 1], state[i + 2], state[i + 3]
        for j in range(count):
            weight = step * weights[j]
            a += weight * slopes[j, i]
            b += weight * slopes[j, i + 1]
            c += weight * slopes[j, i + 2]
            d += weight * slopes[j, i + 3]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d


@vector_kernel
def _find_slopes(method: RungeKutta, first: int, step: float) -> None:
    """Those of the stages from `first` on."""
    state, slopes, weights, points = method.trajectory.state, method.slopes, method.weights, method.points
    for stage in range(first, len(slopes)):
        points[stage, 0] = method.trajectory.time + method.nodes[stage] * step
        _combine(state, slopes, weights[stage], stage, step, points[stage, 1:])
        invoke(method.stages[stage])


@inline
def _error(method: RungeKutta, step: float) -> float:
    """In units of the tolerance."""
    trajectory, slopes, errors = method.trajectory, method.slopes, method.errors
    trial, high, low = method.points[-1, 1:], 0.0, 0.0
    for i in range(trajectory.initial.size):
        if not abs(trial[i]) < np.inf:
            return np.inf
        first = second = 0.0
        for j in range(len(slopes)):
            first += errors[0, j] * slopes[j, i]
            second += errors[1, j] * slopes[j, i]
        scale = step / tolerance(trajectory, i, trial[i])
        high += (first * scale) * (first * scale)
        low += (second * scale) * (second * scale)
    return 0.0 if high == 0 else high / math.sqrt((high + 0.01 * low) * trajectory.initial.size)


@inline
def _is_stiff(method: RungeKutta, step: float) -> bool:
    """The last two stages are close together, so their slopes show the fastest rate."""
    points, slopes, last = method.points, method.slopes, len(method.slopes) - 1
    rise = run = 0.0
    for i in range(method.trajectory.initial.size):
        scale = 1 / tolerance(method.trajectory, i, points[last, 1 + i])
        difference = scale * step * (slopes[last, i] - slopes[last - 1, i])
        rise += difference * difference
        distance = scale * (points[last, 1 + i] - points[last - 1, 1 + i])
        run += distance * distance
    return rise > method.stiff_step * method.stiff_step * run


@inline
def _record_up_to(method: RungeKutta, end: float, step: float) -> None:
    trajectory, slopes, dense, between = method.trajectory, method.slopes, method.dense, method.between
    while trajectory.sign * next_output(trajectory) < trajectory.sign * end:
        share = (next_output(trajectory) - trajectory.time) / step
        for stage in range(len(slopes)):
            weight = 0.0
            for power in range(dense.shape[1]):
                weight = (weight + dense[stage, dense.shape[1] - 1 - power]) * share
            method.dense_weights[stage] = weight
        _combine(trajectory.state, slopes, method.dense_weights, len(slopes), step, between)
        record(trajectory, between)
    while next_output(trajectory) == end:
        record(trajectory, method.points[-1, 1:])


@RungeKutta.runs
@kernel
def advance(method: RungeKutta) -> None:
    trajectory, slopes, last = method.trajectory, method.slopes, len(method.slopes) - 1
    state, points = trajectory.state, method.points
    goal, growth, stiff_steps = trajectory.span[1], MOST_FACTOR, 0
    first = 0  # The first stage whose slope is not known.
    cautious_until = trajectory.time
    while trajectory.time != goal:
        end = end_of_step(trajectory, goal if method.dense.size else next_stop(trajectory))
        step = end - trajectory.time
        _find_slopes(method, first, step)
        first, error = 1, _error(method, step)
        if error > _GROSS_ERROR:
            cautious_until = end
        elif trajectory.sign * (cautious_until - trajectory.time) > 0 and abs(step) > _SHORTEST_CAUTIOUS * abs(end):
            error *= _CAUTION
        resize_step(trajectory, abs(step), error, method.error_order, growth)
        growth = MOST_FACTOR if error < 1 else 1.0
        if not error < 1:
            continue
        if _is_stiff(method, step):
            stiff_steps += 1
        elif stiff_steps:
            stiff_steps -= 1
        _record_up_to(method, end, step)
        trajectory.time = end
        for i in range(state.size):
            state[i], slopes[0, i] = points[last, 1 + i], slopes[last, i]
        steps_left = (goal - end) / step
        if method.yields_if_stiff and stiff_steps >= _STIFF_STEPS_TO_SWITCH and steps_left > _WORTH_SWITCHING:
            return
        if stiff_steps >= _STIFF_STEPS_TO_FAIL and steps_left > _HOPELESS * trajectory.most_steps:
            fail(trajectory.failures, Cause.STIFF)
