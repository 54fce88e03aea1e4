"""Proves that each element of a node is a multiple of a power of one element of an input, which is positive.

Which element, and which power, may depend on tests. `1 - x` counts as a base too.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import SCATTER
from mcmc_engine.compiler.graph.elementwise import (
    absolute,
    add,
    cast,
    divide,
    multiply,
    negative,
    square,
    subtract,
    to_float,
    where,
)
from mcmc_engine.compiler.graph.indexing import TAKE, take
from mcmc_engine.compiler.graph.leaves import BROADCAST, as_node, broadcast, core, is_number, known, positions
from mcmc_engine.compiler.graph.maths import power, sqrt
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.passes.intervals import Intervals
from mcmc_engine.compiler.passes.linear_parts import Readers
from mcmc_engine.compiler.passes.selections import as_selections

_MOST_CASES = 64


class NotMonomial(Exception):
    pass


class Monomial(NamedTuple):
    """Where every test comes out as `tests` says, a node is `coefficient * base**exponent`.

    The base is `x[elements]`, or 1 minus that. If the exponent is 0 there is none. All the nodes broadcast to the one
    that this describes.
    """

    tests: dict[Node, bool]
    coefficient: Node
    exponent: float = 0.0
    elements: Node | None = None
    is_complement: bool = False

    @property
    def condition(self) -> Node:
        found = as_node(True)
        for test, holds in self.tests.items():
            found &= test if holds else ~test
        return found

    def has_coefficient(self, number: float) -> bool:
        values, condition = known(self.coefficient), known(self.condition)
        if values is None:
            return False
        return bool(np.all((values == number) | (False if condition is None else ~condition)))


Cases = list[Monomial]  # Exactly one of them holds for each element.


def _under(test: Node, holds: bool, cases: Cases) -> Iterator[Monomial]:
    for case in cases:
        if case.tests.get(test, holds) == holds:
            yield case._replace(tests=case.tests | {test: holds})


def _combined(left: Cases, right: Cases, join: Callable[[Monomial, Monomial], Monomial]) -> Cases:
    found = []
    for a in left:
        for b in right:
            tests = a.tests | b.tests
            if a.tests.items() <= tests.items() and not is_number(core(a._replace(tests=tests).condition), False):
                found.append(join(a._replace(tests=tests), b._replace(tests=tests)))
    if len(found) > _MOST_CASES:
        raise NotMonomial
    return found


def _has_same_base(a: Monomial, b: Monomial) -> bool:
    return (
        bool(a.elements and b.elements and core(a.elements) is core(b.elements)) and a.is_complement == b.is_complement
    )


def _product(a: Monomial, b: Monomial) -> Monomial:
    if a.has_coefficient(0) or b.has_coefficient(0):
        return Monomial(a.tests, as_node(0.0))
    if a.exponent and b.exponent and not _has_same_base(a, b):
        raise NotMonomial
    return (a if a.exponent else b)._replace(
        coefficient=a.coefficient * b.coefficient, exponent=a.exponent + b.exponent
    )


def _sum(a: Monomial, b: Monomial) -> Monomial:
    for first, second in ((a, b), (b, a)):
        if first.has_coefficient(0):
            return second
        if not first.exponent and first.has_coefficient(1) and second.exponent == 1 and second.has_coefficient(-1):
            return second._replace(coefficient=as_node(1.0), is_complement=not second.is_complement)
    if a.exponent != b.exponent or (a.exponent and not _has_same_base(a, b)):
        raise NotMonomial
    return a._replace(coefficient=a.coefficient + b.coefficient)


def _raised(cases: Cases, exponent: float) -> Cases:
    def of(coefficient: Node) -> Node:
        if exponent in (-1, 2):
            return 1 / coefficient if exponent == -1 else square(coefficient)
        return sqrt(coefficient) if exponent == 0.5 else power(coefficient, exponent)

    return [case._replace(coefficient=of(case.coefficient), exponent=case.exponent * exponent) for case in cases]


class Monomials:
    """The cases of any nodes in this input. Looking one up raises `NotMonomial`."""

    def __init__(self, source: Node, intervals: Intervals) -> None:
        self.readers, self._intervals = Readers([source]), intervals
        self._found = {source: [Monomial({}, as_node(1.0), 1.0, as_node(positions(source.shape)))]}

    def __getitem__(self, node: Node) -> Cases:
        if node not in self._found:
            self._found[node] = self._work_out(node) if node in self.readers else [Monomial({}, cast(node, "f"))]
        return self._found[node]

    def _switched(self, node: Node) -> Cases:
        """A factor that is 0 or 1 becomes a test, so that `z * a + (1 - z) * b` is one or the other."""
        inner = core(node)
        if inner in self.readers or inner.size == inner.is_constant == 1:
            return self[node]
        if self._intervals.is_binary(inner):
            test, holds = self._as_test(inner)
            return [Monomial({test: holds}, as_node(1.0)), Monomial({test: not holds}, as_node(0.0))]
        if inner.primitive is multiply and any(self._intervals.is_binary(item) for item in inner.args):
            return _combined(self._switched(inner.args[0]), self._switched(inner.args[1]), _product)
        return self[node]

    def _as_test(self, binary: Node) -> tuple[Node, bool]:
        """A test, and how it comes out where the node is 1."""
        if binary.primitive is subtract and is_number(binary.args[0], 1):
            test, holds = self._as_test(binary.args[1])
            return test, not holds
        return self._as_test(binary.args[0]) if binary.primitive is to_float else (cast(binary, "b"), True)

    def _work_out(self, node: Node) -> Cases:
        primitive, args = node.primitive, node.args
        if primitive is BROADCAST:
            return self[args[0]]
        if primitive in (negative, absolute):
            return [case._replace(coefficient=primitive.rebuild(node, [case.coefficient])) for case in self[args[0]]]
        if primitive is multiply:
            return _combined(self._switched(args[0]), self._switched(args[1]), _product)
        if primitive is divide:
            return _combined(self[args[0]], _raised(self[args[1]], -1), _product)
        if primitive in (add, subtract):
            return _combined(self._switched(args[0]), self._switched(args[1] if primitive is add else -args[1]), _sum)
        if primitive in (square, sqrt):
            return _raised(self[args[0]], 2 if primitive is square else 0.5)
        if primitive is power and args[1].is_constant and args[1].size == 1:
            return _raised(self[args[0]], args[1].value.item())
        if primitive is where and args[0] not in self.readers:
            return [*_under(args[0], True, self[args[1]]), *_under(args[0], False, self[args[2]])]
        if primitive is TAKE and args[1] not in self.readers:
            return [_taken(case, *args) for case in self[args[0]]]
        if primitive is SCATTER and (selections := as_selections(node)):
            return self[selections]
        raise NotMonomial


def _taken(case: Monomial, source: Node, index: Node) -> Monomial:
    def of(node: Node) -> Node:
        return take(broadcast(node, source.shape), index)

    places = case.elements
    if places is not None:
        is_whole = places.is_constant and np.array_equal(places.value, positions(source.shape))
        places = index if is_whole else of(places)
    tests = {of(case.condition): True} if case.tests else {}
    return case._replace(tests=tests, coefficient=of(case.coefficient), elements=places)
