"""Evaluates a graph in NumPy, to check a trace before anything is compiled."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.compiler.graph.elementwise import is_elementwise
from mcmc_engine.compiler.graph.kinds import DTYPES
from mcmc_engine.compiler.graph.leaves import INPUT, STREAM
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import sum_along

Values = Mapping[Node, np.ndarray]

_LARGE, _SLICE, _VAST = 10**4, 10**5, 10**6  # Elements.


def _sum_by_slices(node: Node, values: Values) -> np.ndarray:
    (terms,) = node.args
    axis = int(np.argmax(terms.shape))
    length = max(_SLICE * terms.shape[axis] // terms.size, 1)
    result = np.zeros([1 if k in node.attr else own for k, own in enumerate(terms.shape)], DTYPES[node.kind])
    operands = np.broadcast_arrays(*(values[argument] for argument in terms.args))
    for start in range(0, terms.shape[axis], length):
        key = (slice(None),) * axis + (slice(start, start + length),)
        sliced = terms.primitive.evaluate(terms, [operand[key] for operand in operands])
        result[... if axis in node.attr else key] += sliced.sum(axis=node.attr, keepdims=True)
    return result.reshape(node.shape)


def _last_reads(
    nodes: Sequence[Node], kept: Collection[Node], summed_by_slices: Collection[Node]
) -> dict[Node, list[Node]]:
    """For each node, the large arrays that are not needed once it is computed."""
    last_reader: dict[Node, Node] = {}
    for node in nodes:
        for argument in node.args:
            read = argument.args if argument in summed_by_slices else [argument]
            last_reader |= {item: node for item in read if item.size >= _LARGE and item not in kept}
    spent: dict[Node, list[Node]] = defaultdict(list)
    for item, reader in last_reader.items():
        spent[reader].append(item)
    return spent


def run_nodes(
    nodes: Sequence[Node],
    given: Values,
    summed_by_slices: Collection[Node] = (),
    spent: Mapping[Node, Sequence[Node]] | None = None,
) -> Values:
    """The values of these ordered nodes, given those of the leaves that are not constants.

    `spent` names the values that are dropped after each node.
    """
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
        for item in spent.get(node, ()) if spent else ():
            del values[item]
    return values


def evaluate(roots: Sequence[Node], arguments: Arguments) -> list[np.ndarray]:
    nodes = ordered(roots)
    given = {node: np.asarray(arguments[node.attr]) for node in nodes if node.primitive is INPUT}
    given |= {node: arguments[node.attr].stream for node in nodes if node.primitive is STREAM}
    # The terms of a large product of matrices are summed as they are made, and never held all at once.
    vast = {node for node in nodes if node.size > _VAST and node.ndim > 1 and is_elementwise(node)}
    needed = {argument for node in nodes if node.primitive is not sum_along for argument in node.args}
    by_slices = vast - needed - set(roots)
    with np.errstate(all="ignore"):
        values = run_nodes(nodes, given, by_slices, _last_reads(nodes, set(roots), by_slices))
    return [np.asarray(values[root]) for root in roots]
