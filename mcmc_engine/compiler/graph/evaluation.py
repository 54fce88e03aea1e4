"""Evaluates a graph in NumPy, to check a trace before anything is compiled."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.compiler.graph.elementwise import is_elementwise
from mcmc_engine.compiler.graph.kinds import DTYPES
from mcmc_engine.compiler.graph.leaves import INPUT, STREAM
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import sum_along

Values = Mapping[Node, np.ndarray]

_VAST = 10**6


def _sum_by_slices(node: Node, values: Values) -> np.ndarray:
    (terms,), axis = node.args, node.attr[0]
    result: np.ndarray = np.zeros(node.shape, DTYPES[node.kind])
    operands = np.broadcast_arrays(*(values[argument] for argument in terms.args))
    for k in range(terms.shape[axis]):
        key = (slice(None),) * axis + (slice(k, k + 1),)
        sliced = terms.primitive.evaluate(terms, [operand[key] for operand in operands])
        result += sum_along.evaluate(node, [sliced])
    return result


def run_nodes(nodes: Sequence[Node], given: Values, summed_by_slices: Collection[Node] = ()) -> Values:
    """The values of these ordered nodes, given those of the leaves that are not constants."""
    values = dict(given)
    for node in nodes:
        if node in values or node in summed_by_slices:
            continue
        if node.is_constant:
            values[node] = node.value
        elif node.primitive is sum_along and node.args[0] in summed_by_slices:
            values[node] = _sum_by_slices(node, values)
        else:
            values[node] = node.primitive.evaluate(node, [values[argument] for argument in node.args])
    return values


def evaluate(roots: Sequence[Node], arguments: Arguments) -> list[np.ndarray]:
    nodes = ordered(roots)
    given = {node: np.asarray(arguments[node.attr]) for node in nodes if node.primitive is INPUT}
    given |= {node: arguments[node.attr].stream for node in nodes if node.primitive is STREAM}
    # The n**3 terms of a product of matrices are summed as they are made, and never held all at once.
    vast = {node for node in nodes if node.size > _VAST and node.ndim > 2 and is_elementwise(node)}
    needed = {argument for node in nodes if node.primitive is not sum_along for argument in node.args}
    with np.errstate(all="ignore"):
        values = run_nodes(nodes, given, vast - needed - set(roots))
    return [np.asarray(values[root]) for root in roots]
