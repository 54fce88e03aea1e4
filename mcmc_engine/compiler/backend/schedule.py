"""Fuses array operations into as few loops as their dependencies allow."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mcmc_engine.compiler.graph.build import core
from mcmc_engine.compiler.graph.node import REDUCTIONS, Node, Shape, ordered
from mcmc_engine.compiler.graph.operations import OPERATIONS


class Schedule(NamedTuple):
    steps: list[Node | list[Node]]  # Single nodes, and the members of one loop.
    kept: set[Node]  # The nodes that are needed outside their own loop.


def domain(node: Node) -> Shape | None:
    """The shape over which the node is computed element by element, if it is."""
    if node.op in REDUCTIONS:
        return node.args[0].shape
    return node.shape if node.op in OPERATIONS and node.size > 1 else None


def extents(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _operands(node: Node) -> list[Node]:
    return [core(argument) for argument in node.args]


def _delay(source: Node, user: Node) -> int:
    """1 if the user must wait until the source's loop has ended."""
    made, used = domain(source), domain(user)
    if made is None:
        return 0
    return int(source.op in REDUCTIONS or used is None or extents(made) != extents(used))


def schedule(roots: Sequence[Node]) -> Schedule:
    """A stage runs its single nodes and then its loops, one for each shape."""
    nodes = ordered(map(core, roots), _operands)
    earliest: dict[Node, int] = {}
    for node in nodes:
        earliest[node] = max((earliest[source] + _delay(source, node) for source in _operands(node)), default=0)

    stage = dict.fromkeys(nodes, max(earliest.values(), default=0))  # The latest possible, until it is settled.
    loops: dict[Shape, set[int]] = defaultdict(set)
    for node in reversed(nodes):
        if shape := domain(node):
            # An elementwise node goes late, to where it is used. A reduction goes early, to where its terms are made.
            fitting = [k for k in loops[extents(shape)] if earliest[node] <= k <= stage[node]]
            stage[node] = (min if node.op in REDUCTIONS else max)(fitting, default=earliest[node])
            loops[extents(shape)].add(stage[node])
        for source in _operands(node):
            stage[source] = min(stage[source], stage[node] - _delay(source, node))

    kept = set(map(core, roots))
    singles: dict[int, list[Node]] = defaultdict(list)
    members: dict[int, dict[Shape, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in nodes:
        kept.update(source for source in _operands(node) if stage[source] != stage[node])
        shape = domain(node)
        (members[stage[node]][extents(shape)] if shape else singles[stage[node]]).append(node)
    steps: list[Node | list[Node]] = []
    for k in sorted(set(stage.values())):
        steps += [*singles[k], *members[k].values()]
    return Schedule(steps, kept)
