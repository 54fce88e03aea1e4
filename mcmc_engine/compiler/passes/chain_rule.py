"""The chain rule through one elementwise operation, and what it makes of 0 times infinity.

What has no effect has derivative 0. Where a value is not used, or is infinite and yet leaves the result finite, its
adjoint is 0, and that beats any factor.

What cannot vary has derivative 0 too. `sqrt(u)` is infinitely steep at `u == 0`, but if the function is defined all
around such a point then `u` is at a minimum, and adds nothing to the gradient. Only where `u` passes through 0, as the
parameters move, does the derivative stay infinite or NaN.
"""

import math
from collections.abc import Collection, Iterator

import numpy as np

from mcmc_engine.compiler.graph.elementwise import (
    Cusp,
    Elementwise,
    Pole,
    add_up,
    equal,
    masked,
    multiply,
    negative,
    where,
)
from mcmc_engine.compiler.graph.leaves import INPUT, as_node, broadcast, core, known
from mcmc_engine.compiler.graph.node import Node, Share
from mcmc_engine.compiler.graph.ranges import TYPICAL
from mcmc_engine.compiler.graph.rewriting import rebuild
from mcmc_engine.compiler.graph.uses import Exposure, Use
from mcmc_engine.compiler.passes.ranges import Ranges

_FEW = 8  # Elements, up to which a guard costs too little to be spared.
_SLOWEST_CROSSING = 1e-10  # A smaller rate of change may be what is left by rounding or underflow.


def _times(adjoint: Node, derivative: Node, depth: int = 2) -> Node:
    """A product in which scalars move outward, where they merge, and leave any sum that follows."""
    if derivative.primitive is negative:
        return -_times(adjoint, derivative.args[0], depth)
    if derivative.primitive is multiply and derivative.size > 1 and depth:
        left, right = derivative.args
        for scalar, rest in ((left, right), (right, left)):
            if scalar.size == 1:
                return _times(_times(adjoint, scalar), rest, depth - 1)
    inner = core(adjoint)
    if inner.primitive is negative:
        return -_times(broadcast(inner.args[0], adjoint.shape), derivative, 0)
    if inner.primitive is multiply and inner.size > 1 and inner.args[0].size == 1:
        scalar, rest = inner.args
        product = (scalar * derivative) * rest if derivative.size == 1 else scalar * (rest * derivative)
        return broadcast(product, adjoint.shape)
    return derivative * adjoint if derivative.size == 1 else adjoint * derivative


def _use_of_argument(primitive: Elementwise, node: Node, position: int, use: Use) -> Use:
    if primitive is multiply:
        other = node.args[1 - position]
        return Use(use.exposure, use.zero_weights or (other.is_constant and not other.value.all()))
    if position in primitive.unbounded_in:
        return use
    return Use(max(use.exposure, Exposure.INFINITE), use.zero_weights)


class ChainRule:
    """`active` holds the nodes that depend on what the gradient is taken in."""

    def __init__(self, active: Collection[Node]) -> None:
        self.active, self._ranges = active, Ranges()

    def needs_guard(self, derivative: Node, size: int, exposure: Exposure) -> bool:
        """Whether this factor of a node of `size` elements can be infinite or NaN where the adjoint is 0."""
        if exposure == Exposure.FINITE:
            return False
        bounds = self._ranges[derivative]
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

    def times(self, adjoint: Node, derivative: Node, exposure: Exposure) -> Node:
        if self.needs_guard(derivative, adjoint.size, exposure):
            return masked(adjoint, derivative)
        return _times(adjoint, derivative)

    def through_elementwise(self, node: Node, adjoint: Node, use: Use) -> Iterator[Share]:
        primitive, exposure = node.primitive, use.exposure
        assert isinstance(primitive, Elementwise)
        cusp, pole = primitive.cusp, primitive.pole
        if cusp and use.zero_weights:
            exposure = Exposure.UNUSED
        elif cusp and len(node.args) == 1 and exposure == Exposure.INFINITE:
            exposure = Exposure.FINITE  # The derivatives of these are 0 at infinity, and a guard would hide the cusp.
        for position, (argument, factors) in enumerate(primitive.factors_of_derivatives(node)):
            if argument not in self.active:
                continue
            share = adjoint
            for factor in factors:
                share = self.times(share, factor, exposure)
            if pole and argument is node.args[pole.argument] and exposure == Exposure.INFINITE and not use.zero_weights:
                share = self._past_pole(pole, node, argument, share)
            if cusp and position in cusp.arguments:
                share = self._past_cusp(cusp, node, argument, share)
            yield Share(argument, share, _use_of_argument(primitive, node, position, use))

    def _past_cusp(self, cusp: Cusp, node: Node, argument: Node, share: Node) -> Node:
        """The share, but 0 where the operation is infinitely steep and its argument is at rest."""
        # The argument of a cube root can pause at 0 and go on, as `x**3` does.
        if cusp.two_sided and self._ranges[argument].least > 0:
            return share
        if cusp.needs_zero and self._ranges[node.args[0]].excludes_zero:
            return share
        return where(cusp.test(*node.args) & ~self._surely_moves(argument), 0.0, share)

    def _past_pole(self, pole: Pole, node: Node, argument: Node, share: Node) -> Node:
        """The share, but NaN where the argument passes through a pole. `1 / (1 + 1 / x)` is not level at 0."""
        if self._ranges[argument].excludes_zero:
            return share
        crossing = self._surely_moves(argument) & equal(argument, 0)
        return where(crossing & pole.test(*node.args) if pole.test else crossing, math.nan, share)

    def _surely_moves(self, node: Node) -> Node:
        rate = self._rate(node)
        return as_node(False) if rate is None else abs(rate) > _SLOWEST_CROSSING

    def _rate(self, node: Node, depth: int = 6) -> Node | None:
        """The derivative along one arbitrary direction of the parameters, or None unless that is cheap to find."""
        primitive = node.primitive
        if node not in self.active:
            return as_node(0.0)
        if primitive is INPUT:
            return as_node(np.random.default_rng(list(node.attr.encode())).uniform(1, 2, node.shape))
        if not depth or not (isinstance(primitive, Elementwise) or primitive.is_linear):
            return None
        rates = {}
        for argument in node.args:
            if (rate := self._rate(argument, depth - 1)) is None:
                return None
            rates[argument] = broadcast(rate, argument.shape)
        if primitive is where:
            test, chosen, otherwise = node.args
            rate = where(test, rates[chosen], rates[otherwise])
        elif isinstance(primitive, Elementwise):
            derivatives = primitive.factors_of_derivatives(node)
            rate = add_up(math.prod(factors, start=rates[item]) for item, factors in derivatives if item in self.active)
        else:
            rate = rebuild(node, [rates[node.args[0]], *node.args[1:]])
        return rate if rate.size <= _FEW or known(rate) is not None else None
