"""A loop's body as statements that change cells in place, so that a pass costs no more than it does in Python.

A cell is a placeholder that stands for memory. The graphs in a statement read cells and constants alone.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.leaves import core, is_number, placeholder
from mcmc_engine.compiler.graph.node import Node, depending, ordered
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph.updates import SMALL, UPDATE, versions
from mcmc_engine.compiler.passes.loops.primitive import LOOP, PART, Body, starts_of
from mcmc_engine.compiler.passes.loops.recorded import Carry, RecordedLoop


@dataclass(eq=False)
class Write:
    cell: Node
    value: Node
    index: Node | None = None  # The flat places, unless it is to the whole cell.
    adds: bool = False
    is_taped: bool = False  # Whether what it overwrites goes on the tape.


class Assign(NamedTuple):
    """All its values and indices are computed first. Then the writes are made, in order."""

    writes: list[Write]


class Restore(NamedTuple):
    """Takes back those of an assignment's writes that are taped."""

    writes: list[Write]


class Repeat(NamedTuple):
    counter: Node
    length: Node  # A constant, or a cell that the body leaves alone.
    stop: Node | None  # The cell that ends it early.
    body: list["Statement"]
    own_cells: list[Node]  # Those that it carries, and that are written whole just before it.
    decisive: list[Node]  # Of a `while` loop: those that decide if it stops. Should they repeat, it never will.
    is_backward: bool = False


Statement = Assign | Restore | Repeat


def writes_in(statements: Sequence[Statement]) -> Iterator[Write]:
    for statement in statements:
        if isinstance(statement, Repeat):
            yield from writes_in(statement.body)
        elif isinstance(statement, Assign):
            yield from statement.writes


def cell_like(node: Node) -> Node:
    return placeholder(node.shape, node.kind)


def repetition(body: Body, cells: Sequence[Node], own_cells: list[Node]) -> Repeat:
    """The loop, with a cell for each of its arguments. Those of its states are changed."""
    count, *rest = cells
    counter, states = cell_like(body.counter), rest[: len(body.states)]
    roots = substitute(
        with_formulas([*body.following, body.stop]), dict(zip(body.slots, [counter, *rest], strict=True))
    )
    *following, stop = roots
    loop = RecordedLoop(counter, count, list(map(Carry, states, states, following)), stop)
    stop_cell = None if is_number(stop, False) else cell_like(stop)
    sums, needed = loop.increments(), loop.needed_by([stop])
    may_cycle = body.is_endless and counter not in ordered([stop, *(carry.following for carry in needed)])
    decisive = ([carry.slot for carry in needed] or [stop_cell]) if may_cycle and stop_cell else []
    pending = dict(zip(states, following, strict=True)) | {cell: cast(added, cell.kind) for cell, added in sums.items()}
    if stop_cell:
        pending[stop_cell] = stop
    return Repeat(counter, count, stop_cell, _Sequencer(pending, set(sums)).statements(), own_cells, decisive)


class _Sequencer:
    """Orders one pass. Inner loops, and updates that something reads, are events: each gets statements of its own.

    `pending` holds what each cell is to be at the end of the pass, or what is to be added to it if it is in `sums`.
    """

    def __init__(self, pending: dict[Node, Node], sums: set[Node]) -> None:
        self._pending, self._sums = pending, sums
        self._changeable = {cell for cell in pending if cell.size > SMALL}
        self._done: list[Statement] = []

    def statements(self) -> list[Statement]:
        while True:
            nodes = ordered(self._pending.values())
            events = [node for node in nodes if node.primitive is LOOP or self._is_in_place(node)]
            last = self._updates_for_the_end(nodes)
            event = next((node for node in events if node not in last), None)
            if event is None:
                return [*self._done, Assign(list(self._last_writes()))]
            self._carry_out(event, nodes, depending(nodes, events))

    def _is_in_place(self, node: Node) -> bool:
        return node.primitive is UPDATE and versions(node)[0] in self._changeable

    def _updates_for_the_end(self, nodes: Sequence[Node]) -> set[Node]:
        uses = Counter([*(argument for node in nodes for argument in node.args), *self._pending.values()])
        found: set[Node] = set()
        for cell, value in self._pending.items():
            start, *links = versions(value)
            while start is cell and links and uses[links[-1]] == 1:
                found.add(links.pop())
        return found

    def _last_writes(self) -> Iterator[Write]:
        for cell, value in self._pending.items():
            start, *links = versions(value)
            if start is cell:
                yield from (Write(cell, link.args[2], link.args[1], adds=link.attr) for link in links)
            else:
                yield Write(cell, value, adds=cell in self._sums)

    def _carry_out(self, event: Node, nodes: Sequence[Node], waiting: set[Node]) -> None:
        """`waiting` holds the events that are still to come, and all that depends on them."""
        later = [argument for node in nodes if node in waiting and node is not event for argument in node.args]
        later = list(map(core, [*later, *self._pending.values()]))
        changed = event.args[1 : 1 + len(event.attr.states)] if event.primitive is LOOP else event.args[:1]
        taken_over = {
            node for node in changed if node in self._changeable and node not in later and event.args.count(node) == 1
        }
        # What reads those cells must be computed now, and what is computed now need not be computed again.
        early = depending(nodes, taken_over) | set(ordered(event.args))
        held = {node: cell_like(node) for node in dict.fromkeys(later) if node.args and node in early - waiting}
        cells = [node if node in taken_over else cell_like(node) for node in changed]
        writes = [Write(cell, node) for node, cell in held.items()]
        writes += [Write(cell, node) for node, cell in zip(changed, cells, strict=True) if cell is not node]
        if event.primitive is LOOP:
            results = self._inner_loop(event, cells, writes, held, nodes)
        else:
            self._done.append(Assign([*writes, Write(cells[0], event.args[2], event.args[1], adds=event.attr)]))
            results = {event: cells[0]}
        self._changeable |= {cell for cell in cells if cell.size > SMALL}
        self._pending = dict(zip(self._pending, substitute(list(self._pending.values()), held | results), strict=True))

    def _inner_loop(
        self, loop: Node, states: list[Node], writes: list[Write], held: dict[Node, Node], nodes: Sequence[Node]
    ) -> dict[Node, Node]:
        """Add its statements, and give the cell of each of its parts."""
        count, *invariants = loop.args[0], *loop.args[1 + len(states) :]
        own_cells = [write.cell for write in writes if write.cell in states]
        extra = {node: cell_like(node) for node in (count, *invariants) if node.args and node not in held}
        count, *invariants = ((held | extra).get(node, node) for node in (count, *invariants))
        self._done.append(Assign([*writes, *(Write(cell, node) for node, cell in extra.items())]))
        self._done.append(repetition(loop.attr, [count, *states, *invariants], own_cells))
        by_start = dict(zip(starts_of(states), states, strict=True))
        return {node: by_start[node.attr] for node in nodes if node.primitive is PART and node.args[0] is loop}
