"""Logistic regression on many rows: speed beside the peers, memory, and one chain on two threads."""

import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit

import mcmc_engine as mc
from bench.datasets import Data
from bench.efficiency import least_ess, peer_rate
from bench.harness import Row, figure, peak_memory, two_cores
from bench.peers import jax_numpyro, pymc_nutpie
from mcmc_engine import logpdf

COLUMNS, LIMIT = 50, 900.0
# One chain of 1,000 draws each, since four would take an hour at the same rate. This posterior needs little warm-up.
PEERS = {
    "NumPyro": (jax_numpyro.prepare, False, 1, 300),
    "nutpie": (pymc_nutpie.prepare, "diag", 1),
}


def simulate(count: int) -> Data:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, COLUMNS))
    return {"X": X, "y": rng.binomial(1, expit(X @ rng.normal(0, 0.2, COLUMNS)))}


def logistic(data: Data) -> mc.Model:
    def log_density(b, X, y):
        return np.sum(logpdf.normal(b, 0, 5)) + np.sum(logpdf.bernoulli_logit(y, X @ b))

    return mc.Model(log_density, params={"b": mc.Real(COLUMNS)}, data=data)


def brief_seconds(model: mc.Model, **options: object) -> float:
    """Those of a few steps from a given start."""
    with warnings.catch_warnings(action="ignore", category=mc.ConvergenceWarning):
        method = mc.NUTS(step_size=1e-4, max_depth=3)
        trace = mc.sample(model, method, draws=10, warmup=0, init={"b": 0.0}, seed=1, progress=False, **options)
    return trace.posterior.attrs["sampling_time"]


def fit_from_files(folder: Path, mode: str | None) -> None:
    brief_seconds(logistic({name: np.load(folder / f"{name}.npy", mmap_mode=mode) for name in "Xy"}))


def speed() -> Iterator[Row]:
    data = simulate(200_000)
    theirs = {
        peer: peer_rate(prepare, "logistic", data, 1000, *more, limit=LIMIT) for peer, (prepare, *more) in PEERS.items()
    }
    model = logistic(data)
    brief_seconds(model)
    start = time.perf_counter()
    posterior = mc.sample(model, seed=1, progress=False).posterior
    rate = least_ess({"b": posterior["b"].values}) / (time.perf_counter() - start)
    best = max((peer for peer in theirs if isinstance(theirs[peer], float)), key=theirs.get, default="")
    others = (
        f"{peer} {figure(own) if isinstance(own, float) else own}" for peer, own in theirs.items() if peer != best
    )
    yield Row("200,000 rows, no settings", "ESS/s", rate, theirs.get(best), f"{best} ({', '.join(others)})", 5)
    yield Row("200,000 rows, runs with no warning", "", posterior.attrs["converged"], target=1)


def size() -> Iterator[Row]:
    data = simulate(2_000_000)
    with tempfile.TemporaryDirectory() as name:
        folder, total = Path(name), sum(array.nbytes for array in data.values())
        for key, array in data.items():
            np.save(folder / f"{key}.npy", array)
        for case, mode, own in (("mapped from a file", "r", 0), ("beyond the caller's own array", None, total)):
            share = (peak_memory(fit_from_files, folder, mode) - own) / total
            yield Row(f"2 million rows, peak memory, {case}", "x the data", share, target=2, lower_is_better=True)
    model = logistic(data)
    with two_cores():
        one, two = np.min([[brief_seconds(model, chains=1, threads=count) for count in (1, 2)] for _ in range(3)], 0)
    yield Row("2 million rows, one chain on two threads", "s", two, one, "one thread", 1.7, lower_is_better=True)


def rows(data: Path | None) -> Iterator[Row]:
    yield from size()
    yield from speed()
