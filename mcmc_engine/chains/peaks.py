"""Sets up the search for a density's peaks, within a budget that is a small share of a run."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mcmc_engine.chains.job import Job, Start
from mcmc_engine.model.space import Space
from mcmc_engine.model.state import State
from mcmc_kernels import transforms
from mcmc_kernels.probes import ScaleProbe
from mcmc_kernels.rescaling import RescaledTarget
from mcmc_kernels.struct import fixed, zeros
from mcmc_kernels.survey.climbers import Climber, CoordinateClimber, QuasiNewton
from mcmc_kernels.survey.scatter import CIRCULAR, LINEAR, LOGARITHMIC, WHOLE, Scatter
from mcmc_kernels.survey.search import Peaks, Search
from mcmc_kernels.target import NO_DENSITY, Target

_SHARE, _USUAL_CHAINS, _USUAL_DRAWS = 0.08, 4, 1000  # Of the evaluations in a short run.
# In the units of `Structure`: what any search may take, and what it adds to an evaluation and to each coordinate.
_SMALL_WORK, _OVERHEAD, _COORDINATE = 1e6, 40.0, 8.0
_RUGGED_WORK, _RUGGED_FACTOR = 3e8, 3  # A search that keeps finding peaks may take the more of these.
_FEWEST_SWEEPS = 10  # Without a gradient, a budget for fewer is not worth spending.
_MOST_PEAKS, _PEAK_VALUES = 64, 500_000
_MOST_GIVEN = 16
_MEMORY = 8  # Moves that L-BFGS remembers.
_LONGEST_LOG_STRIDE = 4.0
# A function that is not traced may have loops that run for as long as a parameter is large.
_DECADES, _DECADES_UNTRACED = 6.0, 3.0
_DISPERSION = 1.5  # Of starts, in scales.


class Peak(NamedTuple):
    position: np.ndarray
    scales: np.ndarray
    log_mass: float  # Rough, and up to a constant.
    is_given: bool  # Whether a start of the user's led to it.


def _kinds(space: Space, rescaled: tuple[str, ...]) -> np.ndarray:
    kinds = []
    for name in (*space.continuous, *space.integers):
        support = space.params[name]
        if support.kind == transforms.INTEGER:
            kinds.append(np.full(support.size, WHOLE))
        elif support.kind == transforms.PERIODIC:
            kinds.append(np.full(support.size, CIRCULAR))
        else:
            kinds.append(np.where(support.is_linear | (name in rescaled), LINEAR, LOGARITHMIC))
    return np.concatenate(kinds)


def _new_scatter(state: State, rescaled: tuple[str, ...]) -> Scatter:
    model, space = state.model, state.model.space
    names = (*space.continuous, *space.integers)
    sizes = [space.params[name].unconstrained_size or space.params[name].size for name in names]
    # A coordinate's slot, which means nothing unless each element has a coordinate of its own.
    slots = np.concatenate(
        [space.places[name].start + np.arange(size) for name, size in zip(names, sizes, strict=True)]
    )
    priors, rows = model.structure.prior_quantiles, np.full(space.size, -1)
    rows[priors.slots] = np.arange(len(priors.slots))
    rows[space.block(rescaled).slots] = -1
    return Scatter(
        stream=state.point.stream,
        kinds=fixed(_kinds(space, rescaled), np.int64),
        owners=fixed(np.repeat(np.arange(len(names)), sizes), np.int64),
        low=fixed(space.low[slots]),
        high=fixed(space.high[slots]),
        prior_rows=fixed(rows[slots], np.int64),
        quantiles=priors.quantiles,
        decades=_DECADES if all(term.traced for term in model.terms) else _DECADES_UNTRACED,
    )


def _new_climber(target: Target, kinds: np.ndarray) -> Climber:
    size = kinds.size
    position, scales = zeros(size), zeros(size)
    strides = fixed(np.where(kinds == LOGARITHMIC, _LONGEST_LOG_STRIDE, target.periods / 2))
    if not target.trial_gradient.size:
        first_integer = int(np.count_nonzero(kinds != WHOLE))
        return CoordinateClimber(
            target=target,
            position=position,
            scales=scales,
            strides=strides,
            first_integer=first_integer,
            before=zeros(size),
        )
    return QuasiNewton(
        target=target,
        position=position,
        scales=scales,
        strides=strides,
        probe=ScaleProbe(target=target, position=position, gradient=zeros(size), scales=scales, work=zeros((5, size))),
        direction=zeros(size),
        moves=zeros((_MEMORY, size)),
        changes=zeros((_MEMORY, size)),
        products=zeros(_MEMORY),
        weights=zeros(_MEMORY),
    )


def run_evaluations(job: Job) -> float:
    """About how many a short run makes. It depends on neither `draws` nor `chains`, so that no draw does."""
    plan = job.plan
    return _USUAL_CHAINS * (job.warmup + _USUAL_DRAWS * plan.steps_per_sweep) * plan.evaluations


class PeakSearch:
    """It needs a state of its own, and a target over every parameter. It climbs by the gradient if that has one."""

    def __init__(self, state: State, target: Target, evaluations: float | None, starts: list[Start]) -> None:
        """`evaluations` are those of the run that it is for. With None, it stops at its first peak."""
        structure, size, has_gradient = state.model.structure, target.trial.size, bool(target.trial_gradient.size)
        self.state, self.target = state, target
        rescaling = structure.rescaling(state.model.space.continuous) if isinstance(target, RescaledTarget) else None
        scatter = _new_scatter(state, rescaling.names if rescaling else ())
        work = (structure.gradient_work if has_gradient else structure.value_work) + _OVERHEAD + _COORDINATE * size
        budget = 0 if evaluations is None else int(max(_SHARE * evaluations, _SMALL_WORK / work))
        self.is_affordable = has_gradient or budget >= 3 * _FEWEST_SWEEPS * size
        rows = max(min(_MOST_PEAKS, _PEAK_VALUES // size), 8) + 1
        self._search = Search(
            climber=_new_climber(self.target, scatter.kinds),
            scatter=scatter,
            peaks=Peaks(
                positions=zeros((rows, size)),
                scales=zeros((rows, size)),
                heights=zeros(rows),
                log_masses=zeros(rows),
                given=zeros(rows, np.int64),
            ),
            given=self._positions(starts, min(_MOST_GIVEN, rows // 2)),
            place=zeros(size),
            budget=budget,
            most=int(max(_RUGGED_FACTOR * budget, _RUGGED_WORK / work, 1)),
        )

    def pause(self) -> None:
        """From another thread, end the search."""
        self._search.climber.pause = True

    def run(self) -> None:
        """A function may well refuse values so far out. If it does so where a chain goes, the chain reports it."""
        while True:
            with suppress(Exception):
                self._search()
                return
            self._search.climber.evaluations += _MEMORY

    def peaks(self) -> list[Peak]:
        """The heaviest first."""
        found = self._search.peaks
        return [
            Peak(found.positions[k], found.scales[k], found.log_masses[k], bool(found.given[k]))
            for k in np.argsort(-found.log_masses[: found.count], kind="stable")
        ]

    def height(self, position: np.ndarray) -> float:
        """The log-density on the target's scale. The state's point is left there."""
        self.target.trial[:] = position
        with suppress(Exception):
            if self.target().trial_log_density > NO_DENSITY:
                return self.target.trial_log_density
        return -np.inf

    def values(self, peak: Peak) -> np.ndarray:
        self.height(peak.position)
        return self.state.point.values.copy()

    def values_around(self, peak: Peak, count: int, normal: Callable[..., np.ndarray]) -> np.ndarray:
        """Rows that lie further from the peak than its draws would, but not far lower."""
        floor, rows = self.height(peak.position) - (10 + 3 * peak.position.size), []
        for move in _DISPERSION * peak.scales * normal(size=(count, peak.position.size)):
            if not any(self.height(peak.position + share * move) > floor for share in (1, -1, 0.3, -0.3, 0.03)):
                self.height(peak.position)
            rows.append(self.state.point.values.copy())
        return np.array(rows)

    def _positions(self, starts: list[Start], most: int) -> np.ndarray:
        """Those of the different starts that the user gave, with anything that they leave out near the origin."""
        distinct = {
            b"".join(value.tobytes() for value in start.values()): start for start in starts[: most**2] if start
        }
        rows = []
        for start in list(distinct.values())[:most]:
            self.state.point.values[:] = next(self.state.model.points())
            for name, value in start.items():
                self.state.values[name][...] = value
            rows.append(self.target.transform().position.copy())
        return fixed(np.reshape(rows, (-1, self.target.trial.size)))
