"""Short chains from the peaks that may matter. They show which are separate modes, and the mass and shape of each."""

from dataclasses import dataclass

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.job import Job
from mcmc_engine.chains.tables import POSTERIOR, STATS, new_tables
from mcmc_engine.methods.base import Prepared
from mcmc_engine.model.modes import Survey
from mcmc_engine.model.targets import mixed_target
from mcmc_engine.threads import cached_property
from mcmc_kernels.probes import Positions

_ROWS_A_COORDINATE, _FEWEST_ROWS, _MOST_ROWS = 10, 150, 500
# With more coordinates, climbs seldom finish and pilots mix slowly, so a second mode needs stronger evidence.
FEW_COORDINATES = 16
_APART, _FAR_APART = 1.5, 20.0  # Distances. For two normals of one width they are 3.5 and 13 sds.
_NORMAL_WIDTH = 3.29  # From the 5th percentile to the 95th.
_SHRINKAGE = 1e-6


def laid_around(positions: np.ndarray, centre: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """With each periodic coordinate laid out around the centre's."""
    turns = np.rint((positions - centre) / periods)
    return positions - turns * np.where(periods < np.inf, periods, 0.0)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column, between normals with the medians and the central ranges of these rows."""
    lows, middles, highs = np.quantile([first, second], [0.05, 0.5, 0.95], axis=1)
    sds, gaps = (highs - lows) / _NORMAL_WIDTH, middles[0] - middles[1]
    spread = sds[0] ** 2 + sds[1] ** 2
    return gaps**2 / (4 * spread) + np.where(sds[0] * sds[1] > 0, 0.5 * np.log(spread / (2 * sds[0] * sds[1])), 0.0)


@dataclass
class Cloud:
    """A pilot's draws."""

    values: np.ndarray
    positions: np.ndarray
    log_densities: np.ndarray  # On the scale of the positions.
    periods: np.ndarray
    scales: np.ndarray  # They stand in for the sds of coordinates that never moved.
    is_given: bool

    @cached_property
    def centre(self) -> np.ndarray:
        return self.positions.mean(axis=0)

    @cached_property
    def root(self) -> np.ndarray:
        """A lower factor of the covariance or, with too few draws for that, a column of the sds."""
        count, size = self.positions.shape
        sds = self.positions.std(axis=0)
        sds = np.where(np.ptp(self.positions, axis=0) > 0, sds, self.scales)
        if count < _ROWS_A_COORDINATE * size:
            return sds[:, None]
        scores = (self.positions - self.centre) / sds
        correlations = scores.T @ scores / count
        np.fill_diagonal(correlations, 1 + _SHRINKAGE)
        return sds[:, None] * np.linalg.cholesky(correlations)

    @cached_property
    def log_mass(self) -> float:
        """Up to a constant, for a mode that is about normal."""
        diagonal = np.diagonal(self.root) if self.root.shape[1] > 1 else self.root
        return float(self.log_densities.mean() + np.log(diagonal).sum())

    def is_apart_from(self, other: "Cloud") -> bool:
        """By the Bhattacharyya distance in some coordinate, or along the line that parts them best."""
        size, half = self.centre.size, len(self.positions) // 2
        first, second = self.positions, laid_around(other.positions, self.centre, self.periods)
        gap = second[:half].mean(axis=0) - first[:half].mean(axis=0)  # The later draws then judge the line.
        roots = np.hstack([self.root, other.root])
        units = np.linalg.norm(roots, axis=1)
        line = gap / units
        if self.root.shape[1] > 1:
            line = np.linalg.solve((roots / units[:, None]) @ (roots / units[:, None]).T, line)
        along = _distances(first[half:] @ (line / units), second[half:] @ (line / units))
        least = _APART * (1 + np.log(size)) if size <= FEW_COORDINATES else _FAR_APART
        return bool(np.any(np.append(_distances(first, second), along) > least))


class Pilot:
    """It uses the part of the run's own method that explores one mode."""

    def __init__(self, job: Job, seed: int, start: np.ndarray, scales: np.ndarray) -> None:
        plan = job.plan.local or job.plan
        self._rows = int(np.clip(_ROWS_A_COORDINATE * scales.size, _FEWEST_ROWS, _MOST_ROWS))
        if self._rows < _ROWS_A_COORDINATE * scales.size:
            self._rows = _FEWEST_ROWS
        warmup, survey = plan.warmup // 3, Survey(starts=start[None], scales=scales)
        thin, keep = max(warmup // self._rows, 1), tuple(job.model.params)
        given_warmup = None if plan.is_open_ended else warmup
        own_job = Job(job.model, Prepared(plan), seed, [{}], given_warmup, thin, keep, survey=survey, summarises=False)
        self.chain, self._scales = Chain(own_job, 0), scales

    def fly(self, is_given: bool) -> Cloud | None:
        """None if it is paused or fails. The run will meet the same fault, if it matters, and report it."""
        chain, tables = self.chain, new_tables(self.chain.variables, self._rows)
        try:
            chain.advance(tables, 0, self._rows)
        except Exception:
            return None
        if chain.draws < self._rows:
            return None
        space = chain.job.model.space
        values = np.zeros((self._rows, space.size))
        for name, place in space.places.items():
            typed = values.view(np.int64) if name in space.integers else values
            typed[:, place] = tables[POSTERIOR, name].reshape(self._rows, -1)
        target = mixed_target(chain.state, chain.state.density(gradient=chain.job.plan.gradient))
        positions, log_jacobians = np.empty((self._rows, target.trial.size)), np.empty(self._rows)
        Positions(target=target, values=values, positions=positions, log_jacobians=log_jacobians)()
        positions = laid_around(positions, positions[0], target.periods)
        return Cloud(values, positions, tables[STATS, "lp"] + log_jacobians, target.periods, self._scales, is_given)
