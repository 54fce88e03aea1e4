"""Rules for NumPy's elementwise functions on complex values, and for `cmath` and `complex`."""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy

from mcmc_engine.compiler.frontend import complex_maths as maths
from mcmc_engine.compiler.frontend.array import Value, call
from mcmc_engine.compiler.frontend.complex_array import Pair, joined, nested_parts, pair_of, spread
from mcmc_engine.compiler.frontend.complex_dispatch import COMPLEX_RULES, SHARE_MEMORY, TakesComplex
from mcmc_engine.compiler.frontend.registry import RULES, Rule

np: Any = numpy  # Untyped, since mypy takes minutes to find a common type for a table of its functions.


def _elementwise(formula: Callable[..., Value]) -> Rule:
    """The formula takes the parts of each operand, and gives those of the result, or a real result."""

    def rule(*operands: object) -> Value:
        pairs = [pair_of(operand) for operand in operands]
        shape = np.broadcast_shapes(*(real.shape for real, _ in pairs))
        result = formula(*pairs)
        return joined(result[0], result[1], shape) if isinstance(result, tuple) else spread(result, shape)

    return rule


def _log_to_base(base: float) -> Callable[[Pair], Pair]:
    return lambda z: maths.scaled(maths.log(z), 1 / math.log(base))


_NAMESAKES = """add subtract multiply divide power negative conjugate square reciprocal absolute equal exp expm1 log
    log1p sqrt sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"""
_FORMULAS: dict[object, Callable[..., Value]] = {
    **{getattr(np, name): getattr(maths, name) for name in _NAMESAKES.split()},
    np.positive: lambda z: z,
    np.float_power: maths.power,
    np.exp2: lambda z: maths.exp(maths.scaled(z, math.log(2))),
    np.log2: _log_to_base(2),
    np.log10: _log_to_base(10),
    np.not_equal: lambda z, w: ~maths.equal(z, w),
    np.isnan: lambda z: np.isnan(z[0]) | np.isnan(z[1]),
    np.isinf: lambda z: np.isinf(z[0]) | np.isinf(z[1]),
    np.isfinite: lambda z: np.isfinite(z[0]) & np.isfinite(z[1]),
}
COMPLEX_RULES.update({function: _elementwise(formula) for function, formula in _FORMULAS.items()})
COMPLEX_RULES[np.real] = lambda val: pair_of(val)[0]
SHARE_MEMORY.update([np.real, np.imag])
RULES[np.conjugate] = lambda x: call(np.positive, x)


def _angle(z: object, deg: bool = False) -> Value:
    radians = _elementwise(maths.angle)(z)
    return np.degrees(radians) if deg else radians


def _complex(real: object = 0.0, imag: object = 0.0) -> Value:
    (a, b), (c, d) = pair_of(real), pair_of(imag)
    return joined(a - d, c + b)


def _cmath_log(z: object, base: object = None) -> Value:
    logarithm = _elementwise(maths.log)
    return logarithm(z) if base is None else logarithm(z) / logarithm(base)


_IN_CMATH = {name: name for name in ["exp", "log10", "sqrt", "isnan", "isinf", "isfinite"]}
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _IN_CMATH |= {_name: _name, f"a{_name}": f"arc{_name}"}

# These are given real operands too.
_OF_ANY_NUMBER: dict[object, Rule] = {
    **{getattr(cmath, name): COMPLEX_RULES[getattr(np, other)] for name, other in _IN_CMATH.items()},
    cmath.log: _cmath_log,
    cmath.phase: _angle,
    cmath.polar: lambda z: (COMPLEX_RULES[np.absolute](z), _angle(z)),
    cmath.rect: lambda r, phi: joined(r * np.cos(phi), r * np.sin(phi)),
    complex: _complex,
    np.complex128: lambda value: joined(*pair_of(value)),
    np.angle: _angle,
    np.imag: lambda val: nested_parts(call(np.asarray, val) if isinstance(val, list | tuple) else val)[1],
    np.isreal: _elementwise(lambda z: z[1] == 0),
    np.iscomplex: _elementwise(lambda z: z[1] != 0),
    np.iscomplexobj: lambda x: call(np.asarray, x).dtype.kind == "c",
    np.isrealobj: lambda x: call(np.asarray, x).dtype.kind != "c",
}
RULES.update({function: TakesComplex(rule) for function, rule in _OF_ANY_NUMBER.items()})
