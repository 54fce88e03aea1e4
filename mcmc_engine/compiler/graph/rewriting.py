"""Builds a graph again, with some of its nodes replaced."""

from collections.abc import Callable, Mapping, Sequence

from mcmc_engine.compiler.graph.leaves import broadcast
from mcmc_engine.compiler.graph.node import Node, ordered


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments of the same shapes."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    return node.primitive.rebuild(node, args)


def rewrite(roots: Sequence[Node], rule: Callable[[Node, list[Node]], Node | None]) -> list[Node]:
    """Rebuild a graph from the leaves up. `rule(node, new arguments)` may give a node to stand for `node`."""
    new: dict[Node, Node] = {}
    for node in ordered(roots):
        args = [new[argument] for argument in node.args]
        new[node] = broadcast(rule(node, args) or rebuild(node, args), node.shape)
    return [new[root] for root in roots]


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    return rewrite(roots, lambda node, _: replacements.get(node))
