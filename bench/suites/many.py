"""A thousand small regressions of 20 to 80 rows, each on data that were simulated from the prior."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit

import mcmc_engine as mc
from bench.datasets import Data
from bench.efficiency import least_ess, peer_rate
from bench.harness import Row, two_cores
from bench.peers import jax_numpyro
from bench.peers.inputs import Run
from mcmc_engine import logpdf

FITS, LOOPED, JUDGED = 1000, 200, 50  # The loop's time is scaled up, and the ESS is the mean over the first fits.
LEVEL = 0.9


def linear(a, b, s, x, y):
    prior = logpdf.normal(a, 0, 1) + logpdf.normal(b, 0, 1) + logpdf.lognormal(s, 0, 0.5)
    return prior + np.sum(logpdf.normal(y, a + b * x, s))


def logistic(a, b, x, y):
    return logpdf.normal(a, 0, 1) + logpdf.normal(b, 0, 1) + np.sum(logpdf.bernoulli_logit(y, a + b * x))


MODELS = {
    "linear": (linear, {"a": mc.Real(), "b": mc.Real(), "s": mc.Positive()}),
    "logistic": (logistic, {"a": mc.Real(), "b": mc.Real()}),
}


def simulate(name: str) -> tuple[Data, list[Data]]:
    rng, datasets = np.random.default_rng(0), []
    truth = {"a": rng.normal(size=FITS), "b": rng.normal(size=FITS), "s": rng.lognormal(0, 0.5, FITS)}
    for a, b, s in zip(*truth.values(), strict=True):
        x = rng.normal(size=rng.integers(20, 81))
        datasets.append(
            {"x": x, "y": rng.normal(a + b * x, s) if name == "linear" else rng.binomial(1, expit(a + b * x))}
        )
    return truth, datasets


def ess_per_second(seconds: float, draws: Data) -> float:
    each = [least_ess({name: table[number] for name, table in draws.items()}) for number in range(JUDGED)]
    return float(np.mean(each)) * FITS / seconds


def peer_measure(run: Run, progress: object) -> float:
    return ess_per_second(*run(1))


def together(model: mc.Model, datasets: list[Data]) -> tuple[float, Data]:
    start = time.perf_counter()
    posterior = mc.sample_many(model, datasets, seed=1, progress=False).posterior
    return time.perf_counter() - start, {name: variable.values for name, variable in posterior.data_vars.items()}


def in_a_loop(model: mc.Model, datasets: list[Data]) -> float:
    start = time.perf_counter()
    traces = [mc.sample(model.with_data(data), seed=1, progress=False) for data in datasets[:LOOPED]]
    return (time.perf_counter() - start) * FITS / len(traces)


def rows(data: Path | None) -> Iterator[Row]:
    warnings.simplefilter("ignore", mc.ConvergenceWarning)
    for name, (function, params) in MODELS.items():
        truth, datasets = simulate(name)
        model = mc.Model(function, params=params, data=datasets[0])
        together(model, datasets[:20])
        with two_cores():
            looped, (seconds, _) = in_a_loop(model, datasets), together(model, datasets)
        yield Row(f"{name}, two cores", "s", seconds, looped, "a loop over sample", 3, lower_is_better=True)
        looped, (seconds, draws) = in_a_loop(model, datasets), together(model, datasets)
        yield Row(f"{name}, one core", "s", seconds, looped, "a loop over sample", 3, lower_is_better=True)
        theirs = peer_rate(jax_numpyro.prepare_many, name, datasets, 4, 300, 1000, limit=900, measure=peer_measure)
        if isinstance(theirs, float):
            yield Row(f"{name}, one core", "ESS/s", ess_per_second(seconds, draws), theirs, "NumPyro under vmap", 3)
        ends = {
            key: np.quantile(table, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=(1, 2)) for key, table in draws.items()
        }
        shares = [np.mean((low < truth[key]) & (truth[key] < high)) for key, (low, high) in ends.items()]
        error = max(abs(share - LEVEL) for share in shares) / np.sqrt(LEVEL * (1 - LEVEL) / FITS)
        case = f"{name}, coverage of 90% intervals: {' '.join(f'{share:.1%}' for share in shares)}"
        yield Row(case, "standard errors", error, target=3, lower_is_better=True)
