"""From a data frame to a prediction for a new group, against PyMC; and predictions from a Gaussian process."""

import importlib
import json
import math
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench import datasets
from bench.harness import Row, best_seconds
from bench.suites.start_up import PEER, python

NEW = pd.DataFrame({"county": "unseen", "floor": [0, 1]})
SCRIPT = "import sys; from bench.suites.workflow import analyse; analyse(*sys.argv[1:])"
LIBRARIES = ("ours", "in_pymc")
ANOTHER_MODEL = (
    "import mcmc_engine as mc; from bench import datasets, models; "
    "model = models.eight_schools(datasets.EIGHT_SCHOOLS); mc.predict(mc.sample_prior(model, mc.sample(model)), model)",
    PEER.format("pymc_nutpie", "diag"),
)
WORKFLOWS = Path(__file__).parents[1] / "workflows"


def radon(data: Path | None) -> pd.DataFrame:
    """The houses that were measured in the basement or on the ground floor."""
    raw = datasets.load("radon", data)
    names = [f"county {index}" for index in raw["county_idx"]]
    return pd.DataFrame({"county": names, "floor": raw["floor_measure"], "y": raw["log_radon"]}).query("floor <= 1")


def analyse(library: str, file: str, out: str) -> None:
    """In a process of its own. The draws that are compared go to `out`."""
    prior, posterior, new = importlib.import_module(f"bench.workflows.{library}").analyse(pd.read_csv(file), NEW)
    scalars = {name: posterior[name].values.reshape(*new.shape[:2], -1) for name in ("mean", "scale", "sigma")}
    np.savez(out, prior=prior.values[..., :2], new=new.values, **scalars)


def timed(caches: Path, source: str, *arguments: str) -> float:
    """With this folder for what either library compiles."""
    variables = {"MCMC_ENGINE_CACHE": str(caches / "models"), "NUMBA_CACHE_DIR": str(caches / "kernels")}
    return python(source, *arguments, **variables, PYTENSOR_FLAGS=f"base_compiledir={caches / 'pytensor'}")[0]


def lines_of(library: str) -> int:
    return sum(bool(line.strip()) for line in (WORKFLOWS / f"{library}.py").read_text().splitlines())


def worst_difference(ours: np.lib.npyio.NpzFile, theirs: np.lib.npyio.NpzFile) -> float:
    """Of any mean or sd, in Monte Carlo standard errors."""
    from arviz_stats.base import array_stats

    worst = 0.0
    for name in ours:
        pair = [np.moveaxis(draws[name], -1, 0) for draws in (ours, theirs)]
        for method, statistic in (("mean", np.mean), ("sd", np.std)):
            error = np.hypot(*(array_stats.mcse(draws, method=method) for draws in pair))
            worst = max(worst, np.max(np.abs(np.subtract(*(statistic(draws, axis=(1, 2)) for draws in pair))) / error))
    return float(worst)


def against_pymc(data: Path | None) -> Iterator[Row]:
    importlib.import_module("pymc")
    yield Row("radon, the program", "lines", lines_of("ours"), lines_of("in_pymc"), "PyMC", 1, lower_is_better=True)
    with tempfile.TemporaryDirectory() as name:
        folder, peer = Path(name), "PyMC with nutpie"
        radon(data).to_csv(file := folder / "radon.csv", index=False)

        def both(case: str, caches: Path, target: float | None = None) -> Row:
            """The better of two runs of each, from copies of these caches. The last is left in `latest`."""
            seconds = dict.fromkeys(LIBRARIES, math.inf)
            for _ in range(2):
                shutil.rmtree(latest, ignore_errors=True)
                shutil.copytree(caches, latest)
                for own in LIBRARIES:
                    seconds[own] = min(seconds[own], timed(latest, SCRIPT, own, str(file), str(folder / f"{own}.npz")))
            return Row(f"radon, {case}", "s", *seconds.values(), peer, target, lower_is_better=True)

        (latest := folder / "latest").mkdir()
        yield both("the first run after installing", shutil.copytree(latest, folder / "empty"))
        yield both("run again", shutil.copytree(latest, folder / "full"))
        shutil.rmtree(latest)
        for source in ANOTHER_MODEL:
            timed(latest, source)
        yield (cold := both("a cold start, once eight schools has run", shutil.copytree(latest, folder / "used"), 10))
        shutil.rmtree(latest / "models")  # PyMC's cache has no part that is the same for all models.
        seconds = timed(latest, SCRIPT, "ours", str(file), str(folder / "ours.npz"))
        yield replace(cold, name="radon, a cold start, with all our kernels cached", ours=seconds)
        worst = worst_difference(np.load(folder / "ours.npz"), np.load(folder / "in_pymc.npz"))
        yield Row("radon, the worst difference from PyMC", "standard errors", worst, target=4, lower_is_better=True)


def conditional(rng, amplitude, length, noise, x, y, grid):
    """A draw of a Gaussian process on a grid, as a user writes it."""

    def kernel(a, b):
        return amplitude**2 * np.exp(-0.5 * ((a[:, None] - b[None, :]) / length) ** 2)

    cross = kernel(x, grid)
    weights = np.linalg.solve(kernel(x, x) + noise**2 * np.eye(len(x)), cross)
    covariance = kernel(grid, grid) - cross.T @ weights + 1e-6 * np.eye(len(grid))
    return {"f": weights.T @ y + np.linalg.cholesky(covariance) @ rng.normal(size=len(grid))}


def gaussian_process(size: int, points: int) -> str:
    """The seconds of our first prediction in a process, and of a NumPy loop over the same draws."""
    import mcmc_engine as mc

    def log_density(amplitude, length, noise, x, y):
        covariance = amplitude**2 * np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise**2 * np.eye(len(x))
        prior = sum(mc.logpdf.lognormal(item, 0, 1) for item in (amplitude, length, noise))
        return prior + mc.logpdf.multivariate_normal(y, 0.0, covariance)

    rng, names = np.random.default_rng(0), ("amplitude", "length", "noise")
    x = rng.uniform(0, 10, size)
    data = {"x": x, "y": rng.normal(np.sin(x), 0.3), "grid": np.linspace(0, 10, points)}
    model = mc.Model(log_density, params=dict.fromkeys(names, mc.Positive()), data=data)
    trace = mc.sample(model, draws=1000, seed=1)
    draws = np.column_stack([trace.posterior[name].values.ravel() for name in names])
    ours = best_seconds(lambda: mc.predict(trace, model, conditional, seed=1), repeats=1)
    return json.dumps([ours, best_seconds(lambda: np.array([conditional(rng, *row, **data)["f"] for row in draws]))])


def rows(data: Path | None) -> Iterator[Row]:
    for size, points in ((20, 20), (50, 50), (200, 100)):
        source = f"from bench.suites.workflow import gaussian_process; print(gaussian_process({size}, {points}))"
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = json.loads(python(source, MCMC_ENGINE_CACHE=folder)[1])
        name = f"Gaussian process, {size} points to {points}, 4,000 draws"
        yield Row(name, "s", ours, theirs, "a NumPy loop", 1, lower_is_better=True)
    yield from against_pymc(data)
