"""The loop of a chain: take steps, and record some of them."""

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import Call, Density, run
from mcmc_kernels.struct import Bytes, Indices, Routine, Struct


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


class Progress(Struct):
    """The part of a loop that a checkpoint must hold."""

    step: Routine
    density: Density  # With all the terms, so that `current` is the draw's `lp`.
    started: bool = False  # Whether the point is a start yet.
    due: int  # The step after which the next draw is kept.
    seen: int = -1
    moves: int = 0  # Kept draws that differ from the one before.
    watches: list[Routine]  # One if any parameter is left out of the trace.


class Loop(Routine):
    progress: Progress
    derived: list[Call]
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
    progress, point, clock = loop.progress, loop.progress.density.point, loop.progress.density.point.clock
    outdated = True  # What `derived` wrote is no part of a checkpoint.
    while clock.step < loop.until and not loop.pause:
        invoke(progress.step)
        if clock.step + 1 == progress.due:
            if outdated or progress.seen != point.version:
                invoke(progress.density)
                for k in range(len(loop.derived)):
                    run(point, loop.derived[k])
                progress.moves += progress.seen != point.version
                progress.seen, outdated = point.version, False
            _record(loop.recorder)
            if len(progress.watches):
                invoke(progress.watches[0])
            progress.due += loop.thin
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
