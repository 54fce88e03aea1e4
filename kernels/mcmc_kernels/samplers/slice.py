"""Slice sampling by stepping out and shrinking (Neal 2003), along each of a set of directions in turn."""

from mcmc_kernels.history import History, remember
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import tuning
from mcmc_kernels.random.stream import exponential, uniform
from mcmc_kernels.samplers.scale_search import LARGEST_SCALE, SMALLEST_SCALE
from mcmc_kernels.struct import Matrix, Routine, Vector
from mcmc_kernels.target import Target, accept, refresh, reject

# Both limits treat the two ends of a move alike, so that reaching one costs efficiency but causes no bias.
MOST_WIDTHS = 32
MOST_SHRINKS = 100
# Once the widths are known, one wide bracket does nearly as well for half the evaluations. Long tails need the rest.
_STEPPING_OUT, _WIDER = 0.2, 2.0


class Slicer(Routine):
    target: Target
    history: History
    rotated: bool = False
    directions: Matrix  # One a row. The axes serve until it is rotated.
    widths: Vector
    widest: Vector
    evaluations: int = 0


@inline
def _density_at(slicer: Slicer, k: int, distance: float) -> float:
    target = slicer.target
    trial, position = target.trial, target.position
    if slicer.rotated:
        direction = slicer.directions[k]
        for i in range(trial.size):
            trial[i] = position[i] + distance * direction[i]
    else:
        trial[k] = position[k] + distance
    slicer.evaluations += 1
    invoke(target)
    return target.trial_log_density


@inline
def _slice(slicer: Slicer, k: int, width: float, most: int) -> float:
    """Move along one direction, with a bracket of at most `most` widths, and return the length of the last bracket."""
    target, stream = slicer.target, slicer.target.point.stream
    level = target.log_density - exponential(stream)
    left = -width * uniform(stream)
    right = left + width
    leftward = int(most * uniform(stream))
    for _ in range(leftward):
        if not _density_at(slicer, k, left) > level:
            break
        left -= width
    for _ in range(most - 1 - leftward):
        if not _density_at(slicer, k, right) > level:
            break
        right += width
    for _ in range(MOST_SHRINKS):
        distance = left + (right - left) * uniform(stream)
        if _density_at(slicer, k, distance) > level:
            accept(target)
            return right - left
        if distance < 0:
            left = distance
        else:
            right = distance
    reject(target)
    copy(target.position, target.trial)
    return right - left


@Slicer.runs
@kernel
def step(slicer: Slicer) -> None:
    target, clock = slicer.target, slicer.target.point.clock
    refresh(target)
    copy(target.position, target.trial)
    slicer.evaluations = 0
    for k in range(slicer.widths.size):
        steps_out = tuning(target.point) or uniform(target.point.stream) < _STEPPING_OUT
        width = slicer.widths[k] if steps_out else min(_WIDER * slicer.widths[k], slicer.widest[k])
        bracket = _slice(slicer, k, width, MOST_WIDTHS if steps_out else 1)
        if tuning(target.point):
            gain = 0.5 if 4 * clock.step < clock.warmup else 0.05
            width = slicer.widths[k] * max(bracket / slicer.widths[k], 1e-6) ** gain
            slicer.widths[k] = min(max(width, SMALLEST_SCALE), LARGEST_SCALE, slicer.widest[k])
    if tuning(target.point):
        remember(slicer.history, target.position)
