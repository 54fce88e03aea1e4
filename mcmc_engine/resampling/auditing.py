"""Compares what a fast form of a statistic gave with the statistic itself, on some of the very same samples."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.audit import Mismatch
from mcmc_engine.compiler.functions.judge import Judge, Outcome, outcome_of
from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.compiler.recorder import as_rows, extreme_rows
from mcmc_engine.compiler.spot_checks import Checks, forgiving, rounding_floor
from mcmc_engine.errors import show
from mcmc_engine.inputs import nan_where_masked

IsRight = Callable[[Callable[[list[np.ndarray]], np.ndarray]], bool]  # Tries another form where this one was wrong.
StepDown = Callable[[str, IsRight], str]  # Takes the reason, and says which form takes over.

_SPREAD = 32


class Versions(NamedTuple):
    """Versions of the data. `samples` writes out the one with a given number."""

    noun: str
    samples: Callable[[int], list[np.ndarray]]
    at_risk: bool = True  # Whether the statistic may change its arguments, and so must get copies.


class StatisticAudit:
    """`statistic` takes one version of the samples, in Python."""

    def __init__(self, statistic: Callable[..., ArrayLike]) -> None:
        self._statistic = statistic
        self._due: list[Checks] = []

    def note(
        self, form: str, values: np.ndarray, versions: Versions, step_down: StepDown, *, optional: bool = False
    ) -> None:
        """Choose the versions to compare: those with extreme or undefined `values`, and then some of the rest.

        If `optional`, even the extremes wait for the time allowance.
        """
        table = values.reshape(-1, values.shape[-1]).T
        defined = np.isfinite(table)
        # A part that is never defined must not hide the extremes of the others.
        finite = defined.all(axis=1) if defined.all() else defined[:, defined.any(axis=0)].all(axis=1)
        extremes = extreme_rows(as_rows(table), finite)
        undefined = [] if finite.all() else np.flatnonzero(~finite)[[0, -1]].tolist()
        spread = range(0, len(table), 1 + len(table) // _SPREAD)
        essential = set(extremes[:2] + undefined)
        chosen = list(dict.fromkeys([*extremes[:2], *undefined, *extremes, *spread]))
        found = np.moveaxis(values[..., chosen], -1, 0)
        floor = rounding_floor(found)

        def check(case: int) -> None:
            self.compare(form, versions, chosen[case], [found[case, ...]], step_down, floor)

        self._due.append(Checks(check, 0 if optional else len(essential), len(chosen)))

    def checks(self) -> Iterator[Checks]:
        due, self._due = self._due, []
        return iter(due)

    def compare(
        self,
        form: str,
        versions: Versions,
        number: int,
        found: Outcome,
        step_down: StepDown,
        floor: np.ndarray | float = 0.0,
    ) -> None:
        """Raise `Mismatch`, or Python's own exception."""
        samples = {f"sample {i}": sample for i, sample in enumerate(versions.samples(number), 1)}

        def difference(found: Outcome) -> str | None:
            def in_python(arguments: Arguments) -> list[np.ndarray]:
                passed = map(np.array, arguments.values()) if versions.at_risk else arguments.values()
                expected = nan_where_masked(self._statistic(*passed)).astype(float)
                return [expected if isinstance(found, Exception) else forgiving(expected, found[0], floor)]

            return Judge(in_python, samples.keys(), log_density=False).difference(samples, found)

        def is_right(other: Callable[[list[np.ndarray]], np.ndarray]) -> bool:
            return not difference(outcome_of(lambda: [other(list(samples.values()))]))

        try:
            wrong = difference(found)
        except Exception as error:
            error.add_note(f"Raised by statistic in Python, on {versions.noun} {number}: {show(samples)}.")
            raise
        if wrong:
            reason = f"{form}, it {wrong}, on {versions.noun} {number}: {show(samples)}"
            raise Mismatch(f"statistic: {reason}.", partial(step_down, reason, is_right))
