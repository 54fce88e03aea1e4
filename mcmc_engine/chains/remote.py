"""Runs chains on an executor's workers. Each task takes a chain's state, and returns the next one with its draws.

A task depends on nothing else but the job, so the executor may run it anywhere, or run it again.
"""

import threading
import time
from typing import NamedTuple

import numpy as np

from mcmc_engine.chains.advance import Advance, Guard
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.job import Job
from mcmc_engine.chains.sightings import Sighting
from mcmc_engine.chains.sinks import DrawBuffer
from mcmc_engine.chains.tables import Tables, new_tables, row_bytes
from mcmc_engine.chains.workers import Workers

_FIRST_SECONDS, _LONGEST_SECONDS = 0.1, 1.0  # Of a task. A round trip takes about a hundredth of the longest.
_SECONDS_IN_LOADS = 4  # If a task had to load the job, as on a worker that is replaced after each, the next is longer.
_TASK_BYTES = 2**25


class _Result(NamedTuple):
    state: np.ndarray
    tables: Tables
    sightings: list[Sighting]


def _advance(job: Job, index: int, state: np.ndarray, goal: int, seconds: float) -> _Result:
    chain = Chain(job, index)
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


class Remote(Advance):
    def __init__(self, workers: Workers, chains: int) -> None:
        """The workers' cargo is the job."""
        super().__init__(threads=chains)
        self._workers, self.has_used_workers = workers, True
        self._seconds = [_FIRST_SECONDS] * chains

    def __call__(self, chain: Chain, buffer: DrawBuffer, goal: int, guard: Guard) -> None:
        seconds, began = self._seconds[chain.index], time.monotonic()
        task = (_advance, chain.index, chain.snapshot(), goal)
        try:
            result = self._workers.submit(*task, seconds).result()
            if result is None:  # The next task may reach yet another worker, so the job travels inside it.
                longer = max(seconds, _SECONDS_IN_LOADS * min(time.monotonic() - began, 5.0))
                result = self._workers.submit(*task, longer, with_cargo=True).result()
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
