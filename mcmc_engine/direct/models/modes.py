"""A normal at each mode of a model's density on its unconstrained scale, by Laplace's approximation."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mcmc_engine.analysis.climbing import Objective, find_peaks, natural_values, polish
from mcmc_engine.chains.job import Start
from mcmc_engine.chains.peaks import Peak
from mcmc_engine.chains.pilots import laid_around
from mcmc_engine.errors import ModelError
from mcmc_engine.methods.mixture_fit import lower_root
from mcmc_engine.model.state import State
from mcmc_engine.model.symmetry import Symmetry, find_symmetry
from mcmc_kernels.target import Target

MOST_MODES = 24

# How far a peak's rough log-mass may lie below the heaviest's: for it to be fitted, and to be missed if it is not.
_FAINTEST, _WEIGHTY = 20.0, 7.0
_REACHES = 2.0 ** np.arange(-90, 10)  # Multiples of a scale, which is huge if the density is straight.


class Mode(NamedTuple):
    log_mass: float
    centre: np.ndarray
    root: np.ndarray  # The lower factor of the covariance.

    def holds(self, position: np.ndarray, periods: np.ndarray) -> bool:
        offset = laid_around(position, self.centre, periods) - self.centre
        return bool(np.linalg.norm(np.linalg.solve(self.root, offset)) < 1)


def _width(objective: Objective, step: np.ndarray, period: float) -> float:
    """How far from its origin, along one coordinate, the log-density has yet to fall by 1 on the gentler side."""
    floor, scale = objective.log_density_at(objective.origin) - 1, step.max()
    for reach in _REACHES[_REACHES * scale < period / 2]:
        heights = [-np.inf]
        for side in (reach, -reach):
            with suppress(Exception):
                heights.append(objective.log_density_at(objective.origin + side * step))
        if max(heights) < floor:
            return reach * scale
    return min(scale, period / 4)


def _laplace(state: State, target: Target, peak: Peak) -> Mode:
    objective, root = Objective(target, peak), None
    with suppress(Exception):  # The function may refuse values that the optimiser tries.
        objective.climb()
        if not polish(objective, state.model.space):
            root = lower_root(objective.axes.T)
    if root is None:  # At a wall, a kink or a plateau, the curvature says nothing.
        objective = Objective(target, peak)
        root = np.diag([_width(objective, *own) for own in zip(np.diag(peak.scales), target.periods, strict=True)])
    return Mode(objective.log_density_at(objective.origin) + np.log(np.diag(root)).sum(), objective.origin, root)


def _symmetry(state: State, target: Target, mode: Mode) -> Symmetry | None:
    terms = partial(state.terms_at, state.density())
    around = mode.centre + np.random.default_rng(0).normal(size=(3, mode.centre.size)) @ mode.root.T
    points = np.array([natural_values(target, position) for position in around])
    return find_symmetry(state.model.space, terms, natural_values(target, mode.centre), points)


def _relabelled(state: State, target: Target, symmetry: Symmetry, mode: Mode) -> Iterator[np.ndarray]:
    """Its centre with each pair of neighbouring components exchanged. Repeated, that leads to every labelling."""
    values = natural_values(target, mode.centre)
    for pair in pairwise(range(symmetry.components)):
        state.move_to(symmetry.exchanged(state.model.space, values, pair))
        yield target.transform().position.copy()


def _too_many(symmetry: Symmetry | None) -> ModelError:
    remedy = "Use mc.sample, with mc.Tempering() for the evidence."
    if symmetry:
        remedy = (
            f"It has one for each of the {math.factorial(symmetry.components):,} orders of some components: give one "
            "of their parameters the support mc.Ordered, or use mc.sample."
        )
    return ModelError(f"The posterior has more than the {MOST_MODES} modes that a proposal can be fitted to. {remedy}")


def find_modes(state: State, target: Target, start: Start) -> list[Mode]:
    peaks, modes, symmetry = deque(find_peaks(state, target, start, everywhere=True)), list[Mode](), None
    heaviest = peaks[0].log_mass

    def is_new(position: np.ndarray) -> bool:
        return not any(mode.holds(position, target.periods) for mode in modes)

    while peaks:
        peak = peaks.popleft()
        depth = _FAINTEST if len(modes) < MOST_MODES else _WEIGHTY
        if peak.log_mass < heaviest - depth or not is_new(peak.position):
            continue
        mode = _laplace(state, target, peak)
        if not is_new(mode.centre):
            continue
        if len(modes) == MOST_MODES:
            raise _too_many(symmetry)
        if not modes:
            symmetry = _symmetry(state, target, mode)
        modes.append(mode)
        if symmetry:
            peaks.extendleft(peak._replace(position=image) for image in _relabelled(state, target, symmetry, mode))
    return modes
