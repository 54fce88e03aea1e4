"""Moves integers that share no row all at once, so that one evaluation of the rows serves them all."""

import math

import numpy as np

from mcmc_kernels.derived.update import Update, begin, finish
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.random.stream import exponential, uniform
from mcmc_kernels.samplers.integers import jumped, pick_by_logs, tuned_scale
from mcmc_kernels.struct import Indices, Matrix, Routine, Vector

_REACH_GROWTH, _LONGEST_REACH = 0.04, math.log(1e9)


@kernel
def colour(
    row_starts: Indices, rows: Indices, element_starts: Indices, elements: Indices, colours: Indices, seen_by: Indices
) -> None:
    """Give each element the first colour that no earlier one in any of its rows has. `seen_by` is work space."""
    for i in range(colours.size):
        seen_by[i] = -1
    for i in range(colours.size):
        for row in rows[row_starts[i] : row_starts[i + 1]]:
            for other in elements[element_starts[row] : element_starts[row + 1]]:
                if other < i:
                    seen_by[colours[other]] = i
        colours[i] = 0
        while seen_by[colours[i]] == i:
            colours[i] += 1


class ColouredSweep(Routine):
    update: Update
    evaluation: Routine  # It writes `row_values`.
    row_values: Vector
    members: Indices  # The elements, in order of colour,
    colour_starts: Indices  # and where each colour begins among them.
    rows: Indices  # Those that read each element in turn,
    row_starts: Indices  # and where each element's begin.
    low: Indices
    high: Indices
    is_walk: bool  # If not, every value is tried.
    sums: Matrix  # For each element, those of its rows at each value. In a walk, at the old and the new.
    old_values: Indices
    scales: Vector
    reach: float = 0.0  # The log of the largest scale at which a lost element looks.
    acceptance_rate: float = 0.0
    openings: int = 0  # Other values that were tried and had any density at all.


@inline
def _add_up_rows(sweep: ColouredSweep, members: Indices, column: int) -> None:
    invoke(sweep.evaluation)
    row_values, rows, row_starts, sums = sweep.row_values, sweep.rows, sweep.row_starts, sweep.sums
    for i in members:
        total = 0.0
        for place in range(row_starts[i], row_starts[i + 1]):
            total += row_values[np.uint64(rows[np.uint64(place)])]
        sums[i, column] = total if total < np.inf else -np.inf


@inline
def _enumerate(sweep: ColouredSweep, members: Indices, integers: Indices) -> None:
    for k in range(sweep.sums.shape[1]):
        for i in members:
            integers[i] = min(sweep.low[i] + k, sweep.high[i])
        _add_up_rows(sweep, members, k)
    for i in members:
        sums, old = sweep.sums[i, : sweep.high[i] - sweep.low[i] + 1], sweep.old_values[i] - sweep.low[i]
        for k in range(sums.size):
            sweep.openings += k != old and sums[k] > -np.inf
        integers[i] = sweep.low[i] + pick_by_logs(sweep.update.point.stream, sums)


@inline
def _walk(sweep: ColouredSweep, members: Indices, integers: Indices) -> int:
    """An element whose rows have no density, as at a bad start, is lost. It looks ever further for a value."""
    point, moves, has_lost = sweep.update.point, 0, False
    _add_up_rows(sweep, members, 0)
    for i in members:
        is_lost = sweep.sums[i, 0] == -np.inf
        has_lost |= is_lost
        scale = math.exp(sweep.reach * uniform(point.stream)) if is_lost else sweep.scales[i]
        new = jumped(point.stream, integers[i], scale)
        if sweep.low[i] <= new <= sweep.high[i]:
            integers[i] = new
    _add_up_rows(sweep, members, 1)
    for i in members:
        before, after, is_new = sweep.sums[i, 0], sweep.sums[i, 1], integers[i] != sweep.old_values[i]
        sweep.openings += is_new and after > -np.inf
        accepted = is_new and after - before > -exponential(point.stream)
        moves += accepted
        if not accepted:
            integers[i] = sweep.old_values[i]
        if before > -np.inf:
            sweep.scales[i] = tuned_scale(point, sweep.scales[i], accepted)
    if has_lost:
        sweep.reach = min(sweep.reach + _REACH_GROWTH, _LONGEST_REACH)
    return moves


@ColouredSweep.runs
@kernel
def step(sweep: ColouredSweep) -> None:
    integers, moves = sweep.update.point.integers[sweep.update.slots[0] :], 0
    begin(sweep.update)
    for k in range(sweep.colour_starts.size - 1):
        members = sweep.members[sweep.colour_starts[k] : sweep.colour_starts[k + 1]]
        for i in members:
            sweep.old_values[i] = integers[i]
        if sweep.is_walk:
            moves += _walk(sweep, members, integers)
        else:
            _enumerate(sweep, members, integers)
    sweep.acceptance_rate = moves / sweep.members.size
    finish(sweep.update)
