"""Fits the parabolas by which the effects of a hierarchy are rescaled, to the draws of warm-up and their gradients."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.rescaling import Parabolas, RescaledTarget
from mcmc_kernels.struct import Indices, Matrix

_PRIOR_SD, _PLACE, _SD, _WEIGHT, _PULL = range(5)  # The parts of an observation.
_CHANCE = 4.0  # Over the effective number of draws, a squared correlation that chance may give.
_UNEXPLAINED, _FREE = 0.1, 0.45  # A squared correlation; and a share of the prior's variance.
_MOSTLY = 0.7
_NOISE = 1e-7  # A pull that varies less is rounding error.


@inline
def _fit_one(observed: np.ndarray, k: int) -> tuple[float, float, float, bool, bool]:
    """The information, slope and centre; whether the pull varies; and whether data pin it only together with others.

    A draw counts by the effect's sd there, so that an error weighs as it does on the sampler's own scale.
    """
    total = reach = centre = slope = prior_spread = 0.0
    for row in range(len(observed)):
        sd, weight = observed[row, _SD, k], observed[row, _WEIGHT, k]
        factor = sd * weight * weight
        total += factor * factor
        reach += sd * factor
        centre += factor * factor * observed[row, _PLACE, k]
        slope += factor * observed[row, _PULL, k]
        prior_spread += (factor * observed[row, _PRIOR_SD, k]) ** 2
    centre, slope = centre / total, slope / total
    spread = change = product = by_chance = 0.0
    for row in range(len(observed)):
        factor = observed[row, _SD, k] * observed[row, _WEIGHT, k] ** 2
        offset, pull = factor * (observed[row, _PLACE, k] - centre), observed[row, _PULL, k] - factor * slope
        spread += offset * offset
        change += pull * pull
        product += offset * pull
        by_chance += _CHANCE * (factor * factor / total) ** 2
    explained = (product * product / (spread * change) - by_chance) / (1 - by_chance)
    if not (by_chance < 1 and explained > 0):
        explained = 0.0
    # The ratio is too large for an effect that hardly moved, whose gradient changed only with the other parameters.
    # The variance of the gradient then gives the information, as it does Fisher's.
    ratio = math.sqrt(change / spread)
    information = np.minimum(ratio, explained * ratio + change / reach)
    is_pinned_jointly = spread > _FREE * prior_spread and information * spread > reach / 2 and explained < _UNEXPLAINED
    return information, slope, centre, change > _NOISE**2 * len(observed), is_pinned_jointly


@kernel
def fit_parabolas(observed: np.ndarray, parabolas: Parabolas, starts: Indices) -> None:
    """`observed` is (draw, part, effect), with the parts that a rescaling observes. Variables begin at `starts`.

    Effects of which the draws show nothing keep their parabolas.
    """
    for variable in range(starts.size):
        first, stop = starts[variable], starts[variable + 1] if variable + 1 < starts.size else observed.shape[2]
        # Data may pin a sum of many effects, and leave each as free as its prior does. A variable that is mostly so,
        # and has one scale for all its elements, does best wholly non-centred, so that those sums stay straight.
        pinned = 0
        for is_counted in (False, True):
            for k in range(first, stop):
                information, slope, centre, varies, is_pinned_jointly = _fit_one(observed, k)
                if not is_counted:
                    pinned += is_pinned_jointly and observed[0, _PRIOR_SD, k] == observed[0, _PRIOR_SD, first]
                    continue
                if pinned > _MOSTLY * (stop - first):
                    information = slope = 0.0
                if varies and information < np.inf:
                    parabolas.information[k], parabolas.slope[k], parabolas.centre[k] = information, slope, centre


@kernel
def fit_at(target: RescaledTarget, positions: Matrix, gradients: Matrix, values: Matrix, observed: np.ndarray) -> None:
    """Fit the target's parabolas to these rows. It notes the block's `values` at each, and what is `observed`."""
    target.with_density = False
    for row in range(len(positions)):
        copy(positions[row], target.trial)
        invoke(target)
        copy(gradients[row], target.trial_gradient)
        invoke(target.transform)
        for i in range(target.slots.size):
            values[row, i] = target.point.values[target.slots[i]]
        for part in range(len(target.observation)):
            copy(target.observation[part], observed[row, part])
    target.with_density = True
    fit_parabolas(observed, target.parabolas, target.variable_starts)


@kernel
def move_rows(target: RescaledTarget, values: Matrix, positions: Matrix, gradients: Matrix) -> bool:
    """Find the position and the gradient at each row of values, and say whether any has a density.

    In a sweep the other blocks have moved since, and may have left an old draw with none. Others take their places.
    """
    usable = 0
    for row in range(len(values)):
        for i in range(target.slots.size):
            target.point.values[target.slots[i]] = values[row, i]
        invoke(target.transform)
        copy(target.position, target.trial)
        invoke(target)
        total = target.trial_log_density
        for slope in target.trial_gradient:
            total += slope
        if abs(total) < np.inf:
            copy(target.position, positions[usable])
            copy(target.trial_gradient, gradients[usable])
            usable += 1
    for row in range(usable, len(values) if usable else 0):
        copy(positions[row - usable], positions[row])
        copy(gradients[row - usable], gradients[row])
    return usable > 0
