"""What the methods for an initial value problem share: the state, the choice of a step, and the record of results.

The state holds the solution and then its sensitivities, with a row of directions for each component. Only the solution
decides the steps, so it is the same with and without them.
"""

import math

import numpy as np

from mcmc_kernels.delegation import Delegate
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.solvers.failure import Cause, fail
from mcmc_kernels.struct import Indices, Matrix, Routine, Struct, Vector

SAFETY, LEAST_FACTOR, MOST_FACTOR = 0.9, 0.2, 10.0
_GRID = -(1 << 48)  # Keeps four bits of a float's fraction, so there are 16 step sizes in an octave.
_BITS_OF_ONE = 1023 << 52
_SHORTEST = 2e-15  # As a share of the time.


class Trajectory(Struct):
    derivative: Delegate  # Of the solution alone, from the time and the solution.
    span: Vector
    initial: Vector
    times: Vector  # At which results are wanted,
    order: Indices  # and the order in which they are reached.
    critical: Vector  # Times that no step may cross.
    solutions: Matrix  # A row for each time.
    sensitivities: Matrix
    initial_sensitivities: Vector
    rtol: Vector
    atol: Vector
    first_step: float  # Or 0, to choose one.
    max_step: float
    most_steps: int
    failures: Indices
    state: Vector
    slope: Vector  # Work space.
    time: float = 0.0
    sign: float = 1.0  # Of each step.
    step: float = 0.0  # The size of the next one.
    steps: int = 0
    recorded: int = 0


class Integration(Routine):
    """Each method goes on from where the one before it gave up."""

    trajectory: Trajectory
    methods: list[Routine]
    error_order: int  # Of the first method.


@inline
def next_output(trajectory: Trajectory) -> float:
    """The first time that has no result yet, or one that is never reached."""
    if trajectory.recorded == trajectory.times.size:
        return trajectory.sign * np.inf
    return trajectory.times[trajectory.order[trajectory.recorded]]


@inline
def next_stop(trajectory: Trajectory) -> float:
    """For a method that steps to each result."""
    return trajectory.span[1] if trajectory.recorded == trajectory.times.size else next_output(trajectory)


@kernel
def record(trajectory: Trajectory, state: np.ndarray) -> None:
    row, size = trajectory.order[trajectory.recorded], trajectory.initial.size
    solutions, sensitivities = trajectory.solutions, trajectory.sensitivities
    for i in range(size):
        solutions[row, i] = state[i]
    for i in range(sensitivities.shape[1]):
        sensitivities[row, i] = state[size + i]
    trajectory.recorded += 1


@inline
def end_of_step(trajectory: Trajectory, goal: float) -> float:
    """Where the next step ends, if it is not to pass `goal`.

    Sizes are rounded down to a grid. So neither rounding errors nor a small change in a parameter move the steps, and
    the sensitivities are the derivatives of the very numbers that are computed.
    """
    time, sign = trajectory.time, trajectory.sign
    trajectory.steps += 1
    if trajectory.steps > trajectory.most_steps + abs(time - trajectory.span[0]) * 2 / trajectory.max_step:
        fail(trajectory.failures, Cause.TOO_MANY_STEPS)
    if not trajectory.step > _SHORTEST * abs(time):
        fail(trajectory.failures, Cause.STEP_TOO_SMALL)
    size = float(np.int64(np.float64(trajectory.step).view(np.int64) & _GRID).view(np.float64))
    end = time + sign * (size if size < trajectory.max_step else trajectory.max_step)
    if sign * (end - goal) > 0:
        end = goal
    for k in range(trajectory.critical.size):
        if sign * time < sign * trajectory.critical[k] < sign * end:
            end = trajectory.critical[k]
    return end


@inline
def tolerance(trajectory: Trajectory, i: int, other: float) -> float:
    """The error allowed in one component, in a step that takes it to the value `other`."""
    size = abs(trajectory.state[i])
    return trajectory.atol[i] + trajectory.rtol[i] * (size if size > abs(other) else abs(other))


