"""Fits the independence proposals of Metropolis in warm-up, and gives them the share of its steps that they earn.

Whatever is fitted, the chain stays exact. A fit's share rests on how it did when it was tried, never on how it looks.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from mcmc_engine.methods.base import Names
from mcmc_engine.methods.learning import circular_mean, recent_places
from mcmc_engine.methods.mixture_fit import (
    MOST_COMPONENTS,
    Fit,
    best_proposal,
    mixture_fits,
    moment_fit,
    with_each_tail,
)
from mcmc_engine.methods.regression_fit import Regression, coefficient_count, regression_fit
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import scratch
from mcmc_kernels import transforms
from mcmc_kernels.samplers.mixture import Frame, Mixture, enter_rows, log_densities_at
from mcmc_kernels.samplers.metropolis import Evaluations, Independence, RandomWalk, Waits
from mcmc_kernels.struct import own, zeros

LARGEST_FIT = 40  # Coordinates. The time that a regression takes grows with their sixth power.
NEARLY_EXACT = 1.8  # An autocorrelation time that leaves little for another fit to gain.

_CEILING = 2.0  # Over the median weight.
_CONDITIONAL_FREEDOM = 12.0
_FEWEST_ATTEMPTS, _TRIAL_ATTEMPTS = 20, 100
_WALK_TIME = 3.3  # The autocorrelation time of the best random walk on a normal, for each coordinate.
_STEP_WORK, _DRAW_WORK, _COMPONENT_WORK = 40.0, 30.0, 25.0
_MIXTURE_WORK = 5e6  # About that of fitting mixtures. Warm-up spends it only once it has spent as much on steps.
_NEGLIGIBLE_CORRELATION = 0.1  # The norm of all of them together.


def new_frame(origin: np.ndarray, low: np.ndarray, high: np.ndarray, periods: np.ndarray) -> Frame:
    is_plain = not np.isfinite([low, high, periods]).any()
    return Frame(is_plain=is_plain, origin=own(origin), low=own(low), high=own(high), periods=own(periods))


def new_independence(size: int) -> Independence:
    """With an empty mixture, and no share of the steps."""
    endless = np.full(size, np.inf)
    mixture = Mixture(
        frame=new_frame(np.zeros(size), -endless, endless, endless),
        weights=zeros(MOST_COMPONENTS),
        heights=zeros(MOST_COMPONENTS),
        centres=zeros((MOST_COMPONENTS, size)),
        sds=zeros((MOST_COMPONENTS, size)),
        roots=zeros((MOST_COMPONENTS * size, size)),
        inverse_roots=zeros((MOST_COMPONENTS * size, size)),
        offset=scratch(size),
        scores=scratch(size),
    )
    return Independence(mixture=mixture, waits=Waits())


def new_evaluations(size: int) -> Evaluations:
    """With room for a regression in so many coordinates, or with none for 0."""
    rows = 400 + 3 * coefficient_count(size) if size else 0
    return Evaluations(positions=zeros((rows, size)), log_densities=zeros(rows))


def set_mixture(mixture: Mixture, frame: Frame, fit: Fit) -> None:
    (count, size), sds = fit.centres.shape, np.linalg.norm(fit.roots, axis=2)
    unit_roots = fit.roots / sds[:, :, None]
    dense = np.linalg.norm(unit_roots @ unit_roots.transpose(0, 2, 1) - np.eye(size)) > _NEGLIGIBLE_CORRELATION
    if not dense:
        fit = fit._replace(roots=sds[:, :, None] * np.eye(size))
    log_heights = fit.log_heights()
    # Substitution, unlike a general inverse, loses no digits to coordinates of very different scales.
    inverses = [solve_triangular(root, np.eye(size), lower=True) for root in fit.roots]
    mixture.inverse_roots[: count * size], mixture.sds[:count] = np.vstack(inverses), sds
    mixture.centres[:count], mixture.roots[: count * size] = fit.centres, fit.roots.reshape(-1, size)
    mixture.weights[:count], mixture.heights[:count] = fit.weights, np.exp(log_heights - log_heights.max())
    mixture.count, mixture.dense = count, bool(dense)
    mixture.freedom, mixture.twin_height, mixture.arm_height = fit.freedom, fit.twin_height(), fit.arm_height()
    for (_, cell), (_, content) in zip(mixture.frame.memory(), frame.memory(), strict=True):
        cell[...] = content  # A snapshot holds views of the mixture's own frame.


class _Sample(NamedTuple):
    """Positions, with the target's log-density at each."""

    rows: np.ndarray
    log_densities: np.ndarray

    def seen_in(self, frame: Frame) -> "_Sample":
        offsets, log_jacobians = np.empty(self.rows.shape), np.empty(len(self.rows))
        enter_rows(frame, self.rows, offsets, log_jacobians)
        return _Sample(offsets, self.log_densities - log_jacobians)


def _slopes(frame: Frame, position: np.ndarray) -> np.ndarray:
    """The derivative of each of the frame's coordinates in the position's."""
    has_low, has_high = np.isfinite(frame.low), np.isfinite(frame.high)
    between = (frame.high - frame.low) / (2 * np.cosh(position / 2)) ** 2
    return np.select([has_low & has_high, has_low, has_high], [between, np.exp(position), -np.exp(position)], 1.0)


def _natural_bounds(model: Model, names: Names) -> np.ndarray:
    """The low and the high one of each coordinate that is a bounded value of its own, and otherwise infinities."""
    block = model.space.block(names)
    bounds = np.outer([-1, 1], np.full(block.size, np.inf))
    for name in names:
        support = model.space.params[name]
        if support.kind == transforms.BOUNDED and not support.parents:
            bounds[:, block.coordinates[name]] = support.low.ravel(), support.high.ravel()
    return bounds


class IndependenceTuner:
    def __init__(self, walk: RandomWalk, model: Model, names: Names) -> None:
        self._walk, self._independence, self._size = walk, walk.independence, walk.scales.size
        # A conditional moves with the other blocks, so its log-densities cannot be compared with each other.
        self._is_conditional = len(names) < len(model.params)
        self._bounds = _natural_bounds(model, names)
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
        return regression.fit.roots[0] / _slopes(frame, position)[:, None]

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
            log_densities_at(independence.mixture, walk.history.rows[places], own_log_densities := np.empty(len(places)))
            log_weights = walk.history_log_densities[places] - own_log_densities
            independence.log_ceiling = np.median(log_weights) + np.log(_CEILING)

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
        evaluations = self._walk.evaluations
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
