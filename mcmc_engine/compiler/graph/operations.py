"""The elementwise operations of the graph: how each is evaluated, written as source and differentiated."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.distributions import primitives
from mcmc_kernels.maths import special


class Operation(NamedTuple):
    """`slopes(f, result, *arguments)` gives the derivative in each argument, where `f(name, ...)` makes a node.

    A derivative may be a list of factors, which multiply the adjoint in turn, where their product could overflow or
    underflow. `cusp(f, *arguments)` tests for the points at which the result is finite and its derivative is not.
    An operation with no slopes is piecewise constant, or appears only after differentiation.
    """

    in_numpy: Callable[..., Any]
    source: str  # Empty if `expansion` replaces the operation with others.
    slopes: Callable[..., Any] | None = None
    typing: str = "float"  # Or "same" (the widest argument), "compare", "logic", "int" or "where".
    cusp: Callable[..., Any] | None = None


def _scipy(name: str, *first: Any) -> Callable[..., Any]:
    return lambda x: getattr(importlib.import_module("scipy.special"), name)(*first, x)


def _call(
    name: str, slopes: Callable[..., Any] | None = None, cusp: Callable[..., Any] | None = None
) -> tuple[str, Operation]:
    """A function of one float, with the same name in source as in NumPy or `scipy.special`."""
    return name, Operation(getattr(np, name, None) or _scipy(name), f"{name}({{0}})", slopes, cusp=cusp)


def _sign(f: Any, x: Any) -> Any:
    return f("where", x > 0, 1.0, f("where", x < 0, -1.0, 0.0))


def _power_slopes(f: Any, y: Any, x: Any, p: Any) -> Any:
    # `x**(p - 1)` leaves the range of floats before `y` does.
    usual = (abs(y) > 1e-300) & (abs(x) > 1e-300) & (abs(x) < np.inf)
    lower_power = f("power", x, p - 1)
    slope = f("where", f("equal", p, 0), 0.0, f("masked", lower_power, p))
    return [f("where", usual, y, slope), f("where", usual, p / x, 1.0)], f("masked", y, f("log", x))


def _arctan2_slopes(f: Any, y: Any, a: Any, b: Any) -> Any:
    """In units of the larger argument, so that no square overflows or underflows."""
    unit = f("where", abs(a) > abs(b), abs(a), abs(b))
    a, b = a / unit, b / unit
    factor = 1 / (a * a + b * b)
    return tuple([f("where", unit < np.inf, other * factor, 0.0), 1 / unit] for other in (b, -a))


def _at_zero(f: Any, x: Any) -> Any:
    return f("equal", x, 0)


def _at_one(f: Any, x: Any) -> Any:
    return f("equal", abs(x), 1)


def _logaddexp_slopes(f: Any, y: Any, a: Any, b: Any) -> Any:
    return f("expit", f("gap", a, b)), f("expit", -f("gap", a, b))


def _i0e_slope(f: Any, y: Any, x: Any) -> Any:
    r = 1 / abs(x)
    far = -(0.5 + r * (0.125 + r * 0.125)) / x
    return [y, f("where", abs(x) > _FAR_BESSEL, far, f("i1e", x) / y - _sign(f, x))]


def _i1e_slope(f: Any, y: Any, x: Any) -> Any:
    r, far = 1 / abs(x), abs(x) > _FAR_BESSEL
    near = f("where", abs(x) < 1e-100, 0.5, f("i0e", x) - y * (_sign(f, x) + 1 / x))
    return [f("where", far, y, 1.0), f("where", far, -(0.5 - r * (0.375 + r * 0.375)) / x, near)]


def _stirling_slope(x: Any) -> Any:
    return np.where(x >= special.ASYMPTOTIC, special.stirling_slope_series(x), _digamma(x) - np.log(x) + 0.5 / x)


def _digamma_step(a: Any, b: Any) -> Any:
    short = np.log1p(b / a) + 0.5 * (b / (a + b)) / a + (_stirling_slope(a + b) - _stirling_slope(a))
    step = np.where(np.abs(b) * special.LARGE < a, b * _scipy("polygamma", 1)(a + 0.5 * b), short)
    return np.where(np.abs(b) < special.SHORT_STEP * a, step, 0.0)


def _betaln_slopes(f: Any, y: Any, a: Any, b: Any) -> Any:
    def slope(own: Any, other: Any) -> Any:
        difference = f("digamma", own) - f("digamma", a + b)
        return f("where", abs(other) < special.SHORT_STEP * own, -f("digamma_step", own, other), difference)

    return slope(a, b), slope(b, a)


def _log_tail_slope(x: Any) -> Any:
    far = -1 / (x / special.tail_series(x) - 1 / x)
    return np.where(x < special.FAR_TAIL, np.maximum(x, 0) - _log_ndtr_slope(-x), far)


def _log_ndtr_slope(x: Any) -> Any:
    return np.sqrt(2 / np.pi) / _scipy("erfcx")(-x / np.sqrt(2))


_ERF_SLOPE = 2 / np.sqrt(np.pi)
_FAR_BESSEL = 1e4  # Beyond this, `i1e` and `i0e` share too many digits to be subtracted.
_digamma = _scipy("digamma")

OPERATIONS: dict[str, Operation] = {
    "add": Operation(np.add, "{0} + {1}", lambda f, y, a, b: (1.0, 1.0), "same"),
    "subtract": Operation(np.subtract, "{0} - {1}", lambda f, y, a, b: (1.0, -1.0), "same"),
    "multiply": Operation(np.multiply, "{0} * {1}", lambda f, y, a, b: (b, a), "same"),
    "negative": Operation(np.negative, "-{0}", lambda f, y, x: -1.0, "same"),
    "square": Operation(np.square, "{0} * {0}", lambda f, y, x: 2 * x, "same"),
    "divide": Operation(np.divide, "{0} / {1}", lambda f, y, a, b: (1 / b, [-y, 1 / b])),
    "power": Operation(np.power, "pow({0}, {1})", _power_slopes, cusp=lambda f, x, p: _at_zero(f, x) & (p < 1)),
    "fmod": Operation(np.fmod, "fmod({0}, {1})", lambda f, y, a, b: (1.0, f("rint", (y - a) / b))),
    # Of integers alone, and exact beyond the range in which floats hold them.
    "quotient": Operation(np.floor_divide, "quotient({0}, {1})", None, "same"),
    "modulo": Operation(np.remainder, "modulo({0}, {1})", None, "same"),
    "integer_power": Operation(lambda x, p: np.power(x, np.maximum(p, 0)), "integer_power({0}, {1})", None, "same"),
    "absolute": Operation(np.abs, "abs({0})", lambda f, y, x: _sign(f, x)),
    "less": Operation(np.less, "{0} < {1}", None, "compare"),
    "less_equal": Operation(np.less_equal, "{0} <= {1}", None, "compare"),
    "equal": Operation(np.equal, "{0} == {1}", None, "compare"),
    "not_equal": Operation(np.not_equal, "{0} != {1}", None, "compare"),
    "logical_and": Operation(np.logical_and, "{0} & {1}", None, "logic"),
    "logical_or": Operation(np.logical_or, "{0} | {1}", None, "logic"),
    "logical_not": Operation(np.logical_not, "not {0}", None, "logic"),
    "rarely": Operation(lambda test: test, "{0}", None, "logic"),  # Marks a test that is nearly always false.
    "where": Operation(np.where, "{1} if {0} else {2}", None, "where"),  # Its adjoint selects, and never multiplies.
    "float": Operation(lambda x: x.astype(float), "float({0})"),
    "int": Operation(lambda x: x.astype(np.int64), "int({0})", None, "int"),
    # A product that is 0 wherever its first factor is, even if the second is infinite or NaN.
    "masked": Operation(lambda a, b: np.where(a == 0, 0.0, a * b), "0.0 if {0} == 0.0 else {0} * {1}"),
    # A product that is never fused with an addition.
    "rounded": Operation(np.multiply, "rounded({0} * {1})"),
    # A difference that is 0 between equal infinities.
    "gap": Operation(lambda a, b: np.where(a == b, 0.0, a - b), "0.0 if {0} == {1} else {0} - {1}"),
    "detached": Operation(lambda x: x, "{0}"),  # A value on which the result does not really depend.
    "decay": Operation(lambda x: np.exp(-np.abs(x)), "decay({0})"),
    "softplus": Operation(primitives.softplus, "", lambda f, y, x: f("expit", x)),
    "expit": Operation(_scipy("expit"), "", lambda f, y, x: y * f("expit", -x)),
    "logaddexp": Operation(np.logaddexp, "", _logaddexp_slopes),
    "arctan2": Operation(
        np.arctan2, "arctan2({0}, {1})", _arctan2_slopes, cusp=lambda f, a, b: _at_zero(f, a) & _at_zero(f, b)
    ),
    "stirling": Operation(primitives.stirling, "stirling({0})", lambda f, y, x: f("stirling_slope", x)),
    "stirling_slope": Operation(_stirling_slope, "stirling_slope({0})"),
    "log1pmx": Operation(primitives.log1pmx, "", lambda f, y, x: -x / (1 + x)),
    "betaln": Operation(primitives.betaln, "betaln({0}, {1})", _betaln_slopes),
    "digamma_step": Operation(_digamma_step, "digamma_step({0}, {1})"),
    "log_tail": Operation(primitives.log_tail, "log_tail({0})", lambda f, y, x: f("log_tail_slope", x)),
    "log_tail_slope": Operation(_log_tail_slope, "log_tail_slope({0})"),
    "i0": Operation(_scipy("i0"), "i0e({0}) * exp(abs({0}))", lambda f, y, x: f("i1e", x) * f("exp", abs(x))),
    "log_ndtr_slope": Operation(_log_ndtr_slope, "log_ndtr_slope({0})"),
    "trigamma": Operation(_scipy("polygamma", 1), "trigamma({0})"),
} | dict(
    [
        _call("floor"),
        _call("rint"),
        _call("sqrt", lambda f, y, x: 0.5 * (1 / y), _at_zero),
        _call("cbrt", lambda f, y, x: 1 / (3 * (y * y)), _at_zero),
        _call("exp", lambda f, y, x: y),
        _call("expm1", lambda f, y, x: f("exp", x)),
        _call("log", lambda f, y, x: 1 / x),
        _call("log1p", lambda f, y, x: 1 / (1 + x)),
        _call("sin", lambda f, y, x: f("cos", x)),
        _call("cos", lambda f, y, x: -f("sin", x)),
        _call("tan", lambda f, y, x: 1 + y * y),
        _call("arcsin", lambda f, y, x: 1 / f("sqrt", (1 - x) * (1 + x)), _at_one),
        _call("arccos", lambda f, y, x: -1 / f("sqrt", (1 - x) * (1 + x)), _at_one),
        _call("arctan", lambda f, y, x: 1 / (1 + x * x)),
        _call("sinh", lambda f, y, x: f("cosh", x)),
        _call("cosh", lambda f, y, x: f("sinh", x)),
        _call("tanh", lambda f, y, x: 4 * (f("expit", 2 * x) * f("expit", -(2 * x)))),
        _call("arcsinh", lambda f, y, x: 1 / f("where", abs(x) > 1e150, abs(x), f("sqrt", x * x + 1))),
        _call("arccosh", lambda f, y, x: 1 / (f("sqrt", x - 1) * f("sqrt", x + 1)), _at_one),
        _call("arctanh", lambda f, y, x: 1 / ((1 - x) * (1 + x))),
        _call("erf", lambda f, y, x: _ERF_SLOPE * f("exp", -(x * x))),
        _call("erfc", lambda f, y, x: -_ERF_SLOPE * f("exp", -(x * x))),
        _call("gammaln", lambda f, y, x: f("digamma", x)),
        _call("digamma", lambda f, y, x: f("trigamma", x)),
        _call("log_ndtr", lambda f, y, x: f("log_ndtr_slope", x)),
        _call("i0e", _i0e_slope),
        _call("i1e", _i1e_slope),
    ]
)
