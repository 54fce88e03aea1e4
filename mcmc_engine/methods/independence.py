"""Fits the independence proposals of Metropolis in warm-up, and gives them the share of its steps that they earn.

Whatever is fitted, the chain stays exact. A fit's share rests on how it did when it was tried, never on how it looks.
"""

from contextlib import suppress

import numpy as np

from mcmc_engine.methods.learning import circular_mean, offsets_from, recent_places
from mcmc_engine.methods.mixture_fit import MOST_COMPONENTS, Fit, best_proposal, mixture_fits, moment_fit
from mcmc_engine.methods.regression_fit import Regression, coefficient_count, regression_fit
from mcmc_engine.model.state import scratch
from mcmc_kernels.samplers.independence import Independence, Mixture
from mcmc_kernels.samplers.metropolis import Evaluations, RandomWalk
from mcmc_kernels.struct import zeros

LARGEST_FIT = 40  # Coordinates. The time that a regression takes grows with their sixth power.
NEARLY_EXACT = 1.5  # An autocorrelation time that leaves little for another fit to gain.

_DEFENSIVE_FREEDOM, _DEFENSIVE_WIDTH = 4.0, 1.3
_FIRST_ERROR = 0.5  # In log-density. With less, a regression is tried before the chain has shown any shape.
_FEWEST_ATTEMPTS, _TRIAL_ATTEMPTS = 20, 80
_WALK_TIME = 3.3  # The autocorrelation time of the best random walk on a normal, for each coordinate.
_STEP_WORK, _DRAW_WORK, _COMPONENT_WORK = 40.0, 30.0, 25.0
_MIXTURE_WORK = 5e6  # About that of fitting mixtures. Warm-up spends it only once it has spent as much on steps.
_NEGLIGIBLE_CORRELATION = 0.1  # The norm of all of them together.


def new_proposals(periods: np.ndarray) -> tuple[Independence, Independence]:
    """The fitted one and the defensive one, which share a mixture that is still empty."""
    size = periods.size
    mixture = Mixture(
        periodic=bool(np.isfinite(periods).any()),
        origin=zeros(size),
        weights=zeros(MOST_COMPONENTS),
        log_heights=zeros(MOST_COMPONENTS),
        centres=zeros((MOST_COMPONENTS, size)),
        roots=zeros((MOST_COMPONENTS * size, size)),
        inverse_roots=zeros((MOST_COMPONENTS * size, size)),
    )
    offset, scores = scratch(size), scratch(size)
    return (
        Independence(mixture=mixture, freedom=np.inf, width=1.0, offset=offset, scores=scores),
        Independence(mixture=mixture, freedom=_DEFENSIVE_FREEDOM, width=_DEFENSIVE_WIDTH, offset=offset, scores=scores),
    )


def new_evaluations(size: int) -> Evaluations:
    """With room for a regression in so many coordinates, or with none for 0."""
    rows = 400 + 3 * coefficient_count(size) if size else 0
    return Evaluations(positions=zeros((rows, size)), log_densities=zeros(rows))


def install(walk: RandomWalk, fit: Fit, origin: np.ndarray) -> None:
    """Make it the walk's mixture, which has yet to be tried. Its centres are offsets from the origin."""
    mixture, (count, size) = walk.fitted.mixture, fit.centres.shape
    sds = np.linalg.norm(fit.roots, axis=2)
    unit_roots = fit.roots / sds[:, :, None]
    dense = np.linalg.norm(unit_roots @ unit_roots.transpose(0, 2, 1) - np.eye(size)) > _NEGLIGIBLE_CORRELATION
    if not dense:
        fit = fit._replace(roots=sds[:, :, None] * np.eye(size))
    mixture.inverse_roots[: count * size] = np.linalg.inv(fit.roots).reshape(-1, size)
    mixture.count, mixture.dense, mixture.origin[:] = count, bool(dense), origin
    mixture.weights[:count], mixture.log_heights[:count] = fit.weights, fit.log_heights()
    mixture.centres[:count], mixture.roots[: count * size] = fit.centres, fit.roots.reshape(-1, size)
    walk.fitted.freedom = fit.freedom
    walk.fitted.version_seen = walk.defensive.version_seen = -1
    walk.waits.attempts = walk.waits.latest = walk.waits.squares = 0


