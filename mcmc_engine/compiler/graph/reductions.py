"""Sums, maxima and products along axes."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast, equal, masked, multiply, negative, where
from mcmc_engine.compiler.graph.expressions import Arithmetic, Compare, Expression, Select
from mcmc_engine.compiler.graph.indexing import reshape, take
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import (
    BROADCAST,
    broadcast,
    core,
    finish,
    is_finite_constant,
    positions,
    with_the_same_rows,
)
from mcmc_engine.compiler.graph.node import MissingRule, Node, Primitive, Reading, ReversePass, Share
from mcmc_engine.compiler.graph.ranges import Range
from mcmc_engine.compiler.graph.uses import UNUSED, Use

_DEEPEST_FACTOR = 4  # Products, through which a sum looks for a scalar to take outside.


def _kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


class Reduction(Primitive):
    """A node's attribute is its axes. They stay, with length 1, unless one number remains."""

    neutral: float  # The result for no terms.
    operator: Arithmetic | None = None  # What joins a term to the running result, in any order. Or else `emit` does.

    def __call__(self, node: Node, axes: Iterable[int]) -> Node:
        """The result, in which the axes have length 1."""
        return self._along(node, axes, _DEEPEST_FACTOR)

    def _along(self, node: Node, axes: Iterable[int], depth: int) -> Node:
        axes = tuple(sorted(axis for axis in axes if node.shape[axis] != 1))
        shape = _kept_shape(node.shape, axes)
        node = cast(node, "i") if node.kind == "b" else node
        if not axes:
            return node if node.size > 1 or not shape else broadcast(take(node, 0), shape)
        if simpler := self._simplify(node, axes, depth):
            return broadcast(simpler, shape)
        return broadcast(finish(self, [node], shape if math.prod(shape) != 1 else (), node.kind, axes), shape)

    def _simplify(self, node: Node, axes: tuple[int, ...], depth: int) -> Node | None:
        return None

    def emit(self, running: Expression, term: Expression) -> Expression:
        raise MissingRule(self, "emission")

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return getattr(np, self.name)(values[0], axis=node.attr).reshape(node.shape)

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return reshape(self(args[0], node.attr), node.shape)

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        return reshape(self(args[0], node.attr), (*node.shape, length))

    def readings(self, node: Node) -> Iterable[Reading]:
        (terms,) = node.args
        readers = np.broadcast_to(positions(_kept_shape(terms.shape, node.attr)), terms.shape)
        return [Reading(terms, readers.ravel(), np.arange(terms.size))]

    def row_arguments(self, node: Node) -> list[Node]:
        return [] if 0 in node.attr else with_the_same_rows(node)

    def on_rows(self, node: Node, args: Sequence[Node], shape: Shape) -> Node:
        return self(args[0], node.attr)


def _axes_of_core(node: Node, axes: tuple[int, ...]) -> list[int]:
    added = node.ndim - core(node).ndim
    return [axis - added for axis in axes if axis >= added]


class _Sum(Reduction):
    neutral, operator, is_linear = 0.0, "+", True

    def _simplify(self, node: Node, axes: tuple[int, ...], depth: int) -> Node | None:
        if node.primitive is BROADCAST:
            inner, own = core(node), _axes_of_core(node, axes)
            copies = math.prod(node.shape[axis] for axis in axes) // math.prod(inner.shape[axis] for axis in own)
            return self(inner, own) * copies
        if node.primitive is negative:
            return -self._along(node.args[0], axes, depth)
        if node.primitive in (multiply, masked) and depth:
            left, right = node.args
            if _leaves_a_sum(left):
                return node.primitive.rebuild(node, [left, self._along(broadcast(right, node.shape), axes, depth - 1)])
            if _leaves_a_sum(right):
                return node.primitive.rebuild(node, [self._along(broadcast(left, node.shape), axes, depth - 1), right])
        return None

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        (terms,) = node.args
        return [Share(terms, broadcast(adjoint, terms.shape), use)]

    def bounds(self, node: Node, arguments: Sequence[Range]) -> Range:
        (each,), count = arguments, node.args[0].size // node.size
        return Range(count * each.low, count * each.high, each.least)


def _leaves_a_sum(factor: Node) -> bool:
    """A finite factor that is the same all along a sum is applied once, after it."""
    return factor.size == 1 and (not factor.is_constant or is_finite_constant(factor))


class _Max(Reduction):
    neutral = -math.inf

    def _simplify(self, node: Node, axes: tuple[int, ...], depth: int) -> Node | None:
        return self(core(node), _axes_of_core(node, axes)) if node.primitive is BROADCAST else None

    def emit(self, running: Expression, term: Expression) -> Expression:
        is_nan = Compare("!=", term, term)
        return Select(Compare(">", term, running) | is_nan, term, running)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        """Elements that tie have equal shares."""
        (terms,) = node.args
        is_largest = equal(terms, node)
        return [Share(terms, where(is_largest, adjoint / sum_along(is_largest, node.attr), 0.0), UNUSED)]

    def bounds(self, node: Node, arguments: Sequence[Range]) -> Range:
        return arguments[0]


class _Product(Reduction):
    neutral, operator = 1.0, "*"

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        (factors,) = node.args
        is_zero = equal(factors, 0)
        nonzero = where(is_zero, 1.0, factors)
        other_zeros = sum_along(is_zero, node.attr) - is_zero
        # The product meets the adjoint first, since that of the other factors can overflow where it does not.
        scaled = chain.times(adjoint, self(nonzero, node.attr), use.exposure)
        return [Share(factors, where(other_zeros > 0, 0.0, scaled / nonzero), use._replace(zero_weights=True))]


sum_along, max_along, product_along = _Sum("sum"), _Max("max"), _Product("prod")


def is_reduction(node: Node) -> bool:
    return isinstance(node.primitive, Reduction)


def is_total(node: Node) -> bool:
    """Whether this is the sum of all the elements of an array of floats."""
    return node.primitive is sum_along and node.size == 1 and node.kind == "f"


def total(node: Node) -> Node:
    return take(sum_along(node, range(node.ndim)), 0)


def any_true(node: Node) -> Node:
    return take(node, 0) if node.size == 1 else total(cast(node, "f")) > 0
