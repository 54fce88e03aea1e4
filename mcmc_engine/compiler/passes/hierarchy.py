"""Recognises a centred hierarchy: effects that are squared and weighed by a scale that is itself a parameter."""

from collections.abc import Sequence

from mcmc_engine.compiler.graph.assembly import SCATTER, pieces_of
from mcmc_engine.compiler.graph.elementwise import absolute, add, divide, multiply, negative, square, subtract, where
from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import BROADCAST, INPUT
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import sum_along

_LINEAR = {add, subtract, negative, BROADCAST, TAKE, SCATTER}
_SIZES = {square, absolute}


def _values(node: Node) -> Sequence[Node]:
    """The arguments that a node's values come from, as opposed to indices and tests."""
    if node.primitive is SCATTER:
        return [value for value, _ in pieces_of(node.args)]
    if node.primitive is TAKE:
        return node.args[:1]
    return node.args[1:] if node.primitive is where else node.args


def _varying_values(node: Node) -> list[Node]:
    return [item for item in _values(node) if not item.is_constant]


def has_hierarchy(roots: Sequence[Node]) -> bool:
    """Look for `(effect / scale)**2` or `effect**2 * precision`, in a graph that has not been folded."""
    parameters: dict[Node, set[str]] = {}
    effects: set[Node] = set()  # Sums of parameters, perhaps times data, with no observation among the terms.
    squares: set[Node] = set()  # Their squares or sizes, and sums and multiples of those.
    standardised: set[Node] = set()  # Effects over a scale.
    for node in ordered(roots):
        operands = _varying_values(node)
        parameters[node] = (
            {node.attr} if node.primitive is INPUT else set().union(*(parameters[item] for item in operands))
        )
        if node.primitive is INPUT:
            effects.add(node)
        elif not operands:
            continue
        elif node.primitive in _SIZES:
            if operands[0] in standardised:
                return True
            if operands[0] in effects:
                squares.add(node)
        elif node.primitive in (multiply, divide) and len(operands) == 2:
            left, right = operands
            if parameters[left].isdisjoint(parameters[right]):
                if left in squares or (node.primitive is multiply and right in squares):
                    return True
                if node.primitive is divide and left in effects:
                    standardised.add(node)
        elif node.primitive in _LINEAR or node.primitive in (sum_along, multiply, divide, where):
            observed = node.primitive in (add, subtract) and len(operands) == 1
            reciprocal = node.primitive is divide and node.args[0].is_constant
            for kind in (effects, squares, standardised):
                if not observed and not reciprocal and kind.issuperset(operands):
                    kind.add(node)
    return False
