"""The No-U-Turn sampler (Hoffman and Gelman 2014), with multinomial sampling (Betancourt 2017).

The tree is built leaf by leaf. Finished subtrees wait on a stack and merge like the carries of a binary counter.
"""

import math
from typing import cast

import numpy as np

from mcmc_kernels.history import remember
from mcmc_kernels.jit import inline, kernel, vector_kernel, vector_subroutine
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import tuning
from mcmc_kernels.probes import ScaleProbe
from mcmc_kernels.random.stream import fill_normal, uniform
from mcmc_kernels.samplers.leapfrog import TAKEN, PhasePoint, Refiner, integrate, whiten
from mcmc_kernels.samplers.metric import Metric, ScaleFit, StepSize, learn_step_size
from mcmc_kernels.struct import Matrix, Routine, Struct, Vector
from mcmc_kernels.target import Target, accept, refresh, reject

_DIVERGENCE = 1000.0  # An energy error that no stable trajectory reaches.
_JITTER = 0.1  # Keeps a trajectory's length from resonating with the target.
# The lowest level of the stack. For a plain 0, Numba would compile each callee again.
_GROUND = cast(int, np.int64(0))
_STEEP = 3.0  # A gradient, in scales, that a typical point seldom has.
_EARLY_DEPTH = 7  # Long trajectories are wasted before there is a metric.


class Leaf(Struct):
    """A point of the trajectory that may become the draw."""

    position: Vector
    gradient: Vector
    log_densities: Vector
    log_density: float = 0.0
    energy: float = 0.0


class Tree(Routine):
    """Running it makes one transition. It knows nothing of warm-up."""

    target: Target
    metric: Metric
    refiner: Refiner
    circular: bool  # Whether any coordinate is periodic.
    depth_limit: int = 0
    step_size: float = 0.0

    phases: list[PhasePoint]  # The start, then one each for both ends and for the next step.
    chosen: Leaf
    candidate: Leaf  # Of the subtree that is being built.
    # For each waiting subtree, the whole tree being the lowest: the sum of its momenta, and its first and last.
    totals: Matrix
    firsts: Matrix
    lasts: Matrix

    acceptance_rate: float = 0.0
    tree_depth: int = 0
    leaves: int = 0
    reached_max_treedepth: bool = False


class Window(Struct):
    """A stretch of warm-up, after which Python looks at the tuning."""

    first: int = 0  # The step at which this round of warm-up began.
    end: int = 0
    fits_metric: bool = True  # In the last, only the step size moves.
    is_early: bool = True
    leapfrogs: int = 0
    transitions: int = 0


class NoUTurn(Routine):
    tree: Tree
    size: StepSize
    jitter: float = _JITTER
    max_depth: int
    adaptive: bool  # Whether warm-up tunes anything.
    fit: ScaleFit
    first_scales: ScaleProbe
    started: bool = False
    window: Window
    divergences: int = 0  # These count from the end of warm-up.
    too_deep: int = 0


@inline
def _went_round(tree: Tree, total: Vector) -> bool:
    """On a circle a trajectory may never turn, so a full revolution ends it too."""
    if not tree.circular:
        return False
    for i in range(total.size):
        if abs(total[i]) * tree.step_size * tree.metric.scales[i] > tree.target.periods[i]:
            return True
    return False


@vector_subroutine
def _pair(tree: Tree, level: int, momentum: Vector) -> bool:
    """Join a leaf to the single one waiting at this level, and say whether the two make a U-turn."""
    total, first = tree.totals[level], tree.firsts[level]
    at_first = at_last = 0.0
    for i in range(total.size):
        total[i] = both = first[i] + momentum[i]
        at_first += both * first[i]
        at_last += both * momentum[i]
    return not (at_first > 0 and at_last > 0) or _went_round(tree, total)