class IndependenceTuner:
    def __init__(self, walk: RandomWalk, evaluation_work: float, is_conditional: bool) -> None:
        """A conditional target moves with other blocks, so its log-densities cannot be compared with each other."""
        self._walk, self._size, self._periods = walk, walk.scales.size, walk.target.periods
        self._is_conditional = is_conditional
        self.step_work = evaluation_work + _STEP_WORK

    def correlation_time(self) -> float:
        """That of a chain of fitted proposals alone, in steps: a draw that is held for n of them counts n times."""
        waits = self._walk.waits
        return waits.squares / waits.attempts if waits.attempts >= _FEWEST_ATTEMPTS else np.inf

    def gain(self) -> float:
        """How many times less work an effective draw takes with fitted proposals than with random-walk moves."""
        walk, size, mixture = self._walk, self._size, self._walk.fitted.mixture
        time = self.correlation_time()
        if time > walk.waits.attempts / 8:  # So few were accepted that longer waits may be yet to come.
            return 0.0
        walk_time = (1 + _WALK_TIME * size) / min(walk.proposal_scale.factor, 1.0) ** 2
        walk_work = self.step_work + walk.dense * size**2 / 2
        fitted_work = self.step_work + _DRAW_WORK + mixture.count * (_COMPONENT_WORK + mixture.dense * size**2 / 2)
        return walk_time * walk_work / (time * fitted_work)

    def earned_shares(self) -> tuple[float, float]:
        """Those of the fitted and the defensive proposals. The worse the fit, the more it needs the other moves."""
        gain = self.gain()
        if gain < 1.2:
            return 0.0, 0.0
        if gain < 3 or self._is_conditional:
            return 0.35, 0.15
        return (0.8, 0.1) if self.correlation_time() < NEARLY_EXACT else (0.6, 0.2)

    def set_shares(self, fitted: float, defensive: float) -> None:
        self._walk.fitted_share, self._walk.independence_share = fitted, fitted + defensive

    def begin_trial(self, earned: tuple[float, float], steps: int) -> None:
        """Set the shares for so many steps of warm-up: enough to judge the fit, and to tune the random walk."""
        if self._walk.fitted.mixture.count:
            fitted = min(max(earned[0], _TRIAL_ATTEMPTS / steps, 0.05), 0.6)
            self.set_shares(fitted, fitted / 4)

    def fit_to_search(self) -> np.ndarray | None:
        """If the search for scales has shown a close fit, install it and return its sds given the other coordinates."""
        origin = circular_mean(self._walk.target.position[None], self._periods)
        regression = self._regression(origin)
        if not (regression and regression.error < _FIRST_ERROR and _is_sound(regression.fit)):
            return None
        install(self._walk, regression.fit, origin)
        return 1 / np.linalg.norm(np.linalg.inv(regression.fit.roots[0]), axis=0)

    def refit(self, effective: float) -> None:
        """Install the best fit to warm-up so far, whose history is worth so many independent draws."""
        walk, places = self._walk, recent_places(self._walk.history)
        if len(places) <= 2 * self._size:
            return
        origin = circular_mean(walk.history.rows[places], self._periods)
        rows = offsets_from(origin, walk.history.rows[places], self._periods)
        with suppress(np.linalg.LinAlgError):  # The chain has yet to move in some direction.
            if self._is_conditional:
                fit = moment_fit(rows, effective)._replace(freedom=8.0)
            else:
                fit = self._best_fit(origin, rows, walk.history_log_densities[places], effective)
            if _is_sound(fit):
                install(walk, fit, origin)

    def _best_fit(self, origin: np.ndarray, rows: np.ndarray, log_densities: np.ndarray, effective: float) -> Fit:
        fits = [moment_fit(rows, effective)]
        if regression := self._regression(origin):
            fits.append(regression.fit)
        if self._walk.history.offered * self.step_work > _MIXTURE_WORK or self._walk.progress.retuned_at:
            fits += mixture_fits(rows, effective)
        return best_proposal(fits, rows, log_densities)

    def _regression(self, origin: np.ndarray) -> Regression | None:
        evaluations = self._walk.evaluations
        positions = offsets_from(origin, evaluations.positions[: evaluations.count], self._periods)
        with suppress(np.linalg.LinAlgError):
            return regression_fit(positions, evaluations.log_densities[: evaluations.count])
        return None


def _is_sound(fit: Fit) -> bool:
    sizes = np.diagonal(fit.roots, axis1=1, axis2=2)
    return bool(np.all(np.abs(fit.centres) < 1e140) and np.all(np.abs(fit.roots) < 1e140) and np.all(sizes > 1e-140))
