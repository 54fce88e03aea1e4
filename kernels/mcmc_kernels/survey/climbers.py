"""Two ways up a density, each of which also finds the scale of every coordinate where it stops."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.probes import LARGEST_SCALE, ScaleProbe
from mcmc_kernels.struct import Matrix, Routine, Vector
from mcmc_kernels.target import NO_DENSITY, Target

_LEAST_GAIN = 1e-7  # In log-density. With more, a climb would take a slow ridge for the top.
_LEAST_SWEEP_GAIN = 1e-5
_MOST_HALVINGS, _MOST_DOUBLINGS = 30, 40
_ROUNDING = 1e-13  # Relative. A smaller difference of two log-densities means nothing.
_GROWTH, _GROWTH_IF_FLAT = 4.0, 30.0
_WHOLE_SCALE = 0.4  # That of a normal whose peak is as high as the whole mass of one integer.


class Climber(Routine):
    """Running it climbs one leg from `position`, and leaves `height` and `scales` as they are where it stops."""

    target: Target
    position: Vector
    scales: Vector
    strides: Vector  # The most that each coordinate may change in one move.
    height: float = 0.0
    legs: int = 0  # So far in this climb. Each is longer than the last.
    excess_fall: float = 0.0  # It is above 0 if the scales are known to be too wide.
    at_top: bool = False
    is_stuck: bool = False  # Short of the top, at a wall or in rounding errors.
    evaluations: int = 0
    pause: bool = False  # Another thread sets this to end the leg.


@kernel
def height_of_trial(target: Target) -> float:
    """The log-density, or -inf where no chain could be."""
    invoke(target)
    is_usable = target.trial_log_density > NO_DENSITY
    for slope in target.trial_gradient:
        is_usable &= abs(slope) < np.inf
    return target.trial_log_density if is_usable else -np.inf


class QuasiNewton(Climber):
    """L-BFGS (Liu and Nocedal 1989), preconditioned by the scales."""

    probe: ScaleProbe  # It shares the position and the scales, and holds the gradient.
    direction: Vector
    moves: Matrix  # Rings of the latest moves,
    changes: Matrix  # of the fall in the gradient over each,
    products: Vector  # and of the products of the two.
    weights: Vector
    remembered: int = 0


@inline
def _dot(a: Vector, b: Vector) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@inline
def _add(factor: float, source: Vector, out: Vector) -> None:
    for i in range(out.size):
        out[i] += factor * source[i]


@inline
def _choose_direction(climber: QuasiNewton) -> None:
    direction, scales, capacity = climber.direction, climber.scales, len(climber.moves)
    count, factor = min(climber.remembered, capacity), 1.0
    copy(climber.probe.gradient, direction)
    for age in range(count):
        k = (climber.remembered - 1 - age) % capacity
        climber.weights[k] = _dot(climber.moves[k], direction) / climber.products[k]
        _add(-climber.weights[k], climber.changes[k], direction)
    if count:
        k, squares = (climber.remembered - 1) % capacity, 0.0
        for i in range(scales.size):
            squares += (climber.changes[k, i] * scales[i]) ** 2
        factor = climber.products[k] / squares
    for i in range(scales.size):
        direction[i] *= factor * scales[i] ** 2
    for age in range(count - 1, -1, -1):
        k = (climber.remembered - 1 - age) % capacity
        _add(
            climber.weights[k] - _dot(climber.changes[k], direction) / climber.products[k], climber.moves[k], direction
        )


@inline
def _move(climber: QuasiNewton, slope: float) -> bool:
    """Back off along the direction until the density rises enough, and go there."""
    target, position, direction, gradient = climber.target, climber.position, climber.direction, climber.probe.gradient
    length = 1.0
    for i in range(position.size):
        length = min(length, climber.strides[i] / abs(direction[i]))
    for _ in range(_MOST_HALVINGS):
        copy(position, target.trial)
        _add(length, direction, target.trial)
        height = height_of_trial(target)
        climber.evaluations += 1
        if height - climber.height > 1e-4 * length * slope:
            k = climber.remembered % len(climber.moves)
            product = length * (slope - _dot(direction, target.trial_gradient))
            if product > 1e-10 * length * slope:
                for i in range(position.size):
                    climber.moves[k, i] = length * direction[i]
                    climber.changes[k, i] = gradient[i] - target.trial_gradient[i]
                climber.products[k] = product
                climber.remembered += 1
            else:  # It curves the wrong way here, and what is remembered would keep the moves short.
                climber.remembered = 0
                growth = 2.0 if length == 1 else 1.0
                for i in range(position.size):
                    climber.scales[i] = min(growth * climber.scales[i], LARGEST_SCALE, target.periods[i] / 4)
            copy(target.trial, position)
            copy(target.trial_gradient, gradient)
            climber.height = height
            return True
        top_of_parabola = 0.5 * length * slope / (length * slope - (height - climber.height))
        length *= min(max(top_of_parabola, 0.1), 0.5)
    return False


@QuasiNewton.runs
@vector_kernel
def climb_by_gradient(climber: QuasiNewton) -> None:
    probe = climber.probe
    probe.evaluations, climber.at_top, climber.is_stuck = 0, False, False
    if climber.legs == 0:
        copy(climber.position, climber.target.trial)
        climber.height, climber.remembered = height_of_trial(climber.target), 0
        copy(climber.target.trial_gradient, probe.gradient)
        probe.height = climber.height
        invoke(probe)
    for _ in range(10 << climber.legs):
        _choose_direction(climber)
        slope = _dot(climber.direction, probe.gradient)
        climber.at_top = slope < _LEAST_GAIN + min(_ROUNDING * abs(climber.height), 0.01)
        climber.is_stuck = not (climber.at_top or (slope < np.inf and _move(climber, slope)))
        if climber.at_top or climber.is_stuck or climber.pause:
            break
    probe.height = climber.height
    invoke(probe)
    climber.evaluations += probe.evaluations
    climber.excess_fall = probe.excess_fall


class CoordinateClimber(Climber):
    """Fits a parabola along each coordinate in turn, then follows the whole sweep's move (Hooke and Jeeves 1961)."""

    first_integer: int
    moves: bool = True  # If not, it only adjusts the scales.
    before: Vector


