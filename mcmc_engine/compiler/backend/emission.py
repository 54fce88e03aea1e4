"""How each class of primitive is written in the loop IR, and a whole graph as a function."""

from collections.abc import Sequence

import numpy as np

from mcmc_engine.compiler.backend import fourier, ir, loops, matrices, tables  # noqa: F401 (their rules register)
from mcmc_engine.compiler.backend.blocks import BLOCK_OF_DATA
from mcmc_engine.compiler.backend.memory import Array, by_rows
from mcmc_engine.compiler.backend.program import Program
from mcmc_engine.compiler.backend.writer import Writer, counter, emit, number_of_kind, prepared
from mcmc_engine.compiler.graph.assembly import Scatter, pieces_of
from mcmc_engine.compiler.graph.delegated import Delegated
from mcmc_engine.compiler.graph.draws import Draw
from mcmc_engine.compiler.graph.elementwise import Elementwise
from mcmc_engine.compiler.graph.expressions import Compare, Expression, Kernel, Number
from mcmc_engine.compiler.graph.indexing import Take
from mcmc_engine.compiler.graph.leaves import INPUT, STREAM, GraphLeaf, stored
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.passes.expansion import SumOfLogs
from mcmc_engine.compiler.passes.folding import LONG_RUN
from mcmc_engine.compiler.passes.rare import When
from mcmc_engine.compiler.passes.recurrence import Recurrence, Scan, as_linear, steps_of
from mcmc_kernels.delegation import delegate
from mcmc_kernels.maths.vectorised import recur_backward, recur_forward, sum_log

_LONGEST_LITERAL = 128
_ONE = Number(1)


def write(name: str, results: Sequence[Node], fault: Node, drawn: Node, varying: int) -> ir.Function:
    """The function that computes the results and the last draw, and leaves the call to Python if `fault` holds.

    `varying` counts the parameters.
    """
    roots = prepared([*results, fault, drawn])
    *results, fault, _ = roots
    # Lengths that come from the parameters are written out. Any that is longer must come from the data.
    program = Program(short=min(varying + 1, _LONGEST_LITERAL))
    writer = Writer(program)

    def passed(node: Node, binding: ir.Binding) -> Array:
        return Array(program.parameter(node.kind, binding), node.shape, by_rows(node.shape))

    for node in ordered(roots):
        if node.primitive is INPUT:
            writer.arrays[node] = passed(node, ir.FromArgument(node.attr))
            if node.size == 1:
                writer.values[node] = program.define(writer.read(node))
        elif node.primitive is BLOCK_OF_DATA:
            writer.arrays[node] = passed(node, ir.FromArgument(node.attr.name))._replace(strides=node.attr.strides)
    outputs = [passed(node, ir.ToOutput(position)) for position, node in enumerate(results)]
    writer.destinations = dict(zip(results, outputs, strict=True))
    writer.compute([node for node in roots if node.size])
    writer.decline_if(fault)
    for node, output in zip(results, outputs, strict=True):
        if node.size and writer.arrays.get(node) != output:
            writer.copy(node, output)
    return program.finish(name)


@emit.register
def _leaf(primitive: GraphLeaf, node: Node, writer: Writer) -> None:
    """Inputs and slots have their places already, and a constant gets one when it is read."""
    if primitive is STREAM:
        writer.values[node] = writer.program.parameter(node.kind, ir.FromGenerator(node.attr))


@emit.register
def _scalar(primitive: Elementwise, node: Node, writer: Writer) -> None:
    writer.elementwise(primitive, node)


@emit.register
def _take(primitive: Take, node: Node, writer: Writer) -> None:
    source, index = node.args
    if source not in writer.arrays or not index.is_constant:
        writer.arrays[source] = writer.dense(source)
    if node.size == 1:
        writer.values[node] = writer.program.define(writer.read(node))


