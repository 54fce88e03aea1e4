"""Finds where a density's mass is before the chains start: its peaks, which of them are modes, and starts in those."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace

import numpy as np

from mcmc_engine import blas
from mcmc_engine.chains.job import Job
from mcmc_engine.chains.peaks import Peak, PeakSearch, run_evaluations
from mcmc_engine.chains.pilots import FEW_COORDINATES, Cloud, Pilot
from mcmc_engine.methods.choice import Automatic
from mcmc_engine.model.modes import WEIGHTY, Survey
from mcmc_engine.model.state import State
from mcmc_engine.model.symmetry import Symmetry, find_symmetry, has_valley
from mcmc_engine.model.targets import mixed_target, rescaled_target
from mcmc_engine.threads import run_jobs
from mcmc_kernels.survey.search import RUNAWAY
from mcmc_kernels.waiting import running_time

_STREAM = 2**32  # The key of the survey's random streams. Those of chains are their indices.
_MOST_STARTS, _START_VALUES = 64, 2_000_000
_FAINTEST = np.log(1e-3)  # The log of the least share of the mass for which a mode is kept.
_LEVEL, _MOST_LEVEL = 0.01, 2  # In log-density; and peaks that are so alike without being relabellings.
_MOST_MODES, _MOST_WASTED_PILOTS = 16, 4


class _OutOfTime(Exception):
    pass


def _contenders(peaks: list[Peak]) -> list[Peak]:
    """Those that may matter, given how rough their masses are, and any at which a chain will start."""
    best, *others = peaks
    least = best.log_mass + _FAINTEST - (4 + np.sqrt(best.scales.size))

    def is_contender(peak: Peak) -> bool:
        is_sure = peak.at_top or peak.scales.size <= FEW_COORDINATES
        return is_sure and peak.log_mass > RUNAWAY and (peak.log_mass > least or peak.is_given)

    return [best, *filter(is_contender, others)]


def _weights(log_masses: list[float]) -> np.ndarray:
    masses = np.exp(np.subtract(log_masses, max(log_masses)))
    return masses / masses.sum()


class Surveyor:
    """Making one compiles what it needs."""

    def __init__(self, job: Job, report: Callable[[int], object] = lambda evaluations: None) -> None:
        """`report` is told the count of its search's evaluations, many times a second."""
        self._job, self._space, self._report = job, job.model.space, report
        self._state = State(job.model, np.random.SeedSequence(job.seed, spawn_key=(_STREAM, 0)))
        self._rng = np.random.default_rng(np.random.SeedSequence(job.seed, spawn_key=(_STREAM, 1)))
        self._density = self._state.density(gradient=job.plan.gradient)
        if job.plan.gradient:
            target = rescaled_target(self._state, self._space.continuous)
        else:
            target = mixed_target(self._state, self._density)
        self.is_compiled = all(function.compiled for function in self._state.functions)
        # Without a gradient climbs are dearer, so it takes the longer share from the start, unless calls are slow.
        is_thorough = job.plan.crosses_modes or (self.is_compiled and not job.plan.gradient)
        self._search = PeakSearch(self._state, target, run_evaluations(job), job.starts, is_thorough)
        self._start_count = min(len(job.starts), _MOST_STARTS, max(_START_VALUES // self._space.size, 4))
        self._deadline, self._pause = np.inf, self._search.pause

    def survey(self, seconds: float) -> Survey:
        """After so long it makes do with what it has."""
        if not self._search.is_affordable:
            return Survey()
        self._deadline = running_time() + seconds
        with blas.one_thread() if self.is_compiled else nullcontext(), np.errstate(all="ignore"):
            has_ended = self._attend(self._search.run)
            peaks = self._search.peaks()
            if not (has_ended and peaks):
                return Survey()
            return self._among(peaks) if len(peaks) > 1 else self._around(peaks[0])

    def _attend(self, work: Callable[[], object]) -> bool:
        """Do it on another thread, so that Ctrl-C is taken. False if it is caught in a function that never returns."""
        has_ended = False

        def job() -> None:
            nonlocal has_ended
            work()
            has_ended = True

        def poll() -> None:
            self._report(self._search.evaluations)
            if running_time() > self._deadline:
                raise _OutOfTime

        with suppress(_OutOfTime):
            run_jobs([job], 1, poll=poll, halt=self._pause)
        return has_ended

    def _around(self, peak: Peak) -> Survey:
        return Survey(starts=self._search.values_around(peak, self._start_count, self._rng.normal), scales=peak.scales)

    def _among(self, peaks: list[Peak]) -> Survey:
        contenders, best = _contenders(peaks), self._search.values(peaks[0])
        points = self._search.values_around(peaks[0], 3, self._rng.normal)
        symmetry = find_symmetry(self._space, self._terms, best, points)
        if symmetry is None:
            return self._fit_modes(contenders)
        classes = self._one_of_each_labelling(contenders, symmetry)
        if sum(abs(peak.height - classes[0].height) < _LEVEL for peak in classes) > _MOST_LEVEL:
            return self._fit_modes(contenders)  # A ring, say, of which the exchange is only one small part.
        # One of each would misstate the weights of modes that have fewer labellings than others.
        distinct = (
            symmetry.has_distinct_components(self._space, self._terms, self._search.values(peak)) for peak in classes
        )
        is_even = len(set(map(sum, distinct))) == 1
        survey = self._fit_modes(classes if is_even else contenders)
        exchanged = np.hstack(symmetry.axes)
        # A user who starts the components has chosen a labelling.
        given = np.concatenate([self._space.block(list(start)).slots for start in self._job.starts[:_MOST_STARTS]])
        return replace(
            survey,
            exchanged=exchanged,
            exchange_starts=np.cumsum([0, *(slots.shape[1] for slots in symmetry.axes[:-1])]),
            reflected=symmetry.reflected,
            relabels=np.array(is_even and not np.isin(exchanged, given).any()),
        )

    def _terms(self, values: np.ndarray) -> np.ndarray:
        return self._state.terms_at(self._density, values)

    def _one_of_each_labelling(self, peaks: list[Peak], symmetry: Symmetry) -> list[Peak]:
        kept: list[tuple[Peak, np.ndarray]] = []
        for peak in sorted(peaks, key=lambda peak: not peak.is_given):
            values = self._search.values(peak)
            others = ((other, symmetry.aligned(self._space, values, other)) for _, other in kept)
            if all(has_valley(self._space, self._terms, *pair) for pair in others):
                kept.append((peak, values))
        return sorted((peak for peak, _ in kept), key=lambda peak: -peak.log_mass)

    def _fly(self, peak: Peak) -> Cloud | None:
        if running_time() > self._deadline:
            return None
        pilot = Pilot(self._job, int(self._rng.integers(2**63)), self._search.values(peak), peak.scales)
        clouds: list[Cloud | None] = []
        self._pause = pilot.chain.pause
        return clouds[0] if self._attend(lambda: clouds.append(pilot.fly(peak.is_given))) else None

    def _fit_modes(self, peaks: list[Peak]) -> Survey:
        if len(peaks) == 1:
            return self._around(peaks[0])
        groups: list[list[Cloud]] = []  # The clouds of each mode.
        wasted, unfitted = 0, []
        for peak, weight in zip(peaks, _weights([peak.log_mass for peak in peaks]), strict=True):
            if len(groups) >= _MOST_MODES and not peak.is_given:
                unfitted.append(weight)
            elif wasted < _MOST_WASTED_PILOTS or peak.is_given:
                cloud = self._fly(peak)
                same = [group for group in groups if cloud and not group[0].is_apart_from(cloud)]
                if cloud and same:
                    same[0].append(cloud)
                elif cloud:
                    groups.append([cloud])
                wasted += bool(not cloud or same or cloud.log_mass < groups[0][0].log_mass + _FAINTEST)
        if not groups:
            return self._around(peaks[0])
        return replace(self._of_groups(groups), scales=peaks[0].scales, unfitted=np.array(unfitted))

    def _of_groups(self, groups: list[list[Cloud]]) -> Survey:
        groups = [sorted(group, key=lambda cloud: -cloud.log_mass) for group in groups]
        groups.sort(key=lambda group: -group[0].log_mass)
        least = groups[0][0].log_mass + _FAINTEST
        groups = [group for group in groups if group[0].log_mass > least or any(cloud.is_given for cloud in group)]
        clouds = [group[0] for group in groups]
        weights = _weights([cloud.log_mass for cloud in clouds])
        weighty = [group for group, weight in zip(groups, weights, strict=True) if weight >= WEIGHTY]
        starts = []
        for chain in range(self._start_count):
            turn, index = divmod(chain, len(weighty))
            group = [cloud for cloud in weighty[index] if cloud.log_mass > weighty[index][0].log_mass + _FAINTEST]
            starts.append(self._rng.choice(group[turn % len(group)].values))
        if len(clouds) == 1:
            return Survey(starts=np.array(starts))
        return Survey(
            starts=np.array(starts),
            weights=weights,
            homes=np.array([cloud.values[-1] for cloud in clouds]),
            centres=np.array([cloud.centre for cloud in clouds]),
            roots=np.array([cloud.root for cloud in clouds]),
        )


def smoother_job(job: Job) -> Job | None:
    """One to survey in place of a sweep over labels. With those summed out, a climb does not stick at each of them."""
    is_derived = bool(job.plan.latents) and set(job.plan.latents) == set(job.model.space.integers)
    is_free = not any(name in start for start in job.starts for name in job.plan.latents)
    if not (is_derived and is_free and (marginal := job.model.marginal())):
        return None
    return job.without_integers(marginal.model, Automatic().prepare(marginal.model, job.model.space.continuous))


def needs_survey(job: Job) -> bool:
    """Not if there is no density, or if the user wants to see a method of their choice leave starts of their choice."""
    is_started = all(len(start) == len(job.model.params) for start in job.starts)
    return bool(job.model.terms) and not (is_started and job.warmup == 0 and not job.plan.jumps)
