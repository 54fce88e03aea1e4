"""Runs jobs that release the GIL on threads, while the caller stays free to take Ctrl-C."""

import functools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar, overload

from mcmc_engine.arguments import whole_number
from mcmc_engine.limits import core_count

T = TypeVar("T")

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 0.3

_worker = threading.local()


class _Halted(BaseException):
    """Unwinds a worker whose caller has stopped waiting."""


class cached_property(functools.cached_property[T]):  # noqa: TID251
    """One that is computed once, however many threads ask. From Python 3.12, each could get a value of its own."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self._lock = threading.RLock()

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> T: ...
    def __get__(self, instance: object, owner: type | None = None) -> T | Self:
        with self._lock:
            return super().__get__(instance, owner)


def thread_count(threads: int | None) -> int:
    """The number asked for, or one for each core that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, least=1)
    return core_count()


def run_jobs(
    jobs: Iterable[Callable[[], object]],
    threads: int | None = None,
    *,
    poll: Callable[[], object] = lambda: None,
    halt: Callable[[], object] = lambda: None,
) -> None:
    """Run each job on a worker thread. A job that returns True has more to do, and goes to the back of the queue.

    `poll` is called on this thread while waiting. An exception from a job, from `poll` or from Ctrl-C stops the queue,
    calls `halt` and is raised here. A job that is still running after a moment is left behind on its daemon thread,
    until it next calls `leave_if_halted`: keep jobs short, or have `halt` tell them to return.
    """
    queue = deque(jobs)
    errors: list[BaseException] = []
    lock, finished, abandoned = threading.Lock(), threading.Event(), threading.Event()
    running = min(thread_count(threads), len(queue))

    def work() -> None:
        nonlocal running
        job, again, _worker.halted = None, False, abandoned
        while True:
            with lock:
                if job and again:
                    queue.append(job)
                if errors or not queue:
                    running -= 1
                    if errors or not running:
                        finished.set()
                    return
                job = queue.popleft()
            try:
                again = job() is True
            except BaseException as error:
                errors.append(error)

    workers = [threading.Thread(target=work, daemon=True) for _ in range(running)]
    try:
        for worker in workers:
            worker.start()
        while workers and not finished.wait(_POLL_SECONDS):
            leave_if_halted()  # This may itself be a job.
            poll()
    except BaseException as error:
        errors.insert(0, error)
    if errors:
        halt()
        deadline = time.monotonic() + _GRACE_SECONDS
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join(max(0.0, deadline - time.monotonic()))
        abandoned.set()
        raise errors[0]


def leave_if_halted() -> None:
    """Leave the piece here if Ctrl-C, or an error in another piece, has ended the job."""
    if hasattr(_worker, "halted") and _worker.halted.is_set():
        raise _Halted


def spans(start: int, stop: int, length: int) -> Iterator[slice]:
    """Consecutive slices, which end early if the job is halted."""
    for first in range(start, stop, length):
        leave_if_halted()
        yield slice(first, min(first + length, stop))


def run_pieces(task: Callable[[slice], object], total: int, length: int, threads: int | None) -> None:
    """Call `task` on each slice of `range(total)`. The threads take the slices in order."""
    starts, lock, halted = iter(range(0, total, length)), threading.Lock(), threading.Event()

    def job() -> bool:
        _worker.halted = halted
        with lock:
            start = next(starts, None)
        if start is not None:
            task(slice(start, min(start + length, total)))
        return start is not None

    run_jobs([job] * min(thread_count(threads), -(-total // length)), threads, halt=halted.set)
