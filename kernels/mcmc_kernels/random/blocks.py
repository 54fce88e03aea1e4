"""Fills a block with variates in standard form, faster than a call for each would."""

import math

import numpy as np
from numba import uint64

from mcmc_kernels.jit import allocating_kernel, inline, kernel
from mcmc_kernels.maths.elementary import exp as vector_exp
from mcmc_kernels.maths.elementary import log as vector_log
from mcmc_kernels.random.continuous import TINY, draw_beta, gamma
from mcmc_kernels.random.stream import (
    Stream,
    fill_exponential,
    fill_normal,
    fill_open_uniform,
    open_unit,
    sfc64,
    uniform,
)
from mcmc_kernels.struct import Bits, Vector


@kernel
def fill_half_normal(stream: Stream, out: Vector) -> None:
    fill_normal(stream, out)
    for i in range(out.size):
        out[i] = abs(out[i])


@kernel
def fill_lognormal(stream: Stream, out: Vector, sigma: float) -> None:
    fill_normal(stream, out)
    for i in range(out.size):
        out[i] = vector_exp(sigma * out[i])


@kernel
def fill_laplace(stream: Stream, out: Vector) -> None:
    fill_exponential(stream, out)
    for i in range(out.size):
        out[i] = math.copysign(out[i], uniform(stream) - 0.5)


@kernel
def fill_logistic(stream: Stream, out: Vector) -> None:
    fill_open_uniform(stream, out)
    for i in range(out.size):
        out[i] = vector_log(out[i]) - vector_log(1.0 - out[i])


@inline
def _candidate(first: Bits, second: Bits) -> tuple[float, float, bool]:
    """A uniform point of the upper half of a square, and whether it lies in the unit disc."""
    across, up = 2.0 * open_unit(first) - 1.0, open_unit(second)
    return across, up, across * across + up * up < 1.0


@kernel
def fill_cauchy(stream: Stream, out: Vector) -> None:
    """The slopes of points in a half disc. A point outside is overwritten, which needs no branch."""
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    i = uint64(0)
    while i < uint64(out.size):
        first, a, b, c, counter = sfc64(a, b, c, counter)
        second, a, b, c, counter = sfc64(a, b, c, counter)
        across, up, is_inside = _candidate(first, second)
        out[i] = across / up
        i += uint64(is_inside)
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


@kernel
def _fill_half_disc(stream: Stream, x: Vector, y: Vector) -> None:
    """The points themselves, in the same way."""
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    i = uint64(0)
    while i < uint64(x.size):
        first, a, b, c, counter = sfc64(a, b, c, counter)
        second, a, b, c, counter = sfc64(a, b, c, counter)
        x[i], y[i], is_inside = _candidate(first, second)
        i += uint64(is_inside)
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


def can_fill_t(df: float) -> bool:
    """Outside this range the polar method would overflow, or lose digits."""
    return 0.3 <= df <= 1e4


@allocating_kernel
def fill_t(stream: Stream, out: Vector, df: float) -> None:
    """Bailey's (1994) polar method."""
    heights = np.empty(out.size)
    _fill_half_disc(stream, out, heights)
    for i in range(out.size):
        squared_radius = out[i] * out[i] + heights[i] * heights[i]
        power = vector_exp(vector_log(squared_radius) * (-2.0 / df))
        out[i] *= math.sqrt(df * max(power - 1.0, 0.0) / squared_radius)


@kernel
def fill_gamma(stream: Stream, out: Vector, shape: float) -> None:
    for i in range(out.size):
        out[i] = max(gamma(stream, shape), TINY)


@kernel
def fill_beta(stream: Stream, out: Vector, a: float, b: float) -> None:
    for i in range(out.size):
        out[i] = draw_beta(stream, a, b)
