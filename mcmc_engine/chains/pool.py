"""The processes that a function in Python gets by default, if its run is long enough to repay starting them."""

import multiprocessing
import signal
import time
from concurrent.futures import Future, wait
from typing import Any, Self

from mcmc_engine.chains.advance import Advance, Guard
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.remote import Remote
from mcmc_engine.chains.sinks import DrawBuffer
from mcmc_engine.chains.workers import Workers
from mcmc_engine.compiler.audit import Mismatch
from mcmc_kernels.waiting import running_time

WORTH_A_POOL = 3.0  # Seconds of work still to do. A worker takes about as long to import the engine.

_FIRST_LOOK = 0.5  # Seconds.
_IDLE_SECONDS = 300  # After which a worker ends, as it must if this process has been killed.
_OWN_THREADS = 1.4  # Processor time over wall time, above which a function is using other cores by itself.


def _is_ready(cargo: object = None) -> bool:
    """To call this, a worker must import the engine."""
    return True


class Pool:
    """Use it in a `with` statement. It starts no process until it is told to."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.is_available = size > 1 and multiprocessing.parent_process() is None  # A worker's cores are taken.
        self.notices: list[str] = []
        self._executor: Any = None
        self._workers: Workers | None = None
        self._loads: list[Future[bool]] = []
        self._began = running_time()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_if_slow(self) -> None:
        """For while a survey is running, which takes a small share of its run."""
        if running_time() - self._began > _FIRST_LOOK:
            self._start()

    def workers(self, chain: Chain, cargo: object, *, waits: bool = False) -> Workers | None:
        """None until one of them holds the cargo, and for good if that fails."""
        self._start()
        if not self.is_available:
            return None
        try:
            if self._workers is None:
                self._workers = Workers(self._executor, chain, cargo, is_exact=True)
                self._loads = [self._workers.submit(_is_ready, with_cargo=True) for _ in range(self.size)]
            done, _ = wait(self._loads, None if waits else 0, "FIRST_COMPLETED")
            return self._workers if any(load.result() for load in done) else None
        except Exception as error:
            self.give_up(error)
            return None

    def give_up(self, error: Exception) -> None:
        if self.is_available:
            self.notices.append(
                f"The model ran in this process alone, since other processes could not run it. {error} "
                "Pass threads=1 to accept this."
            )
        self.close()

    def close(self) -> None:
        self.is_available = False
        if self._executor:
            self._executor.shutdown(kill_workers=True)

    def _start(self) -> None:
        """Not the pool that joblib keeps for reuse, whose workers may hold modules that have since been edited."""
        from joblib.externals.loky import ProcessPoolExecutor

        if self.is_available and not self._executor:
            try:
                self._executor = ProcessPoolExecutor(
                    self.size,
                    timeout=_IDLE_SECONDS,
                    initializer=signal.signal,
                    initargs=(signal.SIGINT, signal.SIG_IGN),
                )
                for _ in range(self.size):
                    self._executor.submit(_is_ready)
            except (OSError, NotImplementedError) as error:  # The system may allow no more processes, or no semaphore.
                self.give_up(error)


class Overflow(Advance):
    """Advances chains on one thread of this process until a pool is ready, and again if that fails.

    Where a chain runs changes none of its draws.
    """

    def __init__(self, pool: Pool) -> None:
        super().__init__(threads=1)
        self._pool = pool
        self._remote: Remote | None = None
        self._seconds = self._processor_seconds = 0.0

    def __call__(self, chain: Chain, buffer: DrawBuffer, goal: int, guard: Guard) -> None:
        if remote := self._remote:
            try:
                remote(chain, buffer, goal, guard)
            except Exception as error:  # If the fault is the function's own, it will raise here too.
                self._pool.give_up(error)
                self.threads = 1
            return
        began, processor = running_time(), time.process_time()
        super().__call__(chain, buffer, goal, guard)
        self._seconds += running_time() - began
        self._processor_seconds += time.process_time() - processor
        if self._is_worth_moving(chain, goal) and (workers := self._pool.workers(chain, chain.job)):
            self._remote, self.has_used_workers = Remote(workers, len(chain.job.starts)), True
            self.threads = 2 * self._pool.size  # So that each worker has its next task waiting.

    def begin(self) -> int:
        if not self._pool.is_available:
            self._remote = None
        return super().begin()

    def foreign(self, error: Exception) -> Exception:
        def stay_here() -> str:
            self._pool.close()
            return "Starting again, in this process alone."

        return Mismatch(str(error), stay_here)

    def _is_worth_moving(self, chain: Chain, goal: int) -> bool:
        if self._seconds < _FIRST_LOOK or self._processor_seconds > _OWN_THREADS * self._seconds:
            return False
        expected = self._seconds * chain.steps_for(goal) / max(chain.clock.step, 1)
        return expected > WORTH_A_POOL
