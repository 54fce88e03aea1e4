"""The share of a run that goes to comparing compiled code with Python."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import mcmc_engine as mc
from bench import datasets, sweeps
from bench.efficiency import ours
from bench.harness import Row
from bench.models import MODELS
from bench.suites.gibbs import STARTS
from bench.suites.nuts import DRAWS, NAMES
from mcmc_engine.analysis import replay
from mcmc_engine.chains.audit import Auditor

PARTS = [*((Auditor, name) for name in ("__init__", "review", "conclude")), (replay, "_audit")]


@contextmanager
def timed_audit() -> Iterator[list[float]]:
    seconds: list[float] = []

    def timed(function):
        def call(*arguments):
            start = time.perf_counter()
            function(*arguments)
            seconds.append(time.perf_counter() - start)

        return call

    with ExitStack() as stack:
        for owner, name in PARTS:
            stack.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        yield seconds


def cost(name: str, model: mc.Model, method: object = None, **options: object) -> Row:
    """The median of five runs after the first. The yardstick is 3% of the call, or 2 ms if that is more."""
    run, pairs = ours(model, method, **options), []
    for seed in range(1, 6):
        with timed_audit() as seconds:
            whole, _ = run(seed)
        pairs.append((sum(seconds), whole))
    audit, whole = 1000 * np.median(pairs, axis=0)
    allowed = f"allowed in a call of {whole:,.0f} ms"
    return Row(name, "ms", audit, max(0.03 * whole, 2), allowed, target=1, lower_is_better=True)


def rows(data: Path | None) -> Iterator[Row]:
    for name in NAMES:
        yield cost(f"{name}, NUTS", MODELS[name](datasets.load(name, data)), draws=DRAWS)
    yield cost("10-d normal, Metropolis", MODELS["normal"]({}, 10), mc.Metropolis(), draws=10**6)
    model, method, _ = sweeps.rats(datasets.load("rats", data))
    yield cost("rats, Gibbs", model, method, draws=100_000, init=STARTS["rats"])
