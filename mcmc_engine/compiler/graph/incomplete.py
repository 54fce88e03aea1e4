"""The incomplete gamma and beta functions with their logs, and the inverses of the error function."""

import math
from functools import partial

from mcmc_engine.compiler.graph.elementwise import Cusp, Derivative, equal, where
from mcmc_engine.compiler.graph.linked import from_kernel, from_scipy
from mcmc_engine.compiler.graph.maths import exp, log
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.special import log_tail_slope
from mcmc_kernels.maths import incomplete as kernels

_HALF_SQRT_PI = 0.5 * math.sqrt(math.pi)

_gamma_density, _gamma_hazard = from_kernel(kernels.gamma_density), from_kernel(kernels.gamma_hazard)
_beta_density, _beta_hazard = from_kernel(kernels.beta_density), from_kernel(kernels.beta_hazard)
_gamma_slope, _beta_slope = from_kernel(kernels.log_gamma_tail_slope), from_kernel(kernels.log_betainc_slope)


def _derivatives_of_log_gamma_tail(y: Node, a: Node, x: Node, upper: Node) -> tuple[Derivative, ...]:
    return _gamma_slope(a, x, upper, y), (1 - 2 * upper) * _gamma_hazard(a, x, upper, y), 0.0


def _derivatives_of_log_betainc(result: Node, a: Node, b: Node, x: Node, y: Node) -> tuple[Derivative, ...]:
    """`x` and `y` move together, so one takes the whole derivative: the smaller, whose own derivatives keep digits."""
    hazard = _beta_hazard(a, b, x, y, result)
    in_a, in_b = (_beta_slope(a, b, x, y, result, is_b) for is_b in (0, 1))
    return in_a, in_b, where(x < y, hazard, 0.0), where(x < y, 0.0, -hazard)


def _derivatives_of_beta_tail(tail: Node, a: Node, b: Node, x: Node, y: Node) -> tuple[Node, Node, Node]:
    in_a, in_b = (where(tail > 0, tail * _beta_slope(a, b, x, y, log(tail), is_b), 0.0) for is_b in (0, 1))
    return in_a, in_b, _beta_density(a, b, x, y)


def _derivatives_of_betaincc(tail: Node, a: Node, b: Node, x: Node) -> tuple[Derivative, ...]:
    in_b, in_a, density = _derivatives_of_beta_tail(tail, b, a, 1 - x, x)
    return in_a, in_b, -density


def _gamma_tail_in_shape(tail: Node, a: Node, x: Node, upper: int) -> Node:
    return where(tail > 0, tail * _gamma_slope(a, x, upper, log(tail)), 0.0)


# Of the shape, the point, and 0 for the lower tail or 1 for the upper.
log_gamma_tail = from_kernel(kernels.log_gamma_tail, _derivatives_of_log_gamma_tail)
# Of the two shapes, the point, and 1 minus the point.
log_betainc = from_kernel(kernels.log_betainc, _derivatives_of_log_betainc)

_of_gamma = partial(from_scipy, cusp=Cusp(lambda a, x: equal(x, 0) & (a < 1), arguments=(1,)))
gammainc = _of_gamma("gammainc", 2, lambda y, a, x: (_gamma_tail_in_shape(y, a, x, 0), _gamma_density(a, x)))
gammaincc = _of_gamma("gammaincc", 2, lambda y, a, x: (_gamma_tail_in_shape(y, a, x, 1), -_gamma_density(a, x)))

_AT_AN_END = Cusp(lambda a, b, x: (equal(x, 0) & (a < 1)) | (equal(x, 1) & (b < 1)), arguments=(2,))
betainc = from_scipy("betainc", 3, lambda y, a, b, x: _derivatives_of_beta_tail(y, a, b, x, 1 - x), cusp=_AT_AN_END)
betaincc = from_scipy("betaincc", 3, _derivatives_of_betaincc, cusp=_AT_AN_END)

ndtri = from_scipy("ndtri", 1, lambda y, p: math.sqrt(2 * math.pi) * exp(0.5 * (y * y)))
erfinv = from_scipy("erfinv", 1, lambda y, x: _HALF_SQRT_PI * exp(y * y))
erfcinv = from_scipy("erfcinv", 1, lambda y, x: -_HALF_SQRT_PI * exp(y * y))


def _derivative_of_erfcx(y: Node, x: Node) -> Derivative:
    """The usual form cancels for a large `x`."""
    return where(x > 1, y * (math.sqrt(2) * log_tail_slope(math.sqrt(2) * x)), 2 * x * y - 1 / _HALF_SQRT_PI)


erfcx = from_scipy("erfcx", 1, _derivative_of_erfcx)
