"""The chain rule through one elementwise operation, and what it makes of 0 times infinity.

What has no effect has slope 0. Where a value is not used, or is infinite and yet leaves the result finite, its adjoint
is 0, and that beats any factor.

What cannot vary has slope 0 too. `sqrt(u)` is infinitely steep at `u == 0`, but if the function is defined all around
such a point then `u` is at a minimum, and adds nothing to the gradient. Only where `u` passes through 0, as the
parameters move, does the slope stay infinite or NaN.
"""

import math
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.build import apply, broadcast, core, where
from mcmc_engine.compiler.graph.node import Node, known
from mcmc_engine.compiler.graph.operations import OPERATIONS
from mcmc_engine.compiler.passes.ranges import TYPICAL, Ranges

_FEW = 8  # Elements, up to which a guard costs too little to be spared.
_SLOWEST_CROSSING = 1e-10  # A smaller rate of change may be what is left by rounding or underflow.
# An infinite argument makes these infinite or NaN. Any other operation may absorb it, as `exp` and `arctan` do.
_UNBOUNDED = {"add", "subtract", "multiply", "negative", "square", "absolute", "sqrt", "cbrt", "log", "log1p"}
_UNBOUNDED |= {"sinh", "cosh", "arcsinh", "arccosh", "sin", "cos", "tan", "gammaln", "digamma"}


class Exposure(IntEnum):
    """How bad an element of a node can be while the result is finite. Its adjoint is then 0."""

    FINITE = 0
    INFINITE = 1  # An operation further up may absorb it.
    UNUSED = 2  # It may be left out of the result, and so even be NaN.


class Use(NamedTuple):
    """How the result depends on a node."""

    exposure: Exposure
    zero_weights: bool = False  # Whether some element is multiplied by a 0 from the data.

    def merged(self, other: "Use") -> "Use":
        """One use that would show a bad element in the result is enough to rule it out."""
        return Use(min(self.exposure, other.exposure), self.zero_weights or other.zero_weights)


UNUSED = Use(Exposure.UNUSED)


def _times(adjoint: Node, slope: Node, depth: int = 2) -> Node:
    """A product in which scalars move outward, where they merge, and leave any sum that follows."""
    if slope.op == "negative":
        return -_times(adjoint, slope.args[0], depth)
    if slope.op == "multiply" and slope.size > 1 and depth:
        for scalar, rest in (slope.args, slope.args[::-1]):
            if scalar.size == 1:
                return _times(_times(adjoint, scalar), rest, depth - 1)
    inner = core(adjoint)
    if inner.op == "negative":
        return -_times(broadcast(inner.args[0], adjoint.shape), slope, 0)
    if inner.op == "multiply" and inner.args[0].size == 1 < inner.size:
        scalar, rest = inner.args
        return broadcast((scalar * slope) * rest if slope.size == 1 else scalar * (rest * slope), adjoint.shape)
    return slope * adjoint if slope.size == 1 else adjoint * slope


def _slopes(node: Node) -> Iterator[tuple[Node, list[Node]]]:
    """Each argument that has a slope, and the factors of that slope."""
    rule = OPERATIONS[node.op].slopes
    slopes = rule(apply, node, *node.args) if rule else ()
    for argument, slope in zip(node.args, slopes if isinstance(slopes, tuple) else [slopes], strict=False):
        yield argument, [build.as_node(factor) for factor in (slope if isinstance(slope, list) else [slope])]


