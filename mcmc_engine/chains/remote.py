"""Runs chains on an executor's workers. Each task takes a chain's state, and returns the next one with its draws.

A task depends on nothing else but the job, so the executor may run it anywhere, or run it again.
"""

import threading
import uuid
import warnings
from typing import Any

import cloudpickle
import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.driver import Guard
from mcmc_engine.chains.job import Job
from mcmc_engine.chains.sinks import Room
from mcmc_engine.chains.tables import Tables, new_tables, row_bytes
from mcmc_engine.errors import ModelError, PerformanceWarning

_FIRST_SECONDS, _LONGEST_SECONDS = 0.1, 1.0  # Of a task. A round trip takes about a hundredth of the longest.
_TASK_BYTES = 2**25
_JOBS_KEPT = 4

_jobs: dict[str, bytes | Job] = {}  # On a worker.
_loading = threading.Lock()


def _receive(key: str, pickled: bytes) -> None:
    _jobs.setdefault(key, pickled)
    for old in list(_jobs)[:-_JOBS_KEPT]:
        _jobs.pop(old, None)


def _advance(key: str, index: int, state: np.ndarray, goal: int, seconds: float) -> tuple[np.ndarray, Tables] | None:
    """None if this worker has not been sent the job."""
    with _loading, warnings.catch_warnings(action="ignore", category=PerformanceWarning):
        if (job := _jobs.get(key)) is None:
            return None
        if isinstance(job, bytes):
            job = _jobs[key] = cloudpickle.loads(job)
        chain = Chain(job, index)
    chain.restore(state)
    first = chain.draws
    goal = min(goal, first + max(_TASK_BYTES // row_bytes(chain.variables), 1))
    tables, timer = new_tables(chain.variables, goal - first), threading.Timer(seconds, chain.pause)
    timer.start()
    try:
        chain.advance(tables, first, goal)
    finally:
        timer.cancel()
    return chain.snapshot(), {name: table[: chain.draws - first] for name, table in tables.items()}


class Remote:
    def __init__(self, executor: Any, job: Job) -> None:
        if hasattr(executor, "get_executor"):  # Dask, which can reach every worker at once.
            self._submit, self._deliver = executor.get_executor(pure=False).submit, executor.run
        elif hasattr(executor, "submit"):
            self._submit, self._deliver = executor.submit, lambda *call: executor.submit(*call).result()
        else:
            raise TypeError(f"executor must be a Dask Client or a concurrent.futures.Executor; got {executor!r}.")
        try:
            self._pickled = cloudpickle.dumps(job)
        except Exception as error:
            raise ModelError(
                f"The model cannot be sent to workers: {error}. Open files, locks and connections inside the function."
            ) from error
        self._key, self._deliveries, self._delivering = uuid.uuid4().hex, 0, threading.Lock()
        self._deliver(
            _receive, self._key, self._pickled
        )  # A pool forks at its first task, so before any thread starts.
        self._seconds = [_FIRST_SECONDS] * len(job.starts)

    def __call__(self, chain: Chain, room: Room, goal: int, guard: Guard) -> None:
        deliveries, seconds = self._deliveries, self._seconds[chain.index]
        result = self._submit(_advance, self._key, chain.index, chain.snapshot(), goal, seconds).result()
        if result is None:
            with self._delivering:
                if deliveries == self._deliveries:  # Otherwise another chain has just seen to it.
                    self._deliver(_receive, self._key, self._pickled)
                    self._deliveries += 1
            return
        self._seconds[chain.index] = min(2 * seconds, _LONGEST_SECONDS)

        def take() -> None:
            row = chain.draws - room.first
            for key, rows in result[1].items():
                room.tables[key][row : row + len(rows)] = rows
            chain.restore(result[0])

        guard.run(take)
