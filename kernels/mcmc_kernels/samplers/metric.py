"""The metric of a Hamiltonian sampler, and the parts of its warm-up that run between steps."""

import math

import numpy as np

from mcmc_kernels.history import History, recent_count, row_of
from mcmc_kernels.jit import inline, kernel, vector_subroutine
from mcmc_kernels.samplers.triangle import Triangle
from mcmc_kernels.struct import Matrix, Routine, Struct, Vector

_WIDEST = 5.0  # In sds of the draws.


class Metric(Struct):
    """The inverse mass matrix is A A', with A = inv(triangle') diag(scales) (I + axes' diag(stretch) axes).

    The axes are orthonormal. Momenta are held on the whitened scale, where they are standard normal.
    """

    triangle: Triangle
    scales: Vector
    rank: int = 0
    axes: Matrix
    stretch: Vector


@vector_subroutine
def stretch_along_axes(metric: Metric, vector: Vector) -> None:
    axes, stretch, in_fours = metric.axes, metric.stretch, metric.rank // 4 * 4
    for k in range(0, in_fours, 4):  # Four at a time, since a pass over the vector costs more than its arithmetic.
        first, second, third, fourth = axes[k], axes[k + 1], axes[k + 2], axes[k + 3]
        a = b = c = d = 0.0
        for i in range(vector.size):
            a += first[i] * vector[i]
            b += second[i] * vector[i]
            c += third[i] * vector[i]
            d += fourth[i] * vector[i]
        a, b, c, d = a * stretch[k], b * stretch[k + 1], c * stretch[k + 2], d * stretch[k + 3]
        for i in range(vector.size):
            vector[i] += a * first[i] + b * second[i] + c * third[i] + d * fourth[i]
    for k in range(in_fours, metric.rank):
        along = 0.0
        for i in range(vector.size):
            along += axes[k, i] * vector[i]
        along *= stretch[k]
        for i in range(vector.size):
            vector[i] += along * axes[k, i]


class ScaleFit(Routine):
    """Sets each scale to (var x / var g)^(1/4) over the latest rows (Seyboldt, Carlson and Carpenter 2026)."""

    positions: History
    gradients: History
    count: int = 0  # The most rows to use.
    periods: Vector
    sums: Matrix
    scales: Vector
    independence: float = 1.0  # The least squared correlation of a coordinate with its own gradient.


@ScaleFit.runs
@kernel
def fit_scales(fit: ScaleFit) -> None:
    positions, gradients, periods, sums, out = fit.positions, fit.gradients, fit.periods, fit.sums, fit.scales
    count = min(fit.count, recent_count(positions))
    x_sum, g_sum, xx, gg, xg = sums[0], sums[1], sums[2], sums[3], sums[4]
    for i in range(out.size):
        x_sum[i] = g_sum[i] = xx[i] = gg[i] = xg[i] = 0.0
    x_last, g_last = positions.rows[row_of(positions, 0)], gradients.rows[row_of(gradients, 0)]
    for age in range(1, count):
        x, g = positions.rows[row_of(positions, age)], gradients.rows[row_of(gradients, age)]
        for i in range(out.size):
            x_sum[i] += x[i] - x_last[i]
            xx[i] += (x[i] - x_last[i]) ** 2
        for i in range(out.size):
            g_sum[i] += g[i] - g_last[i]
            gg[i] += (g[i] - g_last[i]) ** 2
        for i in range(out.size):
            xg[i] += (x[i] - x_last[i]) * (g[i] - g_last[i])
    if count <= 2:
        fit.independence = 1.0
        return
    least = 1.0
    for i in range(out.size):
        x_spread, g_spread = xx[i] - x_sum[i] ** 2 / count, gg[i] - g_sum[i] ** 2 / count
        scale = math.sqrt(math.sqrt(x_spread) / math.sqrt(g_spread))
        if 0 < scale < np.inf:
            # In a straight tail the gradient hardly varies, but the scale cannot be far beyond where the draws went.
            out[i] = min(scale, max(out[i], _WIDEST * math.sqrt(x_spread / count)), periods[i] / 4)
            least = min(least, (xg[i] - x_sum[i] * g_sum[i] / count) ** 2 / (x_spread * g_spread))
        elif 0 < x_spread < np.inf:  # Straight, as an exponential is, or else flat between walls.
            sd = math.sqrt(x_spread / count)
            out[i] = min(min(1 / abs(g_last[i]), max(out[i], _WIDEST * sd)) if g_last[i] else sd, periods[i] / 4)
    fit.independence = least


class StepSize(Struct):
    """Dual averaging (Hoffman and Gelman 2014, section 3.2)."""

    goal: float
    value: float = 0.25
    averaged: float = 0.25  # Which serves after warm-up.
    anchor: float = 0.0
    error: float = 0.0
    updates: int = 0


@inline
def learn_step_size(size: StepSize, acceptance: float) -> None:
    if size.updates == 0:
        size.anchor, size.error = math.log(size.value), 0.0
    size.updates += 1
    size.error += (size.goal - acceptance - size.error) / (size.updates + 10)
    log_value = min(max(size.anchor - math.sqrt(size.updates) * size.error / 0.1, -200.0), 100.0)
    weight = size.updates**-0.75
    size.value = math.exp(log_value)
    size.averaged = math.exp(weight * log_value + (1 - weight) * math.log(size.averaged))
