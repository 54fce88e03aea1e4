"""Splits a total into the parts in which it is linear, as far as some inputs are concerned.

`-0.5 * tau * np.sum((y - x) ** 2) + 3 * np.log(x)` has two parts in `x`: the squares, with the weight `-0.5 * tau`, and
the log, with the weight 3. No weight depends on those inputs, and neither does the remainder.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from mcmc_engine.compiler.graph.assembly import SCATTER, pieces_of
from mcmc_engine.compiler.graph.elementwise import (
    add,
    add_up,
    cast,
    divide,
    less,
    logical_and,
    logical_not,
    logical_or,
    masked,
    multiply,
    negative,
    subtract,
    to_float,
    where,
)
from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import BROADCAST, as_node, broadcast, core, is_number, known, placeholder
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import is_total, sum_along, total
from mcmc_engine.compiler.graph.rewriting import rebuild, substitute
from mcmc_engine.compiler.graph.uses import Exposure, Use
from mcmc_engine.compiler.passes.gradient import pull_back, split_guard

_MOST_SUMMANDS = 1000


class Readers:
    """The nodes that depend on some sources. It also answers for nodes that are made later."""

    def __init__(self, sources: Collection[Node]) -> None:
        self._known = dict.fromkeys(sources, True)

    def __contains__(self, root: Node) -> bool:
        for node in ordered([root], lambda node: () if node in self._known else node.args):
            if node not in self._known:
                self._known[node] = any(self._known[argument] for argument in node.args)
        return self._known[root]


class Part(NamedTuple):
    """It adds the sum of `weight * value` to the total. A weight of 0 beats any value."""

    value: Node
    weight: Node  # Of the same shape.

    def rows(self) -> Node:
        weights = known(self.weight)
        if weights is None:
            return masked(self.weight, self.value)
        product = self.weight * self.value
        return product if weights.all() else where(weights != 0, product, 0.0)


class LinearParts(NamedTuple):
    parts: list[Part]
    remainder: Node


Opening = Callable[[Node], Node | None]  # May give another form of a node, in which to look for parts.


def _penalties(test: Node) -> Node:
    """-inf if the test holds anywhere. Each element of `np.any` becomes a row."""
    test = core(test)
    inner = test.args[0] if test.primitive is logical_not else None
    if test.primitive is logical_or:
        return _penalties(test.args[0]) + _penalties(test.args[1])
    if inner and inner.primitive is logical_and:
        return _penalties(~inner.args[0]) + _penalties(~inner.args[1])
    if test.primitive is less and is_number(test.args[0], 0) and is_total(test.args[1]):
        counted = test.args[1].args[0]
        if counted.primitive is to_float and counted.args[0].kind == "b":
            return _penalties(counted.args[0])
    return total(where(test, -math.inf, 0.0))


def _summands(root: Node) -> Counter[Node]:
    found, pending = Counter[Node](), [root]
    while pending and found.total() + len(pending) < _MOST_SUMMANDS:
        node = pending.pop()
        if node.primitive is add:
            pending += node.args
        else:
            found[node] += 1
    return found + Counter(pending)


def _opened_branch(node: Node, readers: Readers) -> Node | None:
    """An `if` on the sources, as what both branches add and the rest, or as a guard's penalties and what it guards."""
    if node.primitive is not where or node.size > 1 or node.args[0] not in readers:
        return None
    test, chosen, otherwise = node.args[0], _summands(node.args[1]), _summands(node.args[2])
    if shared := chosen & otherwise:
        own = [add_up((branch - shared).elements()) for branch in (chosen, otherwise)]
        return add_up(shared.elements()) + where(test, *own)
    if (guard := split_guard(node)) is None:
        return None
    inside, rest = guard
    opened = broadcast(rest + _penalties(~inside), node.shape)
    return None if is_number(rest, 0) and opened.primitive is where else opened


def _linear_arguments(node: Node, readers: Readers, into_products: bool) -> Sequence[Node]:
    """Those that read the sources, if the node is linear in them."""
    primitive, varying = node.primitive, [argument for argument in node.args if argument in readers]
    if primitive in (multiply, divide) and len(varying) == 1:
        other = node.args[0] if node.args[1] in readers else node.args[1]
        is_linear = (into_products or other.size == 1) and (primitive is multiply or node.args[0] in readers)
    elif primitive is where:
        is_linear = node.args[0] not in readers
    elif primitive is TAKE:
        is_linear = node.args[1] not in readers
    elif primitive is SCATTER:
        is_linear = not any(index in readers for _, index in pieces_of(node.args))
    else:
        is_linear = primitive in (add, subtract, negative, sum_along, BROADCAST, to_float)
    return varying if is_linear else ()


def linear_parts(
    whole: Node, readers: Readers, opening: Opening = lambda node: None, *, into_products: bool = True
) -> LinearParts:
    """Unless `into_products`, a product with an array is a part.

    Then `z * a + (1 - z) * b` does not become a weight of `a - b`, which loses the smaller if the other is vast.
    """
    if whole not in readers:
        return LinearParts([], whole)
    opened: dict[Node, Node | None] = {}

    def children(node: Node) -> Sequence[Node]:
        if node not in readers:
            return ()
        if node not in opened:
            opened[node] = _opened_branch(node, readers) or opening(node)
        form = opened[node]
        return [form] if form else _linear_arguments(node, readers, into_products)

    slots: dict[Node, Node] = {}
    linear: dict[Node, Node] = {}  # In floats, with a slot for each part.
    for node in ordered([whole], children):
        if node not in readers:
            linear[node] = node
        elif form := opened[node]:
            linear[node] = broadcast(linear[form], node.shape)
        elif varying := children(node):
            args = [linear[argument] if argument in varying else argument for argument in node.args]
            linear[node] = args[0] if node.primitive is to_float else broadcast(rebuild(node, args), node.shape)
        else:
            linear[node] = slots[node] = placeholder(node.shape)
    weights = pull_back(linear[whole], as_node(1.0), list(slots.values()), Use(Exposure.FINITE))
    zeros = {slot: broadcast(as_node(0.0), slot.shape) for slot in slots.values()}
    parts = [Part(cast(node, "f"), weight) for node, weight in zip(slots, weights, strict=True)]
    return LinearParts(parts, substitute([linear[whole]], zeros)[0])
