"""The mode of a density on its natural scale, with standard errors from the curvature there."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mcmc_engine import blas
from mcmc_engine.analysis.climbing import Objective, find_peaks, natural_values, polish, starting_point
from mcmc_engine.arguments import Seed, resolve_seed
from mcmc_engine.chains.init import Init
from mcmc_engine.chains.job import Start
from mcmc_engine.compiler.audit import Comparison, audited
from mcmc_engine.errors import ConvergenceWarning, show, warn
from mcmc_engine.model.model import Model
from mcmc_engine.model.state import State
from mcmc_kernels import transforms
from mcmc_kernels.point import Density
from mcmc_kernels.target import Target

MOST_COORDINATES = 4000  # For a Hessian.

_MOST_PEAKS = 4


@dataclass(frozen=True)
class Optimum:
    """What `optimize` found. The standard errors are NaN unless it converged."""

    values: dict[str, np.ndarray]
    standard_errors: dict[str, np.ndarray]
    log_density: float
    converged: bool


def _standard_errors(objective: Objective, jacobian: Target, model: Model) -> np.ndarray:
    zero, space = np.zeros(objective.origin.size), model.space
    centre = natural_values(jacobian, objective.origin)
    periodic = [name for name in model.params if model.params[name].kind == transforms.PERIODIC]
    slots = space.block(periodic).slots

    def offsets(offset: np.ndarray) -> np.ndarray:
        moved = natural_values(jacobian, objective.origin + objective.move(offset)) - centre
        periods = space.high[slots] - space.low[slots]
        moved[slots] -= periods * np.rint(moved[slots] / periods)
        return moved

    return np.linalg.norm(objective.differences(offsets, zero), axis=0)


def _attempt(model: Model, start: Start, seed: int) -> Optimum:
    state = State(model, np.random.SeedSequence(seed))
    names = tuple(model.params)
    has_gradient = not model.gradient_obstacle(names)
    target = state.target(names, gradient=has_gradient)
    jacobian = state.target(names, gradient=has_gradient, density=Density(point=state.point, terms=[]))
    peaks = find_peaks(state, target, start, everywhere=len(start) < len(names))
    objectives = [Objective(target, peak, jacobian) for peak in peaks[:_MOST_PEAKS]]
    zero = np.zeros(objectives[0].origin.size)
    outcomes = [(objective.climb(), objective) for objective in objectives]
    is_satisfied, best = max(outcomes, key=lambda outcome: outcome[1].log_density(zero))
    errors, fault = np.full(model.space.size, np.nan), None if is_satisfied else "the optimiser stopped short"
    if zero.size > MOST_COORDINATES:
        warn(f"The standard errors are NaN, since a Hessian is made for at most {MOST_COORDINATES:,} coordinates.")
    elif not (fault := polish(best, model.space)):
        errors = _standard_errors(best, jacobian, model)
    log_density, values = best.log_density(zero), model.space.views(natural_values(jacobian, best.origin))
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
    start = starting_point(model, init, "optimize")
    with blas.one_thread(), np.errstate(all="ignore"):
        return audited(partial(_attempt, model, start, resolve_seed(seed)))
