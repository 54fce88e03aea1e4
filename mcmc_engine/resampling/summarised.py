"""A recognised statistic, on resamples by kernels and on leave-one-out samples by closed forms."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mcmc_engine.resampling.auditing import IsRight, StatisticAudit, Versions
from mcmc_engine.resampling.general import GeneralStatistic
from mcmc_engine.resampling.groups import Group
from mcmc_engine.resampling.left_out import LeftOut
from mcmc_engine.resampling.recognition import Formula, Needs, Summaries
from mcmc_engine.resampling.resampled import Resampled
from mcmc_engine.resampling.reweighted import Reweighted
from mcmc_engine.resampling.sources import Source, resamples, reweightings


class SummarisedStatistic:
    """A statistic that is a formula in the summaries of its samples."""

    def __init__(
        self,
        formula: Formula,
        needs: Needs,
        groups: list[Group],
        threads: int | None,
        audit: StatisticAudit,
        general: Callable[[], GeneralStatistic],
    ) -> None:
        self._formula, self._needs, self._groups, self._threads = formula, needs, groups, threads
        self.audit, self._general = audit, general
        self._successor: GeneralStatistic | None = None
        self._has_resampled = False

    @property
    def form(self) -> "SummarisedStatistic | GeneralStatistic":
        """The statistic in the form to use now: this one, until the audit finds it wrong."""
        return self._successor or self

    def _give_up(self, reason: str, is_right: IsRight) -> str:
        self._successor = self._general()
        return "Starting again, on whole samples."

    def resample(self, keys: list[np.ndarray]) -> np.ndarray:
        """The statistic on the resample of each key, along a last axis. `keys` has an array for each group."""
        self._has_resampled = True
        if self._groups[0].bounds is None:
            drawn = Resampled(self._needs, self._groups, keys, self._threads)
            return self._evaluate(drawn, Versions("resample", drawn.samples, at_risk=False), optional=False)
        return self._by_frequencies(resamples(self._groups, keys), keys, weighted=False)

    def reweight(self, keys: list[np.ndarray]) -> np.ndarray:
        """The same for the Bayesian bootstrap."""
        return self._by_frequencies(reweightings(self._groups, keys), keys, weighted=True)

    def _by_frequencies(self, source: Source, keys: list[np.ndarray], weighted: bool) -> np.ndarray:
        summaries = Reweighted(self._needs, self._groups, keys, self._threads, weighted=weighted)
        return self._evaluate(summaries, Versions(source.noun, source.one, at_risk=False), optional=False)

    def leave_one_out(self, number: int) -> np.ndarray:
        """The statistic without each unit of one group, along a last axis."""
        versions = Versions("deletion", partial(self._without, self._groups[number]), at_risk=False)
        # After resamples, which put the same formula to the test, deletions only adjust an interval.
        return self._evaluate(LeftOut(number, self._groups[number]), versions, optional=self._has_resampled)

    def _without(self, chosen: Group, unit: int) -> list[np.ndarray]:
        return [
            np.delete(group.in_given_order(sample), group.places_of(unit) if group is chosen else [], axis=-1)
            for group in self._groups
            for sample in group.samples
        ]

    def _evaluate(self, summaries: Summaries, versions: Versions, optional: bool) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = np.require(self._formula(summaries), float, ["W"])
        form = "worked out from means, variances and quantiles"
        self.audit.note(form, values, versions, self._give_up, optional=optional)
        return values
