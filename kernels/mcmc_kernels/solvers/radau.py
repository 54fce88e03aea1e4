"""The implicit method Radau IIA of order 5, for stiff systems.

Hairer and Wanner (1996), "Solving Ordinary Differential Equations II", section IV.8. The three stages of a component
are neighbours in each linear system, so a banded Jacobian gives a banded matrix. Steps end at the times asked for,
since in a stiff system the error estimate says little about what lies within a step.
"""

import math

import numpy as np

from mcmc_kernels.delegation import Delegate
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.solvers.lu import factorise, substitute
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
from mcmc_kernels.struct import Indices, Matrix, Routine, Vector

STAGES, ERROR_ORDER = 3, 3

_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
_POWERS = _NODES[:, None] ** np.arange(STAGES)
_WEIGHTS = (_POWERS * _NODES[:, None] / np.arange(1, STAGES + 1)) @ np.linalg.inv(_POWERS)  # Those of collocation.
_ERROR_WEIGHTS = np.array([-13 - 7 * 6**0.5, -13 + 7 * 6**0.5, -1]) / 3
_REAL_EIGENVALUE = 3 + 3 ** (2 / 3) - 3 ** (1 / 3)  # Of the inverse of the weights.
_MOST_ITERATIONS = 10


class Radau(Routine):
    trajectory: Trajectory
    jacobian: Delegate  # For each component, its derivatives in the components and then along the directions.
    newton_tolerance: float
    jacobians: Matrix  # A row for each stage.
    slopes: Matrix  # A row for each stage.
    increments: Vector  # From the solution to each stage.
    matrix: Matrix
    pivots: Indices
    correction: Matrix  # One column.
    stage_sensitivities: Matrix
    error_matrix: Matrix
    error: Matrix  # One column.


@kernel
def _evaluate(method: Radau, function: Delegate, stage: int, step: float, out: np.ndarray) -> None:
    """Write the function's values at a stage to that row of `out`."""
    trajectory = method.trajectory
    function.inputs[0] = trajectory.time + _NODES[stage] * step
    for i in range(trajectory.initial.size):
        function.inputs[1 + i] = trajectory.state[i] + method.increments[STAGES * i + stage]
    invoke(function.routine)
    for i in range(function.outputs.size):
        out[stage, i] = function.outputs[i]


@kernel
def _factorise_stages(method: Radau, step: float) -> None:
    size, matrix, jacobians = method.trajectory.initial.size, method.matrix, method.jacobians
    width = jacobians.shape[1] // size
    for i in range(size):
        for row in range(STAGES):
            for j in range(size):
                for stage in range(STAGES):
                    entry = -step * _WEIGHTS[row, stage] * jacobians[stage, i * width + j]
                    matrix[STAGES * i + row, STAGES * j + stage] = entry
            matrix[STAGES * i + row, STAGES * i + row] += 1
    factorise(matrix, method.pivots)


@inline
def _linearise(method: Radau) -> None:
    """Take the slope at the start of the step, and use the Jacobian there for every stage."""
    trajectory, jacobians = method.trajectory, method.jacobians
    for k in range(method.increments.size):
        method.increments[k] = 0.0
    _evaluate(method, method.jacobian, 0, 0.0, jacobians)
    _evaluate(method, trajectory.derivative, 0, 0.0, method.slopes)
    for i in range(trajectory.slope.size):
        trajectory.slope[i] = method.slopes[0, i]
    for k in range(jacobians.shape[1]):
        # The matrix only steers the iteration, so an infinite slope, as that of a root at 0, can be left out.
        entry = jacobians[0, k] if abs(jacobians[0, k]) < np.inf else 0.0
        for stage in range(STAGES):
            jacobians[stage, k] = entry


