"""Common proposals in standard form. Each fills `x` with draws and `log` with their log-density, up to a constant."""

import math

from mcmc_kernels.jit import kernel
from mcmc_kernels.random.continuous import TINY, draw_beta, draw_cauchy, gamma
from mcmc_kernels.random.stream import Stream, fill_exponential, fill_normal, fill_open_uniform, uniform
from mcmc_kernels.struct import Matrix, Vector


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
        x[i], log[i] = math.exp(sigma * x[i]), log[i] - sigma * x[i]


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
        below, above = math.log(x[i]), math.log(1.0 - x[i])
        x[i], log[i] = below - above, below + above


@kernel
def cauchy(stream: Stream, x: Vector, log: Vector) -> None:
    for i in range(x.size):
        x[i] = draw_cauchy(stream, 1.0)
    for i in range(x.size):
        log[i] = -math.log(1.0 + x[i] * x[i])


@kernel
def student_t(stream: Stream, x: Vector, log: Vector, df: float) -> None:
    fill_normal(stream, x)
    for i in range(x.size):
        x[i] *= math.sqrt(0.5 * df / max(gamma(stream, 0.5 * df), TINY))
    for i in range(x.size):
        log[i] = -0.5 * (df + 1.0) * math.log1p(x[i] * x[i] / df)


@kernel
def standard_gamma(stream: Stream, x: Vector, log: Vector, shape: float) -> None:
    for i in range(x.size):
        x[i] = max(gamma(stream, shape), TINY)
    for i in range(x.size):
        log[i] = (shape - 1.0) * math.log(x[i]) - x[i]


@kernel
def beta(stream: Stream, x: Vector, log: Vector, a: float, b: float) -> None:
    for i in range(x.size):
        x[i] = draw_beta(stream, a, b)
    for i in range(x.size):
        log[i] = (a - 1.0) * math.log(x[i]) + (b - 1.0) * math.log1p(-x[i])


@kernel
def place(x: Vector, log: Vector, loc: float, scale: float, constant: float) -> None:
    """Move standard draws to their location and scale, and complete their log-density."""
    for i in range(x.size):
        x[i], log[i] = loc + scale * x[i], log[i] + constant


@kernel
def elliptical(stream: Stream, x: Matrix, log: Vector, df: float, mean: Vector, factor: Matrix, peak: float) -> None:
    """Turn rows of standard normals into a multivariate t, or normal if `df` is infinite, with this top log-density."""
    size = len(mean)
    for row in range(len(x)):
        stretch = 1.0 if df == math.inf else math.sqrt(0.5 * df / max(gamma(stream, 0.5 * df), TINY))
        square = 0.0
        for i in range(size - 1, -1, -1):
            total = 0.0
            for j in range(i + 1):
                total += factor[i, j] * x[row, j]
            square += x[row, i] * x[row, i]
            x[row, i] = mean[i] + stretch * total
        square *= stretch * stretch
        log[row] = peak - 0.5 * (square if df == math.inf else (df + size) * math.log1p(square / df))
