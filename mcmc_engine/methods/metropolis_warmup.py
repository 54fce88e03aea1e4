"""The warm-up of Metropolis: a search for scales, and then windows that each end in new proposals.

If its length is open, it ends early once independence proposals have proved good in two windows running. It never
does so while its steps have cost next to nothing, since a longer one may yet find mass that the proposals miss.
"""

import numpy as np

from mcmc_engine.methods.base import Attributes, Trouble
from mcmc_engine.methods.independence import NEARLY_EXACT, IndependenceTuner
from mcmc_engine.methods.learning import correlated, growing_pauses, recent_rows, reproducible_algebra
from mcmc_engine.methods.regression_fit import coefficient_count
from mcmc_kernels.samplers.metropolis import RandomWalk

BEST_SCALE = 2.38  # In sds, over the root of the dimension (Roberts, Gelman and Gilks 1997).

_LONGER = 2  # A second round of warm-up, over the first.
_FITTING_SHARE = 0.9  # Of a round.
_SHORTEST_TRIAL = 150  # Steps.
_CHEAP_WORK = 500.0  # A step that takes less is worth so little beside a fit that fits are made less often.
_GROWTH, _GROWTH_IF_CHEAP = 1.4, 2.5  # In the steps so far, from one fit of the independence proposals to the next.
_DRAWS_A_COEFFICIENT = 2  # Effective ones, from which the history can judge a regression.
_LEAST_GAIN = 2.0  # Over the random walk, for warm-up to end early.
_LEAST_WORK = 3e6  # That its steps must have taken for the same.
_PATIENCE = 200  # Autocorrelation times, before a fit that is not nearly exact is taken to be as good as it will get.