@kernel
def _solve_stages(method: Radau, step: float) -> bool:
    """By the simplified Newton iteration. Says whether that converged."""
    trajectory, increments, correction = method.trajectory, method.increments, method.correction
    size, previous = trajectory.initial.size, np.inf
    _factorise_stages(method, step)
    for k in range(increments.size):
        increments[k] = 0.0
    for iteration in range(_MOST_ITERATIONS):
        for stage in range(STAGES):
            _evaluate(method, trajectory.derivative, stage, step, method.slopes)
        for i in range(size):
            for row in range(STAGES):
                residual = -increments[STAGES * i + row]
                for stage in range(STAGES):
                    residual += step * _WEIGHTS[row, stage] * method.slopes[stage, i]
                correction[STAGES * i + row, 0] = residual
        substitute(method.matrix, method.pivots, correction)
        squares = 0.0
        for k in range(increments.size):
            increments[k] += correction[k, 0]
            scaled = correction[k, 0] / tolerance(trajectory, k // STAGES, increments[k])
            squares += scaled * scaled
        norm = math.sqrt(squares / increments.size)
        if norm < method.newton_tolerance:
            return True
        rate = norm / previous
        if not rate < 1:
            return False
        if iteration > 1 and rate / (1 - rate) * norm < method.newton_tolerance:
            return True
        previous = norm
    return False


@kernel
def _filtered_error(method: Radau, slope: np.ndarray, step: float) -> float:
    trajectory, error, squares = method.trajectory, method.error, 0.0
    for i in range(slope.size):
        error[i, 0] = slope[i]
        for stage in range(STAGES):
            error[i, 0] += _ERROR_WEIGHTS[stage] * method.increments[STAGES * i + stage] / step
    substitute(method.error_matrix, method.pivots, error)
    for i in range(slope.size):
        end = trajectory.state[i] + method.increments[STAGES * i + STAGES - 1]
        scaled = error[i, 0] / tolerance(trajectory, i, end)
        squares += scaled * scaled
    return math.sqrt(squares / slope.size)


@inline
def _error(method: Radau, step: float, is_retry: bool) -> float:
    """In units of the tolerance. A very stiff component inflates the first estimate, but not the second."""
    trajectory, derivative, size = method.trajectory, method.trajectory.derivative, method.trajectory.initial.size
    width = method.jacobians.shape[1] // size
    for i in range(size):
        for j in range(size):
            method.error_matrix[i, j] = -method.jacobians[0, i * width + j]
        method.error_matrix[i, i] += _REAL_EIGENVALUE / step
    factorise(method.error_matrix, method.pivots)
    error = _filtered_error(method, trajectory.slope, step)
    if error < 1 or not is_retry:
        return error
    derivative.inputs[0] = trajectory.time
    for i in range(size):
        derivative.inputs[1 + i] = trajectory.state[i] + method.error[i, 0]
    invoke(derivative.routine)
    return _filtered_error(method, derivative.outputs, step)


@kernel
def _advance_sensitivities(method: Radau, step: float) -> None:
    """The stage equations, differentiated, are linear, so they are solved exactly."""
    state, size, columns = method.trajectory.state, method.trajectory.initial.size, method.stage_sensitivities
    directions = columns.shape[1]
    for stage in range(STAGES):
        _evaluate(method, method.jacobian, stage, step, method.jacobians)
    _factorise_stages(method, step)
    for i in range(size):
        for row in range(STAGES):
            for k in range(directions):
                total = state[size + i * directions + k]
                for stage in range(STAGES):
                    total += step * _WEIGHTS[row, stage] * method.jacobians[stage, i * (size + directions) + size + k]
                columns[STAGES * i + row, k] = total
    substitute(method.matrix, method.pivots, columns)
    for i in range(size):
        for k in range(directions):
            state[size + i * directions + k] = columns[STAGES * i + STAGES - 1, k]


@Radau.runs
@kernel
def advance(method: Radau) -> None:
    trajectory, is_retry = method.trajectory, False
    while trajectory.time != trajectory.span[1]:
        if not is_retry:
            _linearise(method)
        end = end_of_step(trajectory, next_stop(trajectory))
        step = end - trajectory.time
        if not _solve_stages(method, step):
            trajectory.step, is_retry = 0.5 * abs(step), True
            continue
        error = _error(method, step, is_retry)
        resize_step(trajectory, abs(step), error, ERROR_ORDER, 1.0 if is_retry else MOST_FACTOR)
        is_retry = not error < 1
        if is_retry:
            continue
        if method.stage_sensitivities.size:
            _advance_sensitivities(method, step)
        for i in range(trajectory.initial.size):
            trajectory.state[i] += method.increments[STAGES * i + STAGES - 1]
        trajectory.time = end
        while next_output(trajectory) == end:
            record(trajectory, trajectory.state)
