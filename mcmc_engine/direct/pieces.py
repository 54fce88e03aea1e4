"""Cuts a job into pieces that do not depend on the number of threads, each with a random stream of its own."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mcmc_engine.arguments import whole_number
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.threads import run_jobs, thread_count
from mcmc_kernels.random.stream import Stream

Size = int | tuple[int, ...]

PIECE = 2**18  # Draws from one stream.
BLOCK = 2**14  # Points that pass through all the stages of a sampler together, and stay in the cache meanwhile.

_worker = threading.local()


class _Halted(BaseException):
    """Unwinds a worker whose caller has stopped waiting."""


def shape_of(size: Any) -> tuple[int, ...]:
    return tuple(whole_number("size", length) for length in (size if isinstance(size, tuple | list) else [size]))


def checkpoint() -> None:
    """Leave the piece here if Ctrl-C, or an error in another piece, has ended the job."""
    if hasattr(_worker, "halted") and _worker.halted.is_set():
        raise _Halted


def spans(start: int, stop: int, length: int) -> Iterator[slice]:
    """Consecutive slices, with a checkpoint before each."""
    for first in range(start, stop, length):
        checkpoint()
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


def stream_keys(seed: int, count: int, purpose: int = 0) -> np.ndarray:
    """The starting states of `count` independent streams. The first few do not depend on how many follow."""
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(purpose,))).random_raw((count, 4))


def rng_at(key: np.ndarray) -> Rng:
    a, b, c, counter = key.tolist()
    return Rng(stream=Stream(a=a, b=b, c=c, counter=counter))


def run_draws(task: Callable[[Rng, slice], object], total: int, seed: int, threads: int | None) -> None:
    """Call `task` on each piece of `range(total)`, with that piece's stream."""
    keys = stream_keys(seed, -(-total // PIECE))
    run_pieces(lambda piece: task(rng_at(keys[piece.start // PIECE]), piece), total, PIECE, threads)
