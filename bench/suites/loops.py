"""Models written with loops and SciPy's solvers, against their vectorised forms and against Stan's gradient."""

import gc
import json
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mcmc_engine as mc
from bench import hard_models, literal_models, series_models
from bench.harness import Row
from bench.peers import stan_gradient
from bench.suites.scaling import gradient_microseconds

_GRADIENT = "µs a gradient"


def _built(build: Callable[[], mc.Model]) -> tuple[mc.Model, float, float]:
    """The model, the seconds to its first gradient with no machine code cached, and those of them spent compiling."""
    in_memory = patch.dict("mcmc_engine.compiler.backend.machine._ADDRESSES", clear=True)
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, MCMC_ENGINE_CACHE=folder), in_memory:
        gc.collect()  # A full collection during a short build would take longer than its compiling.
        start = time.perf_counter()
        model = build()
        model.gradient(**_possible_values(model))
        return model, time.perf_counter() - start, model.base.traced.seconds


def _series() -> Iterator[Row]:
    y = np.random.default_rng(0).normal(size=30_000)
    for function, params in series_models.PARAMS.items():
        builds = [partial(mc.Model, function, params=params, data={"y": y[:steps]}) for steps in (3_000, 30_000)]
        _built(builds[0])  # The first of all loads kernels.
        (short, _, quick), (long, seconds, slow) = map(_built, builds)
        cost, name = gradient_microseconds(short, calls=20), function.__name__
        yield Row(f"{name}, 3,000 steps", _GRADIENT, cost)
        yield Row(f"{name}, ten times the steps", "x the gradient's cost", gradient_microseconds(long, calls=5) / cost)
        yield Row(f"{name}, ten times the steps", "x the time to compile it", slow / quick)
        yield Row(f"{name}, 30,000 steps, build with its calls in Python", "s", seconds)


def _reference_values(folder: Path) -> dict[str, np.ndarray]:
    reference = json.loads((folder / "reference.json").read_text())["lotka_volterra"]
    names = ("theta", "z_init", "sigma")
    return {name: np.array([item["mean"] for key, item in reference.items() if key.startswith(name)]) for name in names}


def _at_equal_accuracy(data: dict[str, np.ndarray], at: dict[str, np.ndarray]) -> Iterator[Row]:
    """The error is that of the log-density, as a root mean square around the posterior's mean."""
    exact, rng = hard_models.lotka_volterra(data, parts=128), np.random.default_rng(0)
    points = [{name: value * rng.normal(1, 0.02, value.shape) for name, value in at.items()} for _ in range(40)]

    def error(model: mc.Model) -> float:
        return math.sqrt(np.mean([(model.log_density(**point) - exact.log_density(**point)) ** 2 for point in points]))

    for tolerances, parts in (((5e-7, 5e-7), 8), ((1e-5, 1e-3), 2)):
        ours, theirs = literal_models.lotka_volterra(data, *tolerances), hard_models.lotka_volterra(data, parts)
        name = f"lotka_volterra at rtol {tolerances[0]:g}, error {error(ours):.0e}"
        peer = f"RK4 in {parts} steps a year, error {error(theirs):.0e}"
        costs = [gradient_microseconds(model, at) for model in (ours, theirs)]
        yield Row(name, _GRADIENT, *costs, peer, 0.5, lower_is_better=True)


def rows(data: Path | None) -> Iterator[Row]:
    yield from _series()
    if data is None:
        print("\nThe rest of this suite needs real data: pass --data.")
        return
    folder = data / "hard"
    for name, build in literal_models.MODELS.items():
        file = folder / f"{name}.json"
        arrays = {key: np.asarray(value)[()] for key, value in json.loads(file.read_text()).items()}
        _built(partial(build, arrays))  # This compiles any kernels that it is the first to need.
        model, seconds, _ = _built(partial(build, arrays))
        at = _reference_values(folder) if name == "lotka_volterra" else None
        cost = gradient_microseconds(model, at or _possible_values(model))
        vectorised = gradient_microseconds(getattr(hard_models, name)(arrays), at)
        stan = stan_gradient.microseconds(folder / f"{name}_model.so", file, at and np.concatenate(list(at.values())))
        short = name.partition("_stochastic")[0]
        yield Row(f"{short}, build", "s", seconds, target=3, lower_is_better=True)
        yield Row(short, _GRADIENT, cost, vectorised, "vectorised", 0.5, lower_is_better=True)
        yield Row(short, _GRADIENT, cost, stan, "Stan", 1, lower_is_better=True)
        if at:
            yield from _at_equal_accuracy(arrays, at)


def _possible_values(model: mc.Model) -> dict[str, np.ndarray]:
    """At which the density is finite."""
    return {name: value for name, value in model.base.example.items() if name in model.params}
