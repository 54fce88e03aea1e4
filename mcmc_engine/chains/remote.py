"""Runs chains on an executor's workers. Each task takes a chain's state, and returns the next one with its draws.

A task depends on nothing else but the job, so the executor may run it anywhere, or run it again.
"""

import threading
import time
import uuid
import warnings
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import cloudpickle
import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.driver import Guard
from mcmc_engine.chains.job import Job
from mcmc_engine.chains.sightings import Sighting
from mcmc_engine.chains.sinks import DrawBuffer
from mcmc_engine.chains.tables import Tables, new_tables, row_bytes
from mcmc_engine.chains.witnesses import require_same_functions, witnesses
from mcmc_engine.errors import ModelError, PerformanceWarning

if TYPE_CHECKING:
    import concurrent.futures

    import distributed

Executor: TypeAlias = "concurrent.futures.Executor | distributed.Client"

_FIRST_SECONDS, _LONGEST_SECONDS = 0.1, 1.0  # Of a task. A round trip takes about a hundredth of the longest.
_SECONDS_IN_LOADS = 4  # If a task had to load the job, as on a worker that is replaced after each, the next is longer.
_TASK_BYTES = 2**25
_JOBS_KEPT = 4

_jobs: dict[str, bytes | Job] = {}  # On a worker.
_loading = threading.Lock()


class _Result(NamedTuple):
    state: np.ndarray
    tables: Tables
    sightings: list[Sighting]


def _receive(key: str, pickled: bytes) -> None:
    _jobs.setdefault(key, pickled)
    for old in list(_jobs)[:-_JOBS_KEPT]:
        _jobs.pop(old, None)


def _load(key: str, index: int) -> Chain | None:
    with _loading, warnings.catch_warnings(action="ignore", category=PerformanceWarning):
        held = _jobs.get(key)
        if not isinstance(held, bytes):
            return None if held is None else Chain(held, index)
        job, expected = cloudpickle.loads(held)
        chain = Chain(job, index)
        require_same_functions(chain, expected)
        _jobs[key] = job
        return chain


def _advance(key: str, index: int, state: np.ndarray, goal: int, seconds: float, job: bytes | None) -> _Result | None:
    """None if this worker has not been sent the job."""
    if job is not None:
        _receive(key, job)
    chain = _load(key, index)
    if chain is None:
        return None
    chain.restore(state)
    first = chain.draws
    goal = min(goal, first + max(_TASK_BYTES // row_bytes(chain.variables), 1))
    tables, timer = new_tables(chain.variables, goal - first), threading.Timer(seconds, chain.pause)
    timer.start()
    try:
        with chain.reproducible_blas():
            chain.advance(tables, first, goal)
    except Exception as error:
        vars(error)["sightings"] = chain.sightings
        raise
    finally:
        timer.cancel()
    rows = {name: table[: chain.draws - first] for name, table in tables.items()}
    return _Result(chain.snapshot(), rows, chain.sightings)


class Remote:
    def __init__(self, executor: Executor, chain: Chain) -> None:
        """`chain` is any of the run's."""
        if hasattr(executor, "get_executor"):  # Dask, which can reach every worker at once.
            client: distributed.Client = executor
            self._submit, deliver = client.get_executor(pure=False).submit, client.run
        elif hasattr(executor, "submit"):
            self._submit, deliver = executor.submit, lambda *call: executor.submit(*call).result()
        else:
            raise TypeError(f"executor must be a Dask Client or a concurrent.futures.Executor; got {executor!r}.")
        expected = witnesses(chain)
        try:
            self._pickled = cloudpickle.dumps((chain.job, expected))
        except Exception as error:
            raise ModelError(
                f"The model cannot be sent to workers: {error}. Open files, locks and connections inside the function."
            ) from error
        self._key = uuid.uuid4().hex
        deliver(_receive, self._key, self._pickled)  # A pool forks at its first task, so before any thread starts.
        self._seconds = [_FIRST_SECONDS] * len(chain.job.starts)

    def __call__(self, chain: Chain, buffer: DrawBuffer, goal: int, guard: Guard) -> None:
        seconds, began = self._seconds[chain.index], time.monotonic()
        task = (_advance, self._key, chain.index, chain.snapshot(), goal)
        try:
            result = self._submit(*task, seconds, None).result()
            if result is None:  # The next task may reach yet another worker, so the job travels inside it.
                longer = max(seconds, _SECONDS_IN_LOADS * min(time.monotonic() - began, 5.0))
                result = self._submit(*task, longer, self._pickled).result()
        except Exception as error:
            chain.sightings += vars(error).pop("sightings", [])
            raise
        self._seconds[chain.index] = min(2 * seconds, _LONGEST_SECONDS)

        def take() -> None:
            row = chain.draws - buffer.first
            for key, rows in result.tables.items():
                buffer.tables[key][row : row + len(rows)] = rows
            chain.restore(result.state)
            chain.sightings += result.sightings

        guard.run(take)
