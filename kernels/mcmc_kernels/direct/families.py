"""Common proposals in standard form. Each fills `x` with draws and `log` with their log-density, up to a constant."""

import math

from numba import uint64

from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.elementary import exp as vector_exp
from mcmc_kernels.maths.elementary import log as vector_log
from mcmc_kernels.maths.elementary import log1p as vector_log1p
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
from mcmc_kernels.struct import Matrix, Vector

T_RANGE = (0.3, 1e4)


@kernel
def normal(stream: Stream, x: Vector, log: Vector) -> None:
    fill_normal(stream, x)
    for i in range(x.size):
        log[i] = -0.5 * x[i] * x[i]


@kernel
def half_normal(stream: Stream, x: Vector, log: Vector) -> None:
    normal(stream, x, log)
    for i in range(x.size):
        x[i] = abs(x[i])


@kernel
def lognormal(stream: Stream, x: Vector, log: Vector, sigma: float) -> None:
    normal(stream, x, log)
    for i in range(x.size):
        x[i], log[i] = vector_exp(sigma * x[i]), log[i] - sigma * x[i]


@kernel
def flat(stream: Stream, x: Vector, log: Vector) -> None:
    fill_open_uniform(stream, x)
    for i in range(x.size):
        log[i] = 0.0


@kernel
def exponential(stream: Stream, x: Vector, log: Vector) -> None:
    fill_exponential(stream, x)
    for i in range(x.size):
        log[i] = -x[i]


@kernel
def laplace(stream: Stream, x: Vector, log: Vector) -> None:
    exponential(stream, x, log)
    for i in range(x.size):
        x[i] = math.copysign(x[i], uniform(stream) - 0.5)


@kernel
def logistic(stream: Stream, x: Vector, log: Vector) -> None:
    fill_open_uniform(stream, x)
    for i in range(x.size):
        below, above = vector_log(x[i]), vector_log(1.0 - x[i])
        x[i], log[i] = below - above, below + above


@kernel
def _half_disc(stream: Stream, x: Vector, y: Vector) -> None:
    """Uniform points of the unit disc with y > 0. A point outside is overwritten, which needs no branch."""
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    i = uint64(0)
    while i < uint64(x.size):
        first, a, b, c, counter = sfc64(a, b, c, counter)
        second, a, b, c, counter = sfc64(a, b, c, counter)
        x[i], y[i] = across, up = 2.0 * open_unit(first) - 1.0, open_unit(second)
        i += uint64(across * across + up * up < 1.0)
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


@kernel
def cauchy(stream: Stream, x: Vector, log: Vector) -> None:
    _half_disc(stream, x, log)
    for i in range(x.size):
        x[i] /= log[i]
        log[i] = -vector_log(1.0 + x[i] * x[i])


@kernel
def student_t(stream: Stream, x: Vector, log: Vector, df: float) -> None:
    """Bailey's (1994) polar method. It would overflow, or lose digits, for a df outside `T_RANGE`."""
    _half_disc(stream, x, log)
    for i in range(x.size):
        log[i] = x[i] * x[i] + log[i] * log[i]
    for i in range(x.size):
        x[i] *= math.sqrt(df * max(vector_exp(vector_log(log[i]) * (-2.0 / df)) - 1.0, 0.0) / log[i])
    for i in range(x.size):
        log[i] = -0.5 * (df + 1.0) * vector_log1p(x[i] * x[i] * (1.0 / df))


@kernel
def standard_gamma(stream: Stream, x: Vector, log: Vector, shape: float) -> None:
    for i in range(x.size):
        x[i] = max(gamma(stream, shape), TINY)
    for i in range(x.size):
        log[i] = (shape - 1.0) * vector_log(x[i]) - x[i]


@kernel
def beta(stream: Stream, x: Vector, log: Vector, a: float, b: float) -> None:
    for i in range(x.size):
        x[i] = draw_beta(stream, a, b)
    for i in range(x.size):
        log[i] = (a - 1.0) * vector_log(x[i]) + (b - 1.0) * vector_log1p(-x[i])


@kernel
def place(x: Vector, log: Vector, loc: float, scale: float, constant: float) -> None:
    """Move standard draws to their location and scale, and complete their log-density."""
    for i in range(x.size if loc != 0.0 or scale != 1.0 else 0):
        x[i] = loc + scale * x[i]
    for i in range(x.size):
        log[i] += constant


@kernel
def elliptical(stream: Stream, x: Matrix, log: Vector, df: float, mean: Vector, factor: Matrix, peak: float) -> None:
    """Turn rows of standard normals into a multivariate t, or normal if `df` is infinite, with this top log-density."""
    # Each loop runs over the rows, which are many, since a loop over a few columns costs more to start than to run.
    rows, size = x.shape
    for row in range(rows):
        log[row] = 0.0
    for i in range(size):
        for row in range(rows):
            log[row] += x[row, i] * x[row, i]
    if df < math.inf:
        for row in range(rows):
            stretch = math.sqrt(0.5 * df / max(gamma(stream, 0.5 * df), TINY))
            log[row] *= stretch * stretch
            for i in range(size):
                x[row, i] *= stretch
        for row in range(rows):
            log[row] = (df + size) * vector_log1p(log[row] / df)
    for row in range(rows):
        log[row] = peak - 0.5 * log[row]
    for k in range(size):
        i = uint64(size - 1 - k)
        centre, scale = mean[i], factor[i, i]
        for row in range(rows if centre != 0.0 or scale != 1.0 else 0):
            x[row, i] = centre + scale * x[row, i]
        for j in range(i):
            weight = factor[i, j]
            for row in range(rows if weight else 0):
                x[row, i] += weight * x[row, j]
