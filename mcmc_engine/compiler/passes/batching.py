"""Turns work on one case into work on many, which lie along a new last axis."""

from collections.abc import Mapping, Sequence

from mcmc_engine.compiler.graph.indexing import TAKE, reshape
from mcmc_engine.compiler.graph.leaves import broadcast
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.updates import read


class Unbatchable(Exception):
    """Work that can only be done one case at a time."""


def _for_every_case(node: Node) -> Node:
    return reshape(node, (*node.shape, 1)) if node.ndim else node


def batched(roots: Sequence[Node], cases: Mapping[Node, Node], length: int) -> list[Node]:
    """The roots in every case, given the values that some placeholders take in every case."""
    new = dict(cases)
    for node in ordered(roots):
        if node in new or not any(argument in new for argument in node.args):
            continue
        if node.primitive is TAKE and node.args[0] not in new:  # The array stays as it is, however large.
            new[node] = broadcast(read(node.args[0], new[node.args[1]]), (*node.shape, length))
        else:
            args = [new.get(argument) or _for_every_case(argument) for argument in node.args]
            new[node] = broadcast(node.primitive.batch(node, args, length), (*node.shape, length))
    return [new.get(root) or broadcast(_for_every_case(root), (*root.shape, length)) for root in roots]
