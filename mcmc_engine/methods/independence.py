"""Fits the independence proposals of Metropolis in warm-up, and gives them the share of its steps that they earn.

Whatever is fitted, the chain stays exact. A fit's share rests on how it did when it was tried, never on how it looks.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mcmc_engine.methods.base import Names
from mcmc_engine.methods.learning import circular_mean, left_in_place, recent_places, recent_rows
from mcmc_engine.methods.mixture import fit_of, frame_slopes, natural_bounds, new_frame, new_mixture, set_mixture
from mcmc_engine.methods.mixture_fit import (
    MOST_COMPONENTS,
    Fit,
    best_proposal,
    lower_root,
    mixture_fits,
    moment_fit,
    with_each_tail,
)
from mcmc_engine.methods.outskirts import highest_on_outskirts
from mcmc_engine.methods.regression_fit import Regression, coefficient_count, regression_fit
from mcmc_engine.model.model import Model
from mcmc_kernels.samplers.independence import Independence, Waits
from mcmc_kernels.samplers.metropolis import Evaluations, RandomWalk
from mcmc_kernels.samplers.mixture import Frame, enter_rows, log_densities_at
from mcmc_kernels.struct import zeros

LARGEST_FIT = 40  # Coordinates. The time that a regression takes grows with their sixth power.
NEARLY_EXACT = 1.8  # An autocorrelation time that leaves little for another fit to gain.

_CEILING = 2.0  # Over the median weight.
_DEEPEST_MISSED, _UNCOVERED = 8.0, 1.0  # In log-density: below the peak, and in weight above the ceiling.
_NEW_WEIGHT = 0.15
_CONDITIONAL_FREEDOM = 12.0  # That of the t for a block of a sweep.
_FEWEST_ATTEMPTS, _TRIAL_ATTEMPTS = 20, 100  # To judge a fit at all, and well.
_WALK_TIME = 3.3  # The autocorrelation time of the best random walk on a normal, for each coordinate.
# Work beside the density's: of any step, and what an independence proposal and each of its components add.
_STEP_WORK, _DRAW_WORK, _COMPONENT_WORK = 40.0, 30.0, 25.0
_REGRESSION_WORK = 0.07  # For each row and pair of coefficients.
_REGRESSION_SHARE = 0.25
_MIXTURE_WORK = 5e6  # About that of fitting mixtures. Warm-up spends it only once it has spent as much on steps.


def new_independence(size: int) -> Independence:
    """With an empty mixture, and no share of the steps."""
    return Independence(mixture=new_mixture(size), waits=Waits())


def new_evaluations(size: int) -> Evaluations:
    """With room for a regression in so many coordinates, or with none for 0."""
    rows = 400 + 3 * coefficient_count(size) if size else 0
    return Evaluations(positions=zeros((rows, size)), log_densities=zeros(rows))


class _Sample(NamedTuple):
    """Positions, with the target's log-density at each."""

    rows: np.ndarray
    log_densities: np.ndarray

    def seen_in(self, frame: Frame) -> "_Sample":
        offsets, log_jacobians = np.empty(self.rows.shape), np.empty(len(self.rows))
        enter_rows(frame, self.rows, offsets, log_jacobians)
        return _Sample(offsets, self.log_densities - log_jacobians)


