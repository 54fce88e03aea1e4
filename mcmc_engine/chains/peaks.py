"""Sets up the search for a density's peaks, within a budget that is a small share of a run."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mcmc_engine.chains.job import Job, Start
from mcmc_engine.methods.parabolas import fit_at
from mcmc_engine.model.space import Space
from mcmc_engine.model.state import State
from mcmc_kernels import transforms
from mcmc_kernels.probes import Gradients, ScaleProbe
from mcmc_kernels.rescaling import RescaledTarget
from mcmc_kernels.struct import fixed, zeros
from mcmc_kernels.survey.climbers import Climber, CoordinateClimber, QuasiNewton
from mcmc_kernels.survey.scatter import CIRCULAR, LINEAR, LOGARITHMIC, WHOLE, Scatter
from mcmc_kernels.survey.search import Peaks, Search
from mcmc_kernels.target import NO_DENSITY, Target

_SHARE, _LONGER_SHARE = 0.08, 0.17  # Of the evaluations in a short run: at first, and if there is a second peak.
_USUAL_CHAINS, _USUAL_DRAWS = 4, 1000
# In the units of `Structure`: what any search may take, and what it adds to an evaluation and to each coordinate.
_SMALL_WORK, _OVERHEAD, _COORDINATE = 1e6, 40.0, 8.0
_RUGGED_WORK, _RUGGED_FACTOR = 3e8, 1.5  # A search that keeps finding peaks may take the more of these.
_FEWEST_SWEEPS = 10  # Without a gradient, a budget for fewer is not worth spending.
_MOST_PEAKS, _PEAK_VALUES = 64, 500_000
_MOST_GIVEN = 16
_FIRST_CLIMB = 150  # Evaluations.
_FITTED, _FITTED_SPREAD = 20, 0.3  # Points around its end to which parabolas are fitted, and their sd in scales.
_MEMORY = 8  # Moves that L-BFGS remembers.
_LONGEST_LOG_STRIDE = 4.0
# A function that is not traced may have loops that run for as long as a parameter is large.
_DECADES, _DECADES_UNTRACED = 6.0, 3.0
_DISPERSION = 1.5  # Of starts, in scales.


class Peak(NamedTuple):
    position: np.ndarray
    scales: np.ndarray
    height: float
    log_mass: float  # Rough, and up to a constant.
    at_top: bool  # If not, the climb was stopped on its way, or got stuck.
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

    def __init__(
        self, state: State, target: Target, evaluations: float | None, starts: list[Start], is_thorough: bool = False
    ) -> None:
        """`evaluations` are those of the run that it is for. With None, it stops at its first peak."""
        structure, size, has_gradient = state.model.structure, target.trial.size, bool(target.trial_gradient.size)
        self.state, self.target, self._starts = state, target, starts
        rescaling = structure.rescaling(state.model.space.continuous) if isinstance(target, RescaledTarget) else None
        self._rescaled = rescaling.names if rescaling else ()
        scatter = _new_scatter(state, self._rescaled)
        work = (structure.gradient_work if has_gradient else structure.value_work) + _OVERHEAD + _COORDINATE * size
        budget = longer = 0
        if evaluations is not None:
            longer = int(max(_LONGER_SHARE * evaluations, 2 * _SMALL_WORK / work))
            budget = longer if is_thorough else int(max(_SHARE * evaluations, _SMALL_WORK / work))
        self.is_affordable = has_gradient or budget >= 3 * _FEWEST_SWEEPS * size
        rows = max(min(_MOST_PEAKS, _PEAK_VALUES // size), 8) + 1
        given = self._positions(rows // 2)
        self._search = Search(
            climber=_new_climber(self.target, scatter.kinds),
            scatter=scatter,
            peaks=Peaks(
                positions=zeros((rows, size)),
                scales=zeros((rows, size)),
                heights=zeros(rows),
                log_masses=zeros(rows),
                at_top=zeros(rows, np.int64),
                given=zeros(rows, np.int64),
            ),
            starts=given,
            given=len(given),
            place=zeros(size),
            budget=budget,
            longer=longer,
            most=int(max(_RUGGED_FACTOR * longer, _RUGGED_WORK / work, 1)),
        )

    @property
    def evaluations(self) -> int:
        return self._search.climber.evaluations

    def pause(self) -> None:
        """From another thread, end the search."""
        self._search.climber.pause = True

    @np.errstate(all="ignore")
    def run(self) -> None:
        if isinstance(self.target, RescaledTarget):
            self._fit_parabolas(self.target)
        self._run()

    def _fit_parabolas(self, target: RescaledTarget) -> None:
        """Around the end of one short climb. With none, strong data would make a ridge on which every climb stalls."""
        search, most = self._search, self._search.most
        search.most = _FIRST_CLIMB
        self._run()
        found = self.peaks()[:1]
        search.most, search.peaks.count, search.trials, search.climbs, search.summits = most, 0, 0, 0, 0
        for peak in found:
            values, sds = self.values(peak), np.zeros(peak.scales.size)
            for name in self._rescaled:
                place = self.state.model.space.block(self.state.model.space.continuous).coordinates[name]
                sds[place] = _FITTED_SPREAD * np.minimum(peak.scales[place], 1.0)
            positions = peak.position + sds * np.random.default_rng(0).normal(size=(_FITTED, sds.size))
            with suppress(Exception):
                probe = Gradients(target=target, positions=positions, gradients=np.empty(positions.shape))
                fit_at(target, positions, probe().gradients)
            target.parabolas.slope[:] = 0  # So far from the top, it could carry every start over a cliff.
            given = self._positions(search.given)
            self.state.point.values[:] = values
            search.starts = fixed([*given, target.transform().position])

    def _run(self) -> None:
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
            Peak(
                found.positions[k],
                found.scales[k],
                found.heights[k],
                found.log_masses[k],
                found.at_top[k],
                found.given[k],
            )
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

    def _positions(self, room: int) -> np.ndarray:
        """Those of the different starts that the user gave, with anything that they leave out near the origin."""
        starts, most = self._starts, min(_MOST_GIVEN, room)
        distinct = {
            b"".join(value.tobytes() for value in start.values()): start for start in starts[: most**2] if start
        }
        rows = []
        for start in list(distinct.values())[:most]:
            self.state.point.values[:] = next(self.state.model.points())
            self.state.model.space.insert(self.state.point.values, start, np.random.default_rng(0))
            rows.append(self.target.transform().position.copy())
        return fixed(np.reshape(rows, (-1, self.target.trial.size)))
