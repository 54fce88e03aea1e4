"""The wait for kernels to compile or load: it is kept off a run's clock, and explained if it is long."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 1.0  # Seconds of compiling. Most of a first run's are still to come.
_NOTICE = "mcmc-engine is compiling its kernels, which it does only once. This may take 10 to 20 seconds."


class _Stopwatch:
    """It runs while any thread is inside `running`."""

    def __init__(self) -> None:
        self._lock, self._inside, self._since, self._seconds = threading.RLock(), 0, 0.0, 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        self._enter(1)
        try:
            yield
        finally:
            self._enter(-1)

    def seconds(self) -> float:
        with self._lock:
            return self._seconds + (time.perf_counter() - self._since if self._inside else 0.0)

    def _enter(self, count: int) -> None:
        with self._lock:
            self._seconds, self._since = self.seconds(), time.perf_counter()
            self._inside += count


KERNELS = _Stopwatch()
_first_miss: float | None = None  # What that read then. It is infinite once the notice has been given.


def running_time() -> float:
    """Seconds on a clock that stands still while kernels compile."""
    return time.perf_counter() - KERNELS.seconds()


def has_display() -> bool:
    return (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules


def note_cache_miss() -> None:
    global _first_miss
    if _first_miss is None:
        _first_miss = KERNELS.seconds()
    elif KERNELS.seconds() - _first_miss > _PATIENCE and has_display():
        _first_miss = float("inf")
        print(_NOTICE, file=sys.stderr, flush=True)
