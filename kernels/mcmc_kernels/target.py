"""The log-density of a continuous block on the unconstrained scale, given the rest of the point.

A step calls `refresh`, then `invoke(target)` for each position that it puts in `trial`, then `accept` or `reject`.
"""

import numpy as np

from mcmc_kernels.chart import Chart, constrain, pull_back
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Density, Point, copy, settle, weigh
from mcmc_kernels.random.stream import exponential
from mcmc_kernels.struct import Indices, Routine, Vector


class Target(Routine):
    """Running it evaluates the log-density, Jacobian included, at `trial`."""

    point: Point
    density: Density
    chart: Chart
    slots: Indices  # Where the block lies in the point's values,
    held: Vector  # and what they are at `position`.
    periods: Vector  # For each coordinate; inf unless it is periodic.
    plain: bool = False
    seen: int = -1  # The version of the point that `current` belongs to.

    position: Vector
    current: float = 0.0
    jacobian: float = 0.0

    trial: Vector
    trial_density: float = 0.0
    trial_jacobian: float = 0.0
    trial_gradient: Vector  # Empty if the terms write no gradient.
    slope: Vector  # The weighted sum of the terms' gradients.
    weighing: bool = True  # If false, a run sets the values and the Jacobian alone.


class PlainTarget(Target):
    """For one run of real numbers, which needs no chart: `trial` is a view of the values, and `held` of `position`."""


@inline
def _add_slopes(target: Target) -> None:
    terms, weights, total = target.density.terms, target.point.weights, target.slope
    if len(terms) == 2 and terms[0].slope.size == terms[1].slope.size == total.size:  # A prior and a likelihood.
        first, second, a, b = terms[0].slope, terms[1].slope, weights[terms[0].index], weights[terms[1].index]
        if a > 0 and b > 0:
            for i in range(total.size):
                total[i] = a * first[i] + b * second[i]
            return
    for i in range(total.size):
        total[i] = 0.0
    for k in range(len(terms)):
        slope, weight = terms[k].slope, weights[terms[k].index]
        if weight > 0:
            for i in range(slope.size):
                total[i] += weight * slope[i]


@inline
def _needs_sum(target: Target) -> bool:
    """Add up the terms' gradients, unless a lone term's is the total already."""
    terms = target.density.terms
    if len(terms) == 1 and target.point.weights[terms[0].index] == 1:
        return False
    _add_slopes(target)
    return True


@Target.runs
@kernel
def evaluate(target: Target) -> None:
    domain, values = target.chart.domain, target.point.values
    total = target.trial_jacobian = constrain(domain, target.trial, values)
    if target.weighing:
        total = total + weigh(target.density) if total > -np.inf else -np.inf
        target.trial_density = total
        if target.trial_gradient.size and total > -np.inf:
            slope = target.slope if _needs_sum(target) else target.density.terms[0].slope
            pull_back(domain, target.trial, values, slope, target.trial_gradient)


@PlainTarget.runs
@kernel
def evaluate_plain(target: PlainTarget) -> None:
    if target.weighing:
        target.trial_density = weigh(target.density)
        if target.trial_gradient.size and target.trial_density > -np.inf:
            slope = target.slope if _needs_sum(target) else target.density.terms[0].slope
            copy(slope[target.slots[0] :], target.trial_gradient)


@inline
def accept(target: Target) -> None:
    values, slots, held = target.point.values, target.slots, target.held
    for i in range(0 if target.plain else held.size):
        held[i] = values[np.uint64(slots[i])]
    copy(target.trial, target.position)
    target.current, target.jacobian = target.trial_density, target.trial_jacobian
    settle(target.density)
    target.seen = target.point.version


@inline
def reject(target: Target) -> None:
    values, slots, held = target.point.values, target.slots, target.held
    if target.plain:
        copy(held, target.trial)
        return
    for i in range(held.size):
        values[np.uint64(slots[i])] = held[i]


@kernel
def _catch_up(target: Target) -> None:
    moved = target.seen < 0
    for i in range(target.held.size):
        moved |= target.held[i] != target.point.values[target.slots[i]]
    if moved:  # Only then, since the way back from values to a position loses digits near a bound.
        invoke(target.chart)
    if moved or target.trial_gradient.size:
        copy(target.position, target.trial)
        invoke(target)
        accept(target)
    else:
        invoke(target.density)
        target.current, target.seen = target.density.current + target.jacobian, target.point.version


@inline
def refresh(target: Target) -> bool:
    """Take in what other steps did to the point. If they did anything, `trial_gradient` is that at `position`."""
    stale = target.seen != target.point.version
    if stale:
        _catch_up(target)
    return stale


@inline
def metropolis_test(target: Target, log_hastings: float) -> bool:
    """Evaluate `trial`, and move there with the Metropolis-Hastings probability."""
    invoke(target)
    accepted = target.trial_density - target.current + log_hastings > -exponential(target.point.stream)
    if accepted:
        accept(target)
    else:
        reject(target)
    return accepted
