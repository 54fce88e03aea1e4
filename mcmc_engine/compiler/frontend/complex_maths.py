"""Elementwise functions of complex numbers, as formulas in their real and imaginary parts.

Gradients follow from those of the real operations. The branch cuts are NumPy's. The inverse functions are those of
Kahan (1987), "Branch cuts for complex elementary functions".
"""

import math
from typing import Any

import numpy

from mcmc_engine.compiler.frontend.array import Value, depends, unwrap
from mcmc_engine.compiler.frontend.complex_array import ZERO, Pair, is_zero

np: Any = numpy  # Untyped, since its functions are given traced arrays.

ONE: Pair = (np.float64(1), ZERO)
_LARGEST_WHOLE_POWER = 100  # As in NumPy, smaller ones are products.


def _times(a: Value, b: Value) -> Value:
    """A part that is known to be 0 adds nothing to the graph, so `np.exp(1j * x)` is a cosine and a sine alone."""
    return ZERO if is_zero(a) or is_zero(b) else a * b


def add(z: Pair, w: Pair) -> Pair:
    return z[0] + w[0], z[1] + w[1]


def subtract(z: Pair, w: Pair) -> Pair:
    return z[0] - w[0], z[1] - w[1]


def negative(z: Pair) -> Pair:
    return -z[0], -z[1]


def conjugate(z: Pair) -> Pair:
    return z[0], -z[1]


def scaled(z: Pair, factor: float) -> Pair:
    return z[0] * factor, z[1] * factor


def _times_i(z: Pair) -> Pair:
    return -z[1], z[0]


def _over_i(z: Pair) -> Pair:
    return z[1], -z[0]


def multiply(z: Pair, w: Pair) -> Pair:
    (a, b), (c, d) = z, w
    return _times(a, c) - _times(b, d), _times(a, d) + _times(b, c)


def square(z: Pair) -> Pair:
    return multiply(z, z)


def reciprocal(z: Pair) -> Pair:
    """Scaling by a power of 2 keeps the square of a huge or tiny number in range."""
    size = abs(z[0]) + abs(z[1])
    scale = np.where(size > 1e75, 2.0**-500, np.where(size < 1e-75, 2.0**500, 1.0))
    x, y = z[0] * scale, z[1] * scale
    inverse = 1 / (x * x + y * y)
    return x * inverse * scale, -y * inverse * scale


def divide(z: Pair, w: Pair) -> Pair:
    return (z[0] / w[0], z[1] / w[0]) if is_zero(w[1]) else multiply(z, reciprocal(w))


def equal(z: Pair, w: Pair) -> Value:
    return (z[0] == w[0]) & (z[1] == w[1])


def _is_origin(z: Pair) -> Value:
    return equal(z, (ZERO, ZERO))


def absolute(z: Pair) -> Value:
    """Its slope at 0 is taken as 0, which is right for the `abs(z) ** 2` of a spectrum."""
    return np.where(_is_origin(z), 0.0, np.hypot(*z))


def angle(z: Pair) -> Value:
    return np.arctan2(z[1], z[0])


def exp(z: Pair) -> Pair:
    size = np.exp(z[0])
    return size * np.cos(z[1]), _times(size, np.sin(z[1]))


def expm1(z: Pair) -> Pair:
    x, y = z
    return np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, np.exp(x) * np.sin(y)


def log(z: Pair) -> Pair:
    return np.log(np.hypot(*z)), angle(z)


def log1p(z: Pair) -> Pair:
    x, y = z
    far, phase = log((1 + x, y))
    return np.where(abs(x) + abs(y) < 0.5, 0.5 * np.log1p(x * (2 + x) + y * y), far), phase


def sqrt(z: Pair) -> Pair:
    """The larger part of the root has no cancellation, and the smaller follows from it."""
    x, y = z
    is_right, is_origin = x >= 0, _is_origin(z)
    side = np.where((y < 0) | (1 / y < 0), -1.0, 1.0)  # On the cut, the sign of the zero chooses.
    larger = np.where(is_origin, 0.0, np.sqrt(0.5 * np.where(is_right, x, -x) + 0.5 * np.hypot(x, y)))
    smaller = np.where(is_origin, 0.0, 0.5 * y / larger)
    return np.where(is_right, larger, side * smaller), np.where(is_right, smaller, side * larger)


def _whole_power(z: Pair, exponent: int) -> Pair:
    if exponent < 0:
        return reciprocal(_whole_power(z, -exponent))
    if exponent < 2:
        return z if exponent else ONE
    even = _whole_power(square(z), exponent // 2)
    return multiply(even, z) if exponent % 2 else even


def power(z: Pair, w: Pair) -> Pair:
    if is_zero(w[1]) and not depends(w[0]) and w[0].size == 1:
        exponent = np.asarray(unwrap(w[0])).item()
        if exponent == 0.5:
            return sqrt(z)
        if exponent.is_integer() and abs(exponent) < _LARGEST_WHOLE_POWER:
            return _whole_power(z, int(exponent))
    is_origin = _is_origin(z)
    real, imag = exp(multiply(w, log((np.where(is_origin, 1.0, z[0]), z[1]))))
    at_origin = np.where(w[0] > 0, 0.0, np.where(_is_origin(w), 1.0, math.nan))
    return np.where(is_origin, at_origin, real), np.where(is_origin, 0 * at_origin, imag)


def sinh(z: Pair) -> Pair:
    x, y = z
    return _times(np.sinh(x), np.cos(y)), _times(np.cosh(x), np.sin(y))


def cosh(z: Pair) -> Pair:
    x, y = z
    return np.cosh(x) * np.cos(y), _times(np.sinh(x), np.sin(y))


def tanh(z: Pair) -> Pair:
    """No term overflows, however large the real part."""
    x, y = z
    tangent, sine, cosine, decay = np.tanh(x), np.sin(y), np.cos(y), np.exp(-2 * abs(x))
    denominator = cosine**2 + (tangent * sine) ** 2
    return tangent / denominator, 4 * decay / (1 + decay) ** 2 * sine * cosine / denominator


def sin(z: Pair) -> Pair:
    return _over_i(sinh(_times_i(z)))


def cos(z: Pair) -> Pair:
    return cosh(_times_i(z))


def tan(z: Pair) -> Pair:
    return _over_i(tanh(_times_i(z)))


def arcsin(z: Pair) -> Pair:
    below, above = sqrt((1 - z[0], -z[1])), sqrt((1 + z[0], z[1]))
    return np.arctan2(z[0], multiply(below, above)[0]), np.arcsinh(multiply(conjugate(below), above)[1])


def arccos(z: Pair) -> Pair:
    below, above = sqrt((1 - z[0], -z[1])), sqrt((1 + z[0], z[1]))
    return 2 * np.arctan2(below[0], above[0]), np.arcsinh(multiply(conjugate(above), below)[1])


def arccosh(z: Pair) -> Pair:
    below, above = sqrt((z[0] - 1, z[1])), sqrt((z[0] + 1, z[1]))
    return np.arcsinh(multiply(conjugate(below), above)[0]), 2 * np.arctan2(below[1], above[0])


def arctanh(z: Pair) -> Pair:
    return scaled(subtract(log1p(z), log1p(negative(z))), 0.5)


def arcsinh(z: Pair) -> Pair:
    return _over_i(arcsin(_times_i(z)))


def arctan(z: Pair) -> Pair:
    return _over_i(arctanh(_times_i(z)))
