"""When a run stops. Checks fall at fixed numbers of draws, so that where it stops does not depend on the clock."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from mcmc_engine.chains.diagnostics import RELIABLE_ESS, Finding

DEFAULT_ESS = 1000
FIRST_CHECK = 1000
_GROWTH = 1.5
_HOPELESS = 4  # A run gives up if the cap would leave it short by this factor.


class StopReason(Enum):
    """The values are those of a trace's `stop_reason`, and stores hold them."""

    ESS = "ess"
    DRAWS = "draws"
    CAP = "cap"
    STALLED = "stalled"
    MAX_TIME = "max_time"
    INTERRUPTED = "interrupted"
    ERROR = "error"
    UNFINISHED = "unfinished"

    @property
    def by_rule(self) -> bool:
        """Whether the run came to its end, and was not cut short."""
        return self in (StopReason.ESS, StopReason.DRAWS, StopReason.CAP, StopReason.STALLED)


@dataclass(frozen=True)
class Stopping:
    draws: int | None
    ess: float | None
    max_time: float | None
    first_check: int = FIRST_CHECK

    @property
    def fixed(self) -> bool:
        return self.draws is not None and self.ess is None

    @property
    def goal(self) -> float:
        """The ESS that counts as converged."""
        return self.ess or (RELIABLE_ESS if self.fixed else DEFAULT_ESS)

    def cap(self, usual: int) -> int:
        return self.draws or math.ceil(usual * max(self.goal / DEFAULT_ESS, 1))

    def checks(self, cap: int, done: int, ended: bool) -> Iterator[int]:
        """The counts at which to look, from the draws that there are already. The last is the cap.

        A run that had `ended` is looked at as it stands. One that was cut short goes on as if it had not been.
        """
        if ended and done < cap and not self.fixed:
            yield done
        count = self.first_check
        while count < cap and not self.fixed:
            if count > done or (count == done and not ended):
                yield count
            count = int(count * _GROWTH)
        yield cap

    @property
    def may_give_up(self) -> bool:
        """Only a run that was told nothing about its length does so."""
        return self.draws is None and self.ess is None and self.max_time is None

    def out_of_reach(self, findings: list[Finding], count: int, cap: int) -> bool:
        """Whether the cap would leave the ESS far short, judging by the first `count` draws."""
        sizes = [item.value if item.kind == "ess" else 1 for item in findings if item.kind != "rhat"]
        return min(sizes, default=math.inf) * cap / count < self.goal / _HOPELESS