@inline
def _rough_power(base: float, exponent: float) -> float:
    """To within 7%, since a float's bits are nearly linear in its logarithm. An exact one is far slower."""
    logarithm = np.float64(base).view(np.int64) - _BITS_OF_ONE
    return float(np.int64(_BITS_OF_ONE + int(exponent * logarithm)).view(np.float64))


@inline
def resize_step(trajectory: Trajectory, taken: float, error: float, order: int, most: float) -> None:
    """After a step of size `taken`, with this error in units of the tolerance. It may grow by a factor of `most`."""
    factor = SAFETY * _rough_power(error, -1.0 / (order + 1)) if error < np.inf else 0.0
    if factor > most:
        factor = most
    size = taken * (factor if factor > LEAST_FACTOR else LEAST_FACTOR)
    was_cut_short = error < 1 and taken < SAFETY * trajectory.step
    if size > trajectory.step or not was_cut_short:
        trajectory.step = size


@inline
def _first_step(trajectory: Trajectory, order: int) -> float:
    """Hairer, Nørsett and Wanner (1993), "Solving Ordinary Differential Equations I", section II.4."""
    derivative, state, slope, size = trajectory.derivative, trajectory.state, trajectory.slope, trajectory.initial.size
    inputs, outputs = derivative.inputs, derivative.outputs
    height = speed = bend = 0.0
    inputs[0] = trajectory.time
    for i in range(size):
        inputs[1 + i] = state[i]
    invoke(derivative.routine)
    for i in range(size):
        slope[i], scale = outputs[i], tolerance(trajectory, i, 0.0)
        if not abs(slope[i]) + abs(state[i]) < np.inf:
            fail(trajectory.failures, Cause.NOT_FINITE)
        height += (state[i] / scale) * (state[i] / scale) / size
        speed += (slope[i] / scale) * (slope[i] / scale) / size
    trial = 0.01 * math.sqrt(height / speed) if height > 1e-10 and 1e-10 < speed < np.inf else 1e-6
    if trial > abs(trajectory.span[1] - trajectory.time):
        trial = abs(trajectory.span[1] - trajectory.time)
    inputs[0] += trajectory.sign * trial
    for i in range(size):
        inputs[1 + i] += trajectory.sign * trial * slope[i]
    invoke(derivative.routine)
    for i in range(size):
        change = (outputs[i] - slope[i]) / (trial * tolerance(trajectory, i, 0.0))
        bend += change * change / size
    fastest = math.sqrt(bend if bend > speed else speed)
    step = (0.01 / fastest) ** (1.0 / (order + 1)) if 1e-15 < fastest < np.inf else 1e-6
    if step > 100 * trial:
        step = 100 * trial
    shortest = 100 * _SHORTEST * abs(trajectory.time)
    return step if step > shortest else shortest


@inline
def _order_times(trajectory: Trajectory) -> None:
    """By insertion, since they are nearly always in order."""
    times, order, sign = trajectory.times, trajectory.order, trajectory.sign
    for k in range(times.size):
        if not -np.inf < sign * trajectory.span[0] <= sign * times[k] <= sign * trajectory.span[1] < np.inf:
            fail(trajectory.failures, Cause.OUTSIDE_SPAN)
        place = k
        while place > 0 and sign * times[order[place - 1]] > sign * times[k]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = k


@Integration.runs
@kernel
def integrate(integration: Integration) -> None:
    trajectory = integration.trajectory
    state, size = trajectory.state, trajectory.initial.size
    trajectory.time, trajectory.steps, trajectory.recorded = trajectory.span[0], 0, 0
    trajectory.sign = 1.0 if trajectory.span[1] >= trajectory.span[0] else -1.0
    _order_times(trajectory)
    for i in range(size + trajectory.initial_sensitivities.size):
        state[i] = trajectory.initial[i] if i < size else trajectory.initial_sensitivities[i - size]
    while next_output(trajectory) == trajectory.time:
        record(trajectory, state)
    for k in range(len(integration.methods)):
        if trajectory.time == trajectory.span[1]:
            return
        if k == 0:
            trajectory.step = trajectory.first_step or _first_step(trajectory, integration.error_order)
        invoke(integration.methods[k])