@emit.register
def _scatter(primitive: Scatter, node: Node, writer: Writer) -> None:
    result, pieces = writer.allocate(node, dense=True), pieces_of(node.args)
    is_partition = _is_partition([index for _, index in pieces], node.size)
    if not is_partition:
        writer.fill(result, 0)
    for value, index in pieces:
        if index.is_constant and index.ndim == 1 and index.size > writer.program.short:
            starts = np.flatnonzero(np.diff(index.value, prepend=-1, append=-1))
            if (len(starts) - 1) * LONG_RUN <= index.size:
                _sum_runs(writer, result, value, index.value, starts)
                continue
        if index.primitive is BLOCK_OF_DATA and index.attr.has_runs:
            _sum_unknown_runs(writer, result, value, index)
            continue
        with writer.loops(index.shape) as counters:
            place, term = writer.indexed(result, index, counters), writer.read(value, counters)
            writer.program.add(ir.Store(place, term) if is_partition else ir.Accumulate(place, "+", term))


def _is_partition(indices: Sequence[Node], size: int) -> bool:
    """Whether the indices are fixed, and name each place exactly once."""
    if not all(index.is_constant for index in indices):
        return False
    return np.array_equal(np.sort(np.concatenate([index.value.ravel() for index in indices])), np.arange(size))


def _sum_runs(writer: Writer, result: Array, value: Node, index: np.ndarray, starts: np.ndarray) -> None:
    """A scatter whose index repeats in long runs, as a contiguous sum for each."""
    program, run, row = writer.program, ir.Variable("run", "i"), counter(0)
    bounds, places = program.data(stored(starts)).buffer, program.data(stored(index[starts[:-1]])).buffer
    with program.loop(run, len(starts) - 1):
        total = program.accumulator(number_of_kind(0, value.kind))
        with program.inside(ir.For(row, ir.Load(bounds, run), ir.Load(bounds, run + _ONE))):
            program.add(ir.Accumulate(total, "+", writer.read(value, (row,))))
        program.add(ir.Accumulate(ir.Load(result.buffer, ir.Load(places, run)), "+", total))


def _sum_unknown_runs(writer: Writer, result: Array, value: Node, index: Node) -> None:
    """The same where the runs are found at run time. Each sum stays in a register until its run ends."""
    program, zero = writer.program, number_of_kind(0, value.kind)
    total, place = program.accumulator(zero), program.accumulator(ir.Load(writer.arrays[index].buffer, Number(0)))
    flush = ir.Accumulate(ir.Load(result.buffer, place), "+", total)
    with writer.loops(index.shape) as counters:
        own = program.define(writer.read(index, counters))
        with program.inside(ir.If(Compare("!=", own, place))):
            program.add(flush)
            writer.store(total, zero)
            writer.store(place, own)
        program.add(ir.Accumulate(total, "+", writer.read(value, counters)))
    program.add(flush)


@emit.register
def _sum_of_logs(primitive: SumOfLogs, node: Node, writer: Writer) -> None:
    (factors,), program = node.args, writer.program
    writer.values[node] = program.define(Kernel(sum_log)(writer.dense(factors).buffer, program.integer(factors.size)))


@emit.register
def _delegated(primitive: Delegated, node: Node, writer: Writer) -> None:
    (wanted, *operands), program = node.args, writer.program
    width = sum(operand.size for operand in operands) // wanted.size
    packed, start = program.scratch((wanted.size, max(width, 1)), "f", dense=True), 0
    for operand in operands:
        own_shape = operand.shape[wanted.ndim :]
        strides = (*(stride * width for stride in by_rows(wanted.shape)), *by_rows(own_shape))
        with writer.loops(operand.shape) as counters:
            writer.store(writer.element(packed, counters, strides, start), writer.read(operand, counters))
        start += operand.size // wanted.size
    task = program.parameter("i", ir.ToTask(node.attr, width))
    buffers = [array.buffer for array in (writer.dense(wanted), packed, writer.allocate(node, dense=True))]
    program.add(Kernel(delegate, may_raise=True)(task, *buffers, program.integer(wanted.size)))


