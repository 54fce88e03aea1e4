"""The leapfrog integrator. A step that is unstable is taken again in smaller parts.

That is the deterministic form of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025). A step uses the fewest parts,
doubling from one up to a limit, that keep its change of energy in bounds. It counts only if the way back would choose
the same number, so the steps that count are still reversible and preserve volume.
"""

import numpy as np

from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.obstructions import DIVERGENCE, NO_GRADIENT, offer
from mcmc_kernels.point import is_tempered, tuning
from mcmc_kernels.samplers.metric import Metric, stretch_along_axes
from mcmc_kernels.samplers.triangle import solve, solve_transposed
from mcmc_kernels.struct import Routine, Struct, Vector
from mcmc_kernels.target import NO_DENSITY, Target

TAKEN, BLOCKED, UNSTABLE = range(3)  # Blocked is by zero density, or by the rule above.

_TOLERANCE = 4.0  # A tuned step changes the energy by about 0.5, in any dimension.


class PhasePoint(Struct):
    """A point of a trajectory. The momentum and the force, which is the gradient, are on the whitened scale."""

    position: Vector
    momentum: Vector
    force: Vector
    energy: float = 0.0


class Leapfrog(Routine):
    """Running it steps from `old` to `new`, which may be the same, and leaves the target evaluated there."""

    target: Target
    metric: Metric
    old: PhasePoint
    new: PhasePoint
    size: float = 0.0
    gradients: int = 0


class Refiner(Routine):
    """Running it repeats the leapfrog's last step in parts."""

    leapfrog: Leapfrog
    active: bool = False
    most_halvings: int = 2  # A target that needs more calls for a smaller step, or else for a warning.
    probe: PhasePoint  # For the way back.
    outcome: int = TAKEN
    diverging: bool = False  # Set when even the most parts are too few.


@inline
def whiten(metric: Metric, gradient: Vector, force: Vector) -> None:
    scales = metric.scales
    if metric.triangle.active:
        copy(gradient, force)
        solve(metric.triangle, force)
        gradient = force
    for i in range(force.size):
        force[i] = scales[i] * gradient[i]
    if metric.rank:
        stretch_along_axes(metric, force)


@Leapfrog.runs
@vector_kernel
def leap(leapfrog: Leapfrog) -> None:
    target, metric, old, new, size = leapfrog.target, leapfrog.metric, leapfrog.old, leapfrog.new, leapfrog.size
    trial, scales, gradient = target.trial, metric.scales, target.trial_gradient
    position, momentum, force = new.position, new.momentum, new.force
    old_position, old_momentum, old_force = old.position, old.momentum, old.force
    for i in range(momentum.size):
        momentum[i] = old_momentum[i] + 0.5 * size * old_force[i]
    velocity, is_diagonal = momentum, not (metric.rank or metric.triangle.active)
    if not is_diagonal:
        velocity = force  # Which is about to be replaced.
        copy(momentum, velocity)
        stretch_along_axes(metric, velocity)
    if metric.triangle.active:
        for i in range(momentum.size):
            velocity[i] *= scales[i]
        solve_transposed(metric.triangle, velocity)
        for i in range(momentum.size):
            trial[i] = position[i] = old_position[i] + size * velocity[i]
    else:
        for i in range(momentum.size):
            trial[i] = position[i] = old_position[i] + size * scales[i] * velocity[i]
    invoke(target)
    kinetic = 0.0
    if not is_diagonal:
        whiten(metric, gradient, force)
        for i in range(momentum.size):
            momentum[i] = kicked = momentum[i] + 0.5 * size * force[i]
            kinetic += kicked * kicked
    else:
        for i in range(momentum.size):
            force[i] = pull = scales[i] * gradient[i]
            momentum[i] = kicked = momentum[i] + 0.5 * size * pull
            kinetic += kicked * kicked
    new.energy = 0.5 * kinetic - target.trial_log_density
    leapfrog.gradients += 1
    if not kinetic < np.inf and target.trial_log_density > -np.inf:
        offer(target.point.obstructions, NO_GRADIENT, target.point.values)


@inline
def _in_parts(refiner: Refiner, old: PhasePoint, new: PhasePoint, size: float, halvings: int) -> int:
    leapfrog = refiner.leapfrog
    leapfrog.old, leapfrog.new, leapfrog.size = old, new, size / (1 << halvings)
    for _ in range(1 << halvings):
        invoke(leapfrog)
        if not new.energy < np.inf:
            break
        leapfrog.old = new
    if leapfrog.target.trial_log_density < NO_DENSITY:
        return BLOCKED
    return TAKEN if abs(new.energy - old.energy) < _TOLERANCE else UNSTABLE


@inline
def _note_divergence(target: Target, start: PhasePoint) -> None:
    if not tuning(target.point) and not is_tempered(target.point):
        copy(start.position, target.trial)
        target.with_density = False
        invoke(target)
        target.with_density = True
        offer(target.point.obstructions, DIVERGENCE, target.point.values)


@Refiner.runs
@kernel
def refine(refiner: Refiner) -> None:
    old, new, size, target = refiner.leapfrog.old, refiner.leapfrog.new, refiner.leapfrog.size, refiner.leapfrog.target
    for halvings in range(1, refiner.most_halvings + 1):
        refiner.outcome = _in_parts(refiner, old, new, size, halvings)
        if refiner.outcome == UNSTABLE and halvings == refiner.most_halvings:
            refiner.diverging = True
            refiner.outcome = TAKEN if new.energy < np.inf else BLOCKED
            _note_divergence(target, old)
        if refiner.outcome == TAKEN:
            for fewer in range(halvings):
                if _in_parts(refiner, new, refiner.probe, -size, fewer) != UNSTABLE:
                    refiner.outcome = BLOCKED
                    return
            copy(new.position, target.trial)
            invoke(target)
        if refiner.outcome != UNSTABLE:
            return


@inline
def integrate(refiner: Refiner, old: PhasePoint, new: PhasePoint, size: float) -> int:
    """Take one step. If it is taken, the target is left evaluated at the new position."""
    leapfrog = refiner.leapfrog
    leapfrog.old, leapfrog.new, leapfrog.size = old, new, size
    invoke(leapfrog)
    if leapfrog.target.trial_log_density < NO_DENSITY:
        return BLOCKED
    if abs(new.energy - old.energy) < _TOLERANCE or not refiner.active:
        return TAKEN
    invoke(refiner)
    return refiner.outcome
