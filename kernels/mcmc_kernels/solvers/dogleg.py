"""A root of a system, by Newton's method in a trust region.

Powell (1970), "A hybrid method for nonlinear equations", with an exact Jacobian at every step. Each unknown is scaled
by the largest norm that its column has had, and all steps and lengths below are on that scale.
"""

import math

import numpy as np

from mcmc_kernels.delegation import Delegate
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.solvers.failure import Cause, fail
from mcmc_kernels.solvers.lu import factorise, substitute
from mcmc_kernels.struct import Indices, Matrix, Routine, Vector

_LEAST_GAIN, _POOR_GAIN, _GOOD_GAIN = 1e-4, 0.1, 0.5  # As shares of what the linear model predicts.
_SMALLEST_REGION = 1e-14


class Dogleg(Routine):
    function: Delegate
    jacobian: Delegate
    start: Vector
    root: Vector
    xtol: float
    first_radius: float  # As a multiple of the length of the start.
    most_steps: int
    failures: Indices
    residuals: Vector
    scales: Vector
    matrix: Matrix
    pivots: Indices
    column: Matrix
    newton: Vector
    descent: Vector  # The step to the least residual along the gradient.
    step: Vector
    image: Vector  # What the Jacobian makes of a step.


@kernel
def _length(vector: np.ndarray) -> float:
    squares = 0.0
    for i in range(vector.size):
        squares += vector[i] * vector[i]
    return math.sqrt(squares)


@inline
def _scaled_length(search: Dogleg, point: np.ndarray) -> float:
    for i in range(point.size):
        search.image[i] = search.scales[i] * point[i]
    return _length(search.image)


@kernel
def _apply_jacobian(search: Dogleg, step: np.ndarray) -> None:
    for i in range(step.size):
        search.image[i] = 0.0
        for j in range(step.size):
            search.image[i] += search.jacobian.outputs[i * step.size + j] * step[j] / search.scales[j]


@kernel
def _linearise(search: Dogleg) -> None:
    """Find the scales, and both ends of the dogleg."""
    size, jacobian, descent = search.root.size, search.jacobian.outputs, search.descent
    for i in range(size):
        search.jacobian.inputs[i], search.column[i, 0] = search.root[i], -search.residuals[i]
    invoke(search.jacobian.routine)
    for j in range(size):
        squares = slope = 0.0
        for i in range(size):
            search.matrix[i, j] = entry = jacobian[i * size + j]
            squares += entry * entry
            slope += entry * search.residuals[i]
        search.scales[j] = max(search.scales[j], math.sqrt(squares)) or 1.0
        descent[j] = -slope / search.scales[j]
    factorise(search.matrix, search.pivots)
    substitute(search.matrix, search.pivots, search.column)
    _apply_jacobian(search, descent)
    ratio = _length(descent) / _length(search.image)
    for j in range(size):
        search.newton[j] = search.column[j, 0] * search.scales[j]
        descent[j] *= ratio * ratio


@inline
def _choose_step(search: Dogleg, radius: float) -> None:
    """The point at which the path through `descent` to `newton` leaves the region, or else its end."""
    newton, descent = search.newton, search.descent
    to_newton, to_descent = _length(newton), _length(descent)
    if to_newton <= radius:
        of_newton, of_descent = 1.0, 0.0
    elif to_descent >= radius or not to_newton < np.inf:
        of_newton, of_descent = 0.0, min(radius / to_descent, 1.0)
    else:
        along = leg = 0.0
        for i in range(newton.size):
            along += descent[i] * (newton[i] - descent[i])
            leg += (newton[i] - descent[i]) * (newton[i] - descent[i])
        room = radius * radius - to_descent * to_descent
        of_newton = room / (along + math.sqrt(along * along + leg * room))
        of_descent = 1 - of_newton
    for i in range(newton.size):
        search.step[i] = (of_newton * newton[i] if of_newton else 0.0) + (
            of_descent * descent[i] if of_descent else 0.0
        )


@inline
def _try_step(search: Dogleg) -> float:
    """Evaluate the function after the step, and give the fall in its square as a share of what was predicted."""
    function = search.function
    _apply_jacobian(search, search.step)
    for i in range(search.root.size):
        function.inputs[i] = search.root[i] + search.step[i] / search.scales[i]
        search.image[i] += search.residuals[i]
    invoke(function.routine)
    before = _length(search.residuals)
    found, predicted = _length(function.outputs) / before, _length(search.image) / before
    return (1 - found * found) / (1 - predicted * predicted) if predicted < 1 else 0.0


@inline
def _move(search: Dogleg) -> None:
    """To where the function was last evaluated."""
    for i in range(search.root.size):
        search.root[i], search.residuals[i] = search.function.inputs[i], search.function.outputs[i]


@Dogleg.runs
@kernel
def find_root(search: Dogleg) -> None:
    size, radius, has_moved = search.root.size, np.inf, True
    for i in range(size):
        search.function.inputs[i], search.scales[i] = search.start[i], 0.0
    invoke(search.function.routine)
    _move(search)
    if not _length(search.residuals) < np.inf:
        fail(search.failures, Cause.NOT_FINITE)
    for count in range(search.most_steps):
        if _length(search.residuals) == 0:
            return
        if has_moved:
            _linearise(search)
        length = _scaled_length(search, search.root)
        if count == 0:
            radius = search.first_radius * (length or 1.0)
        extent = max(length, _scaled_length(search, search.start))
        is_stuck = not radius > _SMALLEST_REGION * extent
        # Rounding may keep a root near 0 from meeting a tolerance that is relative to its own size.
        if _length(search.newton) <= search.xtol * (extent if is_stuck else length):
            for i in range(size):
                search.root[i] += search.newton[i] / search.scales[i]
            return
        if is_stuck:
            break
        _choose_step(search, radius)
        gain, taken = _try_step(search), _length(search.step)
        if not gain >= _POOR_GAIN:
            radius = 0.5 * taken
        elif gain >= _GOOD_GAIN:
            radius = max(2 * taken, radius if count else 0.0)
        has_moved = gain >= _LEAST_GAIN
        if has_moved:
            _move(search)
    fail(search.failures, Cause.NO_ROOT)
