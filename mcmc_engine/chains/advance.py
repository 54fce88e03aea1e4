"""Where chains take their steps. This class has them do so on threads; `remote` and `pool` have the others."""

import threading
from collections.abc import Callable

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.sinks import DrawBuffer


class Guard:
    """Shuts out a thread that was left behind in a slow step, and that comes back after the run has ended."""

    def __init__(self) -> None:
        self._lock, self._open = threading.Lock(), True

    def run(self, action: Callable[[], object]) -> None:
        with self._lock:
            if self._open:
                action()

    def close(self) -> None:
        with self._lock:
            self._open = False


class Advance:
    has_used_workers = False

    def __init__(self, threads: int) -> None:
        self.threads = threads  # How many chains it takes at once. If that changes, the driver calls `begin` again.

    def begin(self) -> int:
        """While no chain is running. It gives `threads`."""
        return self.threads

    def __call__(self, chain: Chain, buffer: DrawBuffer, goal: int, guard: Guard) -> None:
        """Advance a chain some way toward a goal. What it changes after a wait, it must change inside the guard."""
        chain.advance(buffer.tables, buffer.first, goal)

    def foreign(self, error: Exception) -> Exception:
        """What to raise for this error, which says that a worker's draws are not the model's."""
        return error