class ChainRule:
    """`active` holds the nodes that depend on what the gradient is taken in."""

    def __init__(self, active: Collection[Node]) -> None:
        self.active, self._ranges = active, Ranges()

    def needs_guard(self, slope: Node, size: int, exposure: Exposure) -> bool:
        """Whether this factor of a node of `size` elements can be infinite or NaN where the adjoint is 0."""
        if exposure == Exposure.FINITE:
            return False
        bounds = self._ranges[slope]
        if bounds.most == math.inf:
            return True
        if exposure == Exposure.UNUSED:
            return bounds.undefined or bounds.poles > 0
        if size <= _FEW:
            return bounds.poles > 0 or bounds.most >= TYPICAL**1.5
        # A scale that many rows share is 0 only on the boundary of the support.
        return bounds.poles >= size

    def can_vanish(self, node: Node) -> bool:
        return self._ranges[node].least == 0

    def times(self, adjoint: Node, slope: Node, exposure: Exposure) -> Node:
        if self.needs_guard(slope, adjoint.size, exposure):
            return apply("masked", adjoint, slope)
        return _times(adjoint, slope)

    def _rate(self, node: Node, depth: int = 6) -> Node | None:
        """The derivative along one arbitrary direction of the parameters, or None unless that is cheap to find."""
        if node not in self.active:
            return build.as_node(0.0)
        if node.op == "input":
            return build.as_node(np.random.default_rng(list(node.attr.encode())).uniform(1, 2, node.shape))
        if not depth or not (node.op in OPERATIONS or node.op in ("take", "broadcast", "sum")):
            return None
        rates = {}
        for argument in node.args:
            if (rate := self._rate(argument, depth - 1)) is None:
                return None
            rates[argument] = broadcast(rate, argument.shape)
        if node.op == "where":
            rate = where(node.args[0], rates[node.args[1]], rates[node.args[2]])
        elif node.op in OPERATIONS:
            moving = [(argument, factors) for argument, factors in _slopes(node) if argument in self.active]
            rate = build.add_up(math.prod(factors, start=rates[argument]) for argument, factors in moving)
        else:
            rate = build.rebuild(node, [rates[node.args[0]], *node.args[1:]])
        return rate if rate.size <= _FEW or known(rate) is not None else None

    def _surely_moves(self, node: Node) -> Node:
        rate = self._rate(node)
        return build.as_node(False) if rate is None else abs(rate) > _SLOWEST_CROSSING

    def _past_cusp(self, node: Node, argument: Node, share: Node) -> Node:
        """The share, but 0 where the operation is infinitely steep and its argument is at rest."""
        cusp = OPERATIONS[node.op].cusp
        # The cube root is defined on both sides of 0, so its argument can pause there and go on, as `x**3` does.
        if cusp is None or (node.op == "cbrt" and self._ranges[argument].least > 0):
            return share
        if node.op in ("sqrt", "power") and self._ranges[node.args[0]].excludes_zero:
            return share
        return where(cusp(apply, *node.args) & ~self._surely_moves(argument), 0.0, share)

    def _past_pole(self, node: Node, argument: Node, share: Node) -> Node:
        """The share, but NaN where the argument passes through a pole. The slope of `1 / (1 + 1 / x)` at 0 is not 0."""
        at_zero = {"log": 0, "power": 0, "divide": 1}
        if node.op not in at_zero or argument is not node.args[at_zero[node.op]]:
            return share
        if self._ranges[argument].excludes_zero:
            return share
        crossing = self._surely_moves(argument) & apply("equal", argument, 0)
        return where(crossing & (node.args[1] < 1) if node.op == "power" else crossing, math.nan, share)

    def shares(self, node: Node, adjoint: Node, use: Use) -> Iterator[tuple[Node, Node, Use]]:
        """Each active argument, its share of the adjoint before broadcasting is undone, and its use."""
        exposure = use.exposure
        if OPERATIONS[node.op].cusp and use.zero_weights:
            exposure = Exposure.UNUSED
        elif node.op in ("sqrt", "cbrt", "arcsin", "arccos", "arccosh") and exposure == Exposure.INFINITE:
            exposure = Exposure.FINITE  # Their slopes are 0 at infinity, and a guard would hide their cusps.
        for position, (argument, factors) in enumerate(_slopes(node)):
            if argument not in self.active:
                continue
            share = adjoint
            for factor in factors:
                share = self.times(share, factor, exposure)
            if exposure == Exposure.INFINITE and not use.zero_weights:
                share = self._past_pole(node, argument, share)
            if position == 0 or node.op == "arctan2":
                share = self._past_cusp(node, argument, share)
            yield argument, share, self._use_of_argument(node, position, use)

    def _use_of_argument(self, node: Node, position: int, use: Use) -> Use:
        if node.op == "multiply":
            other = node.args[1 - position]
            return Use(use.exposure, use.zero_weights or (other.op == "constant" and not other.value.all()))
        if node.op in _UNBOUNDED or (node.op == "divide" and position == 0):
            return use
        return Use(max(use.exposure, Exposure.INFINITE), use.zero_weights)
