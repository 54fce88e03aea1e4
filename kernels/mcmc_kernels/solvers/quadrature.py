"""Adaptive Gauss-Kronrod quadrature, with extrapolation at singular ends.

The rules, their error estimate and the map of an infinite range are those of Piessens, de Doncker-Kapenga, Überhuber
and Kahaner (1983), "QUADPACK". The interval with the largest error is halved. Those at a limit or a break point are
halved one level at a time, and the totals at successive levels are extrapolated by Wynn's (1956) epsilon algorithm.

The integrand's first component is the function, and the others are its derivatives. They are refined one after another,
so the first comes out the same with and without the others.
"""

import numpy as np

from mcmc_kernels.delegation import Delegate
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.solvers.failure import Cause, fail
from mcmc_kernels.struct import Indices, Matrix, Routine, Vector

MOST_TOTALS = 24  # The latest, from which to extrapolate.
_ROUNDING = 50 * 2.0**-52
_NARROWEST = 200 * 2.0**-52  # Of an interval, as a share of its distance from 0.
_SHRINKING = 1 - 1e-6
_ROUGH, _SEARCHING_INTERVALS = 1e-4, 40
_DEEPEST_LEVEL = 120
_AT_LOW, _AT_HIGH = 1, 2


class Quadrature(Routine):
    integrand: Delegate
    limits: Vector  # The two limits, and then any break points.
    results: Vector  # The integral, its error, and the integrals of the other components.
    finite_rule: Matrix  # Rows of nodes, Kronrod's weights and Gauss's.
    infinite_rule: Matrix
    epsabs: float
    epsrel: float
    failures: Indices
    lows: Vector  # Of each interval.
    highs: Vector
    levels: Indices  # How often it has been halved.
    edges: Indices  # Which of its ends are limits or break points.
    integrals: Matrix  # A row for each component, and a column for each interval.
    errors: Matrix
    sizes: Matrix  # The integrals of the absolute values.
    samples: Matrix  # A row for each component, and a column for each node.
    totals: Vector
    table: Matrix  # Two columns of the epsilon table.
    low: float = 0.0
    high: float = 0.0
    count: int = 0  # Of intervals.
    estimate: float = 0.0  # For the component that was last refined.
    error: float = 0.0
    is_extrapolated: bool = False


@inline
def _is_infinite(problem: Quadrature) -> bool:
    return problem.low == -np.inf or problem.high == np.inf


@inline
def _add_sample(problem: Quadrature, node: int, x: float, weight: float) -> None:
    integrand = problem.integrand
    integrand.inputs[0] = x
    invoke(integrand.routine)
    for component in range(integrand.outputs.size):
        problem.samples[component, node] += weight * integrand.outputs[component]


@kernel
def _apply_rule(problem: Quadrature, interval: int) -> None:
    rule, samples = problem.infinite_rule if _is_infinite(problem) else problem.finite_rule, problem.samples
    radius = 0.5 * (problem.highs[interval] - problem.lows[interval])
    centre = 0.5 * (problem.highs[interval] + problem.lows[interval])
    for node in range(rule.shape[1]):
        x = centre + radius * rule[0, node]
        for component in range(len(samples)):
            samples[component, node] = 0.0
        if not _is_infinite(problem):
            _add_sample(problem, node, x, radius)
        if problem.high == np.inf:
            _add_sample(problem, node, (problem.low if problem.low > -np.inf else 0.0) + (1 - x) / x, radius / x / x)
        if problem.low == -np.inf:
            _add_sample(problem, node, (problem.high if problem.high < np.inf else 0.0) - (1 - x) / x, radius / x / x)
    for component in range(len(samples)):
        kronrod = gauss = size = spread = 0.0
        for node in range(rule.shape[1]):
            kronrod += rule[1, node] * samples[component, node]
            gauss += rule[2, node] * samples[component, node]
            size += rule[1, node] * abs(samples[component, node])
        for node in range(rule.shape[1]):
            spread += rule[1, node] * abs(samples[component, node] - 0.5 * kronrod)
        error = abs(kronrod - gauss)
        if spread > 0:
            error = spread * min(1.0, (200 * error / spread) ** 1.5)
        problem.integrals[component, interval], problem.errors[component, interval] = kronrod, error
        problem.sizes[component, interval] = size


@kernel
def _partition(problem: Quadrature) -> None:
    """Start with one interval between each break point and the next."""
    start, end = (0.0, 1.0) if _is_infinite(problem) else (problem.low, problem.high)
    problem.count = 0
    while start < end:
        stop, interval = end, problem.count
        for k in range(2, problem.limits.size):
            if start < problem.limits[k] < stop:
                stop = problem.limits[k]
        problem.lows[interval], problem.highs[interval] = start, stop
        problem.levels[interval], problem.edges[interval] = 0, _AT_LOW | _AT_HIGH
        _apply_rule(problem, interval)
        problem.count += 1
        start = stop