class IndependenceTuner:
    def __init__(self, walk: RandomWalk, model: Model, names: Names) -> None:
        self._walk, self._independence, self._size = walk, walk.independence, walk.scales.size
        # A conditional moves with the other blocks, so its log-densities cannot be compared with each other.
        self._is_conditional = len(names) < len(model.params)
        self._is_compiled = all(term.compiled for term in model.terms)
        self._bounds = natural_bounds(model, names)
        self.step_work = model.structure.value_work + _STEP_WORK

    def correlation_time(self) -> float:
        """That of a chain of independence proposals alone: a draw that is held for n of them counts n times."""
        waits = self._independence.waits
        return waits.squares / waits.attempts if waits.attempts >= _FEWEST_ATTEMPTS else np.inf

    def gain(self) -> float:
        """How many times less work an effective draw takes with independence proposals than with the random walk."""
        walk, size, mixture, time = self._walk, self._size, self._independence.mixture, self.correlation_time()
        if time > self._independence.waits.attempts / 8:  # So few were accepted that longer waits may be yet to come.
            return 0.0
        walk_time = (1 + _WALK_TIME * size) / min(walk.proposal_scale.factor, 1.0) ** 2
        walk_work = self.step_work + walk.dense * size**2 / 2
        mixture_work = self.step_work + _DRAW_WORK + mixture.count * (_COMPONENT_WORK + mixture.dense * size**2 / 2)
        return walk_time * walk_work / (time * mixture_work)

    def earned_share(self) -> float:
        """The worse the fit, the more it needs the random walk."""
        gain = self.gain()
        if gain < 1.2:
            return 0.0
        if gain < 2 or self._is_conditional:
            return 0.5
        return 0.9 if self.correlation_time() < NEARLY_EXACT else 0.8

    def begin_trial(self, earned: float, steps: int) -> None:
        """Set the share for so many steps of warm-up: enough to judge the fit, and to tune the random walk."""
        if self._independence.mixture.count:
            self._independence.share = min(max(earned, min(_TRIAL_ATTEMPTS / steps, 0.5), 0.1), 0.75)

    def follow_regression(self) -> np.ndarray | None:
        """Install a regression on the positions tried, if one fits closely. It needs no draws of the target.

        The result is then a factor of the covariance on the unconstrained scale, near the chain.
        """
        position = self._walk.target.position
        found = [(self._regression(frame), frame) for frame in self._frames(position[None])]
        close = [(regression, frame) for regression, frame in found if regression and regression.is_close]
        if not close:
            return None
        regression, frame = min(close, key=lambda pair: pair[0].error)
        if not self._install(frame, regression.fit):
            return None
        return regression.fit.roots[0] / frame_slopes(frame, position)[:, None]

    def refit(self, effective: float) -> None:
        """Install the best fit to warm-up so far, whose history is worth so many independent draws."""
        walk, places = self._walk, recent_places(self._walk.history)
        if len(places) <= 2 * self._size:
            return
        draws, candidates, log_ratios = _Sample(walk.history.rows[places], walk.history_log_densities[places]), [], []
        with suppress(np.linalg.LinAlgError):  # The chain has yet to move in some direction.
            for frame in self._frames(draws.rows):
                rows, log_densities = draws.seen_in(frame)
                if self._is_conditional:
                    self._install(frame, moment_fit(rows, effective)._replace(freedom=_CONDITIONAL_FREEDOM))
                    return
                for fit in self._fits(frame, rows, effective):
                    for variant, own_log_densities in with_each_tail(fit, rows):
                        candidates.append((frame, variant))
                        log_ratios.append(own_log_densities - log_densities)
            self._install(*candidates[best_proposal(np.array(log_ratios))])

    def set_ceiling(self) -> None:
        """From the weights of the chain's recent draws. A conditional has none."""
        walk, places, independence = self._walk, recent_places(self._walk.history), self._independence
        if independence.mixture.count and len(places) and not self._is_conditional:
            own_log_densities = np.empty(len(places))
            log_densities_at(independence.mixture, walk.history.rows[places], own_log_densities)
            log_weights = walk.history_log_densities[places] - own_log_densities
            independence.log_ceiling = np.median(log_weights) + np.log(_CEILING)

    def cover_missed_mass(self) -> bool:
        """Add a component for any place far out that has much density and few proposals, and say whether there was."""
        walk, mixture = self._walk, self._independence.mixture
        if mixture.count == MOST_COMPONENTS:
            return False
        fit, places = fit_of(mixture), recent_places(walk.history)
        core = int(np.argmax(fit.weights))
        position, height = self._highest_on_outskirts(fit.centres[core], fit.roots[core])
        proposed, peak = np.empty(1), np.median(walk.history_log_densities[places]) + self._size / 2
        log_densities_at(mixture, position[None], proposed)
        self.set_ceiling()
        if not (height > peak - _DEEPEST_MISSED and height - proposed[0] > self._independence.log_ceiling + _UNCOVERED):
            return False
        (centre,) = _Sample(position[None], proposed).seen_in(mixture.frame).rows
        root = lower_root(np.vstack([fit.roots[core].T, (centre - fit.centres[core]) / 2]))
        weights = np.append((1 - _NEW_WEIGHT) * fit.weights, _NEW_WEIGHT)
        wider = Fit(weights, np.vstack([fit.centres, centre]), np.vstack([fit.roots, root[None]]), fit.freedom)
        return self._install(mixture.frame, wider)

    def _highest_on_outskirts(self, centre: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, float]:
        """Those of a component, whose frame is taken to be straight near the chain's recent draws."""
        walk, target, frame = self._walk, self._walk.target, self._independence.mixture.frame
        mean = circular_mean(walk.history.rows[recent_places(walk.history)], target.periods)
        mean += recent_rows(walk.history, target.periods).mean(axis=0)
        (offset,), slopes = _Sample(mean[None], np.zeros(1)).seen_in(frame).rows, frame_slopes(frame, mean)

        def log_density(position: np.ndarray) -> float:
            target.trial[:] = position
            return target().trial_log_density

        with left_in_place(target):
            rng = np.random.default_rng(target.point.stream.a)
            return highest_on_outskirts(log_density, mean + (centre - offset) / slopes, root / slopes[:, None], rng)

    def _frames(self, rows: np.ndarray) -> Iterator[Frame]:
        """The unconstrained scale, and the natural one if that differs: a bound far from the mass only bends it."""
        periods, endless = self._walk.target.periods, np.full(self._size, np.inf)
        origin = circular_mean(rows, periods)
        yield new_frame(origin, -endless, endless, periods)
        if np.isfinite(self._bounds).any():
            yield new_frame(origin, self._bounds[0], self._bounds[1], periods)

    def _fits(self, frame: Frame, rows: np.ndarray, effective: float) -> Iterator[Fit]:
        yield moment_fit(rows, effective)
        if regression := self._regression(frame):
            yield regression.fit
        if self._walk.history.offered * self.step_work > _MIXTURE_WORK or self._walk.progress.retuned_at:
            yield from mixture_fits(rows, effective)

    def _regression(self, frame: Frame) -> Regression | None:
        """None while its work would add much to that of the evaluations. One in Python may take any amount."""
        evaluations = self._walk.evaluations
        work = _REGRESSION_WORK * len(evaluations.positions) * coefficient_count(self._size) ** 2
        if self._is_compiled and work > _REGRESSION_SHARE * evaluations.count * self.step_work:
            return None
        tried = _Sample(evaluations.positions[: evaluations.count], evaluations.log_densities[: evaluations.count])
        with suppress(np.linalg.LinAlgError):
            return regression_fit(*tried.seen_in(frame))
        return None

    def _install(self, frame: Frame, fit: Fit) -> bool:
        """Unless rounding has ruined it."""
        sizes = np.diagonal(fit.roots, axis1=1, axis2=2)
        if not (np.all(np.abs(fit.centres) < 1e140) and np.all(np.abs(fit.roots) < 1e140) and np.all(sizes > 1e-140)):
            return False
        independence, waits = self._independence, self._independence.waits
        set_mixture(independence.mixture, frame, fit)
        independence.version_seen, independence.log_ceiling = -1, np.inf
        waits.attempts = waits.latest = waits.squares = 0
        return True