@kernel
def _height_at(climber: CoordinateClimber, i: int, coordinate: float) -> float:
    copy(climber.position, climber.target.trial)
    climber.target.trial[i] = coordinate
    climber.evaluations += 1
    return height_of_trial(climber.target)


@inline
def _rises_to(climber: CoordinateClimber, i: int, coordinate: float, height: float) -> bool:
    rises = climber.moves and height > climber.height
    if rises:
        climber.position[i], climber.height = coordinate, height
    return rises


@inline
def _along_coordinate(climber: CoordinateClimber, i: int) -> bool:
    """Move uphill and adjust the scale. Returns whether the scale was about right."""
    start, middle, scale, is_whole = climber.position[i], climber.height, climber.scales[i], i >= climber.first_integer
    step = max(np.rint(scale), 1.0) if is_whole else scale
    above, below = _height_at(climber, i, start + step), _height_at(climber, i, start - step)
    side = 1.0 if above > below else -1.0
    _rises_to(climber, i, start + side * step, max(above, below))
    is_walled = min(above, below) == -np.inf
    drop = middle - (max(above, below) if is_walled else (above + below) / 2)
    if drop > _ROUNDING * abs(middle):
        wanted = step * min(max(math.sqrt(0.5 / drop), 1 / _GROWTH_IF_FLAT), _GROWTH)
        if climber.moves and not is_walled:
            move = side * min(step * abs(above - below) / (4 * drop), climber.strides[i])
            _rises_to(climber, i, start + move, _height_at(climber, i, start + move))
    elif max(above, below) > middle:
        wanted = step
        for _ in range(_MOST_DOUBLINGS):
            further = start + 2 * side * wanted
            if 2 * wanted > climber.strides[i] or not _rises_to(climber, i, further, _height_at(climber, i, further)):
                break
            wanted *= 2
        wanted *= 2
    else:
        wanted = step * (1.0 if is_walled else _GROWTH_IF_FLAT)
    wanted = min(max(wanted, _WHOLE_SCALE if is_whole else 0.0), LARGEST_SCALE, climber.target.periods[i] / 4)
    climber.scales[i] = wanted
    return 0.3 * scale < wanted < 3 * scale


@kernel
def _sweep(climber: CoordinateClimber) -> bool:
    """Returns whether every scale was about right."""
    is_settled = True
    for i in range(climber.position.size):
        if not climber.pause:
            is_settled &= _along_coordinate(climber, i)
    return is_settled


@CoordinateClimber.runs
@kernel
def climb_by_coordinates(climber: CoordinateClimber) -> None:
    target, position, before = climber.target, climber.position, climber.before
    climber.moves = True
    for _ in range(2 << climber.legs):
        copy(position, before)
        first_height = climber.height
        climber.at_top = _sweep(climber) and climber.height - first_height < _LEAST_SWEEP_GAIN
        if climber.at_top:
            return
        for _ in range(_MOST_DOUBLINGS):
            is_near = True
            for i in range(position.size):
                target.trial[i] = 2 * position[i] - before[i]
                is_near &= abs(position[i] - before[i]) <= climber.strides[i]
            height = height_of_trial(target) if is_near else -np.inf
            climber.evaluations += 1
            if not height > climber.height:
                break
            copy(target.trial, position)
            climber.height = height
    climber.moves = False  # The scales lag behind a climb into a funnel.
    for _ in range(3):
        if _sweep(climber):
            break