class Warmup:
    def __init__(self, walk: RandomWalk, tuner: IndependenceTuner | None) -> None:
        self._walk, self._tuner, self._progress = walk, tuner, walk.progress
        self._clock, self._size = walk.target.point.clock, walk.scales.size
        self._length = self._clock.warmup
        self._growth = _GROWTH_IF_CHEAP if tuner and tuner.step_work < _CHEAP_WORK else _GROWTH
        self._search_pauses = []
        if walk.evaluations.log_densities.size:
            fewest_sweeps = (2 * coefficient_count(self._size) + 20) // self._size
            self._search_pauses = [fewest_sweeps * factor for factor in (1, 2, 4)]

    def pauses(self) -> list[int]:
        searched = self._walk.search.sweeps
        in_search = [sweeps for sweeps in self._search_pauses if sweeps < searched]
        fits = [self._next_review()] if self._progress.follows_regression else self._fits()
        if self._progress.is_ending:
            fits = []
        return [*in_search, searched, *fits, *([self._clock.warmup] if self._tuner else [])]

    @reproducible_algebra()
    def tune(self, step: int) -> None:
        walk, tuner = self._walk, self._tuner
        if step <= walk.search.sweeps:
            self._in_search(step)
        elif tuner and step == self._clock.warmup:
            self._finish(tuner, step)
        else:
            if tuner and self._is_review_due(step):
                self._review(tuner, step)
            if not self._progress.follows_regression:
                _fit_walk(walk, self._effective_draws())

    def retune(self, trouble: Trouble) -> int:
        progress, step = self._progress, self._clock.step
        if trouble is not Trouble.SLOW_MIXING or progress.retuned_at:
            return 0
        progress.retuned_at, progress.reviewed_at, progress.is_ending = step, step, False
        return step + _LONGER * self._length

    def describe(self) -> Attributes:
        return {"independence_share": self._walk.independence.share} if self._tuner else {}

    def _fits(self) -> list[int]:
        """The steps at which the random walk is fitted in the present round."""
        if first := self._progress.retuned_at:
            last = first + int(_FITTING_SHARE * _LONGER * self._length)
        else:
            first, last = self._walk.search.sweeps, int(_FITTING_SHARE * self._length)
        return [first + steps for steps in growing_pauses(40 * self._size, last - first, 1.25)]

    def _effective_draws(self) -> float:
        """About what the history is worth. It spans the later half of warm-up, where most of the fresh draws are."""
        return 0.25 * self._walk.history.offered / self._size + 0.5 * self._progress.fresh_draws

    def _in_search(self, step: int) -> None:
        walk, search = self._walk, self._walk.search
        if self._tuner and self._follow_regression(self._tuner, step):
            search.sweeps = step
            self._tuner.begin_trial(0.0, _SHORTEST_TRIAL)
        elif step == search.sweeps:
            walk.scales[:] = search.scales / np.sqrt(self._size)
        self._progress.reviewed_at = step

    def _follow_regression(self, tuner: IndependenceTuner, step: int) -> bool:
        """Shape both kinds of proposal by a close regression, while the history is too short to judge any fit by."""
        walk = self._walk
        is_early = self._effective_draws() < _DRAWS_A_COEFFICIENT * coefficient_count(self._size)
        if not (self._search_pauses and is_early and step + _SHORTEST_TRIAL <= self._length / 2):
            return False
        root = tuner.follow_regression()
        if root is None or not np.all(np.abs(root) < 1e140):
            return False
        walk.scales[:] = np.linalg.norm(root, axis=1) * BEST_SCALE / np.sqrt(self._size)
        if walk.root.size:
            walk.root[:], walk.dense = root * BEST_SCALE / np.sqrt(self._size), True
        walk.proposal_scale.factor, walk.proposal_scale.updates = 1.0, 0
        self._progress.follows_regression = True
        return True

    def _next_review(self) -> int:
        progress = self._progress
        start = progress.retuned_at or self._walk.search.sweeps
        return max(progress.reviewed_at + _SHORTEST_TRIAL, start + int(self._growth * (progress.reviewed_at - start)))

    def _is_review_due(self, step: int) -> bool:
        """The last fit has one too, so that the best-informed proposals are tried on the last stretch."""
        is_time_left = self._clock.warmup - step >= _SHORTEST_TRIAL / 2
        return is_time_left and (step >= self._next_review() or step in self._fits()[-1:])

    def _review(self, tuner: IndependenceTuner, step: int) -> None:
        """Judge the independence proposals by the window that has ended, and set up the next."""
        progress, time, earned = self._progress, tuner.correlation_time(), tuner.earned_share()
        progress.fresh_draws += self._walk.independence.share * (step - progress.reviewed_at) / time
        progress.reviewed_at, progress.follows_regression = step, False
        last_stretch = max(_SHORTEST_TRIAL, step // 5)
        if self._may_end(tuner, step) and step + last_stretch < self._length:
            if not tuner.cover_missed_mass():
                progress.is_ending, self._clock.warmup = True, step + last_stretch
        elif time > NEARLY_EXACT and not self._follow_regression(tuner, step):
            tuner.refit(min(self._effective_draws(), len(self._walk.history.rows)))
        tuner.set_ceiling()
        tuner.begin_trial(earned, min(self._next_review(), self._clock.warmup) - step)

    def _may_end(self, tuner: IndependenceTuner, step: int) -> bool:
        time = tuner.correlation_time()
        is_learnt = time < NEARLY_EXACT or step > _PATIENCE * time**2
        is_open = self._clock.is_open_ended and not self._progress.retuned_at
        return is_open and is_learnt and step * tuner.step_work > _LEAST_WORK and tuner.gain() > _LEAST_GAIN

    def _finish(self, tuner: IndependenceTuner, step: int) -> None:
        if self._progress.is_ending and not self._may_end(tuner, step):
            self._progress.is_ending, self._clock.warmup = False, self._length
        else:
            self._walk.independence.share = tuner.earned_share()


def _fit_walk(walk: RandomWalk, effective: float) -> None:
    size, rows = walk.scales.size, recent_rows(walk.history, walk.target.periods)
    effective = min(len(rows), effective)
    if effective < 2 or not np.all(np.abs(rows) < 1e140):
        return
    # The present proposal counts as a few rows, so that directions not yet explored keep their size.
    trust = effective / (effective + (0.25 * size + 1 if walk.root.size else 5))
    centred = (rows - rows.mean(axis=0)) * BEST_SCALE / np.sqrt(size * (len(rows) - 1))
    factor = walk.proposal_scale.factor
    if walk.root.size:
        # A QR of the stacked roots keeps the small directions, which a covariance would lose to rounding.
        old = factor * (walk.root.T if walk.dense else np.diag(walk.scales))
        root = np.transpose(np.linalg.qr(np.vstack([np.sqrt(trust) * centred, np.sqrt(1 - trust) * old]), mode="r"))
        walk.root[:], walk.scales[:] = root, np.linalg.norm(root, axis=1)
        walk.dense = correlated(root @ root.T, effective)
    else:
        walk.scales[:] = np.sqrt(trust * (centred**2).sum(axis=0) + (1 - trust) * (factor * walk.scales) ** 2)
    walk.proposal_scale.factor, walk.proposal_scale.updates = 1.0, 0
