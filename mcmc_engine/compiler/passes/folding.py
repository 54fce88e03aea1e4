"""Exact algebra on sums over fixed data, done before differentiation so that the gradient gains as well."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.operations import OPERATIONS
from mcmc_engine.compiler.passes import rare, rows, squares

LONG_RUN = 8  # Rows of one group, on average, from which contiguous sums beat scattered additions.
_FEWEST_ROWS = 32
_MOST_TERMS = 256
_ARITHMETIC = {"add", "subtract", "multiply", "divide", "negative", "square", "absolute", "where"}
_ARITHMETIC |= {"broadcast", "take", "scatter", "sum", "max"}


def compared(roots: Sequence[Node]) -> set[Node]:
    """The arithmetic whose last bit can flip a comparison, as in `k / 10 <= 0.3`. It must round as NumPy does.

    A draw compares its parameters with their limits.
    """

    def decisive(node: Node) -> bool:
        if node.op in OPERATIONS and OPERATIONS[node.op].typing == "compare":
            a, b = node.args
            return a is not b and not any(side.op == "constant" and np.isinf(side.value).all() for side in (a, b))
        return node.op in ("floor", "rint", "int", "fmod", "draw")

    tested = [argument for node in ordered(roots) if decisive(node) for argument in node.args]
    return set(ordered(tested, lambda node: node.args if node.op in _ARITHMETIC else ()))


def _is_exact(node: Node) -> bool:
    return node.size == 1 or node.op in ("constant", "input", "take")


def _terms(root: Node) -> Iterator[tuple[Node, Node]]:
    """Pairs of a scalar and an array, such that the sum of `root` is that of each scalar times its array's sum."""
    one = build.as_node(1.0)
    pending, count = [(one, one, root, root.size)], 0
    while pending:
        scale, weight, node, size = pending.pop()
        node, count = build.core(node), count + 1
        op = node.op if node.size > 1 and count < _MOST_TERMS else None
        a, b = (node.args[0], node.args[-1]) if node.args else (node, node)
        if op == "multiply" and (b.size == 1 or (b.op == "constant" and a.size > 1)):
            a, b = b, a
        if op == "negative":
            pending.append((-scale, weight, a, size))
        # In `y - mu` a large offset cancels exactly, row by row. It would not in the difference of two sums.
        elif op in ("add", "subtract") and not (_is_exact(a) and _is_exact(b)):
            pending += [(scale if op == "add" else -scale, weight, b, size), (scale, weight, a, size)]
        elif op == "multiply" and a.size == 1 and (a.op != "constant" or np.isfinite(a.value).all()):
            pending.append((scale * build.take(a, 0), weight, b, size))
        elif op == "multiply" and a.op == "constant" and np.isfinite(a.value).all():
            pending.append((scale, weight * a, b, size))
        else:
            term = build.core(weight * node)
            yield scale * (size // term.size), term


def _sum(term: Node) -> Node:
    if term.size == 1 or term.op == "constant":
        return build.total(term)
    if term.ndim == 1 and (folded := squares.fold(term)):
        return folded
    length = term.shape[0]
    if length < _FEWEST_ROWS or not (keys := rows.keys([term])):
        return build.total(term)
    indices, data = keys
    if groups := rows.group([*indices, *data], length, length // 2):
        counts = np.bincount(groups.labels).astype(float).reshape(-1, *(1,) * (term.ndim - 1))
        return build.total(counts * rows.pick(term, groups.first))
    for index in indices:
        if index.ndim == 1 and len(np.unique(index)) * LONG_RUN <= length:
            return build.total(rows.pick(term, np.argsort(index, kind="stable")))
    return build.total(term)


def _unlogged(node: Node, depth: int = 4) -> Node | None:
    """`log(node)` without the log, if the node is an exponential, perhaps scaled by data or behind guards."""
    if node.op == "exp":
        return node.args[0]
    if node.op in ("where", "multiply") and depth:
        *test, a, b = node.args
        for fixed, other in ((a, b), (b, a)):
            usable = fixed.op == "constant" and ((fixed.value > 0) & (fixed.value < np.inf)).all()
            if usable and (inner := _unlogged(other, depth - 1)):
                logs = (build.apply("log", fixed), inner)[:: 1 if fixed is a else -1]
                return build.where(*test, *logs) if test else logs[0] + logs[1]
    return None


def fold(roots: Sequence[Node]) -> list[Node]:
    roots = rare.split_sums(roots)
    exact = compared(roots)

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.op == "divide" and node not in exact:
            divisor = build.core(args[1])
            if divisor.op == "constant" and node.size > 1:
                size = np.abs(divisor.value)
                return args[0] * (1 / divisor) if ((size > 1e-300) & (size < 1e300)).all() else None
            return args[0] * (1 / divisor) if divisor.size < node.size else None
        if node.op == "log" and node not in exact:
            return _unlogged(args[0])
        if node.op == "sum" and node.size == 1 and node.kind == "f":
            return build.add_up(scale * _sum(term) for scale, term in _terms(args[0]))
        if node.op == "sum" and (product := squares.matrix_and_vector(build.rebuild(node, args))):
            return build.reshape(squares.times_vector(*product), node.shape)
        return None

    with np.errstate(all="ignore"):
        return build.rewrite(roots, rule)
