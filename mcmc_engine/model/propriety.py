"""Looks for a direction in which a density does not fall off fast enough to have a finite integral."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcmc_engine.model.parts import ModelParts
from mcmc_engine.model.state import State
from mcmc_engine.model.supports import LARGEST_INTEGER
from mcmc_kernels import transforms
from mcmc_kernels.point import Density

_MOST_AXES = 500  # Of each parameter.
# Two distances for each sort of coordinate, both beyond any real model's scale.
_LINEAR, _LOGARITHMIC, _WHOLE = (1e40, 1e80), (300.0, 600.0), (10**12, 10**15)


def _directions(size: int) -> Iterator[np.ndarray]:
    """Some axes, and all of them at once, which a prior on differences alone leaves flat."""
    for direction in [*np.eye(min(size, _MOST_AXES), size), *([np.ones(size)] if size > 1 else [])]:
        yield from (direction, -direction)


def improper_prior(model: ModelParts, drop: float = 1.0) -> str | None:
    """`improper_parameter`, for the model's first term."""
    state = State(model, np.random.SeedSequence(0))
    state.point.values[:] = next(model.points())
    model.space.insert(state.point.values, model.terms[0].example, np.random.default_rng(0))
    return improper_parameter(state, [0], list(model.params), drop)


def improper_parameter(state: State, terms: Sequence[int], names: Sequence[str], drop: float = 1.0) -> str | None:
    """One of these parameters in which the sum of these terms holds as much mass far out as it does less far out.

    The log of that mass must fall by `drop`. At 1, a prior too vague for floating point counts as improper too.
    """
    space, trial = state.model.space, State(state.model, np.random.SeedSequence(0))
    density = Density(point=trial.point, terms=[trial.density().terms[k] for k in terms])
    start = state.point.values.copy()
    for name in space.continuous:
        np.clip(np.nan_to_num(start[space.places[name]]), -1e150, 1e150, out=start[space.places[name]])

    def log_mass(name: str, direction: np.ndarray, far: bool) -> float:
        support = space.params[name]
        trial.move_to(start)
        if support.kind == transforms.INTEGER:
            bound = np.where(direction > 0, support.high.ravel(), -support.low.ravel())[direction != 0]
            trial.values[name].reshape(-1)[direction != 0] = direction[direction != 0] * _WHOLE[far]
            return density().log_density + np.log(_WHOLE[far]) if np.all(bound == LARGEST_INTEGER) else -np.inf
        distance = np.where(support.is_linear, _LINEAR[far], _LOGARITHMIC[far])
        target = trial.target([name], density=density)
        target.transform()
        target.trial[:] = np.where(direction != 0, direction * distance, target.position)
        return target().trial_log_density + np.log(distance[direction != 0].min())

    for name in names:
        support = space.params[name]
        if support.kind == transforms.PERIODIC:
            continue
        for direction in _directions(support.unconstrained_size or support.size):
            try:
                near, far = log_mass(name, direction, False), log_mass(name, direction, True)
            except Exception:  # A function may refuse values so absurd, which is no sign that it is flat.
                continue
            if far > near - drop > -np.inf:
                return name
    return None
