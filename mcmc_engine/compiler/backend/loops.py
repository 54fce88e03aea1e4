"""Writes loops that run pass by pass, forwards with a tape if their gradient is wanted, and backwards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mcmc_engine.compiler.backend import ir
from mcmc_engine.compiler.backend.lookout import AT_A_CYCLE, NOW_AND_THEN
from mcmc_engine.compiler.backend.memory import Array, by_rows
from mcmc_engine.compiler.backend.writer import Counters, Writer, emit, number_of_kind, prepared
from mcmc_engine.compiler.graph.expressions import Compare, Convert, Expression, Number
from mcmc_engine.compiler.graph.leaves import SLOT, core
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.offsets import Shifted, shifted
from mcmc_engine.compiler.graph.updates import Update
from mcmc_engine.compiler.passes.loops.primitive import REVERSAL, Loop, Part, Reversal, starts_of
from mcmc_engine.compiler.passes.loops.reversal import Adjoints, reverse
from mcmc_engine.compiler.passes.loops.statements import (
    Assign,
    Repeat,
    Restore,
    Statement,
    Write,
    cell_like,
    repetition,
    writes_in,
)
from mcmc_engine.compiler.passes.work import work

_ZERO, _ONE = Number(0), Number(1)
_LONGEST_LITERAL = 32
_WORK_BETWEEN_VISITS = 2e7  # To Python, which takes Ctrl-C.
_PASSES_BETWEEN_COMPARISONS = 64
_LEAST_WORK = 5.0  # Of a pass.


def _bits(value: Expression) -> Expression:
    return ir.Reinterpret(value, "i") if value.kind == "f" else value


class _LoopWriter:
    """Writes one loop of the outermost graph, with all those inside it."""

    def __init__(self, loop: Node, writer: Writer, wanted: Sequence[int]) -> None:
        """`wanted` holds the positions of the arguments whose adjoints will be asked for."""
        self._outer, self._program, body = writer, writer.program, loop.attr
        self._arrays: dict[Node, Array] = {}
        self._variables: dict[Node, ir.Variable] = {}
        self.cells = [cell_like(slot) for slot in body.slots]
        self.states = self.cells[1 : 1 + len(body.states)]
        self._forward, self._is_taping = repetition(body, self.cells, self.states), bool(wanted)
        self._adjoints: Adjoints = {}
        if wanted:
            self._backward, self._adjoints = reverse(self._forward, [self.cells[position] for position in wanted])
        for cell, argument in zip(self.cells, loop.args, strict=True):
            if cell.size > 1 and cell not in self.states:
                self._arrays[cell] = writer.dense(argument)
            else:
                self._fill(cell, argument)

    def run_forward(self) -> None:
        self._run(self._forward)
        if self._is_taping:
            self._cursor = self._program.accumulator(self._program.tape.top)

    def run_backward(self, adjoint: Node) -> None:
        """`adjoint` holds those of the states, end to end."""
        given, outer = self._outer.dense(adjoint), self._outer
        for cell in self._adjoints.values():
            self._clear(cell)
        for state, start in zip(self.states, starts_of(self.states), strict=True):
            if state in self._adjoints:
                cell = self._adjoints[state]
                with outer.loops(cell.shape) as counters:
                    outer.store(
                        self._element(cell, counters), outer.element(given, counters, by_rows(cell.shape), start)
                    )
        self._run(self._backward)

    def copy_out(self, cells: Sequence[Node], result: Array) -> None:
        """Lay these cells end to end, as floats."""
        for cell, start in zip(cells, starts_of(cells), strict=True):
            with self._outer.loops(cell.shape) as counters:
                value, place = (
                    self._element(cell, counters),
                    self._outer.element(result, counters, by_rows(cell.shape), start),
                )
                self._outer.store(place, value if cell.kind == "f" else Convert(value, "f"))

    def adjoints_of(self, positions: Sequence[int]) -> list[Node]:
        return [self._adjoints[self.cells[position]] for position in positions]

    def _run(self, loop: Repeat) -> None:
        with self._program.writing_out(_LONGEST_LITERAL):
            for write in writes_in([loop]):
                if write.cell not in self._variables and write.cell not in self._arrays:
                    self._clear(write.cell)
            self._repeat(loop)

    # Cells.

    def _make(self, cell: Node) -> None:
        if cell.size == 1:
            self._variables[cell] = self._program.accumulator(number_of_kind(0, cell.kind))
        else:
            self._arrays[cell] = self._program.scratch(cell.shape, cell.kind, dense=True)

    def _clear(self, cell: Node) -> None:
        self._make(cell)
        if cell.size > 1:
            self._outer.fill(self._arrays[cell], 0)

    def _fill(self, cell: Node, value: Node) -> None:
        self._make(cell)
        with self._outer.loops(cell.shape) as counters:
            self._outer.store(self._element(cell, counters), self._outer.read(value, counters))

    def _element(self, cell: Node, counters: Counters) -> ir.Variable | ir.Load:
        return self._variables.get(cell) or self._outer.element(self._arrays[cell], counters)

    def _number(self, node: Node) -> Expression:
        return self._program.number(node.value.item()) if node.is_constant else self._variables[node]

    # Statements.

    def _block(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Assign):
                self._assign(statement.writes)
            elif isinstance(statement, Restore):
                self._restore(statement.writes)
            else:
                self._repeat(statement)

    def _repeat(self, loop: Repeat) -> None:
        program = self._program
        if loop.stop and not loop.is_backward:
            self._repeat_until(loop, self._variables[loop.stop])
            return
        count = program.define(self._pop("i") if loop.stop else self._number(loop.length))
        passes = program.counter()
        with (
            program.inside(ir.If(Compare(">", count, _ZERO), is_rare=False)),
            program.inside(ir.For(passes, _ZERO, count)),
        ):
            self._variables[loop.counter] = program.define(count - _ONE - passes) if loop.is_backward else passes
            self._block(loop.body)

    def _repeat_until(self, loop: Repeat, stop: ir.Variable) -> None:
        program, count = self._program, self._number(loop.length)
        pass_work = _LEAST_WORK + work([write.value for write in writes_in([loop])])
        between_visits = program.integer(2 ** max(int(_WORK_BETWEEN_VISITS / pass_work).bit_length(), 1) - 1)
        passes = self._variables[loop.counter] = program.accumulator(_ZERO)
        earlier = {cell: cell_like(cell) for cell in loop.decisive}
        for cell in earlier.values():
            self._clear(cell)
        goes_on = program.accumulator(Compare(">", count, _ZERO))
        with program.inside(ir.While(goes_on)):
            self._block(loop.body)
            program.add(ir.Store(passes, passes + _ONE))
            program.add(ir.Store(goes_on, -stop & Compare("<", passes, count)))
            with program.inside(ir.If(Compare("==", passes & between_visits, _ZERO))):
                program.look_out(NOW_AND_THEN)
            if loop.decisive:
                is_due = Compare("==", passes & Number(_PASSES_BETWEEN_COMPARISONS - 1), _ZERO)
                with program.inside(ir.If(goes_on & is_due)):
                    self._look_for_a_cycle(earlier, passes)
        if self._is_taping:
            self._reserve(1)
            self._push(passes)

    def _look_for_a_cycle(self, earlier: dict[Node, Node], passes: ir.Variable) -> None:
        """Brent's way: compare the cells with copies that are renewed whenever the passes have doubled."""
        program, outer = self._program, self._outer
        is_same = program.accumulator(Compare(">", passes, Number(_PASSES_BETWEEN_COMPARISONS)))
        for cell, copy in earlier.items():
            with outer.loops(cell.shape) as counters:
                now, before = (_bits(self._element(item, counters)) for item in (cell, copy))
                outer.store(is_same, is_same & Compare("==", now, before))
        with program.inside(ir.If(is_same)):
            program.look_out(AT_A_CYCLE)
        with program.inside(ir.If(Compare("==", passes & (passes - _ONE), _ZERO))):
            for cell, copy in earlier.items():
                with outer.loops(cell.shape) as counters:
                    outer.store(self._element(copy, counters), self._element(cell, counters))

    def _assign(self, writes: Sequence[Write]) -> None:
        if not writes:
            return
        program, writer = self._program, Writer(self._program)
        roots = prepared([*(write.value for write in writes), *(write.index for write in writes if write.index)])
        values, remaining = roots[: len(writes)], map(shifted, roots[len(writes) :])
        indices = [write.index and next(remaining) for write in writes]
        roots = [*values, *filter(None, indices)]
        for node in ordered(roots):
            if node.primitive is SLOT and node.size == 1:
                writer.values[node] = program.define(self._variables[node])
            elif node.primitive is SLOT:
                writer.arrays[node] = self._arrays[node]
        writer.compute(roots)
        self._detach(writer, roots, {write.cell for write in writes})
        if taped := sum(write.value.size * (2 if write.index else 1) for write in writes if write.is_taped):
            self._reserve(taped)
        for write, value, index in zip(writes, values, indices, strict=True):
            with writer.loops(value.shape, in_order=write.is_taped or index is not None) as counters:
                if index:
                    target = writer.indexed(self._arrays[write.cell], index, counters)
                    target = ir.Load(target.buffer, program.define(target.index))
                    self._write(write, target, writer.read(value, counters))
                    if write.is_taped:
                        self._push(target.index)
                else:
                    self._write(write, self._element(write.cell, counters), writer.read(value, counters))

    def _detach(self, writer: Writer, roots: Sequence[Node], changed: set[Node]) -> None:
        """Copy the values that would still be read from these cells while they change."""

        def read_through(node: Node) -> Sequence[Node]:
            return () if node in writer.arrays or node in writer.values else node.args

        for node in map(core, roots):
            if node.size > 1 and not changed.isdisjoint(ordered([node], read_through)):
                writer.arrays[node] = writer.copy(node, self._program.scratch(node.shape, node.kind, dense=True))

    def _write(self, write: Write, target: ir.Variable | ir.Load, value: Expression) -> None:
        if write.is_taped:
            self._push(target)
        self._program.add(ir.Accumulate(target, "+", value) if write.adds else ir.Store(target, value))

    def _restore(self, writes: Sequence[Write]) -> None:
        program = self._program
        for write in reversed(writes):
            if not write.is_taped:
                continue
            size, cell = write.value.size, write.cell
            with self._counting_down(size) as place:
                if write.index:
                    place = program.define(self._pop("i"))
                target = self._variables.get(cell) or ir.Load(self._arrays[cell].buffer, place)
                program.add(ir.Store(target, self._pop(cell.kind)))

    @contextmanager
    def _counting_down(self, length: int) -> Iterator[Expression]:
        with self._outer.loops((length,)) as (counter,):
            yield self._program.integer(length - 1) - counter if counter else _ZERO

    # The tape.

    def _reserve(self, count: int) -> None:
        tape = self._program.tape
        with self._program.inside(ir.If(Compare(">", tape.top + self._program.integer(count), tape.capacity))):
            self._program.add(ir.Store(tape.is_full, _ONE))
            self._program.add(ir.Return(ir.Status.DONE))

    def _push(self, value: Expression) -> None:
        tape = self._program.tape
        held = {"f": value, "i": ir.Reinterpret(value, "f"), "b": Convert(value, "f")}[value.kind]
        self._program.add(ir.Store(ir.Load(tape.entries, tape.top), held))
        self._program.add(ir.Store(tape.top, tape.top + _ONE))

    def _pop(self, kind: str) -> Expression:
        self._program.add(ir.Store(self._cursor, self._cursor - _ONE))
        held = ir.Load(self._program.tape.entries, self._cursor)
        return {"f": held, "i": ir.Reinterpret(held, "i"), "b": Compare("!=", held, Number(0.0))}[kind]


