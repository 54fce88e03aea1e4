"""Evaluates a graph in NumPy: for work on data alone, and to check a trace before anything is compiled."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_engine.compiler.graph.node import DTYPES, REDUCTIONS, Node, ordered
from mcmc_engine.compiler.graph.operations import OPERATIONS
from mcmc_engine.distributions import rng_calls, vectors

_VAST = 10**6
_KERNELS: dict[str, Any] = {
    "cholesky": vectors.cholesky,
    "solve_lower": vectors.solve_lower,
    "solve": np.linalg.solve,
    "slogdet": lambda a: np.stack(np.linalg.slogdet(a), axis=-1),
    "sum_log": lambda x: np.log(x).sum(),
}


def compute(node: Node, values: Sequence[Any]) -> Any:
    """One node's values, from those of its arguments."""
    if node.op in OPERATIONS:
        return OPERATIONS[node.op].in_numpy(*values)
    if node.op == "constant":
        return node.value
    if node.op == "broadcast":
        return np.broadcast_to(values[0], node.shape)
    if node.op == "take":
        return values[0].take(values[1])
    if node.op in REDUCTIONS:
        return getattr(np, node.op)(values[0], axis=node.attr).reshape(node.shape)
    if node.op == "scatter":
        out = np.zeros(node.size, DTYPES[node.kind])
        for value, index in zip(values[::2], values[1::2], strict=True):
            np.add.at(out, index, np.broadcast_to(value, index.shape))
        return out.reshape(node.shape)
    if node.op == "scan":
        return _scan(node, values)
    if node.op == "when":
        body, slots = node.attr
        given = dict(zip(slots, values[1:], strict=True))
        return _run(ordered([body]), given)[body] if values[0] else np.zeros(node.shape)
    if node.op == "draw":
        return _draw(node, values[0], [np.asarray(value)[()] for value in values[3:]])
    try:
        return _KERNELS[node.op](*values)
    except np.linalg.LinAlgError:
        return np.full(node.shape, np.nan)


def _draw(node: Node, stream: Any, parameters: Sequence[Any]) -> np.ndarray:
    kernel, variates = node.attr
    if variates is None:
        return np.asarray(rng_calls.each(kernel, node.shape or None, stream, *parameters))
    return rng_calls.stacked(kernel, variates, stream, *parameters).reshape(node.shape)


def _scan(node: Node, values: Sequence[Any]) -> np.ndarray:
    loop, steps = node.attr, node.shape[1] - 1
    nodes, states = ordered([loop.body]), np.empty(node.shape)
    given = dict(zip(loop.slots, values, strict=True))
    states[:, steps if loop.reverse else 0] = values[0]
    for t in reversed(range(steps)) if loop.reverse else range(steps):
        given.update({loop.slots[k]: values[k][..., t] for k in range(1, 1 + loop.sequences)})
        given[loop.slots[0]] = states[:, t + (not loop.reverse)] = _run(nodes, given)[loop.body]
    return states


def _sum_by_slices(node: Node, values: Mapping[Node, Any]) -> np.ndarray:
    terms = node.args[0]
    out: np.ndarray = np.zeros(node.shape, DTYPES[node.kind])
    operands = np.broadcast_arrays(*(values[argument] for argument in terms.args))
    for k in range(terms.shape[node.attr[0]]):
        where = (slice(None),) * node.attr[0] + (slice(k, k + 1),)
        out += compute(node, [compute(terms, [operand[where] for operand in operands])])
    return out


def _run(nodes: Sequence[Node], given: Mapping[Node, Any], skipped: Collection[Node] = ()) -> dict[Node, Any]:
    values = dict(given)
    for node in nodes:
        if skipped and node.op == "sum" and node.args[0] in skipped:
            values[node] = _sum_by_slices(node, values)
        elif node not in values and node not in skipped:
            values[node] = compute(node, [values[argument] for argument in node.args])
    return values


def evaluate(roots: Sequence[Node], arguments: Mapping[str, Any]) -> list[np.ndarray]:
    nodes = ordered(roots)
    given = {node: np.asarray(arguments[node.attr]) for node in nodes if node.op == "input"}
    given |= {node: arguments[node.attr].stream for node in nodes if node.op == "stream"}
    # The n**3 terms of a product of matrices are summed as they are made, and never held all at once.
    vast = {node for node in nodes if node.op in OPERATIONS and node.size > _VAST and node.ndim > 2}
    needed = {argument for node in nodes if node.op != "sum" for argument in node.args}
    with np.errstate(all="ignore"):
        values = _run(nodes, given, vast - needed - set(roots))
    return [np.asarray(values[root]) for root in roots]
