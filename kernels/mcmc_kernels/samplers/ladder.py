"""Non-reversible parallel tempering (Syed, Bouchard-Cote, Deligiannidis and Doucet 2022)."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Density, Point, tuning
from mcmc_kernels.random.stream import uniform
from mcmc_kernels.struct import Indices, Routine, Struct, Vector

_NEW, _RISING, _RETURNING = range(3)


class Rung(Struct):
    step: Routine
    density: Density  # With all the terms.


class Ladder(Routine):
    """Rung 0 has the reference and the last has the target. Rungs swap values, and each keeps its own tuning."""

    rungs: list[Rung]
    repeats: int  # Steps on each rung between swaps.
    tempered: Indices  # The terms whose weight is the inverse temperature.
    inverse_temperature: Vector
    log_likelihood: Vector  # The sum of those terms on each rung.
    swap_rate: Vector  # The chance of a swap between each pair of neighbours, whether or not it is their turn,
    rejections: Vector  # and the sum of its complement
    scans: int = 0  # over this many scans.
    journeys: Indices  # How far the values on each rung have come on their way to the target and back.
    round_trips: int = 0


class Reference(Routine):
    """A broad normal on the natural scale: the far end of a ladder that has no proper prior to end on."""

    point: Point
    whole: Indices  # 1 for an integer parameter.
    centre: Vector
    precision: Vector
    value: Vector
    gradient: Vector


@Reference.runs
@kernel
def evaluate_reference(reference: Reference) -> None:
    point, total = reference.point, 0.0
    for i in range(point.values.size):
        offset = (point.integers[i] if reference.whole[i] else point.values[i]) - reference.centre[i]
        reference.gradient[i] = -reference.precision[i] * offset
        total += 0.5 * reference.gradient[i] * offset
    reference.value[0] = total


@inline
def _exchange(first: np.ndarray, second: np.ndarray) -> None:
    for i in range(first.size):
        first[i], second[i] = second[i], first[i]


@inline
def _swap_chance(hotter: Point, colder: Point) -> float:
    log_ratio = 0.0
    for k in range(hotter.log_densities.size):
        if hotter.weights[k] != colder.weights[k]:
            log_ratio += (colder.weights[k] - hotter.weights[k]) * (hotter.log_densities[k] - colder.log_densities[k])
    return 0.0 if np.isnan(log_ratio) else math.exp(min(log_ratio, 0.0))


@Ladder.runs
@kernel
def step(ladder: Ladder) -> None:
    rungs, journeys, target = ladder.rungs, ladder.journeys, ladder.rungs[-1].density.point
    for i in range(len(rungs)):
        for _ in range(ladder.repeats):
            invoke(rungs[i].step)
        invoke(rungs[i].density)
        ladder.log_likelihood[i] = 0.0
        for k in ladder.tempered:
            ladder.log_likelihood[i] += rungs[i].density.point.log_densities[k]
    for i in range(len(rungs) - 1):
        ladder.swap_rate[i] = _swap_chance(rungs[i].density.point, rungs[i + 1].density.point)
        ladder.rejections[i] += 1 - ladder.swap_rate[i]
    ladder.scans += 1
    for i in range(target.clock.step % 2, len(rungs) - 1, 2):
        if uniform(target.stream) < ladder.swap_rate[i]:
            hotter, colder = rungs[i].density.point, rungs[i + 1].density.point
            _exchange(hotter.integers, colder.integers)
            _exchange(hotter.log_densities, colder.log_densities)
            hotter.version += 1
            colder.version += 1
            journeys[i], journeys[i + 1] = journeys[i + 1], journeys[i]
    ladder.round_trips += journeys[0] == _RETURNING and not tuning(target)
    journeys[0] = _RISING
    if journeys[-1] != _NEW:
        journeys[-1] = _RETURNING
