"""The range of each node's values, for typical parameters."""

import math
from collections.abc import Sequence

import numpy as np

from mcmc_engine import large
from mcmc_engine.compiler.graph.leaves import INPUT
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.ranges import TYPICAL, UNBOUNDED, Range


def _range_of_values(array: np.ndarray) -> Range:
    low, high, least = np.inf, -np.inf, 1.0
    for piece in large.pieces(array):
        values = piece.astype(float, copy=False)
        low, high, least = values.min(initial=low), values.max(initial=high), np.abs(values).min(initial=least)
    return Range(float(low), float(high), float(least))


def _range_of(node: Node, arguments: Sequence[Range]) -> Range:
    if node.is_constant:
        return _range_of_values(node.value)
    if node.kind != "f":
        return Range(0.0, 1.0) if node.kind == "b" else Range(-TYPICAL, TYPICAL)
    if node.primitive is INPUT:
        return Range(-TYPICAL, TYPICAL, 1 / TYPICAL)
    if not arguments:
        return UNBOUNDED
    own = node.primitive.bounds(node, arguments)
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
                    found = _range_of(node, [self._found[argument] for argument in self._unvisited(node)])
                    self._found[node] = UNBOUNDED if math.isnan(found.low) or math.isnan(found.high) else found
        return self._found[root]
