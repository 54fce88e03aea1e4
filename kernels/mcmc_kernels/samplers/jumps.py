"""Moves between the modes of a density, by the affine map from one's fitted normal to another's."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import commit_terms, tuning
from mcmc_kernels.random.stream import Stream, below, exponential, uniform
from mcmc_kernels.struct import Bytes, Matrix, Routine, Struct, Vector
from mcmc_kernels.target import Target
from mcmc_kernels.transforms import shortest_way

_FREEDOM = 10.0  # Of the t distributions that share out the space among the modes.


class Modes(Struct):
    centres: Matrix
    # For each mode in turn, the rows of a lower factor of its covariance. With one column, the sds alone.
    roots: Matrix
    log_volumes: Vector
    chances: Vector  # Of being proposed. They sum to 1.


class Locator(Routine):
    """Running it says how far the point belongs to each mode, from its position on the target's scale."""

    target: Target
    modes: Modes
    scores: Matrix  # The position, standardised by each mode.
    shares: Vector
    mode: int = 0  # The one with the largest share.


@kernel
def _share_out(locator: Locator, position: Vector) -> None:
    modes, shares, periods, size = locator.modes, locator.shares, locator.target.periods, position.size
    is_dense, mode = modes.roots.shape[1] > 1, 0
    for k in range(shares.size):
        scores, squares = locator.scores[k], 0.0
        for i in range(size):
            root, offset = modes.roots[k * size + i], shortest_way(position[i] - modes.centres[k, i], periods[i])
            for j in range(i if is_dense else 0):
                offset -= root[j] * scores[j]
            scores[i] = offset / root[i if is_dense else 0]
            squares += scores[i] ** 2
        shares[k] = -0.5 * (_FREEDOM + size) * math.log1p(min(squares, 1e300) / _FREEDOM) - modes.log_volumes[k]
        if shares[k] > shares[mode]:
            mode = k
    largest, total = shares[mode], 0.0
    for k in range(shares.size):
        shares[k] = math.exp(shares[k] - largest)
        total += shares[k]
    for k in range(shares.size):
        shares[k] /= total
    locator.mode = mode


@Locator.runs
@kernel
def locate(locator: Locator) -> None:
    invoke(locator.target.transform)
    _share_out(locator, locator.target.position)


@inline
def _pick(stream: Stream, chances: Vector) -> int:
    left = uniform(stream)
    for k in range(chances.size - 1):
        left -= chances[k]
        if left < 0:
            return k
    return chances.size - 1


class Jump(Routine):
    """A Metropolis-Hastings move with the mode that it leaves as an auxiliary variable (Tjelmeland and Hegstad 2001).

    It leaves the locator up to date.
    """

    locator: Locator
    old_values: Vector


@inline
def _propose(locator: Locator, source: int, goal: int) -> bool:
    """Set the trial position, and say whether the way back would undo that."""
    modes, target, scores = locator.modes, locator.target, locator.scores[source]
    is_dense, is_reversible = modes.roots.shape[1] > 1, True
    for i in range(scores.size):
        root = modes.roots[goal * scores.size + i]
        offset = root[i if is_dense else 0] * scores[i]
        for j in range(i if is_dense else 0):
            offset += root[j] * scores[j]
        target.trial[i] = modes.centres[goal, i] + offset
        is_reversible &= abs(offset) < target.periods[i] / 2
    return is_reversible


@Jump.runs
@kernel
def jump(move: Jump) -> None:
    locator, modes, target = move.locator, move.locator.modes, move.locator.target
    point = target.point
    invoke(locator)
    source, goal = _pick(point.stream, locator.shares), _pick(point.stream, modes.chances)
    if source == goal:
        return
    copy(point.values, move.old_values)
    invoke(target.density)
    copy(target.position, target.trial)
    target.with_density = False
    invoke(target)
    target.with_density = True
    here = target.density.log_density + target.trial_log_jacobian
    here += modes.log_volumes[source] + math.log(locator.shares[source] / modes.chances[source])
    if _propose(locator, source, goal):
        invoke(target)
        if target.trial_log_density > -np.inf:
            _share_out(locator, target.trial)
            there = target.trial_log_density + modes.log_volumes[goal]
            if there + math.log(locator.shares[goal] / modes.chances[goal]) - here > -exponential(point.stream):
                commit_terms(target.density)
                return
            _share_out(locator, target.position)
    copy(move.old_values, point.values)


class Mirror(Struct):
    """Copies one of a step's statistics to where it is recorded."""

    source: Bytes
    to: Bytes


class LocalStep(Struct):
    step: Routine
    mirrors: list[Mirror]
    home: Vector  # The values at which it warms up.


class ModalStep(Routine):
    """A local step and then a jump. There is a local step for each mode, tuned there alone.

    If they are reversible, one is picked by the point's shares, and its move is corrected for that. Otherwise the
    choice ignores the point.
    """

    jump: Jump
    steps: list[LocalStep]
    is_reversible: bool
    terms: int  # How many of the point's log-densities are the model's.


@inline
def _move_to(modal: ModalStep, values: Vector) -> None:
    point = modal.jump.locator.target.point
    copy(values, point.values)
    for k in range(modal.terms):
        point.log_densities[k] = np.nan
    point.version += 1


@ModalStep.runs
@kernel
def step(modal: ModalStep) -> None:
    locator, steps = modal.jump.locator, modal.steps
    point = locator.target.point
    if tuning(point):
        for k in range(len(steps)):
            _move_to(modal, steps[k].home)
            invoke(steps[k].step)
            copy(point.values, steps[k].home)
        _move_to(modal, steps[locator.mode].home)
    else:
        k = _pick(point.stream, locator.shares) if modal.is_reversible else below(point.stream, len(steps))
        share, mirrors = locator.shares[k], steps[k].mirrors
        copy(point.values, modal.jump.old_values)
        invoke(steps[k].step)
        for m in range(len(mirrors)):
            copy(mirrors[m].source, mirrors[m].to)
        if modal.is_reversible:
            invoke(locator)
            if not uniform(point.stream) * share < locator.shares[k]:
                _move_to(modal, modal.jump.old_values)
    invoke(modal.jump)
