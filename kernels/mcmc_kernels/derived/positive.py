"""Gamma, beta and Dirichlet conditionals, from the coefficients of their statistics in the log-density."""

import math

from mcmc_kernels.derived.truncation import ATTEMPTS, BETA, GAMMA, Bounds, bounds_of, slice_within
from mcmc_kernels.derived.update import Update, begin, finish
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.random.continuous import clip_positive, draw_beta, gamma, is_positive
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.random.vectors import fill_dirichlet
from mcmc_kernels.struct import Routine, Vector


class GammaElements(Routine):
    """The log-density is `of_log * log(x) + of_power * x**exponent`, so that power of `x` is a gamma variate."""

    update: Update
    bounds: Bounds
    exponent: float
    of_log: Vector
    of_power: Vector


@inline
def root_of(power: float, exponent: float) -> float:
    if exponent == 1:
        return clip_positive(power)
    return clip_positive(1 / power if exponent == -1 else power ** (1 / exponent))


@kernel
def _gamma_within(
    stream: Stream, shape: float, rate: float, exponent: float, old: float, low: float, high: float
) -> float:
    for _ in range(ATTEMPTS if is_positive(shape) and is_positive(rate) else 0):
        new = root_of(gamma(stream, shape) / rate, exponent)
        if low < new < high:
            return new
    first, last = exponent * math.log(low), exponent * math.log(high)
    log_power = slice_within(stream, GAMMA, shape, rate, exponent * math.log(old), min(first, last), max(first, last))
    new = clip_positive(math.exp(log_power / exponent))
    return new if low < new < high else old


@GammaElements.runs
@kernel
def draw_gammas(step: GammaElements) -> None:
    point, slots, exponent = step.update.point, step.update.slots, step.exponent
    values, inverse = point.values[slots[0] :], 1 / exponent
    begin(step.update)
    for i in range(slots.size):
        shape, rate = (step.of_log[i] + 1) * inverse, -step.of_power[i]
        if not step.bounds.truncates and is_positive(shape) and is_positive(rate):
            values[i] = root_of(gamma(point.stream, shape) / rate, exponent)
        else:
            low, high = bounds_of(step.bounds, point.values, slots, i)
            values[i] = _gamma_within(point.stream, shape, rate, exponent, values[i], low, high)
    finish(step.update)


class BetaElements(Routine):
    """The log-density is `of_log * log(x) + of_log_complement * log(1 - x)`."""

    update: Update
    bounds: Bounds
    of_log: Vector
    of_log_complement: Vector


@inline
def _logit(share: float) -> float:
    return math.log(share) - math.log1p(-share)


@inline
def _beta_within(stream: Stream, a: float, b: float, old: float, low: float, high: float) -> float:
    for _ in range(ATTEMPTS if is_positive(a) and is_positive(b) else 0):
        new = draw_beta(stream, a, b)
        if low < new < high:
            return new
    new = 1 / (1 + math.exp(-slice_within(stream, BETA, a, b, _logit(old), _logit(low), _logit(high))))
    return new if low < new < high else old


@BetaElements.runs
@kernel
def draw_betas(step: BetaElements) -> None:
    point, slots = step.update.point, step.update.slots
    begin(step.update)
    for i in range(slots.size):
        low, high = bounds_of(step.bounds, point.values, slots, i)
        a, b = step.of_log[i] + 1, step.of_log_complement[i] + 1
        point.values[slots[i]] = _beta_within(point.stream, a, b, point.values[slots[i]], low, high)
    finish(step.update)


class DirichletRows(Routine):
    """The log-density is `of_log * log(x)`. A row for which that is improper stays as it is."""

    update: Update
    of_log: Vector
    alpha: Vector  # Work space for one row.


@DirichletRows.runs
@kernel
def draw_dirichlets(step: DirichletRows) -> None:
    point, alpha = step.update.point, step.alpha
    values = point.values[step.update.slots[0] :]
    begin(step.update)
    for first in range(0, step.of_log.size, alpha.size):
        is_proper = True
        for k in range(alpha.size):
            alpha[k] = step.of_log[first + k] + 1
            is_proper &= is_positive(alpha[k])
        if is_proper:
            fill_dirichlet(point.stream, alpha, values[first : first + alpha.size])
    finish(step.update)