@emit.register
def _draw(primitive: Draw, node: Node, writer: Writer) -> None:
    (function, variates), (stream, _, fault, *parameters) = node.attr, node.args
    program, kernel = writer.program, Kernel(function, node.kind, may_raise=True)
    writer.decline_if(fault)
    if variates is not None:
        passed: list[Expression] = []
        for item in parameters:
            passed.append(writer.dense(item).buffer if item.ndim else writer.read(item))
            passed += map(program.integer, item.shape)
        count = program.integer(variates)
        program.add(kernel(writer.values[stream], *passed, count, writer.allocate(node, dense=True).buffer))
    elif node.size == 1:
        writer.values[node] = program.define(kernel(writer.values[stream], *map(writer.read, parameters)))
    else:
        result = writer.allocate(node, dense=True)
        with writer.loops(node.shape, in_order=True) as counters:
            drawn = kernel(writer.values[stream], *(writer.read(item, counters) for item in parameters))
            writer.store(writer.element(result, counters), drawn)


@emit.register
def _when(primitive: When, node: Node, writer: Writer) -> None:
    (test, *operands), (body,), program = node.args, prepared([node.attr.body]), writer.program
    inner, result = Writer(program, vectorised=False), writer.allocate(node, dense=True)
    writer.fill(result, 0)
    with program.inside(ir.If(writer.read(test))):
        for slot, operand in zip(node.attr.slots, operands, strict=True):
            if slot.size == 1:
                inner.values[slot] = writer.read(operand)
            else:
                inner.arrays[slot] = writer.copy(operand, program.scratch(slot.shape, slot.kind, dense=True))
        inner.compute([body])
        inner.copy(body, result)


@emit.register
def _scan(primitive: Scan, node: Node, writer: Writer) -> None:
    recurrence: Recurrence = node.attr
    program, inner, states = writer.program, Writer(writer.program), writer.allocate(node, dense=True)
    if linear := as_linear(node):
        start, factor, added = writer.read(node.args[0]), writer.read(linear.factor), writer.dense(linear.added).buffer
        kernel = Kernel(recur_backward if recurrence.reverse else recur_forward)
        program.add(kernel(start, factor, added, states.buffer, program.integer(steps_of(node))))
        return
    (state, first), sequences, invariants = recurrence.split(list(zip(recurrence.slots, node.args, strict=True)))
    for slot, argument in invariants:
        if slot.size == 1:
            inner.values[slot] = writer.read(argument)
        else:
            inner.arrays[slot] = writer.dense(argument)
    (body,) = prepared([recurrence.body])
    steps, outer_short = program.integer(steps_of(node)), program.short
    # The lengths in the body are those of one step, so they are written out.
    program.short = max(outer_short, min(max(item.size for item in ordered([body])), _LONGEST_LITERAL))
    current, following = program.scratch(state.shape, "f", dense=True), program.scratch(state.shape, "f", dense=True)
    inner.arrays[state] = writer.copy(first, current)

    def record(column: Expression) -> None:
        with writer.loops(state.shape) as (row,):
            place = column + (steps + _ONE) * row if row else column
            writer.store(ir.Load(states.buffer, place), writer.element(current, (row,)))

    t, steps_taken = program.counter(), program.counter()
    record(steps if recurrence.reverse else Number(0))
    with program.inside(ir.For(steps_taken if recurrence.reverse else t, Number(0), steps)):
        if recurrence.reverse:
            writer.store(t, steps - _ONE - steps_taken)
        for slot, sequence in sequences:
            inner.arrays[slot] = program.scratch(slot.shape, slot.kind, dense=True)
            with writer.loops(slot.shape) as counters:
                writer.store(writer.element(inner.arrays[slot], counters), writer.read(sequence, (*counters, t)))
        inner.compute([body])
        inner.copy(body, following)
        with writer.loops(state.shape) as counters:
            writer.store(writer.element(current, counters), writer.element(following, counters))
        record(t if recurrence.reverse else t + _ONE)
    program.short = outer_short
