"""The bootstrap beside SciPy's, its cluster and Bayesian forms beside tuned NumPy, and the jackknife.

SciPy runs with `batch=100`, NumPy's quickest generator and percentile intervals, which spare it a quadratic jackknife.
Ours are the default BCa intervals.
"""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from bench.harness import Row, best_seconds
from mcmc_engine.resampling import bayesian_bootstrap, bootstrap, jackknife
from mcmc_kernels.random.stream import Stream, fill_open_uniform

N, RESAMPLES, CLUSTERS = 10_000, 9_999, 500
GENERATOR = np.random.Generator(np.random.SFC64(1))


def roughness(x: np.ndarray) -> float:
    """Takes no axis, and has no fast kernel."""
    return np.mean(np.abs(x[1:] - x[:-1])) / (2 * np.mean(x))


def milliseconds(job: Callable[[], object]) -> float:
    return 1000 * best_seconds(job, repeats=4, budget=3.0)


def megabytes(job: Callable[[], object]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def bits_alone() -> None:
    """The random words that the resamples need, at six indices a word."""
    stream, out = Stream.seeded(1), np.empty(N)
    for _ in range(RESAMPLES // 6):
        fill_open_uniform(stream, out)


def cluster_means_in_numpy(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From each cluster's total and size, a hundred resamples at a time."""
    totals, sizes, means = np.bincount(labels, x), np.bincount(labels).astype(float), np.empty(RESAMPLES)
    for batch in np.array_split(means, RESAMPLES // 100):
        drawn = GENERATOR.integers(len(sizes), size=(len(batch), len(sizes)))
        batch[:] = totals.take(drawn).sum(axis=1) / sizes.take(drawn).sum(axis=1)
    return np.quantile(means, [0.025, 0.975])


def cluster_medians_in_numpy(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From running counts along the sorted data, so that no resample is built or sorted."""
    order, count, medians = np.argsort(x), labels.max() + 1, np.empty(RESAMPLES)
    ordered, clusters = x[order], labels[order]
    for resample in range(RESAMPLES):
        seen = np.bincount(GENERATOR.integers(count, size=count), minlength=count).take(clusters).cumsum()
        below, above = seen.searchsorted([(seen[-1] - 1) // 2, seen[-1] // 2], side="right")
        medians[resample] = (ordered[below] + ordered[above]) / 2
    return np.quantile(medians, [0.025, 0.975])


def weighted_means_in_numpy(x: np.ndarray) -> np.ndarray:
    """One matrix product gives the weighted sums and the total weights, for a batch that stays in the cache."""
    columns, means = np.column_stack([x, np.ones(len(x))]), np.empty(RESAMPLES)
    for batch in np.array_split(means, RESAMPLES // 8):
        sums, totals = (GENERATOR.standard_exponential((len(batch), len(x))) @ columns).T
        batch[:] = sums / totals
    return np.quantile(means, [0.025, 0.975])


def clusters_and_weights(x: np.ndarray) -> Iterator[Row]:
    labels = GENERATOR.permutation(np.append(np.arange(CLUSTERS), GENERATOR.integers(CLUSTERS, size=N - CLUSTERS)))
    options = {"n_resamples": RESAMPLES, "seed": 1, "threads": 1}
    clustered = partial(bootstrap, (x,), clusters=labels, **options)
    cases = {
        "cluster bootstrap, mean": (partial(clustered, np.mean), partial(cluster_means_in_numpy, x, labels)),
        "cluster bootstrap, median": (partial(clustered, np.median), partial(cluster_medians_in_numpy, x, labels)),
        "Bayesian bootstrap, mean": (
            partial(bayesian_bootstrap, (x,), np.average, **options),
            partial(weighted_means_in_numpy, x),
        ),
    }
    for name, (ours, theirs) in cases.items():
        ours()
        yield Row(name, "ms", milliseconds(ours), milliseconds(theirs), "tuned NumPy", lower_is_better=True)


def rows(data: Path | None) -> Iterator[Row]:
    x, longer = GENERATOR.exponential(size=N), GENERATOR.exponential(size=10 * N)
    ours = partial(bootstrap, n_resamples=RESAMPLES, seed=1, threads=1)
    theirs = partial(stats.bootstrap, n_resamples=RESAMPLES, batch=100, method="percentile", rng=GENERATOR)
    row = partial(Row, lower_is_better=True)
    times = {}
    cases = {"mean": (np.mean, 5), "median": (np.median, 10), "sd": (np.std, None), "own statistic": (roughness, None)}
    for name, (statistic, target) in cases.items():
        ours((x,), statistic)
        times[name], peer = (milliseconds(partial(run, (x,), statistic)) for run in (ours, theirs))
        yield row(f"bootstrap, {name}", "ms", times[name], peer, "SciPy", target)
    bits_alone()
    yield row("bootstrap, mean, floor", "ms", times["mean"], milliseconds(bits_alone), "the random bits alone")
    for name in ("mean", "median"):
        ratio = milliseconds(partial(ours, (longer,), cases[name][0])) / times[name]
        yield row(f"bootstrap, {name}, ten times the rows", "times the cost", ratio, target=12)
    more = partial(ours, (x,), np.mean, n_resamples=10 * RESAMPLES)
    yield row(
        "bootstrap, mean, ten times the resamples", "times the cost", milliseconds(more) / times["mean"], target=12
    )
    yield row(
        "bootstrap, mean",
        "peak MB",
        megabytes(partial(ours, (x,), np.mean)),
        megabytes(partial(theirs, (x,), np.mean)),
        "SciPy",
    )
    yield row("bootstrap, mean, ten times the resamples", "peak MB", megabytes(more), target=20)
    yield from clusters_and_weights(x)
    short, long = (milliseconds(partial(jackknife, GENERATOR.normal(size=n), np.var)) for n in (10**6, 10**7))
    yield row("jackknife, variance of a million rows", "ms", short)
    yield row("jackknife, ten times the rows", "times the cost", long / short, target=20)
