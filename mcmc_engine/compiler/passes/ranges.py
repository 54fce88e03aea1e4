"""Interval arithmetic on the graph, which tells the gradient where it need not guard against an infinite factor.

The bounds hold for typical parameters: not 0, and within twenty orders of magnitude of 1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.operations import OPERATIONS

TYPICAL = 1e20

_INCREASING = {"exp", "expm1", "expit", "softplus", "tanh", "arctan", "sinh", "arcsinh", "cbrt", "erf"}
_DOMAIN_STARTS = {"sqrt": 0.0, "log": 0.0, "log1p": -1.0}  # These increase too.
_SAME_VALUES = {"take", "broadcast", "max", "float", "detached"}


class Range(NamedTuple):
    """What is known of every element of a node."""

    low: float
    high: float
    least: float = 0.0  # The smallest magnitude. It is 0 where data, underflow or cancellation can give 0.
    poles: int = 0  # The size of the largest array below that is infinite when some parameter is, say, exactly 0.
    undefined: bool = False  # Whether it can be NaN.

    @property
    def most(self) -> float:
        return max(-self.low, self.high)

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


_UNKNOWN = Range(-math.inf, math.inf, undefined=True)


def _negated(x: Range) -> Range:
    return Range(-x.high, -x.low, x.least)


def _magnitude(x: Range) -> Range:
    return Range(max(x.low, -x.high, 0.0), x.most, x.least)


def _sum(a: Range, b: Range, can_cancel: bool) -> Range:
    low, high = a.low + b.low, a.high + b.high
    if min(a.low, b.low) >= 0 or max(a.high, b.high) <= 0:
        return Range(low, high, max(a.least, b.least))
    if can_cancel or low >= 0 or high <= 0:
        return Range(low, high)
    return Range(low, high, min(max(a.least, b.least), 1 / TYPICAL))


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0.0 for x in (a.low, a.high) for y in (b.low, b.high)]
    return Range(min(corners), max(corners), a.least * b.least)


def _reciprocal(x: Range, size: int) -> Range:
    most = 1 / x.least if x.least else math.inf
    least = 1 / x.most if x.most else math.inf
    return Range(least if x.low >= 0 else -most, most, least, 0 if x.excludes_zero else size)


def _increasing(op: str, x: Range, size: int) -> Range:
    start = _DOMAIN_STARTS.get(op, -math.inf)
    has_pole = op in ("log", "log1p") and x.low <= start
    lowest = x.least if op == "log" and has_pole else max(x.low, start)
    low, high, near_zero = OPERATIONS[op].in_numpy(np.array([lowest, x.high, x.least])).tolist()
    least = min(near_zero, 1 / TYPICAL) if op in ("sqrt", "cbrt") else 0.0
    return Range(low, high, least, size if has_pole else 0, x.low < start)


def _of_operation(node: Node, arguments: Sequence[Range]) -> Range:
    """The range of a node, without the poles and NaNs that it inherits."""
    op, a, b = node.op, arguments[0], arguments[-1]
    if op in _SAME_VALUES:
        return a
    if op == "negative":
        return _negated(a)
    if op == "absolute":
        return _magnitude(a)
    if op == "square":
        return _product(_magnitude(a), _magnitude(a))
    if op in ("add", "subtract"):
        # Two arrays can hold the same parameter in some element, as on the diagonal of `x[:, None] - x`.
        can_cancel = all(item.size > 1 and item.op != "constant" for item in node.args)
        return _sum(a, b if op == "add" else _negated(b), can_cancel)
    if op in ("multiply", "masked"):
        return _product(a, b)
    if op == "divide":
        inverse = _reciprocal(b, node.args[1].size)
        return _product(a, inverse)._replace(poles=inverse.poles)
    if op == "where":
        chosen = arguments[1]
        return Range(min(chosen.low, b.low), max(chosen.high, b.high), min(chosen.least, b.least))
    if op == "sum":
        terms = node.args[0].size // node.size
        return Range(terms * a.low, terms * a.high, a.least)
    if op == "scatter":
        most = sum(value.most * index.size for value, index in zip(arguments[::2], node.args[1::2], strict=True))
        return Range(-most, most)
    if op in ("sin", "cos"):
        return Range(-1.0, 1.0)
    if op in _INCREASING or op in _DOMAIN_STARTS:
        return _increasing(op, a, node.size)
    return _UNKNOWN


def _of_node(node: Node, arguments: Sequence[Range]) -> Range:
    if node.op == "constant":
        values = node.value.astype(float, copy=False)
        low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        return Range(low, high, float(np.abs(values).min(initial=1.0)))
    if node.kind != "f":
        return Range(0.0, 1.0) if node.kind == "b" else Range(-TYPICAL, TYPICAL)
    if node.op == "input":
        return Range(-TYPICAL, TYPICAL, 1 / TYPICAL)
    if not arguments:
        return _UNKNOWN
    own = _of_operation(node, arguments)
    poles = max(item.poles for item in (own, *arguments))
    undefined = own.undefined or any(item.undefined or item.most == math.inf for item in arguments)
    return Range(own.low, own.high, max(own.least, own.low, -own.high), poles, undefined)


class Ranges:
    """`ranges[node]` is worked out when first asked for."""

    def __init__(self) -> None:
        self._found: dict[Node, Range] = {}

    def _unvisited(self, node: Node) -> Sequence[Node]:
        return node.args if node.kind == "f" and node not in self._found else ()

    def __getitem__(self, root: Node) -> Range:
        with np.errstate(all="ignore"):
            for node in ordered([root], self._unvisited):
                if node not in self._found:
                    found = _of_node(node, [self._found[argument] for argument in self._unvisited(node)])
                    self._found[node] = _UNKNOWN if math.isnan(found.low) or math.isnan(found.high) else found
        return self._found[root]