@vector_subroutine
def _merge(
    tree: Tree, level: int, first: Vector, last: Vector, new_total: Vector, new_first: Vector, new_last: Vector
) -> bool:
    """Join a subtree to the one at this level, and say whether they make a U-turn.

    Each half is also checked with the nearest leaf of the other, which catches a turn that falls between them.
    """
    total = tree.totals[level]
    whole_first = whole_last = old_first = old_last = next_first = next_last = 0.0
    for i in range(total.size):
        old_reach, new_reach = total[i] + new_first[i], new_total[i] + last[i]
        total[i] = both = total[i] + new_total[i]
        whole_first += both * first[i]
        whole_last += both * new_last[i]
        old_first += old_reach * first[i]
        old_last += old_reach * new_first[i]
        next_first += new_reach * last[i]
        next_last += new_reach * new_last[i]
    least = min(whole_first, whole_last, old_first, old_last, next_first, next_last)
    return not least > 0 or _went_round(tree, total)


@inline
def _keep(
    leaf: Leaf, position: Vector, gradient: Vector, log_densities: Vector, log_density: float, energy: float
) -> None:
    copy(position, leaf.position)
    copy(gradient, leaf.gradient)
    copy(log_densities, leaf.log_densities)
    leaf.log_density, leaf.energy = log_density, energy


@inline
def _grow(
    tree: Tree, end: PhasePoint, spare: PhasePoint, other_spare: PhasePoint, size: float
) -> tuple[float, PhasePoint, PhasePoint]:
    """Build a subtree as deep as the tree, at stack level 1, stepping to each spare in turn.

    Returns its weight, or -1 if it must be thrown away, then its end and the phase that is left over.
    """
    target, point, start_energy = tree.target, tree.target.point, tree.phases[0].energy
    weight, level = 0.0, _GROUND
    for leaf in range(1 << tree.tree_depth):
        outcome = integrate(tree.refiner, end, spare, size)
        end, spare, other_spare = spare, other_spare, spare
        energy, momentum = end.energy, end.momentum
        tree.leaves += 1
        if outcome != TAKEN or not energy - start_energy < _DIVERGENCE:
            tree.refiner.diverging |= outcome == TAKEN
            return -1.0, end, spare
        leaf_weight = math.exp(min(start_energy - energy, 600.0))
        tree.acceptance_rate += min(leaf_weight, 1.0)
        weight += leaf_weight
        if leaf == 0 or uniform(point.stream) * weight < leaf_weight:
            _keep(
                tree.candidate,
                target.trial,
                target.trial_gradient,
                point.trial_log_densities,
                target.trial_log_density,
                energy,
            )
        if leaf % 2 == 0:
            level += 1
            copy(momentum, tree.firsts[level])
            continue
        if _pair(tree, level, momentum):
            return -1.0, end, spare
        carries = leaf >> 1
        while carries & 1:
            level, carries = level - 1, carries >> 1
            first, last = tree.firsts[level], tree.lasts[level]
            if _merge(tree, level, first, last, tree.totals[level + 1], tree.firsts[level + 1], momentum):
                return -1.0, end, spare
        copy(momentum, tree.lasts[level])
    return weight, end, spare


