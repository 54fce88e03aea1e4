"""The log-density of a continuous block on the unconstrained scale, given the rest of the point.

A step calls `refresh`, then `invoke(target)` for each position that it puts in `trial`, then `accept` or `reject`.
"""

import numpy as np

from mcmc_kernels.jit import inline, kernel, subroutine
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Density, Point, commit_terms, evaluate_terms
from mcmc_kernels.random.stream import exponential
from mcmc_kernels.struct import Indices, Routine, Vector
from mcmc_kernels.transforms import Transform, constrain, pull_back

NO_DENSITY = -1e99  # A log-density below this stands for -inf, as -1e300 does in many users' functions.


class Target(Routine):
    """Running it evaluates the log-density, Jacobian included, at `trial`."""

    point: Point
    density: Density
    transform: Transform
    slots: Indices  # Where the block lies in the point's values,
    accepted_values: Vector  # and what they are at `position`.
    periods: Vector  # For each coordinate; inf unless it is periodic.
    plain: bool = False
    version_seen: int = -1  # The version of the point that `log_density` belongs to.

    position: Vector
    log_density: float = 0.0
    log_jacobian: float = 0.0

    trial: Vector
    trial_log_density: float = 0.0
    trial_log_jacobian: float = 0.0
    trial_gradient: Vector  # Empty if the terms write no gradient.
    value_gradient: Vector  # The weighted sum of the terms' gradients, in the natural values.
    with_density: bool = True  # If false, a run sets the values and the Jacobian alone.


class PlainTarget(Target):
    """For one run of real numbers, which needs no transform.

    `trial` is a view of the point's values, and `accepted_values` is `position`.
    """


@inline
def add_gradients(target: Target) -> None:
    terms, weights, total = target.density.terms, target.point.weights, target.value_gradient
    # A prior and a likelihood, which take one pass.
    if len(terms) == 2 and terms[0].gradient.size == terms[1].gradient.size == total.size:
        first, second = terms[0].gradient, terms[1].gradient
        first_weight, second_weight = weights[terms[0].index], weights[terms[1].index]
        if first_weight > 0 and second_weight > 0:
            for i in range(total.size):
                total[i] = first_weight * first[i] + second_weight * second[i]
            return
    for i in range(total.size):
        total[i] = 0.0
    for k in range(len(terms)):
        gradient, weight = terms[k].gradient, weights[terms[k].index]
        if weight > 0:
            for i in range(gradient.size):
                total[i] += weight * gradient[i]


@inline
def _needs_sum(target: Target) -> bool:
    """Add up the terms' gradients, unless a lone term's is the total already, and no links would change it."""
    terms = target.density.terms
    if len(terms) == 1 and target.point.weights[terms[0].index] == 1 and not target.transform.domain.has_links:
        return False
    add_gradients(target)
    return True


@Target.runs
@kernel
def evaluate(target: Target) -> None:
    domain, values = target.transform.domain, target.point.values
    total = target.trial_log_jacobian = constrain(domain, target.trial, values)
    if target.with_density:
        total = total + evaluate_terms(target.density) if total > -np.inf else -np.inf
        target.trial_log_density = total
        if target.trial_gradient.size and total > -np.inf:
            gradient = target.value_gradient if _needs_sum(target) else target.density.terms[0].gradient
            pull_back(domain, target.trial, values, gradient, target.trial_gradient)


@PlainTarget.runs
@kernel
def evaluate_plain(target: PlainTarget) -> None:
    if target.with_density:
        target.trial_log_density = evaluate_terms(target.density)
        if target.trial_gradient.size and target.trial_log_density > -np.inf:
            gradient = target.value_gradient if _needs_sum(target) else target.density.terms[0].gradient
            copy(gradient[target.slots[0] :], target.trial_gradient)


@inline
def accept(target: Target) -> None:
    values, slots, accepted = target.point.values, target.slots, target.accepted_values
    if not target.plain:
        for i in range(accepted.size):
            accepted[i] = values[np.uint64(slots[i])]
    copy(target.trial, target.position)
    target.log_density, target.log_jacobian = target.trial_log_density, target.trial_log_jacobian
    commit_terms(target.density)
    target.version_seen = target.point.version


@inline
def reject(target: Target) -> None:
    values, slots, accepted = target.point.values, target.slots, target.accepted_values
    if target.plain:
        copy(accepted, target.trial)
        return
    for i in range(accepted.size):
        values[np.uint64(slots[i])] = accepted[i]


@subroutine
def _catch_up(target: Target) -> None:
    moved = target.version_seen < 0 or target.transform.domain.follows_others
    for i in range(target.accepted_values.size):
        moved |= target.accepted_values[i] != target.point.values[target.slots[i]]
    if moved:  # Only then, since the way back from values to a position loses digits near a bound.
        invoke(target.transform)
    if moved or target.trial_gradient.size:
        copy(target.position, target.trial)
        invoke(target)
        accept(target)
    else:
        invoke(target.density)
        target.log_density, target.version_seen = target.density.log_density + target.log_jacobian, target.point.version


@inline
def refresh(target: Target) -> bool:
    """Take in what other steps did to the point. If they did anything, `trial_gradient` is that at `position`."""
    stale = target.version_seen != target.point.version
    if stale:
        _catch_up(target)
    return stale


@inline
def metropolis_test(target: Target, log_hastings: float) -> bool:
    """Evaluate `trial`, and move there with the Metropolis-Hastings probability."""
    invoke(target)
    accepted = target.trial_log_density - target.log_density + log_hastings > -exponential(target.point.stream)
    if accepted:
        accept(target)
    else:
        reject(target)
    return accepted
