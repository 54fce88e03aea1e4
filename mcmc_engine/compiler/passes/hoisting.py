"""Parts a graph that is run many times into the work that changes each time, and the work that need be done once."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import BROADCAST, INPUT
from mcmc_engine.compiler.graph.node import Node, depending, make, ordered
from mcmc_engine.compiler.graph.rewriting import substitute


def _is_free(node: Node) -> bool:
    """Whether it costs no more to compute than to read."""
    if node.primitive in (TAKE, BROADCAST):
        return all(map(_is_free, node.args))
    return node.is_constant or node.primitive is INPUT


class Hoisted(NamedTuple):
    invariants: list[Node]  # The work that is done once,
    held: list[Node]  # the inputs that stand for its results,
    roots: list[Node]  # and the graph that reads those.


def hoisted(roots: Sequence[Node], changing: Collection[Node]) -> Hoisted:
    """Set apart the nodes that do not depend on these inputs, and that are roots or are read by one that does."""
    nodes = ordered(roots)
    varying = depending(nodes, changing)
    read = [*(argument for node in nodes if node in varying for argument in node.args), *(roots if changing else ())]
    cores = (node.args[0] if node.primitive is BROADCAST else node for node in read if node not in varying)
    invariants = [node for node in dict.fromkeys(cores) if not _is_free(node)]
    # None of the user's names has a slash.
    held = [make(INPUT, (), node.shape, node.kind, f"held/{k}") for k, node in enumerate(invariants)]
    return Hoisted(invariants, held, substitute(roots, dict(zip(invariants, held, strict=True))))