@Tree.runs
@vector_kernel
def transition(tree: Tree) -> None:
    target, point, chosen, candidate = tree.target, tree.target.point, tree.chosen, tree.candidate
    start, spare = tree.phases[0], tree.phases[3]
    momentum = start.momentum
    fill_normal(point.stream, momentum)
    whiten(tree.metric, chosen.gradient, start.force)
    copy(momentum, tree.totals[0])
    squared_length = 0.0
    for i in range(momentum.size):
        squared_length += momentum[i] * momentum[i]
    chosen.energy = start.energy = 0.5 * squared_length - target.log_density
    tree.tree_depth = tree.leaves = tree.refiner.leapfrog.gradients = 0
    tree.acceptance_rate, tree.refiner.diverging = 0.0, False
    weight, moved, done = 1.0, False, False
    left = right = start
    # The start must not be overwritten, so each side has a phase point of its own, which is its end once it has grown.
    right_storage, left_storage = tree.phases[1], tree.phases[2]
    rightward = True

    while not done and tree.tree_depth < tree.depth_limit:
        if uniform(point.stream) < 0.5:
            rightward = not rightward
        if rightward:
            end, far_end, storage, size = right, left, right_storage, tree.step_size
        else:
            end, far_end, storage, size = left, right, left_storage, -tree.step_size
        copy(end.momentum, tree.lasts[0])
        added, end, spare = _grow(tree, end, spare, storage, size)
        if rightward:
            right = right_storage = end
        else:
            left = left_storage = end
        if added < 0:
            done = True
            break
        if uniform(point.stream) * weight < added:  # Biased toward the new half, to move further.
            _keep(
                chosen,
                candidate.position,
                candidate.gradient,
                candidate.log_densities,
                candidate.log_density,
                candidate.energy,
            )
            moved = True
        weight += added
        new_total = tree.totals[1] if tree.tree_depth else end.momentum
        done = _merge(tree, _GROUND, far_end.momentum, tree.lasts[0], new_total, tree.firsts[1], end.momentum)
        tree.tree_depth += 1

    tree.reached_max_treedepth = not done
    tree.acceptance_rate /= tree.leaves
    if moved:
        copy(chosen.position, target.trial)
        copy(chosen.log_densities, point.trial_log_densities)
        target.with_density, target.trial_log_density = False, chosen.log_density
        invoke(target)
        target.with_density = True
        accept(target)
    else:
        reject(target)


@inline
def _learn(nuts: NoUTurn) -> None:
    tree, target, window = nuts.tree, nuts.tree.target, nuts.window
    learn_step_size(nuts.size, tree.acceptance_rate)
    window.leapfrogs += tree.leaves
    window.transitions += 1
    if window.fits_metric and tree.acceptance_rate > 0:
        remember(nuts.fit.positions, target.position)
        remember(nuts.fit.gradients, tree.chosen.gradient)
        is_diagonal, offered = not (tree.metric.rank or tree.metric.triangle.active), nuts.fit.positions.offered
        if is_diagonal and offered % (5 if window.is_early else 40) == 0:
            nuts.fit.count = 20 if window.is_early else offered
            invoke(nuts.fit)


@inline
def _find_first_scales(nuts: NoUTurn) -> None:
    """Far from the mass, the gradient is too steep for steps as long as the curvature would allow."""
    scales, gradient = nuts.tree.metric.scales, nuts.tree.chosen.gradient
    nuts.first_scales.height = nuts.tree.target.log_density
    invoke(nuts.first_scales)
    reject(nuts.tree.target)
    for i in range(scales.size):
        scales[i] /= math.sqrt(max(abs(gradient[i]) * scales[i] / _STEEP, 1.0))


@NoUTurn.runs
@kernel
def step(nuts: NoUTurn) -> None:
    tree, target, point = nuts.tree, nuts.tree.target, nuts.tree.target.point
    if refresh(target):
        copy(target.trial_gradient, tree.chosen.gradient)
    adapting = nuts.adaptive and tuning(point)
    if adapting and not nuts.started:
        nuts.started = True
        _find_first_scales(nuts)
    early = adapting and nuts.window.is_early
    tree.depth_limit = min(nuts.max_depth, _EARLY_DEPTH) if early else nuts.max_depth
    size = nuts.size.value if adapting else nuts.size.averaged
    tree.step_size = size * (1 + nuts.jitter * (2 * uniform(point.stream) - 1))
    tree.refiner.active = not adapting  # Tuning must see what its step size does.
    invoke(tree)
    if adapting:
        _learn(nuts)
    elif not tuning(point):
        nuts.divergences += tree.refiner.diverging
        nuts.too_deep += tree.reached_max_treedepth
