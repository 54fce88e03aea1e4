"""The warm-up of NUTS: windows of growing length, each followed by a new metric, and then the step size alone."""

from functools import lru_cache

import numpy as np

from mcmc_engine.methods.base import Attributes, Trouble
from mcmc_engine.methods.learning import growing_pauses, reproducible_algebra
from mcmc_engine.methods.metric_choice import MetricChoice
from mcmc_engine.methods.parabolas import refit_parabolas
from mcmc_kernels.rescaling import RescaledTarget
from mcmc_kernels.samplers.nuts import NoUTurn, Window
from mcmc_kernels.struct import Vector

LONGEST_FIT = 880  # Steps, after which an open-ended warm-up stops fitting its metric whatever happens.

_FIRST_WINDOW, _GROWTH = 12, 1.7
_FITTING_SHARE = 0.8  # Of a warm-up of fixed length.
_EARLY, _EARLY_SHARE = 60, 0.2  # Steps in which trees are cut short: if the warm-up is open-ended, and if not.
_SHORTEST_FIT, _STEPS_A_LEAPFROG = 70, 5  # Long trajectories are the sign of a target that takes long to learn.
_SHORTEST_FINISH = 50
_MOST_DRIFT, _TYPICAL_DRIFT = 0.7, 0.2  # In the log of a scale, from one window to the next.
_LEAST_GAIN = 0.75  # A factor on the length of trajectories.
_STEP_DRIFT = 1.3
_MOST_ROUNDS = 4


@lru_cache(maxsize=16)
def _window_ends(last: int) -> list[int]:
    return growing_pauses(_FIRST_WINDOW, last, _GROWTH)


class Record(Window):
    """What carries over from one window to the next."""

    last_fit: int  # The latest step at which the metric is fitted,
    least_fit: int = 0  # and the earliest at which it may be frozen.
    rounds: int = 1
    scales: Vector
    trajectory: float = np.inf  # The mean number of leapfrog steps.
    step_size: float = 0.0
    plain_work: float = np.inf  # That of an effective draw without a triangle in the metric,
    triangle_work: float = 0.0  # and with one. It is 0 until one has been tried.
    has_gone_back: bool = False  # Whether the metric has been tried without it again.


class Warmup:
    def __init__(self, nuts: NoUTurn, record: Record, choice: MetricChoice) -> None:
        self._nuts, self._record, self._choice = nuts, record, choice
        self._clock = nuts.tree.target.point.clock
        record.end = self._next_end(0)

    def pauses(self) -> tuple[int]:
        return (self._record.end,)

    def tune(self, step: int) -> None:
        record, size = self._record, self._nuts.size
        if not record.fits_metric:
            self._check_step_size(step)
            return
        trajectory = record.leapfrogs / max(record.transitions, 1)
        with reproducible_algebra():
            is_last = self._fit(step, trajectory)
        record.trajectory, record.leapfrogs, record.transitions, size.updates = trajectory, 0, 0, 0
        record.is_early &= step < (_EARLY if self._clock.is_open_ended else _EARLY_SHARE * self._clock.warmup)
        record.fits_metric, record.end = not is_last, self._next_end(step)
        if self._clock.is_open_ended:
            self._plan_end(step if is_last else max(record.end, record.least_fit))
        if is_last:
            record.is_early, record.step_size = False, 0.0
            record.end = (step + self._clock.warmup) // 2 if self._clock.is_open_ended else 0

    def retune(self, trouble: Trouble) -> int:
        """Begin another round, and return the step at which it should end. That is 0 if there have been enough."""
        nuts, record, step = self._nuts, self._record, self._clock.step
        if record.rounds >= (_MOST_ROUNDS if trouble is Trouble.BIAS else 2):
            return 0
        length = int(_FITTING_SHARE * (self._clock.warmup - record.first))
        if trouble is Trouble.BIAS:
            nuts.size.goal = 1 - (1 - nuts.size.goal) / 2
            nuts.tree.refiner.most_halvings += 2
        else:
            length = max(2 * length, LONGEST_FIT)
        record.rounds += 1
        record.first, record.least_fit = step, step + length
        record.last_fit = step + (max(length, LONGEST_FIT) if self._clock.is_open_ended else length)
        record.fits_metric, record.end = True, self._next_end(step + length // 4)
        record.leapfrogs = record.transitions = nuts.size.updates = nuts.divergences = nuts.too_deep = 0
        nuts.size.value = nuts.size.averaged
        return step + int(length / _FITTING_SHARE)

    def describe(self) -> Attributes:
        return {"metric": self._choice.name()}

    def _next_end(self, step: int) -> int:
        record = self._record
        first = record.first
        return next((first + end for end in _window_ends(record.last_fit - first) if first + end > step), 0)

    def _plan_end(self, last_fit: int) -> None:
        self._clock.warmup = last_fit + max(_SHORTEST_FINISH, (last_fit - self._record.first) // 4)

    def _fit(self, step: int, trajectory: float) -> bool:
        """Fit all that the window has shown, and say whether that was the last time."""
        nuts, record = self._nuts, self._record
        if isinstance(nuts.tree.target, RescaledTarget):
            refit_parabolas(nuts.tree.target, nuts.fit.positions, nuts.fit.gradients)
        self._choice.note_work(trajectory, was_cut=record.is_early)
        scales = self._choice.fit_diagonal()
        drift, record.scales[:] = np.abs(np.log(scales / record.scales)), scales
        is_last = step >= record.last_fit or (
            self._clock.is_open_ended
            and step >= max(record.least_fit, record.first + _SHORTEST_FIT + _STEPS_A_LEAPFROG * trajectory)
            and trajectory > _LEAST_GAIN * record.trajectory
            and drift.max() < _MOST_DRIFT
            and drift @ drift < _TYPICAL_DRIFT**2 * drift.size
        )
        is_on_trial = self._choice.update(scales, trajectory, is_last, may_try=step < record.last_fit)
        return is_last and not is_on_trial

    def _check_step_size(self, step: int) -> None:
        """Halfway through the last window, and then at its end, which is put off while the step size is moving."""
        record, size = self._record, self._nuts.size
        is_moving = record.step_size and abs(np.log(size.averaged / record.step_size)) > np.log(_STEP_DRIFT)
        if is_moving and size.updates < 4 * _SHORTEST_FINISH:
            self._clock.warmup += _SHORTEST_FINISH
        record.step_size, record.end = size.averaged, self._clock.warmup


def last_fit(warmup: int, is_open_ended: bool) -> int:
    return LONGEST_FIT if is_open_ended else int(_FITTING_SHARE * warmup)
