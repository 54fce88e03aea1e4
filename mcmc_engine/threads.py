"""Runs jobs that release the GIL on threads, while the caller stays free to take Ctrl-C."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

from mcmc_engine.arguments import whole_number

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 0.3


def thread_count(threads: int | None) -> int:
    """The number asked for, or one for each core that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, least=1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(
    jobs: Iterable[Callable[[], object]],
    threads: int | None = None,
    *,
    poll: Callable[[], object] = lambda: None,
    halt: Callable[[], object] = lambda: None,
) -> None:
    """Run each job on a worker thread. A job that returns True has more to do, and goes to the back of the queue.

    `poll` is called on this thread while waiting. An exception from a job, from `poll` or from Ctrl-C stops the queue,
    calls `halt` and is raised here. Compiled code cannot be interrupted, so a job that is still running after a moment
    is left behind on its daemon thread: keep jobs short, or have `halt` tell them to return.
    """
    queue = deque(jobs)
    errors: list[BaseException] = []
    lock, finished = threading.Lock(), threading.Event()
    running = min(thread_count(threads), len(queue))

    def work() -> None:
        nonlocal running
        job, again = None, False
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
            poll()
    except BaseException as error:
        errors.insert(0, error)
    if errors:
        halt()
        deadline = time.monotonic() + _GRACE_SECONDS
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join(max(0.0, deadline - time.monotonic()))
        raise errors[0]
