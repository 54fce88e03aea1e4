"""Calls functions on an executor's workers, each of which is sent the job once and proves that it holds the same."""

import threading
import uuid
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import cloudpickle

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.witnesses import require_same_functions, witnesses
from mcmc_engine.errors import ModelError, PerformanceWarning

if TYPE_CHECKING:
    import concurrent.futures

    import distributed

Executor: TypeAlias = "concurrent.futures.Executor | distributed.Client"

_JOBS_KEPT = 4

_jobs: dict[str, object] = {}  # On a worker: the cargo, or its pickle.
_loading = threading.Lock()


def _receive(key: str, pickled: bytes) -> None:
    _jobs.setdefault(key, pickled)
    for old in list(_jobs)[:-_JOBS_KEPT]:
        _jobs.pop(old, None)


def _load(key: str) -> object:
    with _loading, warnings.catch_warnings(action="ignore", category=PerformanceWarning):
        held = _jobs.get(key)
        if not isinstance(held, bytes):
            return held
        job, expected, is_exact, cargo = cloudpickle.loads(held)
        require_same_functions(Chain(job, 0), expected, is_exact)
        _jobs[key] = cargo
        return cargo


def _call(key: str, pickled: bytes | None, function: Callable[..., object], *arguments: object) -> object:
    if pickled is not None:
        _receive(key, pickled)
    cargo = _load(key)
    return None if cargo is None else function(cargo, *arguments)


class Workers:
    def __init__(self, executor: Executor, chain: Chain, cargo: object, *, is_exact: bool = False) -> None:
        """`cargo` is the job of this chain, or holds it. If `is_exact`, its functions must give the same bits there."""
        if hasattr(executor, "get_executor"):  # Dask, which can reach every worker at once.
            client: distributed.Client = executor
            self._submit, self._deliver = client.get_executor(pure=False).submit, client.run
        elif hasattr(executor, "submit"):
            self._submit, self._deliver = executor.submit, lambda *call: executor.submit(*call).result()
        else:
            raise TypeError(f"executor must be a Dask Client or a concurrent.futures.Executor; got {executor!r}.")
        expected = witnesses(chain)
        try:
            self._pickled = cloudpickle.dumps((chain.job, expected, is_exact, cargo))
        except Exception as error:
            raise ModelError(
                f"The model cannot be sent to workers: {error}. Open files, locks and connections inside the function."
            ) from error
        self._key = uuid.uuid4().hex

    def deliver(self) -> None:
        """Send the cargo ahead. A pool may fork at its first task, so call this before any thread starts."""
        self._deliver(_receive, self._key, self._pickled)

    def submit(
        self, function: Callable[..., object], *arguments: object, with_cargo: bool = False
    ) -> "concurrent.futures.Future[Any]":
        """Of `function(cargo, *arguments)`. It gives None if the worker lacks the cargo, unless `with_cargo`."""
        return self._submit(_call, self._key, self._pickled if with_cargo else None, function, *arguments)
