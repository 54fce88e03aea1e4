"""A likelihood that takes milliseconds in Python, with no settings on two cores."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mcmc_engine as mc
from bench.harness import Row, two_cores

PRECISION = np.linalg.inv(0.8 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8))))


def slow(x):
    sum(range(200_000))
    return -0.5 * x @ PRECISION @ x


def rows(data: Path | None) -> Iterator[Row]:
    model, seconds = mc.Model(slow, params={"x": mc.Real(8)}, jit=False), []
    with two_cores():
        for threads in (None, 1):
            start = time.perf_counter()
            mc.sample(model, seed=1, threads=threads, progress=False)
            seconds.append(time.perf_counter() - start)
    yield Row("8 correlated parameters, whole call", "s", *seconds, "in one process", lower_is_better=True)
