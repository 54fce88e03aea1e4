"""When a run stops. Checks fall at fixed numbers of draws, so that where it stops does not depend on the clock."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from mcmc_engine.chains.diagnostics import RELIABLE_ESS, Finding

DEFAULT_ESS = 1000
_FIRST_CHECK = 1000
_GROWTH = 1.5
_HOPELESS = 4  # A run gives up if the cap would leave it short by this factor.
_MOST_DIVERGENT = 0.01  # Beyond this share, more draws would only be more of the same bias.


@dataclass(frozen=True)
class Stopping:
    draws: int | None
    ess: float | None
    max_time: float | None

    @property
    def fixed(self) -> bool:
        return self.draws is not None and self.ess is None

    @property
    def goal(self) -> float:
        """The ESS that counts as converged."""
        return self.ess or (RELIABLE_ESS if self.fixed else DEFAULT_ESS)

    def cap(self, usual: int) -> int:
        return self.draws or math.ceil(usual * max(self.goal / DEFAULT_ESS, 1))

    def checks(self, cap: int, done: int, settled: bool) -> Iterator[int]:
        """The counts at which to look, from the draws that there are already. The last is the cap.

        A run that had `settled` is looked at as it stands. One that was cut short goes on as if it had not been.
        """
        if settled and done < cap and not self.fixed:
            yield done
        count = _FIRST_CHECK
        while count < cap and not self.fixed:
            if count >= done + settled:
                yield count
            count = int(count * _GROWTH)
        yield cap

    def hopeless(self, findings: list[Finding], count: int, cap: int, divergent: float) -> bool:
        """Only a run that was told nothing about its length gives up early. `divergent` is a share of its steps."""
        least = min(
            (item.value if item.kind == "ess" else 1 for item in findings if item.kind != "rhat"), default=math.inf
        )
        untold = self.draws is None and self.ess is None and self.max_time is None
        return untold and (least * cap / count < self.goal / _HOPELESS or divergent > _MOST_DIVERGENT)
