"""Parts a graph that is run many times into the work that changes each time, and the work that need be done once."""

from collections.abc import Collection, Sequence

from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import BROADCAST, INPUT
from mcmc_engine.compiler.graph.node import Node, depending, ordered


def _is_free(node: Node) -> bool:
    """Whether it costs no more to compute than to read."""
    if node.primitive in (TAKE, BROADCAST):
        return all(map(_is_free, node.args))
    return node.is_constant or node.primitive is INPUT


def invariants(roots: Sequence[Node], changing: Collection[Node]) -> list[Node]:
    """The nodes that do not depend on these inputs, and that are read by one that does."""
    nodes = ordered(roots)
    varying = depending(nodes, changing)
    read = (argument for node in nodes if node in varying for argument in node.args if argument not in varying)
    cores = (node.args[0] if node.primitive is BROADCAST else node for node in read)
    return [node for node in dict.fromkeys(cores) if not _is_free(node)]