@inline
def _halve(problem: Quadrature, interval: int) -> bool:
    """Unless it is too narrow, or there is no room."""
    low, high, new = problem.lows[interval], problem.highs[interval], problem.count
    is_narrow = problem.levels[interval] == _DEEPEST_LEVEL or high - low <= _NARROWEST * (abs(low) + abs(high))
    if is_narrow or new == problem.lows.size:
        return False
    problem.lows[new] = problem.highs[interval] = 0.5 * (low + high)
    problem.highs[new] = high
    problem.levels[new] = problem.levels[interval] = problem.levels[interval] + 1
    problem.edges[new] = problem.edges[interval] & _AT_HIGH
    problem.edges[interval] &= _AT_LOW
    problem.count += 1
    _apply_rule(problem, interval)
    _apply_rule(problem, new)
    return True


@kernel
def _extrapolate(problem: Quadrature, count: int) -> tuple[float, float]:
    """A limit of the totals and its error, from the even column of the table whose last three entries agree best."""
    table, best, least_error = problem.table, np.nan, np.inf
    for k in range(count):
        table[0, k], table[1, k] = problem.totals[k], 0.0
    for column in range(1, count - 2):
        new, old, length = column % 2, 1 - column % 2, count - column
        for k in range(length):
            table[new, k] = table[new, k + 1] + 1 / (table[old, k + 1] - table[old, k])
        latest = table[new, length - 1]
        error = abs(latest - table[new, length - 2]) + abs(latest - table[new, length - 3])
        if new == 0 and error < least_error:
            best, least_error = latest, error
    return best, least_error


@inline
def _append_total(problem: Quadrature, count: int, total: float) -> int:
    if count == MOST_TOTALS:
        count -= 1
        for k in range(count):
            problem.totals[k] = problem.totals[k + 1]
    problem.totals[count] = total
    return count + 1


@inline
def _tolerance(problem: Quadrature, integral: float, size: float) -> float:
    """An integral far under `epsabs` may be the foot of a peak that no node has hit, so it is searched first."""
    absolute = min(problem.epsabs, _ROUGH * size) if problem.count < _SEARCHING_INTERVALS else problem.epsabs
    return max(absolute, problem.epsrel * abs(integral), _ROUNDING * size)


@kernel
def _refine(problem: Quadrature, component: int, may_diverge: bool) -> bool:
    """Set the estimate of one component, and say whether it has met the tolerance."""
    errors, totals, level, count = problem.errors, problem.totals, 0, 0
    for interval in range(problem.count):
        level = max(level, problem.levels[interval])
    problem.error, problem.is_extrapolated = np.inf, False
    while True:
        total = error = size = free_error = 0.0
        worst = -1  # Of the intervals that are free to be halved.
        for interval in range(problem.count):
            total += problem.integrals[component, interval]
            error += errors[component, interval]
            size += problem.sizes[component, interval]
            if not problem.edges[interval] or problem.levels[interval] < level:
                free_error += errors[component, interval]
                if worst < 0 or errors[component, interval] > errors[component, worst]:
                    worst = interval
        tolerance = _tolerance(problem, total, size)
        if not problem.is_extrapolated or error <= tolerance or error < problem.error:
            problem.estimate, problem.error, problem.is_extrapolated = total, error, False
        if not size < np.inf:
            return False
        if error <= tolerance:
            return True
        if free_error > 0.5 * tolerance:
            if not _halve(problem, worst):
                return False
            continue
        count, level = _append_total(problem, count, total), level + 1
        if count < 3:
            continue
        is_settling = abs(total - totals[count - 2]) < _SHRINKING * abs(totals[count - 2] - totals[count - 3])
        if is_settling or may_diverge:
            limit, error = _extrapolate(problem, count)
            has_converged = error <= _tolerance(problem, limit, size)
            if has_converged or error < problem.error:
                problem.estimate, problem.error, problem.is_extrapolated = limit, error, True
            if has_converged:
                return True


@Quadrature.runs
@kernel
def integrate(problem: Quadrature) -> None:
    """A derivative that does not converge gets its best estimate.

    Where a singular limit moves with a parameter, the integral of the derivative diverges. Extrapolation then finds its
    finite part, in Hadamard's sense, and that is the derivative of the integral.
    """
    first, second, results = problem.limits[0], problem.limits[1], problem.results
    if np.isnan(first) or np.isnan(second):
        fail(problem.failures, Cause.NOT_FINITE)
    problem.low, problem.high = min(first, second), max(first, second)
    for k in range(results.size):
        results[k] = 0.0
    if first == second:
        return
    sign, is_singular = 1.0 if first < second else -1.0, False
    for component in range(len(problem.samples)):
        if component == 0 or problem.is_extrapolated:
            _partition(problem)
        has_converged = _refine(problem, component, is_singular)
        if component > 0:
            results[1 + component] = sign * problem.estimate
        elif has_converged:
            results[0], results[1], is_singular = sign * problem.estimate, problem.error, problem.is_extrapolated
        else:
            fail(problem.failures, Cause.INTEGRAL if abs(problem.estimate) < np.inf else Cause.NOT_FINITE)
