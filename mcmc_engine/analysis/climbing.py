"""Finds the modes of a density and the curvature at each, for `optimize` and for proposals that are fitted there."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.chains.init import Init, given_starts
from mcmc_engine.chains.job import Start
from mcmc_engine.chains.peaks import Peak, PeakSearch
from mcmc_engine.chains.starts import find_start
from mcmc_engine.errors import ModelError
from mcmc_engine.model.model import Model
from mcmc_engine.model.space import Space
from mcmc_engine.model.state import State
from mcmc_engine.model.targets import mixed_target
from mcmc_engine.threads import run_jobs
from mcmc_kernels.target import Target

_SEARCH_EVALUATIONS = 50_000  # Those of a run, of which the search takes its usual share.
_ROUNDS = 4
# Steps for differences, in sds: of a gradient, and of the density alone. They must also span many rounding errors.
_GRADIENT_STEP, _VALUE_STEP, _ROUNDING_ERRORS = 1e-4, 3e-3, 1e3
_CLOSE = 1e-3  # In sds, from the mode.
_LEAST_CURVATURE = 1e-5  # In units that the last Hessian made 1. A direction that is flatter has no mode.
_NEAR_EDGE, _NO_LOSS = 5.0, 1e-8  # On a logarithmic scale; and in log-density.


class Objective:
    """A target's log-density at `origin + axes @ offset`, less the Jacobian if that is given as a target of its own."""

    def __init__(self, target: Target, peak: Peak, jacobian: Target | None = None) -> None:
        self._target, self._jacobian, self._has_gradient = target, jacobian, bool(target.trial_gradient.size)
        self.origin, self.axes = peak.position.copy(), peak.scales.copy()  # The axes are at first a diagonal.

    def move(self, offset: np.ndarray) -> np.ndarray:
        return self.axes * offset if self.axes.ndim == 1 else self.axes @ offset

    def log_density(self, offset: np.ndarray) -> float:
        return self.log_density_at(self.origin + self.move(offset))

    def log_density_at(self, position: np.ndarray) -> float:
        self._target.trial[:] = position
        found = self._target().trial_log_density
        if self._jacobian:
            found -= self._target.trial_log_jacobian
        return found if np.isfinite(found) else -np.inf

    def gradient(self, offset: np.ndarray) -> np.ndarray:
        if not self._has_gradient:
            return self.differences(self.log_density, offset)
        if self.log_density(offset) == -np.inf:
            return np.full(offset.size, np.nan)
        gradient = self._target.trial_gradient.copy()
        if self._jacobian:
            self._jacobian.trial[:] = self.origin + self.move(offset)
            gradient -= self._jacobian().trial_gradient
        return gradient * self.axes if self.axes.ndim == 1 else gradient @ self.axes

    def differences(self, function: Callable[[np.ndarray], ArrayLike], offset: np.ndarray) -> np.ndarray:
        """The derivative along each axis, as rows."""
        sds = self.axes if self.axes.ndim == 1 else np.linalg.norm(self.axes, axis=1)
        rounding = _ROUNDING_ERRORS * np.max(np.spacing(np.abs(self.origin)) / sds)
        step = min(max(_GRADIENT_STEP if self._has_gradient else _VALUE_STEP, rounding), 1.0)
        steps = (step * (np.arange(offset.size) == k) for k in range(offset.size))
        return np.array([np.subtract(function(offset + own), function(offset - own)) / (2 * step) for own in steps])

    def climb(self) -> bool:
        """Move the origin uphill, and say whether SciPy was satisfied."""
        from scipy.optimize import minimize

        zero = np.zeros(self.origin.size)
        start = self.log_density(zero)

        def loss(offset: np.ndarray) -> tuple[float, np.ndarray]:
            gradient, gain = self.gradient(offset), self.log_density(offset) - start
            is_usable = gain > -np.inf and np.isfinite(gradient).all()
            return (-gain, -gradient) if is_usable else (1.0 + offset @ offset, zero)  # The line search backs off.

        found = minimize(loss, zero, jac=True, method="L-BFGS-B", options={"ftol": 1e-14, "gtol": 1e-7, "maxcor": 20})
        if found.fun < 0:
            self.origin += self.move(found.x)
        return bool(found.success)

    def whiten(self) -> tuple[np.ndarray, float]:
        """Turn the axes so that the Hessian at the origin is -1. Returns the Newton step, and the least curvature."""
        zero = np.zeros(self.origin.size)
        hessian, gradient = self.differences(self.gradient, zero), self.gradient(zero)
        if not np.isfinite(hessian).all():
            return np.full(zero.size, np.nan), np.nan
        curvatures, directions = np.linalg.eigh(-(hessian + hessian.T) / 2)
        directions /= np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))
        self.axes = self.axes[:, None] * directions if self.axes.ndim == 1 else self.axes @ directions
        return gradient @ directions, curvatures[0]


def natural_values(target: Target, position: np.ndarray) -> np.ndarray:
    target.trial[:] = position
    with suppress(Exception):  # The values are set before any function is called.
        target()
    return target.point.values.copy()


def starting_point(model: Model, init: Init, user: str) -> Start:
    """What `init` gives of it. The model must have a density, and no integers."""
    if not model.terms:
        raise ModelError("The model has no density: give it log_density, or log_prior with log_likelihood.")
    if model.space.integers:
        raise ModelError(f"{user} cannot move the integer `{model.space.integers[0]}`. Sum it out, or make it data.")
    starts = given_starts(model, init, 1)
    model.start_from(starts)
    return starts[0]


def find_peaks(state: State, target: Target, start: Start, *, everywhere: bool) -> list[Peak]:
    """The heaviest first. Unless it is to search `everywhere`, it climbs from `start` alone."""
    if not target.trial_gradient.size:
        target = mixed_target(state, state.density())
    search = PeakSearch(state, target, _SEARCH_EVALUATIONS if everywhere else None, [start])
    if everywhere:
        run_jobs([search.run], 1, halt=search.pause)
    if not (peaks := search.peaks()):  # This raises the error that says why, if there is no start at all.
        find_start(state, target.density, start, np.random.SeedSequence(0), 0, menders={})
        search = PeakSearch(state, target, None, [{name: value.copy() for name, value in state.values.items()}])
        run_jobs([search.run], 1, halt=search.pause)
        peaks = search.peaks()
    return peaks


def _at_edge(objective: Objective, space: Space) -> str | None:
    """A parameter that could move still nearer to a bound at no loss."""
    origin = objective.origin
    floor = objective.log_density_at(origin) - _NO_LOSS
    for name, place in space.block(space.continuous).coordinates.items():
        is_logarithmic = ~space.params[name].is_linear
        for i in place.start + np.flatnonzero(is_logarithmic & (np.abs(origin[place]) > _NEAR_EDGE)):
            if objective.log_density_at(origin + np.sign(origin) * (np.arange(origin.size) == i)) > floor:
                return name
    return None


def polish(objective: Objective, space: Space) -> str | None:
    """Polish the mode, and leave the axes as a root of the covariance. Returns what is wrong, if anything is."""
    for attempt in range(_ROUNDS):
        if name := _at_edge(objective, space):
            return f"the density rises to the edge of the support of `{name}`"
        step, curvature = objective.whiten()
        if attempt and curvature > _LEAST_CURVATURE and np.linalg.norm(step) < _CLOSE:
            return None
        objective.climb()
    if np.isnan(curvature):
        return "the density is zero close by, or has no gradient there"
    return "the density is flat in some direction, or still rising" if curvature < 0.1 else "the density is not smooth"
