"""The loop of a chain: take steps, and record some of them."""

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Density, LabelledCall, run
from mcmc_kernels.struct import Bytes, Indices, Routine, Struct, Vector


class Column(Struct):
    """Copies an array of 8-byte items to or from one row of a table."""

    cells: Indices
    table: Indices


class NarrowColumn(Struct):
    """Records the low `width` bytes of each item, of which the source has one every `spacing` bytes."""

    cells: Bytes
    table: Bytes
    size: int
    spacing: int
    width: int


class Recorder(Struct):
    columns: list[Column]
    narrow: list[NarrowColumn]
    row: int = 0


class LoopState(Struct):
    """The part of a loop that a snapshot must hold."""

    step: Routine
    density: Density  # With all the terms, so that `log_density` is the draw's `lp`.
    placed: bool = False  # Whether the point's values are a position of the chain yet,
    started: bool = False  # and whether the step has begun from there.
    earlier_draws: int = 0  # Those that an earlier sampler made, before the chain tuned again.
    due: int  # The step after which the next draw is kept.
    version_seen: int = -1
    moves: int = 0  # Kept draws that differ from the one before.
    watches: list[Routine]  # One if any parameter is left out of the trace.


class Loop(Routine):
    state: LoopState
    derived: list[LabelledCall]
    summaries: list[Routine]  # Of whatever is left out of the trace.
    recorder: Recorder
    thin: int
    until: int = 0
    pause: bool = False  # Another thread sets this to get control back after the current step.


class Replay(Routine):
    """Calls a function on recorded draws, from the recorder's row up to `until`, and records its results."""

    call: Routine
    inputs: list[Column]
    recorder: Recorder
    until: int = 0
    pause: bool = False


@inline
def _record(recorder: Recorder) -> None:
    for k in range(len(recorder.columns)):
        cells, table = recorder.columns[k].cells, recorder.columns[k].table
        first = recorder.row * cells.size
        if cells.size == 1:  # Most statistics are scalars, for which a vectorised loop is all preamble.
            table[np.uint64(first)] = cells[0]
            continue
        for i in range(cells.size):
            table[np.uint64(first + i)] = cells[i]
    for k in range(len(recorder.narrow)):
        column = recorder.narrow[k]
        low_bytes, out, spacing, width = column.cells, column.table, column.spacing, column.width
        first = recorder.row * column.size
        if column.size == width == 1:
            out[np.uint64(first)] = low_bytes[0]
            continue
        for byte in range(width):
            for i in range(column.size):
                out[np.uint64((first + i) * width + byte)] = low_bytes[np.uint64(i * spacing + byte)]
    recorder.row += 1


@Loop.runs
@kernel
def advance(loop: Loop) -> None:
    state, point = loop.state, loop.state.density.point
    clock = point.clock
    outdated = True  # What `derived` wrote is no part of a snapshot.
    while clock.step < loop.until and not loop.pause:
        invoke(state.step)
        if clock.step + 1 == state.due:
            if outdated or state.version_seen != point.version:
                invoke(state.density)
                for k in range(len(loop.derived)):
                    run(point, loop.derived[k])
                state.moves += state.version_seen != point.version
                state.version_seen, outdated = point.version, False
            for k in range(len(loop.summaries)):
                invoke(loop.summaries[k])
            _record(loop.recorder)
            if len(state.watches):
                invoke(state.watches[0])
            state.due += loop.thin
            clock.draws += 1
        clock.step += 1


@Replay.runs
@kernel
def replay(job: Replay) -> None:
    while job.recorder.row < job.until and not job.pause:
        for k in range(len(job.inputs)):
            cells, table = job.inputs[k].cells, job.inputs[k].table
            for i in range(cells.size):
                cells[i] = table[np.uint64(job.recorder.row * cells.size + i)]
        invoke(job.call)
        _record(job.recorder)


@kernel
def has_extremes(values: Vector, least: float, most: float) -> bool:
    """Whether any but a zero has a magnitude outside this range."""
    found = False
    for value in values:
        found |= value != 0 and not least < abs(value) < most
    return found
