"""Evaluates a target away from where its chain is. The caller puts the point back."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.random.stream import uniform
from mcmc_kernels.struct import Matrix, Routine, Vector
from mcmc_kernels.target import NO_DENSITY, Target

LARGEST_SCALE = 1e25  # Reached only where the density is flat.

_MOST_ROUNDS, _PAIRS = 18, 2
# Logs of factors on a scale.
_FIRST_LIMIT, _SETTLED, _RETREAT = 3.5, 0.8, -1.5
_STEEP = 10.0  # A squared change in the gradient, times the scale, that accounts for a large fall.
_ROUNDING = 1e-10


class Gradients(Routine):
    """Running it finds the gradient at each position, or NaNs where the density is zero."""

    target: Target
    positions: Matrix
    gradients: Matrix


@Gradients.runs
@kernel
def find_gradients(probe: Gradients) -> None:
    target = probe.target
    for row in range(len(probe.positions)):
        copy(probe.positions[row], target.trial)
        invoke(target)
        for i in range(target.trial.size):
            probe.gradients[row, i] = target.trial_gradient[i] if target.trial_log_density > -np.inf else np.nan


class Positions(Routine):
    """Running it finds the position and the log Jacobian for each row of the block's values."""

    target: Target
    values: Matrix
    positions: Matrix
    log_jacobians: Vector


@Positions.runs
@kernel
def find_positions(probe: Positions) -> None:
    target = probe.target
    target.with_density = False
    for row in range(len(probe.values)):
        for i in range(target.slots.size):
            target.point.values[target.slots[i]] = probe.values[row, i]
        invoke(target.transform)
        copy(target.position, probe.positions[row])
        copy(target.position, target.trial)
        invoke(target)
        probe.log_jacobians[row] = target.trial_log_jacobian
    target.with_density = True


class ScaleProbe(Routine):
    """Running it finds the `scales` over which the gradient changes by their reciprocals, around one position.

    It moves every coordinate at once, by random signs, so its cost does not grow with the dimension (Bradley and
    Murray 2011). For independent normals the scales are the sds.
    """

    target: Target
    position: Vector
    height: float = 0.0  # The log-density there,
    gradient: Vector  # and its gradient.
    scales: Vector  # It starts from these.
    work: Matrix  # Five rows.
    evaluations: int = 0
    excess_fall: float = 0.0  # How much further the density fell at the last probes than the scales allow for.


@inline
def _add_side(probe: ScaleProbe, side: float, signs: Vector, change: Vector) -> float:
    """Returns the fall in log-density on that side, or NaN if nothing could be added."""
    target, is_usable = probe.target, True
    for i in range(signs.size):
        target.trial[i] = probe.position[i] + side * signs[i] * probe.scales[i]
    invoke(target)
    probe.evaluations += 1
    for i in range(signs.size):
        is_usable &= abs(target.trial_gradient[i]) < np.inf
    if not (is_usable and target.trial_log_density > NO_DENSITY):
        return np.nan
    for i in range(signs.size):
        change[i] += side * (target.trial_gradient[i] - probe.gradient[i]) * probe.scales[i]
    return probe.height - target.trial_log_density


@ScaleProbe.runs
@kernel
def find_scales(probe: ScaleProbe) -> None:
    target, scales = probe.target, probe.scales
    signs, change, squares, limits, last = probe.work[0], probe.work[1], probe.work[2], probe.work[3], probe.work[4]
    for i in range(scales.size):
        limits[i], last[i] = _FIRST_LIMIT, 0.0
    for _ in range(_MOST_ROUNDS):
        pairs, largest, least_fall = 0, 0.0, np.inf
        for i in range(scales.size):
            squares[i] = 0.0
        for _ in range(_PAIRS):
            for i in range(scales.size):
                signs[i], change[i] = 1.0 if uniform(target.point.stream) < 0.5 else -1.0, 0.0
            sides, falls = 0, 0.0
            for side in (1.0, -1.0):
                fall = _add_side(probe, side, signs, change)
                sides, falls = sides + (not math.isnan(fall)), falls + fall
            pairs += sides > 0
            if sides:  # At a wall, the slope toward it accounts for any fall.
                least_fall = min(least_fall, falls / 2 if sides == 2 else 0.0)
            for i in range(scales.size):
                squares[i] += (change[i] / max(sides, 1)) ** 2
        # A narrow peak may stand on a gentle slope, whose gradient says nothing of it.
        probe.excess_fall = max(least_fall - (8 + 3 * scales.size + _ROUNDING * abs(probe.height)), 0.0)
        is_off_peak = probe.excess_fall > 0
        for i in range(scales.size):
            is_off_peak &= squares[i] < _STEEP * pairs
        for i in range(scales.size):
            wanted = _RETREAT if is_off_peak or not pairs else -0.25 * math.log(squares[i] / pairs)
            if wanted * last[i] < 0:  # It has overshot.
                limits[i] /= 2
            last[i] = min(max(wanted, -limits[i]), limits[i])
            scale = min(scales[i] * math.exp(last[i]), LARGEST_SCALE, target.periods[i] / 4)
            if scale != scales[i]:
                scales[i], largest = scale, max(largest, abs(last[i]))
        if largest < _SETTLED:
            break
