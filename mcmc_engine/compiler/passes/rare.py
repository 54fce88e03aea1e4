"""Takes out of a sum the work that only rare parameters need, such as the series for a huge shape.

A formula marks a test as `rarely` true. A sum that depends on it becomes two: one in which the test is false, which
folds and runs as if the formula had no such case, and the whole sum, in a `when` that is skipped unless the test holds.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import pack, unpack
from mcmc_engine.compiler.graph.elementwise import is_elementwise, logical_or, rarely, where
from mcmc_engine.compiler.graph.evaluation import run_nodes
from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import BROADCAST, Opaque, as_node, finish, placeholder
from mcmc_engine.compiler.graph.node import Node, ReversePass, Share, depending, ordered
from mcmc_engine.compiler.graph.reductions import any_true, is_total
from mcmc_engine.compiler.graph.rewriting import rebuild, rewrite, substitute
from mcmc_engine.compiler.graph.uses import UNUSED, Exposure, Use
from mcmc_engine.compiler.passes.gradient import pull_back


class Branch(NamedTuple):
    """The attribute of a `when`, whose arguments are its test and then a value for each slot."""

    body: Node
    slots: tuple[Node, ...]


class When(Opaque):
    """The value of a branch if the test holds. Otherwise it is not computed, and the result is zeros."""

    is_costly = False  # What it holds is compiled without vectors.

    def __call__(self, test: Node, branch: Branch, operands: Sequence[Node]) -> Node:
        return finish(self, [test, *operands], branch.body.shape, "f", branch)

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        (test, *operands), (body, slots) = values, node.attr
        if not test:
            return np.zeros(node.shape)
        return run_nodes(ordered([body]), dict(zip(slots, operands, strict=True)))[body]

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        """The adjoints of the operands are the parts of one vector, in a `when` of the same test."""
        (test, *operands), (body, slots) = node.args, node.attr
        wanted = {operand: slot for operand, slot in zip(operands, slots, strict=True) if operand in chain.active}
        seed = placeholder(node.shape)
        pulled = pull_back(body, seed, list(wanted.values()), Use(Exposure.INFINITE))
        packed = when(test, Branch(pack(pulled), (*slots, seed)), [*operands, adjoint])
        return [Share(operand, part, UNUSED) for operand, part in zip(wanted, unpack(packed, wanted), strict=True)]


when = When("when")


def _split(whole: Node) -> Node | None:
    nodes = ordered([whole])
    marks = [node for node in nodes if node.primitive is rarely]
    affected = depending(nodes, marks)
    if not marks or any(node.primitive.is_costly for node in affected):  # They would be compiled twice.
        return None
    (usual,) = substitute([whole], dict.fromkeys(marks, as_node(False)))
    shared = set(ordered([usual]))

    def is_inside(node: Node) -> bool:
        """Elementwise work on arrays is done again, so that the usual loops need not store it."""
        cheap = is_elementwise(node) or node.primitive in (TAKE, BROADCAST)
        return node in affected or node.is_constant or (cheap and (node.size > 1 or node not in shared))

    reached = ordered([whole], lambda node: node.args if is_inside(node) else ())
    slots = {node: placeholder(node.shape, node.kind) for node in reached if not is_inside(node)}
    (body,) = substitute([whole], slots)
    test = reduce(logical_or, (any_true(mark.args[0]) for mark in marks))
    return where(test, when(test, Branch(body, tuple(slots.values())), list(slots)), usual)


def split_sums(roots: Sequence[Node]) -> list[Node]:
    nodes = ordered(roots)
    affected = depending(nodes, [node for node in nodes if node.primitive is rarely])
    if not affected:
        return list(roots)
    return rewrite(
        roots, lambda node, args: _split(rebuild(node, args)) if node in affected and is_total(node) else None
    )
