"""The elementary functions, rounding, and division of integers. Those with a name of NumPy's stand for its function."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mcmc_engine.compiler.graph.elementwise import (
    Cusp,
    Derivative,
    Elementwise,
    Pole,
    Typing,
    absolute,
    equal,
    flat,
    gap,
    masked,
    negative,
    where,
)
from mcmc_engine.compiler.graph.expressions import CFunction, Kernel
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.ranges import TYPICAL, Range
from mcmc_kernels.maths import integers, vectorised


def _function(name: str, derivatives: Callable[..., Derivative | tuple[Derivative, ...]], **rules: Any) -> Elementwise:
    """A function that NumPy and C both have."""
    return Elementwise(name, getattr(np, name), CFunction(name.replace("arc", "a")), derivatives, **rules)


def _at_ends(node: Node, *ends: float) -> list[float]:
    assert isinstance(node.primitive, Elementwise)
    return node.primitive.in_numpy(np.array(ends)).tolist()


def increasing(node: Node, x: Range) -> Range:
    """The range of a function that increases on the whole line."""
    low, high = _at_ends(node, x.low, x.high)
    return Range(low, high)


def _range_of_root(start: float, node: Node, x: Range) -> Range:
    low, high, near_zero = _at_ends(node, max(x.low, start), x.high, x.least)
    return Range(low, high, min(near_zero, 1 / TYPICAL), undefined=x.low < start)


def _range_of_log(node: Node, x: Range) -> Range:
    has_pole = x.low <= 0
    low, high = _at_ends(node, x.least if has_pole else x.low, x.high)
    return Range(low, high, poles=node.size if has_pole else 0, undefined=x.low < 0)


def _range_of_log1p(node: Node, x: Range) -> Range:
    low, high = _at_ends(node, max(x.low, -1.0), x.high)
    return Range(low, high, poles=node.size if x.low <= -1 else 0, undefined=x.low < -1)


def _is_zero(x: Node) -> Node:
    return equal(x, 0)


_AT_ONE = Cusp(lambda x: equal(abs(x), 1))
_unbounded = partial(_function, unbounded_in=(0,))


# Rounding and division.

floor = _function("floor", flat, is_discontinuous=True)
rint = _function("rint", flat, is_discontinuous=True)
fmod = _function("fmod", lambda y, a, b: (1.0, rint((y - a) / b)), is_discontinuous=True)

# Of integers alone, and exact beyond the range in which floats hold them.
_on_integers = partial(Elementwise, typing=Typing.WIDEST)
quotient = _on_integers("quotient", np.floor_divide, Kernel(integers.quotient, "i"))
modulo = _on_integers("modulo", np.remainder, Kernel(integers.modulo, "i"))
integer_power = _on_integers(
    "integer_power", lambda x, p: np.power(x, np.maximum(p, 0)), Kernel(integers.integer_power, "i")
)


# Powers and logarithms. Outside a loop the C library's functions are quicker than ours, to run and to compile.


def _derivatives_of_power(y: Node, x: Node, p: Node) -> tuple[Derivative, Derivative]:
    # `x**(p - 1)` leaves the range of floats before `y` does.
    usual = (abs(y) > 1e-300) & (abs(x) > 1e-300) & (abs(x) < np.inf)
    in_base = where(equal(p, 0), 0.0, masked(power(x, p - 1), p))
    return [where(usual, y, in_base), where(usual, p / x, 1.0)], masked(y, log(x))


power = Elementwise(
    "power",
    np.power,
    CFunction("pow"),
    _derivatives_of_power,
    cusp=Cusp(lambda x, p: _is_zero(x) & (p < 1), needs_zero=True),
    pole=Pole(argument=0, test=lambda x, p: p < 1),
)
sqrt = _unbounded(
    "sqrt", lambda y, x: 0.5 * (1 / y), cusp=Cusp(_is_zero, needs_zero=True), range_of=partial(_range_of_root, 0.0)
)
cbrt = _unbounded(
    "cbrt",
    lambda y, x: 1 / (3 * (y * y)),
    cusp=Cusp(_is_zero, two_sided=True),
    range_of=partial(_range_of_root, -math.inf),
)
exp = _function("exp", lambda y, x: y, emit_in_loop=Kernel(vectorised.vector_exp, inlined=True), range_of=increasing)
expm1 = _function("expm1", lambda y, x: exp(x), range_of=increasing)
log = _unbounded(
    "log",
    lambda y, x: 1 / x,
    emit_in_loop=Kernel(vectorised.vector_log, inlined=True),
    range_of=_range_of_log,
    pole=Pole(argument=0),
)
log1p = _unbounded(
    "log1p",
    lambda y, x: 1 / (1 + x),
    emit_in_loop=Kernel(vectorised.vector_log1p, inlined=True),
    range_of=_range_of_log1p,
)


# The logistic function and its kin. Each expands into `decay`, so a value and its derivative share one exponential.

decay: Elementwise = Elementwise(
    "decay",
    lambda x: np.exp(-np.abs(x)),
    Kernel(vectorised.decay, inlined=True),
    simplify=lambda x: decay(x.args[0]) if x.primitive in (negative, absolute) else None,
)


def split_softplus(x: Node) -> tuple[Node, Node]:
    """A maximum, and a number between 0 and 1 whose `log1p` is to be added to it."""
    return where(x > 0, x, 0.0), decay(x)


def split_logaddexp(a: Node, b: Node) -> tuple[Node, Node]:
    """As `split_softplus`."""
    return where(a > b, a, b), decay(gap(a, b))


def _joined(largest: Node, small: Node) -> Node:
    return largest + log1p(small)


def _expit_in_numpy(x: np.ndarray) -> np.ndarray:
    from scipy import special

    return special.expit(x)


def _expanded_expit(x: Node) -> Node:
    small = decay(x)
    numerator = where(x.args[0] > 0, small, 1.0) if x.primitive is negative else where(x > 0, 1.0, small)
    return numerator * (1 / (1 + small))


expit: Elementwise = Elementwise(
    "expit", _expit_in_numpy, None, lambda y, x: y * expit(-x), expand=_expanded_expit, range_of=increasing
)
softplus = Elementwise(
    "softplus",
    lambda x: np.logaddexp(0.0, x),
    None,
    lambda y, x: expit(x),
    expand=lambda x: _joined(*split_softplus(x)),
    range_of=increasing,
)
logaddexp = Elementwise(
    "logaddexp",
    np.logaddexp,
    None,
    lambda y, a, b: (expit(gap(a, b)), expit(-gap(a, b))),
    expand=lambda a, b: _joined(*split_logaddexp(a, b)),
)


# Trigonometric and hyperbolic functions.


def _derivatives_of_arctan2(y: Node, a: Node, b: Node) -> tuple[Derivative, Derivative]:
    """In units of the larger argument, so that no square overflows or underflows."""
    unit = where(abs(a) > abs(b), abs(a), abs(b))
    a, b = a / unit, b / unit
    factor, is_finite = 1 / (a * a + b * b), unit < np.inf
    return [where(is_finite, b * factor, 0.0), 1 / unit], [where(is_finite, -a * factor, 0.0), 1 / unit]


sin: Elementwise = _unbounded("sin", lambda y, x: cos(x), range_of=lambda node, x: Range(-1.0, 1.0))
cos: Elementwise = _unbounded("cos", lambda y, x: -sin(x), range_of=lambda node, x: Range(-1.0, 1.0))
tan = _unbounded("tan", lambda y, x: 1 + y * y)
arcsin = _function("arcsin", lambda y, x: 1 / sqrt((1 - x) * (1 + x)), cusp=_AT_ONE)
arccos = _function("arccos", lambda y, x: -1 / sqrt((1 - x) * (1 + x)), cusp=_AT_ONE)
arctan = _function("arctan", lambda y, x: 1 / (1 + x * x), range_of=increasing)
arctan2 = _function(
    "arctan2", _derivatives_of_arctan2, cusp=Cusp(lambda a, b: _is_zero(a) & _is_zero(b), arguments=(0, 1))
)
sinh: Elementwise = _unbounded("sinh", lambda y, x: cosh(x), range_of=increasing)
cosh: Elementwise = _unbounded("cosh", lambda y, x: sinh(x))
tanh = _function("tanh", lambda y, x: 4 * (expit(2 * x) * expit(-(2 * x))), range_of=increasing)
arcsinh = _unbounded("arcsinh", lambda y, x: 1 / where(abs(x) > 1e150, abs(x), sqrt(x * x + 1)), range_of=increasing)
arccosh = _unbounded("arccosh", lambda y, x: 1 / (sqrt(x - 1) * sqrt(x + 1)), cusp=_AT_ONE)
arctanh = _function("arctanh", lambda y, x: 1 / ((1 - x) * (1 + x)))
