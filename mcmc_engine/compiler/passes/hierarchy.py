"""Recognises a centred hierarchy: effects that are squared and weighed by a scale that is itself a parameter."""

from collections.abc import Sequence

from mcmc_engine.compiler.graph.node import Node, ordered

_LINEAR = {"add", "subtract", "negative", "broadcast", "take", "scatter"}
_SIZES = {"square", "absolute"}


def _values(node: Node) -> Sequence[Node]:
    """The arguments that a node's values come from, as opposed to indices and tests."""
    if node.op == "scatter":
        return node.args[::2]
    return node.args[:1] if node.op == "take" else node.args[1:] if node.op == "where" else node.args


def _varying_values(node: Node) -> list[Node]:
    return [item for item in _values(node) if item.op != "constant"]


def has_hierarchy(roots: Sequence[Node]) -> bool:
    """Look for `(effect / scale)**2` or `effect**2 * precision`, in a graph that has not been folded."""
    parameters: dict[Node, set[str]] = {}
    effects: set[Node] = set()  # Sums of parameters, perhaps times data, with no observation among the terms.
    squares: set[Node] = set()  # Their squares or sizes, and sums and multiples of those.
    scores: set[Node] = set()  # Effects over a scale.
    for node in ordered(roots):
        operands = _varying_values(node)
        parameters[node] = {node.attr} if node.op == "input" else set().union(*(parameters[item] for item in operands))
        if node.op == "input":
            effects.add(node)
        elif not operands:
            continue
        elif node.op in _SIZES:
            if operands[0] in scores:
                return True
            if operands[0] in effects:
                squares.add(node)
        elif node.op in ("multiply", "divide") and len(operands) == 2:
            left, right = operands
            if parameters[left].isdisjoint(parameters[right]):
                if left in squares or (node.op == "multiply" and right in squares):
                    return True
                if node.op == "divide" and left in effects:
                    scores.add(node)
        elif node.op in _LINEAR or node.op in ("sum", "multiply", "divide", "where"):
            observed = node.op in ("add", "subtract") and len(operands) == 1
            reciprocal = node.op == "divide" and node.args[0].op == "constant"
            for kind in (effects, squares, scores):
                if not observed and not reciprocal and kind.issuperset(operands):
                    kind.add(node)
    return False
