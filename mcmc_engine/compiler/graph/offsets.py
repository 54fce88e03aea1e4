"""Indices that are a fixed pattern at an offset that varies, as those of `x[t]` and `x[t - 3 : t]` are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.elementwise import add, multiply, negative, subtract
from mcmc_engine.compiler.graph.indexing import is_fixed_take, take
from mcmc_engine.compiler.graph.leaves import BROADCAST, as_node, known, stored
from mcmc_engine.compiler.graph.node import Node, Primitive, make

_DEEPEST = 12


class Pattern(NamedTuple):
    """An array of integers as `places` plus an offset, which is the sum of each scalar in `terms` times its factor."""

    terms: dict[Node, int]
    places: np.ndarray

    @property
    def offset(self) -> Node:
        return sum((node * factor for node, factor in self.terms.items()), as_node(0))

    @property
    def is_distinct(self) -> bool:
        return len(np.unique(self.places)) == self.places.size

    def times(self, factor: int) -> "Pattern":
        return Pattern({node: own * factor for node, own in self.terms.items() if factor}, self.places * factor)

    def plus(self, other: "Pattern") -> "Pattern":
        terms = self.terms | {node: self.terms.get(node, 0) + factor for node, factor in other.terms.items()}
        return Pattern({node: factor for node, factor in terms.items() if factor}, np.add(self.places, other.places))


def pattern_of(node: Node, depth: int = _DEEPEST) -> Pattern | None:
    """None if the elements of this array of integers are not seen to move together."""
    if (values := known(node)) is not None:
        return Pattern({}, values)
    found = _through_arithmetic(node, depth - 1) if depth else None
    if found:
        return found._replace(places=np.broadcast_to(found.places, node.shape))
    return Pattern({take(node, 0): 1}, np.zeros(node.shape, int)) if node.size == 1 else None


def _through_arithmetic(node: Node, depth: int) -> Pattern | None:
    primitive = node.primitive
    if is_fixed_take(node):
        source = pattern_of(node.args[0], depth)
        return source and source._replace(places=np.asarray(source.places.take(node.args[1].value)))
    if primitive not in (BROADCAST, negative, add, subtract, multiply):
        return None
    first, last = (pattern_of(argument, depth) for argument in (node.args[0], node.args[-1]))
    if not first or not last:
        return None
    if primitive is multiply:
        for factor, other in ((first, last), (last, first)):
            if not factor.terms and factor.places.size == 1:
                return other.times(factor.places.item())
        return None
    if primitive in (add, subtract):
        return first.plus(last if primitive is add else last.times(-1))
    return first if primitive is BROADCAST else first.times(-1)


def is_distinct(index: Node) -> bool:
    """Whether it surely names no place twice."""
    pattern = pattern_of(index)
    return pattern is not None and pattern.is_distinct


class Shifted(Primitive):
    """An index that is a scalar plus a constant. Only the back end sees it, and never holds it in memory."""

    def __call__(self, index: Node) -> Node:
        """The index in this form, if it has it."""
        pattern = pattern_of(index) if index.size > 1 else None
        if not pattern or not pattern.terms:
            return index
        return make(self, [pattern.offset, stored(pattern.places)], index.shape, "i")

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return values[0] + values[1]


shifted = Shifted("shifted")
