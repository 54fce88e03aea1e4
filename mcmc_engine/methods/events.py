"""What a method counts after warm-up, and what it makes of the counts. The driver knows no event by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmc_engine.model.model import Model

DIVERGING = "diverging"  # ArviZ's name for the statistic that marks a draw which may be biased.


class Tally(NamedTuple):
    """For each chain, how often an event happened, and in how many steps."""

    counts: list[int]
    steps: list[int]


class RunSummary(NamedTuple):
    """What a warning may draw on, beside the tally."""

    model: Model
    falls_short: bool  # Whether the ESS or R-hat of anything does.
    locate: Callable[[], str]  # Gives a sentence on where the event's obstructions lie among the draws.


class Event(ABC):
    """There is one instance of each kind, so the counters of all a sweep's blocks add up."""

    statistic: str | None = None  # Marks the draws with one, so that those moved to warm-up no longer count.
    biases = False  # Whether even one puts the draws in doubt, in a way that more careful tuning could mend.
    plural: str | None = None  # What the progress bar calls them, if it shows their count.
    obstruction: np.int64 | None = None  # The kind of point that the kernel offers for one.

    def allows_stop(self, tally: Tally) -> bool:
        """Whether a run that has its ESS may end."""
        return True

    def is_hopeless(self, tally: Tally) -> bool:
        """Whether more draws would be of no use."""
        return False

    @abstractmethod
    def warning(self, tally: Tally, run: RunSummary) -> str | None:
        """A reason not to trust the draws, with its remedy."""


class EventCounter(NamedTuple):
    event: Event
    cell: np.ndarray  # A view of the field in which a kernel counts it.
