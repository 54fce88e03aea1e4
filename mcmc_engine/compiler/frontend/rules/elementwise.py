"""Rules for NumPy's elementwise functions, and for those of `math` and of Python itself."""

import builtins
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy

from mcmc_engine.compiler.frontend import functions as f
from mcmc_engine.compiler.frontend import scalars
from mcmc_engine.compiler.frontend.registry import RULES, Rule, on_nodes
from mcmc_engine.compiler.frontend.rules.special import gamma
from mcmc_engine.compiler.graph import maths
from mcmc_engine.compiler.graph.elementwise import (
    Elementwise,
    cast,
    equal,
    logical_and,
    logical_not,
    logical_or,
    not_equal,
    where,
)
from mcmc_engine.compiler.graph.maths import floor, fmod, log, rint, sin
from mcmc_engine.compiler.graph.node import PRIMITIVES, Node
from mcmc_engine.compiler.graph.special import erf, erfc, gammaln, i0

np: Any = numpy  # Untyped, since mypy takes minutes to find a common type for a table of its functions.


def _namesakes() -> Iterator[tuple[numpy.ufunc, Elementwise]]:
    """A primitive that has the name of one of NumPy's ufuncs stands for it, unless a rule below says otherwise."""
    for name, primitive in PRIMITIVES.items():
        if isinstance(primitive, Elementwise) and isinstance(getattr(np, name, None), np.ufunc):
            yield getattr(np, name), primitive


_ELEMENTWISE: dict[object, Rule] = {
    **dict(_namesakes()),
    np.i0: i0,
    np.where: where,
    np.greater: lambda a, b: a > b,
    np.greater_equal: lambda a, b: a >= b,
    np.positive: lambda x: x,
    np.reciprocal: f.reciprocal,
    np.power: f.power,
    np.float_power: lambda x, p: f.power(cast(x, "f"), p),
    np.absolute: f.absolute,
    np.fabs: abs,
    np.sign: f.sign,
    np.maximum: f.maximum,
    np.minimum: f.minimum,
    np.fmax: lambda a, b: where((a >= b) | f.isnan(b), a, b),
    np.fmin: lambda a, b: where((a <= b) | f.isnan(b), a, b),
    np.fmod: f.fmod,
    np.remainder: f.remainder,
    np.floor_divide: f.floor_divide,
    np.floor: f.rounding(floor),
    np.ceil: f.rounding(f.ceil),
    np.trunc: f.rounding(f.trunc),
    np.round: f.rounding(rint),
    np.exp2: lambda x: maths.power(2.0, x),
    np.log2: partial(f.log_to_base, 2),
    np.log10: partial(f.log_to_base, 10),
    np.hypot: f.hypot,
    np.sinc: lambda x: where(equal(x, 0), 1.0, sin(math.pi * x) / (math.pi * x)),
    np.heaviside: lambda x, at_zero: where(equal(x, 0), at_zero, (f.sign(x) + 1) * 0.5),
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: x * (math.pi / 180)),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: x * (180 / math.pi)),
    np.isnan: f.isnan,
    np.isinf: lambda x: equal(abs(x), np.inf),
    np.isfinite: lambda x: abs(x) < np.inf,
    np.isneginf: lambda x: equal(x, -np.inf),
    np.isposinf: lambda x: equal(x, np.inf),
    np.logical_xor: lambda a, b: not_equal(cast(a, "b"), cast(b, "b")),
    np.bitwise_and: f.on_truth_values(logical_and),
    np.bitwise_or: f.on_truth_values(logical_or),
    np.bitwise_xor: f.on_truth_values(not_equal),
    np.invert: f.on_truth_values(logical_not),
}
_MATH_NAMES = {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_MATH_NAMES["pow"] = "float_power"


def _math_rules() -> dict[object, Rule]:
    same = "exp expm1 exp2 log1p log2 log10 sqrt cbrt sin cos tan sinh cosh tanh fabs hypot isnan isinf isfinite"
    names = {name: name for name in [*same.split(), "radians", "degrees"]} | _MATH_NAMES
    rules = {getattr(math, name): _ELEMENTWISE[getattr(np, other)] for name, other in names.items()}
    rules |= {math.lgamma: gammaln, math.fmod: fmod, math.erf: erf, math.erfc: erfc, math.gamma: gamma}
    rules[math.log] = lambda x, base=None: log(x) if base is None else log(x) / log(base)
    return {function: partial(_of_numbers, rule) for function, rule in rules.items()}


def _of_numbers(rule: Rule, *arguments: object) -> object:
    """A function of `math` takes numbers as floats, and gives one of Python's."""
    return scalars.in_python(rule(*(cast(scalars.single(argument), "f") for argument in arguments)))


def _rounding(how: Callable[[Node], Node]) -> Rule:
    return lambda x: scalars.rounded(how, x)


_RULES: dict[object, Rule] = {
    **{function: on_nodes(rule) for function, rule in _ELEMENTWISE.items()},
    **_math_rules(),
    float: partial(_of_numbers, lambda x: x),
    **dict.fromkeys([int, math.trunc], _rounding(f.trunc)),
    math.floor: _rounding(floor),
    math.ceil: _rounding(f.ceil),
    builtins.round: _rounding(rint),
    builtins.max: partial(scalars.extreme, max),
    builtins.min: partial(scalars.extreme, min),
}
RULES.update(_RULES)
