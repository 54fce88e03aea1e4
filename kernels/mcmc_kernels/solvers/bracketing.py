"""A root between two points, by bisection or by Brent (1973), "Algorithms for Minimization without Derivatives"."""

import math

import numpy as np

from mcmc_kernels.delegation import Delegate
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.solvers.failure import Cause, fail
from mcmc_kernels.struct import Indices, Routine, Vector

_MOST_ITERATIONS = 5000  # Bisection crosses the whole range of floats in less than half of these.


class Bracketing(Routine):
    function: Delegate
    bracket: Vector
    root: Vector  # Of one element.
    xtol: float
    rtol: float
    interpolates: bool
    failures: Indices


@inline
def _value_at(search: Bracketing, x: float) -> float:
    search.function.inputs[0] = x
    invoke(search.function.routine)
    value = search.function.outputs[0]
    if np.isnan(value) or not abs(x) < np.inf:
        fail(search.failures, Cause.NOT_FINITE)
    return value


@Bracketing.runs
@kernel
def find_root(search: Bracketing) -> None:
    """The root lies between `best` and `opposite`, and `previous` is the best point before the last step."""
    previous, best = search.bracket[0], search.bracket[1]
    at_previous, at_best = _value_at(search, previous), _value_at(search, best)
    if at_previous == 0:
        search.root[0] = previous
        return
    if at_best != 0 and (at_previous > 0) == (at_best > 0):
        fail(search.failures, Cause.BRACKET)
    opposite, at_opposite = previous, at_previous
    step = step_before = best - previous
    for _ in range(_MOST_ITERATIONS):
        if abs(at_opposite) < abs(at_best):
            previous, best, opposite = best, opposite, best
            at_previous, at_best, at_opposite = at_best, at_opposite, at_best
        tolerance, half = 0.5 * (search.xtol + search.rtol * abs(best)), 0.5 * (opposite - best)
        if at_best == 0 or abs(half) <= tolerance:
            search.root[0] = best
            return
        guess = np.nan
        if search.interpolates and abs(step_before) > tolerance and abs(at_best) < abs(at_previous):
            # Newton's form of the polynomial that gives the place from the value.
            slope = (previous - best) / (at_previous - at_best)
            guess = -at_best * slope
            if previous != opposite:
                other_slope = (opposite - previous) / (at_opposite - at_previous)
                guess += at_best * at_previous * (other_slope - slope) / (at_opposite - at_best)
        if guess * half > 0 and 2 * abs(guess) < min(abs(step_before), 3 * abs(half) - tolerance):
            step_before, step = step, guess
        else:
            step_before = step = half
        previous, at_previous = best, at_best
        best += step if abs(step) > tolerance else math.copysign(tolerance, half)
        at_best = _value_at(search, best)
        if (at_best > 0) == (at_opposite > 0):
            opposite, at_opposite = previous, at_previous
            step = step_before = best - previous
    fail(search.failures, Cause.NO_ROOT)
