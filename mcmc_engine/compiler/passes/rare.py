"""Takes out of a sum the work that only rare parameters need, such as the series for a huge shape.

A formula marks a test as `rarely` true. A sum that depends on it becomes two: one in which the test is false, which
folds and runs as if the formula had no such case, and the whole sum, in a `when` that is skipped unless the test holds.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.node import KERNELS, Node, depending, ordered
from mcmc_engine.compiler.graph.operations import OPERATIONS
from mcmc_engine.compiler.passes import recurrence

_TOO_COSTLY = ("scan", "draw", *KERNELS)  # To be compiled twice.


class Block(NamedTuple):
    """The attribute of a `when` node, whose arguments are its test and then a value for each slot."""

    body: Node
    slots: tuple[Node, ...]


def when(test: Node, block: Block, operands: Sequence[Node]) -> Node:
    """The value of the block if the test holds. Otherwise it is not computed, and the result is zeros."""
    return build.finish("when", [test, *operands], block.body.shape, "f", block)


def _split(whole: Node) -> Node | None:
    nodes = ordered([whole])
    marks = [node for node in nodes if node.op == "rarely"]
    affected = depending(nodes, marks)
    if not marks or any(node.op in _TOO_COSTLY for node in affected):
        return None
    (usual,) = build.substitute([whole], dict.fromkeys(marks, build.as_node(False)))
    shared = set(ordered([usual]))

    def is_inside(node: Node) -> bool:
        """Elementwise work on arrays is done again, so that the usual loops need not store it."""
        cheap = node.op in OPERATIONS or node.op in ("take", "broadcast")
        return node in affected or node.op == "constant" or (cheap and (node.size > 1 or node not in shared))

    reached = ordered([whole], lambda node: node.args if is_inside(node) else ())
    slots = {node: recurrence.placeholder(node.shape, node.kind) for node in reached if not is_inside(node)}
    (body,) = build.substitute([whole], slots)
    test = reduce(lambda a, b: a | b, (build.any_true(mark.args[0]) for mark in marks))
    return build.where(test, when(test, Block(body, tuple(slots.values())), list(slots)), usual)


def split_sums(roots: Sequence[Node]) -> list[Node]:
    nodes = ordered(roots)
    affected = depending(nodes, [node for node in nodes if node.op == "rarely"])
    if not affected:
        return list(roots)

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node in affected and node.op == "sum" and node.size == 1 and node.kind == "f":
            return _split(build.rebuild(node, args))
        return None

    return build.rewrite(roots, rule)
