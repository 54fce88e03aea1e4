"""The mode of a density on its natural scale, with standard errors from the curvature there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine import blas
from mcmc_engine.arguments import Seed, resolve_seed
from mcmc_engine.chains.init import Init, given_starts
from mcmc_engine.chains.job import Start
from mcmc_engine.chains.peaks import Peak, PeakSearch
from mcmc_engine.chains.starts import find_start
from mcmc_engine.compiler.audit import Comparison, audited
from mcmc_engine.errors import ConvergenceWarning, ModelError, show, warn
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State
from mcmc_engine.model.targets import mixed_target
from mcmc_engine.threads import run_jobs
from mcmc_kernels import transforms
from mcmc_kernels.point import Density

MOST_COORDINATES = 4000  # For a Hessian.

_SEARCH_EVALUATIONS = 50_000  # Those of a run, of which the search takes its usual share.
_MOST_PEAKS = 4
_ROUNDS = 4
# Steps for differences, in sds: of a gradient, and of the density alone. They must also span many rounding errors.
_GRADIENT_STEP, _VALUE_STEP, _ROUNDING_ERRORS = 1e-4, 3e-3, 1e3
_CLOSE = 1e-3  # In sds, from the mode.
_LEAST_CURVATURE = 1e-5  # In units that the last Hessian made 1. A direction that is flatter has no mode.
_NEAR_EDGE, _NO_LOSS = 5.0, 1e-8  # On a logarithmic scale; and in log-density.


@dataclass(frozen=True)
class Optimum:
    """What `optimize` found. The standard errors are NaN unless it converged."""

    values: dict[str, np.ndarray]
    standard_errors: dict[str, np.ndarray]
    log_density: float
    converged: bool


class _Objective:
    """The log-density with no Jacobian, at `origin + axes @ offset` on the unconstrained scale."""

    def __init__(self, state: State, has_gradient: bool, peak: Peak) -> None:
        names, self._state, self._has_gradient = tuple(state.model.params), state, has_gradient
        self._target = state.target(names, gradient=has_gradient)
        self._jacobian = state.target(names, gradient=has_gradient, density=Density(point=state.point, terms=[]))
        self.origin, self.axes = peak.position.copy(), peak.scales.copy()  # The axes are at first a diagonal.

    def move(self, offset: np.ndarray) -> np.ndarray:
        return self.axes * offset if self.axes.ndim == 1 else self.axes @ offset

    def log_density(self, offset: np.ndarray) -> float:
        return self.log_density_at(self.origin + self.move(offset))

    def log_density_at(self, position: np.ndarray) -> float:
        self._target.trial[:] = position
        found = self._target().trial_log_density - self._target.trial_log_jacobian
        return found if np.isfinite(found) else -np.inf

    def values(self, offset: np.ndarray) -> np.ndarray:
        self._jacobian.trial[:] = self.origin + self.move(offset)
        return self._jacobian().point.values.copy()

    def gradient(self, offset: np.ndarray) -> np.ndarray:
        if not self._has_gradient:
            return self.differences(self.log_density, offset)
        if self.log_density(offset) == -np.inf:
            return np.full(offset.size, np.nan)
        self.values(offset)
        gradient = self._target.trial_gradient - self._jacobian.trial_gradient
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


def _peaks(state: State, has_gradient: bool, start: Start) -> list[Peak]:
    names = tuple(state.model.params)
    target = state.target(names, gradient=True) if has_gradient else mixed_target(state, state.density())
    is_given = len(start) == len(names)
    search = PeakSearch(state, target, None if is_given else _SEARCH_EVALUATIONS, [start])
    if not is_given:
        run_jobs([search.run], 1, halt=search.pause)
    if not (peaks := search.peaks()):  # This raises the error that says why, if there is no start at all.
        find_start(state, target.density, start, np.random.SeedSequence(0), 0, menders={})
        search = PeakSearch(state, target, None, [{name: value.copy() for name, value in state.values.items()}])
        run_jobs([search.run], 1, halt=search.pause)
        peaks = search.peaks()
    return peaks[:_MOST_PEAKS]


def _at_edge(objective: _Objective, model: Model) -> str | None:
    """A parameter that could move still nearer to a bound at no loss."""
    origin, space = objective.origin, model.space
    floor = objective.log_density_at(origin) - _NO_LOSS
    for name, place in space.block(space.continuous).coordinates.items():
        is_logarithmic = ~model.params[name].is_linear
        for i in place.start + np.flatnonzero(is_logarithmic & (np.abs(origin[place]) > _NEAR_EDGE)):
            if objective.log_density_at(origin + np.sign(origin) * (np.arange(origin.size) == i)) > floor:
                return name
    return None


def _settle(objective: _Objective, model: Model) -> str | None:
    """Polish the mode, and leave the axes as a root of the covariance. Returns what is wrong, if anything is."""
    for attempt in range(_ROUNDS):
        if name := _at_edge(objective, model):
            return f"the density rises to the edge of the support of `{name}`"
        step, curvature = objective.whiten()
        if attempt and curvature > _LEAST_CURVATURE and np.linalg.norm(step) < _CLOSE:
            return None
        objective.climb()
    if np.isnan(curvature):
        return "the density is zero close by, or has no gradient there"
    return "the density is flat in some direction, or still rising" if curvature < 0.1 else "the density is not smooth"


def _standard_errors(objective: _Objective, model: Model) -> np.ndarray:
    zero, space = np.zeros(objective.origin.size), model.space
    centre, periodic = (
        objective.values(zero),
        [name for name in model.params if model.params[name].kind == transforms.PERIODIC],
    )
    slots = space.block(periodic).slots

    def offsets(offset: np.ndarray) -> np.ndarray:
        moved, periods = objective.values(offset) - centre, space.high[slots] - space.low[slots]
        moved[slots] -= periods * np.rint(moved[slots] / periods)
        return moved

    return np.linalg.norm(objective.differences(offsets, zero), axis=0)


@np.errstate(all="ignore")
def _attempt(model: Model, start: Start, seed: int) -> Optimum:
    state = State(model, np.random.SeedSequence(seed))
    has_gradient = not model.gradient_obstacle(tuple(model.params))
    objectives = [_Objective(state, has_gradient, peak) for peak in _peaks(state, has_gradient, start)]
    zero = np.zeros(objectives[0].origin.size)
    outcomes = [(objective.climb(), objective) for objective in objectives]
    is_satisfied, best = max(outcomes, key=lambda outcome: outcome[1].log_density(zero))
    errors, fault = np.full(model.space.size, np.nan), None if is_satisfied else "the optimiser stopped short"
    if zero.size > MOST_COORDINATES:
        warn(f"The standard errors are NaN, since a Hessian is made for at most {MOST_COORDINATES:,} coordinates.")
    elif not (fault := _settle(best, model)):
        errors = _standard_errors(best, model)
    log_density, values = best.log_density(zero), model.space.views(best.values(zero))
    for term in model.terms:
        if term.compiled:
            Comparison(term, model.data, log_density=True).check(values)
    if fault:
        remedy = "Look for a parameter that needs a prior, or sample instead: a hierarchy often has no mode."
        warn(f"No mode was found: at {show(values)}, {fault}. {remedy}", ConvergenceWarning)
    values, standard_errors = (
        {name: part[()] for name, part in own.items()} for own in (values, model.space.views(errors))
    )
    return Optimum(values, standard_errors, log_density, converged=not fault)


def optimize(model: Model, init: Init = None, seed: Seed = None) -> Optimum:
    """Find the highest point of the density on the natural scale, with no Jacobian: the MAP estimate, or the MLE.

    The result has `.values` and `.standard_errors`, which are dicts, and `.log_density` and `.converged`. If there is
    no mode, as when the density rises all the way to a bound, there is a warning.

    Parameters
    ----------
    init
        Values from which to climb: a dict, or a vector of all the parameters end to end. Unless it has every
        parameter, the whole space is searched first.
    seed
        For that search.
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"optimize takes a Model, such as mc.Model(log_density, params=...); got {type(model).__name__}."
        )
    if not model.terms:
        raise ModelError("The model has no density: give it log_density, or log_prior with log_likelihood.")
    if model.space.integers:
        raise ModelError(f"optimize cannot move the integer `{model.space.integers[0]}`. Sum it out, or make it data.")
    starts = given_starts(model, init, 1)
    model.start_from(starts)
    with blas.one_thread():
        return audited(partial(_attempt, model, starts[0], resolve_seed(seed)))