@emit.register
def _loop(primitive: Loop, node: Node, writer: Writer) -> None:
    reversal = next((item for item in writer.nodes if item.primitive is REVERSAL and item.args[0] is node), None)
    loop = _LoopWriter(node, writer, reversal.attr if reversal else ())
    loop.run_forward()
    loop.copy_out(loop.states, writer.allocate(node, dense=True))
    if reversal:
        writer.unfinished[reversal] = loop


@emit.register
def _part(primitive: Part, node: Node, writer: Writer) -> None:
    states = writer.arrays[node.args[0]]
    result = writer.allocate(node, dense=True)
    with writer.loops(node.shape) as counters:
        held = writer.element(states, counters, by_rows(node.shape), node.attr)
        value = {"f": held, "i": Convert(held, "i"), "b": Compare("!=", held, Number(0.0))}[node.kind]
        writer.store(writer.element(result, counters), value)


@emit.register
def _reversal(primitive: Reversal, node: Node, writer: Writer) -> None:
    forward, adjoint, *_ = node.args
    loop = writer.unfinished.get(node)
    if not isinstance(loop, _LoopWriter):  # Going back undoes a loop, so a second gradient runs it again.
        loop = _LoopWriter(forward, writer, node.attr)
        loop.run_forward()
    loop.run_backward(adjoint)
    loop.copy_out(loop.adjoints_of(node.attr), writer.allocate(node, dense=True))


@emit.register
def _update(primitive: Update, node: Node, writer: Writer) -> None:
    array, index, values = node.args
    result = writer.copy(array, writer.allocate(node, dense=True))
    with writer.loops(index.shape, in_order=True) as counters:
        place, value = writer.indexed(result, index, counters), writer.read(values, counters)
        writer.program.add(ir.Accumulate(place, "+", value) if node.attr else ir.Store(place, value))


@emit.register
def _shifted(primitive: Shifted, node: Node, writer: Writer) -> None:
    """`Writer.indexed` reads through it."""
