"""Where a chain is, and the terms of the log-density there. Every step of a sweep shares one point."""

from typing import ClassVar

import numpy as np

from mcmc_kernels.fallback import CAUSE_BITS, FAILURE_BITS
from mcmc_kernels.faults import InfiniteDensity
from mcmc_kernels.jit import inline, kernel, subroutine
from mcmc_kernels.native.instructions import copy
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.obstructions import PLUNGE, ZERO_DENSITY, Obstructions, offer
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Indices, Routine, Struct, Vector

STEEP_FALL = 10.0  # A fall in log-density that a chain hardly ever takes.


class Clock(Struct):
    """Counts a chain's steps. Whatever tunes itself reads this, and is frozen from step `warmup` on."""

    step: int = 0
    warmup: int
    is_open_ended: bool = False  # Whether the step may move `warmup`, to end it when its tuning is done.
    draws: int = 0  # Kept so far. A chain that tunes again counts its steps afresh, but not these.


class Point(Struct):
    """Users' functions are bound to `values`, so a step tries a move in place and undoes it if it is rejected."""

    values: Vector  # All the parameters, end to end, on their natural scale.
    integers: Indices  # The same memory, through which integer parameters are read and written.
    log_densities: Vector  # Each term of the log-density at `values`, or NaN if it has yet to be evaluated there.
    trial_log_densities: Vector
    weights: Vector  # The power to which each term is raised: 1, unless tempered.
    version: int = 0  # Goes up whenever the values or the weights change.
    stream: Stream
    clock: Clock
    running: int = -1  # Which of the user's functions is being called, for the message if it fails.
    nans: int = 0  # Points rejected because the density was NaN there,
    late_nans: int = 0  # those of them after warm-up,
    nan_example: Vector  # and, of those if any, the one nearest the origin, which overflow least explains.
    nan_distance: float = np.inf
    failures: int = 0  # Points rejected because a solver failed there,
    late_failures: int = 0  # those of them after warm-up,
    late_causes: int = 0  # and a bit for each cause of those.
    obstructions: Obstructions


class LabelledCall(Struct):
    """A user's function, bound to a point."""

    constant: ClassVar[bool] = True

    routine: Routine
    label: int


class Term(Struct):
    """One summand of the log-density."""

    constant: ClassVar[bool] = True

    call: LabelledCall
    index: int  # Into the point's `log_densities` and `weights`.
    value: Vector  # Of one element.
    gradient: Vector  # Its gradient, laid out like the values. Empty if it writes none.


class Density(Routine):
    """The terms that depend on some block. Running it evaluates those that are out of date, and sets `log_density`."""

    point: Point
    terms: list[Term]
    log_density: float = 0.0


@inline
def tuning(point: Point) -> bool:
    return point.clock.step < point.clock.warmup


@inline
def is_tempered(point: Point) -> bool:
    return point.weights[point.weights.size - 2] != 1  # That of a given gradient, which is the inverse temperature.


@inline
def run(point: Point, call: LabelledCall) -> None:
    point.running = call.label
    invoke(call.routine)
    point.running = -1


@subroutine
def _note_nan(point: Point, nan: float) -> None:
    bits = int(np.float64(nan).view(np.int64))
    if bits & ~CAUSE_BITS == FAILURE_BITS:
        point.failures += 1
        if not tuning(point):
            point.late_failures += 1
            point.late_causes |= 1 << (bits & CAUSE_BITS)
        return
    point.nans += 1
    point.late_nans += not tuning(point)
    distance = 0.0
    for value in point.values:
        if abs(value) > distance:
            distance = abs(value)
    if point.late_nans == 1 or distance <= point.nan_distance:
        point.nan_distance = distance
        copy(point.values, point.nan_example)


@inline
def _evaluate_term(point: Point, term: Term) -> float:
    run(point, term.call)
    log_density = term.value[0]
    if log_density < np.inf:
        return log_density
    if log_density == np.inf:
        point.running = term.call.label
        raise InfiniteDensity("is +inf")
    _note_nan(point, log_density)
    return -np.inf


@inline
def evaluate_terms(density: Density) -> float:
    """The log-density at the point's values. Terms after one that is -inf are not called: they may not be defined."""
    point, total = density.point, 0.0
    for k in range(len(density.terms)):
        term = density.terms[k]
        log_density = _evaluate_term(point, term) if total > -np.inf else np.nan
        point.trial_log_densities[term.index] = log_density
        if log_density < point.log_densities[term.index] - STEEP_FALL and (log_density == -np.inf or not tuning(point)):
            offer(point.obstructions, ZERO_DENSITY if log_density == -np.inf else PLUNGE, point.values)
        if point.weights[term.index] > 0 and total > -np.inf:
            total += point.weights[term.index] * log_density
    return total


@inline
def commit_terms(density: Density) -> None:
    """Make the values that were last evaluated the point's own."""
    point = density.point
    for k in range(len(density.terms)):
        index = density.terms[k].index
        point.log_densities[index] = point.trial_log_densities[index]
    point.version += 1


@Density.runs
@kernel
def update_density(density: Density) -> None:
    point, total = density.point, 0.0
    for k in range(len(density.terms)):
        term = density.terms[k]
        if total == -np.inf:
            break
        if np.isnan(point.log_densities[term.index]):
            point.log_densities[term.index] = _evaluate_term(point, term)
        if point.weights[term.index] > 0:
            total += point.weights[term.index] * point.log_densities[term.index]
    density.log_density = total
