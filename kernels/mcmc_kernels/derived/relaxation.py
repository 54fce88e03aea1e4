"""Over-relaxation (Adler 1981) of a single number: the new value tends to the far side of the conditional's centre.

A hyperparameter's exact draws are correlated, through the effects that it governs. Warm-up measures by how much, and
chooses the relaxation that cancels it.
"""

import math

from mcmc_kernels.derived.positive import root_of
from mcmc_kernels.derived.update import Update, begin, finish
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import invoke
from mcmc_kernels.point import tuning
from mcmc_kernels.random.continuous import HUGE, is_positive
from mcmc_kernels.random.stream import Stream, exponential, normal
from mcmc_kernels.struct import Routine, Vector

_MOST = 0.9  # With more, the spread would mix slowly.
_LEAST_CORRELATION, _FEWEST_DRAWS = 0.1, 100
_EXACT_EVERY = 16  # Steps, so that no value is so far out that it stays there.
_LEAST_SHAPE = 2.0


class Relaxed(Routine):
    update: Update
    exact: Routine  # A step with the same update.
    exponent: float  # That of a gamma step, or 0 for a normal one.
    first: Vector  # The exact step's coefficients: of the log and the power, or the quadratic and the linear.
    second: Vector
    relaxation: float = 0.0
    count: int = 0  # Exact draws in the later half of warm-up. Of those, or of their logs:
    mean: float = 0.0
    squares: float = 0.0  # about the mean,
    squared_moves: float = 0.0  # and from each to the next.


@inline
def _learn(step: Relaxed, old: float, new: float) -> None:
    if step.exponent:
        old, new = math.log(old), math.log(new)
    step.count += 1
    offset = new - step.mean
    step.mean += offset / step.count
    step.squares += offset * (new - step.mean)
    step.squared_moves += (new - old) ** 2
    correlation = 1 - step.squared_moves / (2 * step.squares)
    is_worthwhile = step.count >= _FEWEST_DRAWS and _LEAST_CORRELATION < correlation < 1
    step.relaxation = min(correlation / (1 - correlation), _MOST) if is_worthwhile else 0.0


@inline
def _reflected(stream: Stream, score: float, relaxation: float) -> float:
    return math.sqrt(1 - relaxation * relaxation) * normal(stream) - relaxation * score


@inline
def _relax_normal(step: Relaxed, stream: Stream, old: float) -> float:
    variance = -0.5 / step.first[0]
    mean, sd = step.second[0] * variance, math.sqrt(variance)
    new = mean + sd * _reflected(stream, (old - mean) / sd, step.relaxation)
    return new if abs(new) < HUGE else old


@inline
def _relax_gamma(step: Relaxed, stream: Stream, old: float, shape: float, rate: float) -> float:
    """The cube root of a gamma variate is nearly normal, and a Metropolis test makes up the difference."""
    centre = shape - 1 / 3
    sd, power = 1 / math.sqrt(9 * centre), old if step.exponent == 1 else old**step.exponent
    root = math.exp(math.log(rate * power / centre) / 3)
    score = (root - 1) / sd
    new_score = _reflected(stream, score, step.relaxation)
    new_root = 1 + sd * new_score
    log_ratio = centre * (3 * math.log(new_root / root) - (new_root**3 - root**3)) + 0.5 * (new_score**2 - score**2)
    return root_of(centre * new_root**3 / rate, step.exponent) if log_ratio > -exponential(stream) else old


@Relaxed.runs
@kernel
def relax(step: Relaxed) -> None:
    point, slot = step.update.point, step.update.slots[0]
    old, clock = point.values[slot], point.clock
    if tuning(point) or not step.relaxation or clock.step % _EXACT_EVERY == 0:
        invoke(step.exact)
        if tuning(point) and 2 * clock.step >= clock.warmup:
            _learn(step, old, point.values[slot])
        return
    begin(step.update)
    shape, rate = (step.first[0] + 1) / step.exponent, -step.second[0]
    if step.exponent and is_positive(shape - _LEAST_SHAPE) and is_positive(rate):
        point.values[slot] = _relax_gamma(step, point.stream, old, shape, rate)
    elif not step.exponent and is_positive(-step.first[0]):
        point.values[slot] = _relax_normal(step, point.stream, old)
    else:
        invoke(step.exact)
    finish(step.update)
