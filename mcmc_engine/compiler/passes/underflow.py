"""Recognises the log of a sum of exponentials that can underflow, as in a mixture that is written by hand.

Below 1e-308 the reciprocal of such a sum overflows, though its product with each term's derivative is of ordinary
size. So the gradient carries a scaled adjoint from the log down to the exponentials.
"""

from mcmc_engine.compiler.graph.elementwise import add, detached, divide, multiply, negative, subtract, where
from mcmc_engine.compiler.graph.indexing import is_reshape
from mcmc_engine.compiler.graph.leaves import BROADCAST, core
from mcmc_engine.compiler.graph.maths import exp, expit
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.special import erfc

_VANISHING = (exp, erfc, expit)
_DEEPEST = 10


def _terms(node: Node) -> tuple[Node, ...]:
    """The arguments in which the node is linear."""
    if node.primitive in (add, subtract, multiply, negative, sum_along, BROADCAST):
        return node.args
    if node.primitive is divide or is_reshape(node):
        return node.args[:1]
    return node.args[1:] if node.primitive is where else ()


def _is_shifted(node: Node) -> bool:
    """Whether this is a term of `logsumexp`, of which the largest is 1."""
    return any(core(operand).primitive is detached for operand in node.args[0].args)


def _ways_down(node: Node, size: int, depth: int) -> list[Node]:
    """Each node on the way to an exponential of at least this size, as often as it is passed."""
    if node.size < size or not depth:
        return []
    if node.primitive in _VANISHING:
        return [] if _is_shifted(node) else [node]
    below = [item for term in _terms(node) for item in _ways_down(term, size, depth - 1)]
    return [node, *below] if below else []


def nodes_above_underflow(node: Node) -> set[Node]:
    """The exponentials of which this node is a short combination, and the nodes on the way to them."""
    passed = _ways_down(node, node.size, _DEEPEST)
    # A node that is passed twice suggests a recurrence, whose every step would be differentiated again and again.
    return set(passed) if len(set(passed)) == len(passed) else set()


def magnifier(node: Node) -> Node:
    """A power of 2 for each element, after which its reciprocal is finite unless it is 0."""
    return where(abs(node) < 1e-290, 2.0**128, 1.0)
