"""The derivatives of the Voigt profile, which is the real part of an analytic function of `x + 1j * gamma`."""

import cmath
import math

import numpy as np

from mcmc_kernels.jit import inline, kernel

_WINGS = 10.0  # Multiples of sigma. Beyond this the exact derivatives cancel, and the asymptotic series is exact.
_TERMS = 24
_SPACING, _NODES_EACH_SIDE = 0.5, 14  # Of a trapezoid rule, whose error is `exp(-(pi / spacing)**2)`.
_SQRT_2PI = math.sqrt(2 * math.pi)


@inline
def _term(z: complex, offset: float) -> complex:
    return complex(z.imag, -offset) * (math.exp(-((z.real + offset) ** 2)) / (z.imag**2 + offset**2))


@inline
def _faddeeva(z: complex) -> complex:
    """The trapezoid rule on nodes that straddle `z`, with the residue of its pole.

    SciPy's `wofz` takes a complex number, which Numba cannot pass to C.
    """
    total, nearest = 0j, np.rint(-z.real / _SPACING)
    for k in range(_NODES_EACH_SIDE):  # In pairs, so that the profile is exactly level at its centre.
        total += _term(z, (nearest + k + 0.5) * _SPACING) + _term(z, (nearest - k - 0.5) * _SPACING)
    total *= _SPACING / math.pi
    if z.imag < math.pi / _SPACING:
        total += cmath.exp(-z * z) * (2 / (1 + math.exp(2 * math.pi / _SPACING * z.imag)))
    return total


@kernel
def _derivatives(x: float, sigma: float, gamma: float) -> tuple[complex, complex]:
    """The function's first and second derivatives."""
    point, distance = complex(x, gamma), math.hypot(x, gamma)
    first = second = 0j
    if distance == math.inf or (distance == 0 and sigma == 0):
        return first, second
    is_in_wings = distance > _WINGS * sigma >= 0 and gamma >= 0
    if is_in_wings:
        inverse = point.conjugate() * (1 / distance) * (1 / distance)
        term, ratio = inverse * (1j / math.pi), (sigma * inverse) * (sigma * inverse)
        for k in range(_TERMS):
            term *= 2 * k + 1
            first -= term * inverse
            second += (2 * k + 2) * term * inverse * inverse
            term *= ratio
        if gamma >= sigma or distance > 4 * _WINGS * sigma:
            return first, second
    # Beside the real axis, the series lacks the Gaussian.
    z, precision = point * (math.sqrt(0.5) / sigma), 1 / (sigma * sigma)
    value = (cmath.exp(-z * z) if is_in_wings else _faddeeva(z)) * (1 / (sigma * _SQRT_2PI))
    slope = ((0j if is_in_wings else 1j / math.pi) - point * value) * precision
    return first + slope, second - (value + point * slope) * precision


@kernel
def voigt_slope_in_x(x: float, sigma: float, gamma: float) -> float:
    return _derivatives(x, sigma, gamma)[0].real


@kernel
def voigt_slope_in_sigma(x: float, sigma: float, gamma: float) -> float:
    """By the heat equation."""
    return sigma * _derivatives(x, sigma, gamma)[1].real


@kernel
def voigt_slope_in_gamma(x: float, sigma: float, gamma: float) -> float:
    return -_derivatives(x, sigma, gamma)[0].imag
