"""Gibbs sweeps against JAGS, if `jags` is on the path."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mcmc_engine as mc
from bench import datasets, sweeps
from bench.efficiency import least_ess, ours
from bench.harness import Row
from bench.peers.jags import Program, run_jags
from bench.suites.start_up import python

SWEEPS = {"pumps": (50_000, 100_000), "rats": (12_500, 50_000), "wells": (3000, 1500)}  # Ours a chain, and JAGS's.
# From a start near zero, JAGS and we alike can sit for long in a minor mode of rats, with tau_a huge.
STARTS = {
    "rats": {"mu_a": 150, "mu_b": 10, "tau_a": 1, "tau_b": 1, "tau_y": 1, "a": np.full(30, 250), "b": np.full(30, 6)}
}
THREE_CONDITIONALS = """
import mcmc_engine as mc
from bench import datasets, sweeps
model, method, _ = sweeps.pumps(datasets.load("pumps", None))
steps = method.steps | {("a",): lambda rng, b, rate: rng.exponential(1 / (1 + b + rate.sum()))}
print(mc.sample(mc.Model(params=model.params, data=model.data), mc.Gibbs(steps), draws=10).posterior.compile_time)
"""


def jags(name: str, data: datasets.Data, keep: list[str], count: int) -> tuple[float, float]:
    """Sweeps and ESS a second."""
    program = Program(sweeps.JAGS[name], sweeps.jags_data(name, data), STARTS.get(name, {}), "glm" * (name == "wells"))
    seconds, draws = run_jags(program, keep, count)
    return count / seconds, least_ess(draws) / seconds


def mixture_seconds(size: int) -> float:
    """Seconds a sweep of a normal mixture with a latent label for each row."""

    def draw_labels(rng, mu, y):
        return rng.binomial(1, 1 / (1 + np.exp(((y - mu[1]) ** 2 - (y - mu[0]) ** 2) / 2)))

    def draw_mu(rng, labels, y):
        counts = np.array([len(y) - labels.sum(), labels.sum()]) + 0.01
        return rng.normal(np.array([np.sum(y * (1 - labels)), np.sum(y * labels)]) / counts, counts**-0.5)

    y = np.random.default_rng(0).normal(np.arange(size) % 2 * 4)
    model = mc.Model(params={"mu": mc.Real(2), "labels": mc.Integer(0, 1, size)}, data={"y": y})
    run = ours(model, mc.Gibbs({"labels": draw_labels, "mu": draw_mu}), draws=1000, warmup=0, init={"mu": [0, 4]})
    return run(1)[0] / 4000


def rows(data: Path | None) -> Iterator[Row]:
    for name, (draws, count) in SWEEPS.items():
        arrays = datasets.load(name, data)
        model, method, keep = getattr(sweeps, name)(arrays)
        run = ours(model, method, draws=draws, keep=keep, init=STARTS.get(name))
        seconds, found = min((run(seed) for seed in (1, 2, 3)), key=lambda result: result[0])
        theirs = jags(name, arrays, keep, count) if shutil.which("jags") else (None, None)
        target = 10 if theirs[0] else None
        yield Row(name, "sweeps/s", 4 * draws / seconds, theirs[0], "JAGS", target)
        yield Row(name, "ESS/s", least_ess(found) / seconds, theirs[1], "JAGS", target)
    with tempfile.TemporaryDirectory() as folder:
        seconds = float(python(THREE_CONDITIONALS, MCMC_ENGINE_CACHE=folder)[1])
    yield Row("compiling three conditionals, from an empty cache", "s", seconds, target=2, lower_is_better=True)
    yield Row(
        "10,000 latent labels",
        "ns a label",
        mixture_seconds(10_000) * 1e5,
        mixture_seconds(1000) * 1e6,
        "1,000 labels",
        lower_is_better=True,
    )
