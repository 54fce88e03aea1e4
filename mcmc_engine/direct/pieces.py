"""Cuts a job into pieces that do not depend on the number of threads, each with a random stream of its own."""

from collections.abc import Callable

import numpy as np

from mcmc_engine.arguments import stream_keys, whole_number
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.threads import run_pieces
from mcmc_kernels.random.stream import Stream

Size = int | tuple[int, ...]

PIECE = 2**18  # Draws from one stream.
BLOCK = 2**14  # Points that pass through all the stages of a sampler together, and stay in the cache meanwhile.


def shape_of(size: object) -> tuple[int, ...]:
    lengths = size if isinstance(size, tuple | list) else [size]
    return tuple(whole_number("size", length) for length in lengths)


def rng_at(key: np.ndarray) -> Rng:
    a, b, c, counter = key.tolist()
    return Rng(stream=Stream(a=a, b=b, c=c, counter=counter))


def run_draws(task: Callable[[Rng, slice], object], total: int, seed: int, threads: int | None) -> None:
    """Call `task` on each piece of `range(total)`, with that piece's stream."""
    keys = stream_keys(seed, -(-total // PIECE))
    run_pieces(lambda piece: task(rng_at(keys[piece.start // PIECE]), piece), total, PIECE, threads)
