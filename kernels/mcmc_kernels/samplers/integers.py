"""Updates integer parameters one element at a time: exactly if the range is small, and by a random walk if not."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Density, Point, commit_terms, evaluate_terms, tuning
from mcmc_kernels.random.stream import Stream, exponential, normal, uniform
from mcmc_kernels.struct import Indices, Matrix, Routine, Vector

_LONGEST_JUMP = 2.0**50


class IntegerSweep(Routine):
    density: Density
    slots: Indices
    low: Indices
    high: Indices
    weights: Vector  # One for each value of a range. A range that does not fit is walked.
    log_densities: Matrix  # The terms at each of those values.
    scales: Vector
    acceptance_rate: float = 0.0
    openings: int = 0  # Other values that were tried and had any density at all.


@inline
def pick_by_logs(stream: Stream, weights: Vector) -> int:
    """An index, by weights that are given as logs and are overwritten. If all are -inf, any is as likely."""
    peak, total = -np.inf, 0.0
    for weight in weights:
        peak = max(peak, weight)
    for k in range(weights.size):
        total += math.exp(weights[k] - peak) if weights[k] < peak else 1.0
        weights[k] = total
    level, chosen = total * uniform(stream), 0
    for k in range(weights.size - 1):
        chosen += weights[k] <= level
    return chosen


@inline
def jumped(stream: Stream, old: int, scale: float) -> int:
    """A symmetric proposal, which is never the old value."""
    jump = scale * normal(stream)
    return old + int(math.copysign(np.floor(abs(jump)) + 1, jump))


@inline
def tuned_scale(point: Point, scale: float, accepted: bool) -> float:
    if not tuning(point):
        return scale
    gain = 1.0 if 2 * point.clock.step < point.clock.warmup else 0.1
    return min(max(scale * math.exp(gain * (accepted - 0.4)), 1.0), _LONGEST_JUMP)


@inline
def _enumerate(sweep: IntegerSweep, i: int) -> None:
    density, point, weights = sweep.density, sweep.density.point, sweep.weights
    slot, low, count = sweep.slots[i], sweep.low[i], sweep.high[i] - sweep.low[i] + 1
    old = point.integers[slot] - low
    for k in range(count):
        if k != old:
            point.integers[slot] = low + k
            weights[k] = evaluate_terms(density)
            copy(point.trial_log_densities, sweep.log_densities[k])
            sweep.openings += weights[k] > -np.inf
    weights[old] = density.log_density
    chosen = pick_by_logs(point.stream, weights[:count])
    point.integers[slot] = low + chosen
    if chosen != old:
        copy(sweep.log_densities[chosen], point.trial_log_densities)
        commit_terms(density)
        invoke(density)


@inline
def _walk(sweep: IntegerSweep, i: int) -> bool:
    density, point, slot = sweep.density, sweep.density.point, sweep.slots[i]
    old = point.integers[slot]
    new, accepted = jumped(point.stream, old, sweep.scales[i]), False
    if sweep.low[i] <= new <= sweep.high[i]:
        point.integers[slot] = new
        trial = evaluate_terms(density)
        sweep.openings += trial > -np.inf
        accepted = trial - density.log_density > -exponential(point.stream)
        if accepted:
            commit_terms(density)
            density.log_density = trial
        else:
            point.integers[slot] = old
    sweep.scales[i] = tuned_scale(point, sweep.scales[i], accepted)
    return accepted


@IntegerSweep.runs
@kernel
def step(sweep: IntegerSweep) -> None:
    invoke(sweep.density)
    accepted = 0
    for i in range(sweep.slots.size):
        if sweep.high[i] - sweep.low[i] < sweep.weights.size:
            _enumerate(sweep, i)
            accepted += 1
        else:
            accepted += _walk(sweep, i)
    sweep.acceptance_rate = accepted / sweep.slots.size
