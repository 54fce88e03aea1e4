"""Fuses array operations into as few loops as their dependencies allow."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mcmc_engine.compiler.graph.elementwise import is_elementwise
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import core
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import is_reduction


class Fused(NamedTuple):
    """The nodes of one nest of loops."""

    extents: Shape
    members: list[Node]


class Schedule(NamedTuple):
    steps: list[Node | Fused]
    kept: set[Node]  # The nodes that are needed outside their own loop.


def domain(node: Node) -> Shape:
    """The shape over which the node is computed element by element. It is empty if there is no such loop."""
    if is_reduction(node):
        return node.args[0].shape
    return node.shape if is_elementwise(node) and node.size > 1 else ()


def _operands(node: Node) -> list[Node]:
    return [core(argument) for argument in node.args]


def schedule(roots: Sequence[Node]) -> Schedule:
    """A stage runs its single nodes and then its loops, one for each shape."""
    nodes = ordered(map(core, roots), _operands)
    extents = {node: tuple(length for length in domain(node) if length != 1) for node in nodes}

    def delay(source: Node, user: Node) -> int:
        """1 if the user must wait until the source's loop has ended."""
        if not extents[source]:
            return 0
        return 1 if is_reduction(source) or extents[source] != extents[user] else 0

    earliest: dict[Node, int] = {}
    for node in nodes:
        earliest[node] = max((earliest[source] + delay(source, node) for source in _operands(node)), default=0)

    stage = dict.fromkeys(nodes, max(earliest.values(), default=0))  # The latest possible, until it is decided.
    stages_with_loop: dict[Shape, set[int]] = defaultdict(set)
    for node in reversed(nodes):
        if extents[node]:
            fitting = [k for k in stages_with_loop[extents[node]] if earliest[node] <= k <= stage[node]]
            # A reduction goes early, to where its terms are made. An elementwise node goes late, to where it is used.
            choose = min if is_reduction(node) else max
            stage[node] = choose(fitting, default=earliest[node])
            stages_with_loop[extents[node]].add(stage[node])
        for source in _operands(node):
            stage[source] = min(stage[source], stage[node] - delay(source, node))

    kept = set(map(core, roots))
    by_stage: dict[int, dict[Shape, list[Node]]] = defaultdict(lambda: defaultdict(list))
    for node in nodes:
        kept.update(source for source in _operands(node) if stage[source] != stage[node])
        by_stage[stage[node]][extents[node]].append(node)
    steps: list[Node | Fused] = []
    for _, by_extents in sorted(by_stage.items()):
        steps += by_extents.pop((), [])
        steps += [Fused(shape, members) for shape, members in by_extents.items()]
    return Schedule(steps, kept)
