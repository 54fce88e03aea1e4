"""Draws labels from a table of chances: each by itself, or backward along a chain (Chib 1996)."""

from numba import uint64

from mcmc_kernels.derived.update import Update, begin, finish
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.random.stream import open_unit, sfc64
from mcmc_kernels.struct import Indices, Routine, Vector


class LabelDraw(Routine):
    update: Update
    low: int  # The value that each row of chances begins with,
    values: int  # and how many it has.
    chances: Vector  # A row need not sum to 1. If it has no chance at all, its label is only put in range.
    rows: Indices  # Each label's, to which the value of any successor is added.
    successors: Indices  # Each label's, or -1. It is empty if none has one.
    alternatives: Vector  # Of one element: whether any label has two values that are possible.
    openings: int = 0  # The steps in which one had.


@inline
def _draw_all(draw: LabelDraw, values: int, is_chain: bool) -> None:
    point, chances, rows, successors = draw.update.point, draw.chances, draw.rows, draw.successors
    labels, low, stream = point.integers[draw.update.slots[0] :], draw.low, point.stream
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    for turn in range(rows.size):
        i = uint64(rows.size - 1 - turn)
        row = rows[i]
        if is_chain and successors[i] >= 0:
            row += labels[uint64(successors[i])] - low
        total = 0.0
        for k in range(values):
            total += chances[uint64(row * values + k)]
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        level, below, label = total * open_unit(bits), 0.0, low
        for k in range(values - 1):
            below += chances[uint64(row * values + k)]
            label += below < level
        labels[i] = label if total > 0 else min(max(labels[i], low), low + values - 1)
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


@LabelDraw.runs
@kernel
def step(draw: LabelDraw) -> None:
    begin(draw.update)
    if draw.successors.size:
        _draw_all(draw, draw.values, True)
    elif draw.values == 2:  # The loops over so few values are unrolled.
        _draw_all(draw, 2, False)
    else:
        _draw_all(draw, draw.values, False)
    draw.openings += draw.alternatives[0] > 0
    finish(draw.update)
