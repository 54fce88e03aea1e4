"""Bounds on a graph's values that surely hold, given bounds on its inputs.

Rounding never reverses the order of two numbers, so ends that are computed in floats bound values that are.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph import elementwise, maths
from mcmc_engine.compiler.graph.assembly import SCATTER, pieces_of
from mcmc_engine.compiler.graph.densities import is_density
from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import BROADCAST, INPUT, as_node
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.rewriting import rebuild, rewrite


class Interval(NamedTuple):
    """It holds every element of a node that is not NaN. Both ends are included, and truth values count as 0 and 1."""

    low: float
    high: float

    def is_within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high


_ANY, _EITHER, _TRUE, _FALSE = Interval(-math.inf, math.inf), Interval(0, 1), Interval(1, 1), Interval(0, 0)
_LARGEST_EXACT = 2.0**53  # Beyond it, integers may wrap round.

# The extremes of these lie at the ends of their arguments' intervals.
_MONOTONE = {
    *(elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.masked),
    *(elementwise.negative, elementwise.to_float),
    *(elementwise.less, elementwise.less_equal, elementwise.rarely, elementwise.detached),
    *(elementwise.logical_and, elementwise.logical_or, elementwise.logical_not),
    *(maths.floor, maths.sqrt),
}
# Compiled code rounds these in its own way, so only their whole range is sure.
_RANGES = {maths.exp: Interval(0, math.inf), maths.expit: _EITHER, maths.softplus: Interval(0, math.inf)}


def _spanning(values: np.ndarray) -> Interval:
    return _ANY if np.isnan(values).any() or not values.size else Interval(float(values.min()), float(values.max()))


def _at_ends(node: Node, arguments: Sequence[Interval]) -> Interval:
    return _spanning(np.asarray(node.primitive.evaluate(node, np.meshgrid(*np.array(arguments, float)))))


def _of_equality(a: Interval, b: Interval) -> Interval:
    if a.high < b.low or b.high < a.low:
        return _FALSE
    return _TRUE if a.low == a.high == b.low == b.high else _EITHER


def _of_sum(node: Node, arguments: Sequence[Interval]) -> Interval:
    """With room for rounding, in whatever order the terms are added."""
    if node.primitive is sum_along:
        (low, high), count = arguments[0], node.args[0].size // node.size
    elif all(index.is_constant for _, index in pieces_of(node.args)):
        places = np.concatenate([index.value.ravel() for _, index in pieces_of(node.args)])
        (low, high), count = _spanning(np.array([_FALSE, *arguments[::2]])), int(np.bincount(places).max())
    else:
        return _ANY
    factor = count * (1 + 1e-6) if node.kind == "f" and count > 1 else count
    return Interval(min(low, factor * low), max(high, factor * high))


def _of_operation(node: Node, arguments: Sequence[Interval]) -> Interval:
    primitive = node.primitive
    if primitive in (TAKE, BROADCAST) or is_density(node):
        return arguments[0]
    if primitive in _MONOTONE or (primitive is elementwise.divide and arguments[1].low > 0):
        return _at_ends(node, arguments)
    if primitive in (elementwise.square, elementwise.absolute):
        ends = _at_ends(node, arguments)
        return ends._replace(low=0.0) if arguments[0].low < 0 < arguments[0].high else ends
    if primitive is elementwise.to_integer and arguments[0].is_within(-_LARGEST_EXACT, _LARGEST_EXACT):
        return _spanning(np.trunc(arguments[0]))
    if primitive is elementwise.where:
        return _spanning(np.array(arguments[1:]))
    if primitive is elementwise.equal:
        return _of_equality(*arguments)
    if primitive is elementwise.not_equal:
        is_equal = _of_equality(*arguments)
        return Interval(1 - is_equal.high, 1 - is_equal.low)
    if primitive is sum_along or primitive is SCATTER:
        return _of_sum(node, arguments)
    return _RANGES.get(primitive, _ANY)  # type: ignore[call-overload]


class Intervals:
    """Those of any nodes, from those of some inputs by name."""

    def __init__(self, of_inputs: Mapping[str, Interval]) -> None:
        self._of_inputs, self._found = of_inputs, dict[Node, Interval]()
        self._may_be_nan: set[Node] = set()

    def __getitem__(self, root: Node) -> Interval:
        with np.errstate(all="ignore"):
            for node in ordered([root], lambda node: () if node in self._found else node.args):
                if node not in self._found:
                    self._found[node] = self._work_out(node)
        return self._found[root]

    def is_binary(self, node: Node) -> bool:
        """Whether each element is 0 or 1."""
        if node.is_constant:
            return bool(np.isin(node.value, (0, 1)).all())
        return self[node].is_within(0, 1) and self._is_whole(node)

    def decided(self, roots: Sequence[Node]) -> list[Node]:
        """The graph without the tests that always come out the same way."""

        def rule(node: Node, args: list[Node]) -> Node:
            new = rebuild(node, args)
            if new.primitive is maths.floor and self._is_whole(new.args[0]):
                return new.args[0]
            if new.primitive is elementwise.less and new.args[0] is new.args[1]:
                return as_node(False)
            return as_node(self[new] == _TRUE) if new.kind == "b" and self[new] in (_TRUE, _FALSE) else new

        return rewrite(roots, rule)

    def _is_whole(self, node: Node) -> bool:
        if node.kind != "f":
            return True
        if node.is_constant:
            return bool((np.floor(node.value) == node.value).all())
        if node.primitive in (elementwise.add, elementwise.subtract, elementwise.multiply):
            return all(map(self._is_whole, node.args))
        return node.primitive in (TAKE, BROADCAST, elementwise.to_float) and self._is_whole(node.args[0])

    def _work_out(self, node: Node) -> Interval:
        if node.is_constant:
            found = _spanning(node.value)
        elif node.primitive is INPUT:
            found = self._of_inputs.get(node.attr, _ANY)
        else:
            found = _of_operation(node, [self._found[argument] for argument in node.args])
        has_nan = not self._may_be_nan.isdisjoint(node.args)
        if node.kind == "f":
            if has_nan or found == _ANY:
                self._may_be_nan.add(node)
            return found
        if node.kind == "i":
            is_sure = found.is_within(-_LARGEST_EXACT, _LARGEST_EXACT) and not has_nan  # A NaN may become any integer.
            return found if is_sure else _ANY
        # A NaN makes every comparison false, but for `!=`.
        with_nan = _TRUE if node.primitive is elementwise.not_equal else _FALSE
        return found if found.is_within(0, 1) and (not has_nan or found == with_nan) else _EITHER
