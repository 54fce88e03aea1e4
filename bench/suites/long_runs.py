"""The cost of a store, and the gain from Dask."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import mcmc_engine as mc
from bench import datasets, models
from bench.harness import Row, best_seconds, peak_memory, two_cores

GIGABYTE_DRAWS = 10**9 // (4 * 89)  # A chain, for the 10-d normal with its two statistics.


def stored_seconds(model: mc.Model, method: object, draws: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        mc.sample(model, method, draws=draws, seed=1, store=folder)
        return time.perf_counter() - start


def five_gigabytes() -> None:
    stored_seconds(models.normal({}, 10), mc.Metropolis(), 5 * GIGABYTE_DRAWS)


def dask_seconds(model: mc.Model, workers: int, draws: int) -> float:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        mc.sample(model, seed=1, executor=client)  # The workers import and load the kernels.
        return best_seconds(lambda: mc.sample(model, draws=draws, thin=10, seed=1, executor=client), repeats=1)


def rows(data: Path | None) -> Iterator[Row]:
    normal, wells = models.normal({}, 10), models.wells(datasets.load("wells", data))
    for name, model, method, draws, target in [
        ("wells, NUTS", wells, None, 100_000, 1.05),
        ("10-d normal, Metropolis", normal, mc.Metropolis(), GIGABYTE_DRAWS, 2),
    ]:
        stored_seconds(model, method, 50_000)
        plain = best_seconds(lambda: mc.sample(model, method, draws=draws, seed=1), 2, 30)  # noqa: B023
        stored = min(stored_seconds(model, method, draws) for _ in range(2))
        yield Row(
            f"{name}: time with a store over time without", "x", stored / plain, target=target, lower_is_better=True
        )
    large = stored_seconds(normal, mc.Metropolis(), 5 * GIGABYTE_DRAWS)
    yield Row("writing 5 GB", "s a GB", large / 5, stored, "writing 1 GB", lower_is_better=True)
    yield Row("writing 5 GB, peak memory", "MB", peak_memory(five_gigabytes) / 1e6, target=500, lower_is_better=True)

    draws = int(30 / best_seconds(lambda: mc.sample(wells, draws=1000, thin=10, seed=1), 1) * 1000)
    with two_cores():
        one, two = (dask_seconds(wells, workers, draws) for workers in (1, 2))
    yield Row("wells on two Dask workers", "s", two, one, "one worker", 1.7, lower_is_better=True)
