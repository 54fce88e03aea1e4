"""Bessel functions of real order and argument, beyond those of `special` that log-densities use."""

from collections.abc import Callable

from mcmc_engine.compiler.graph.elementwise import Cusp, Derivative, Elementwise, equal, sign_of, where
from mcmc_engine.compiler.graph.linked import from_scipy
from mcmc_engine.compiler.graph.maths import log
from mcmc_engine.compiler.graph.node import Node

_STEP = 2e-3  # In the order, as a share of the distance over which the function changes by a factor of e.
_AT_ZERO = Cusp(lambda v, x: equal(x, 0) & (v > 0) & (v < 1), arguments=(1,))


def _derivative_in_order(function: Elementwise, v: Node, x: Node) -> Node:
    """It has no closed form, so it is a central difference of the fourth order."""
    rate = log((1 + abs(v)) / (abs(x) + 1e-300))
    step = _STEP / (2 + where(rate > 0, rate, 0.0))
    near, far = (function(v + size, x) - function(v - size, x) for size in (step, 2 * step))
    return (8 * near - far) / (12 * step)


def _of_any_order(name: str, in_argument: Callable[[Node, Node, Node], Derivative]) -> Elementwise:
    """`in_argument` takes the result, the order and the argument."""

    def derivatives(y: Node, v: Node, x: Node) -> tuple[Derivative, Derivative]:
        return _derivative_in_order(primitive, v, x), in_argument(y, v, x)

    primitive: Elementwise = from_scipy(name, 2, derivatives, cusp=_AT_ZERO)
    return primitive


def _half_of_neighbours(function: Elementwise, v: Node, x: Node, sign: float) -> Node:
    return 0.5 * (function(v - 1, x) + sign * function(v + 1, x))


def _fall_of_k(function: Elementwise, y: Node, v: Node, x: Node) -> Node:
    """K is even in its order, and for a positive one these terms do not cancel."""
    return function(abs(v) - 1, x) + abs(v) / x * y


jv: Elementwise = _of_any_order("jv", lambda y, v, x: _half_of_neighbours(jv, v, x, -1))
yv: Elementwise = _of_any_order("yv", lambda y, v, x: _half_of_neighbours(yv, v, x, -1))
iv: Elementwise = _of_any_order("iv", lambda y, v, x: _half_of_neighbours(iv, v, x, 1))
ive: Elementwise = _of_any_order("ive", lambda y, v, x: _half_of_neighbours(ive, v, x, 1) - sign_of(x) * y)
kv: Elementwise = _of_any_order("kv", lambda y, v, x: -_fall_of_k(kv, y, v, x))
kve: Elementwise = _of_any_order("kve", lambda y, v, x: y - _fall_of_k(kve, y, v, x))

j0: Elementwise = from_scipy("j0", 1, lambda y, x: -j1(x))
j1: Elementwise = from_scipy("j1", 1, lambda y, x: where(equal(x, 0), 0.5, j0(x) - y / x))
y0: Elementwise = from_scipy("y0", 1, lambda y, x: -y1(x))
y1: Elementwise = from_scipy("y1", 1, lambda y, x: y0(x) - y / x)
k0: Elementwise = from_scipy("k0", 1, lambda y, x: -k1(x))
k1: Elementwise = from_scipy("k1", 1, lambda y, x: -k0(x) - y / x)
k0e: Elementwise = from_scipy("k0e", 1, lambda y, x: y - k1e(x))
k1e: Elementwise = from_scipy("k1e", 1, lambda y, x: y - k0e(x) - y / x)
