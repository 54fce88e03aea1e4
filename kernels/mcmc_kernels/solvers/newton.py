"""Roots from a first guess, element by element: the secant method, Newton's and Halley's."""

import numpy as np

from mcmc_kernels.delegation import Delegate
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.solvers.failure import Cause, fail
from mcmc_kernels.struct import Indices, Routine, Vector


class Newton(Routine):
    function: Delegate  # Gives the values, and then as many derivatives as are used.
    derivatives: int
    starts: Vector  # For the secant method, the second guesses follow the first.
    roots: Vector
    tol: float
    rtol: float
    most_iterations: int
    failures: Indices
    previous: Vector  # The secant's other end,
    at_previous: Vector  # and the values there.


@inline
def _start_secants(search: Newton) -> None:
    """A single search goes on from the better guess, and an array of them from the second."""
    points, values, size = search.function.inputs, search.function.outputs, search.roots.size
    for i in range(size):
        search.previous[i], search.at_previous[i] = points[i], values[i]
        points[i] = search.starts[size + i]
    invoke(search.function.routine)
    if size == 1 and abs(values[0]) < abs(search.at_previous[0]):
        points[0], search.previous[0] = search.previous[0], points[0]
        values[0], search.at_previous[0] = search.at_previous[0], values[0]


@inline
def _step(search: Newton, i: int, tolerance: float) -> float:
    point, values, size = search.function.inputs[i], search.function.outputs, search.roots.size
    if values[i] == 0:
        return 0.0
    if search.derivatives == 0:
        run, rise = point - search.previous[i], values[i] - search.at_previous[i]
        return 0.0 if rise == 0 and abs(run) <= tolerance else -values[i] * (run / rise)
    step = -values[i] / values[size + i]
    if search.derivatives == 2:
        bend = 0.5 * step * values[2 * size + i] / values[size + i]
        if abs(bend) < 1:  # Otherwise Halley's step could point the wrong way.
            step /= 1 + bend
    return step


@Newton.runs
@kernel
def find_roots(search: Newton) -> None:
    points, values, size = search.function.inputs, search.function.outputs, search.roots.size
    for i in range(size):
        points[i] = search.starts[i]
    invoke(search.function.routine)
    if search.derivatives == 0:
        _start_secants(search)
    for _ in range(search.most_iterations):
        has_converged = True
        for i in range(size):
            tolerance = search.tol + search.rtol * abs(points[i])
            step = _step(search, i, tolerance)
            if not abs(step) < np.inf:
                fail(search.failures, Cause.NO_ROOT if abs(values[i]) < np.inf else Cause.NOT_FINITE)
            search.previous[i], search.at_previous[i] = points[i], values[i]
            search.roots[i] = points[i] = points[i] + step
            has_converged &= abs(step) <= tolerance
        if has_converged:
            return
        invoke(search.function.routine)
    fail(search.failures, Cause.NO_ROOT)
