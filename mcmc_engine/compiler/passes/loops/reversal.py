"""Reverse mode through a loop's statements.

Going back, each assignment first has its writes taken back from the tape. Its values are then computed again, and
their adjoints are pulled back to the cells that they read. Only cells that those pullbacks read are taped at all
(Hascoët, Naumann and Pascual 2005, "To be recorded analysis in reverse-mode automatic differentiation").
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, core, is_number, placeholder
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph.updates import SMALL, adjoint_of_values
from mcmc_engine.compiler.graph.uses import UNUSED
from mcmc_engine.compiler.passes.gradient import pull_back_all
from mcmc_engine.compiler.passes.loops.statements import Assign, Repeat, Restore, Statement, Write, cell_like, writes_in

Adjoints = Mapping[Node, Node]  # The cell that holds the adjoint of each active cell.


def _through_floats(node: Node) -> Sequence[Node]:
    return node.args if node.kind == "f" else ()


def _active_cells(loop: Repeat, sources: Collection[Node]) -> list[Node]:
    reads = [(write.cell, set(ordered([write.value], _through_floats))) for write in writes_in([loop])]
    active = dict.fromkeys(sources)
    while more := [cell for cell, read in reads if cell.kind == "f" and cell not in active and read & active.keys()]:
        active |= dict.fromkeys(more)
    return list(active)


def reverse(loop: Repeat, sources: Collection[Node]) -> tuple[Repeat, Adjoints]:
    """The loop that carries adjoints back to these cells. It marks the writes that `loop` must tape."""
    adjoints = {cell: cell_like(cell) for cell in _active_cells(loop, sources)}
    backward = _backward(loop, adjoints)
    _mark(loop, backward, _cells_read(backward.body))
    return backward, adjoints


def _backward(loop: Repeat, adjoints: Adjoints) -> Repeat:
    body: list[Statement] = []
    for statement in reversed(loop.body):
        body += (
            [_backward(statement, adjoints)] if isinstance(statement, Repeat) else _undone(statement.writes, adjoints)
        )
    return loop._replace(body=body, is_backward=True)


def _undone(writes: list[Write], adjoints: Adjoints) -> Iterator[Statement]:
    yield Restore(writes)
    zero, seeds, cleared = as_node(0.0), [], []
    for write in reversed(writes):
        if not (adjoint := adjoints.get(write.cell)):
            continue
        if write.index is None:
            seeds.append((write.value, adjoint))
            cleared += [] if write.adds else [Write(adjoint, broadcast(zero, adjoint.shape))]
            continue
        seed = placeholder(write.index.shape)
        seeds.append((write.value, seed))
        clearing = [] if write.adds else [Write(adjoint, broadcast(zero, seed.shape), write.index)]
        yield Assign([Write(seed, adjoint_of_values(adjoint, write.index, write.adds)), *clearing])
    yield Assign([*cleared, *_pulled_back(seeds, adjoints)])


def _pulled_back(seeds: Sequence[tuple[Node, Node]], adjoints: Adjoints) -> Iterator[Write]:
    """A few elements of a large cell get their shares alone, and not as a whole array of adjoints."""
    values = [value for value, _ in seeds]
    gathers = {
        node: cell_like(node)
        for node in ordered(values, _through_floats)
        if node.primitive is TAKE and node.args[0] in adjoints and node.args[0].size > SMALL
    }
    roots = zip(substitute(values, gathers), (seed for _, seed in seeds), strict=True)
    shares = pull_back_all(list(roots), [*adjoints, *gathers.values()], UNUSED)
    shares = substitute(shares, {stand_in: node for node, stand_in in gathers.items()})
    targets: list[Sequence[Any]] = [*((cell, None) for cell in adjoints), *(node.args for node in gathers)]
    for (cell, index), share in zip(targets, shares, strict=True):
        if not is_number(core(share), 0):
            yield Write(adjoints[cell], share, index, adds=True)


def _cells_read(statements: Sequence[Statement]) -> set[Node]:
    roots = [node for write in writes_in(statements) for node in (write.value, write.index) if node]
    found = {node for node in ordered(roots) if not node.args}
    for statement in statements:
        if isinstance(statement, Repeat):
            found |= {statement.length} | _cells_read(statement.body)
    return found


def _mark(loop: Repeat, backward: Repeat, needed: set[Node]) -> None:
    """A cell that is written just before a loop gets its earlier value back from that write."""
    needed = needed - (set(loop.own_cells) - _cells_read(backward.body))
    inner = [statement for statement in backward.body if isinstance(statement, Repeat)]
    for statement in loop.body:
        if isinstance(statement, Repeat):
            _mark(statement, inner.pop(), needed)
        else:
            for write in statement.writes:
                write.is_taped = write.cell in needed
