"""The progress bar. A run may not know how long it will be, so each new stretch gets a share of what is left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mcmc_kernels.waiting import has_display

_OPEN_SHARE = 0.6  # For a stretch after which the run may go on.
_DELAY = 0.2  # Seconds before it shows.
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}{postfix}]"


@contextmanager
def survey_counter(is_wanted: bool) -> Iterator[Callable[[int], object]]:
    """Shows a count of evaluations until the chains start."""
    if not (is_wanted and has_display()):
        yield lambda evaluations: None
        return
    from tqdm import tqdm  # Slow to import.

    with tqdm(desc="survey", unit=" evaluations", unit_scale=True, delay=_DELAY, miniters=0, leave=False) as counter:
        yield lambda evaluations: counter.update(evaluations - counter.n)


def fit_counter(count: int, done: int, is_wanted: bool) -> Any:
    from tqdm import tqdm  # Slow to import.

    return tqdm(total=count, initial=done, unit=" fits", delay=_DELAY, disable=not (is_wanted and has_display()))


class Progress:
    def __init__(self, steps: int) -> None:
        """`steps` are those of all the chains so far."""
        from tqdm import tqdm  # Slow to import.

        self._bar = tqdm(desc="warm-up", total=1.0, bar_format=_FORMAT, delay=_DELAY, miniters=0, smoothing=0.1)
        self._first_steps = self._steps = steps
        self._end = 0.0  # Where the bar will be when the present stretch is done.
        self.ess: float | None = None

    @property
    def is_visible(self) -> bool:
        return self._bar.format_dict["elapsed"] > _DELAY

    def begin_stretch(self, is_last: bool) -> None:
        left = (1 - self._bar.n) * (1.0 if is_last else _OPEN_SHARE)
        self._end = self._bar.n + left

    def update(self, steps: int, goal: int, is_warming_up: bool, notes: list[str]) -> None:
        """`goal` is the count of steps at which the stretch ends, as things stand."""
        share = min((steps - self._steps) / max(goal - self._steps, 1), 1.0)
        rate = (steps - self._first_steps) / max(self._bar.format_dict["elapsed"], 1e-9)
        ess = "ESS ?" if self.ess is None else f"ESS {self.ess:,.0f}"
        self._bar.set_description_str("warm-up" if is_warming_up else "sampling", refresh=False)
        self._bar.set_postfix_str(", ".join([f"{self._bar.format_sizeof(rate)} steps/s", ess, *notes]), refresh=False)
        self._bar.update(max(share * (self._end - self._bar.n), 0.0))
        self._steps = steps

    def close(self, is_complete: bool) -> None:
        if is_complete:
            self._bar.n = 1.0
        self._bar.close()
