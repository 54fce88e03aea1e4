"""What a NUTS step costs beside its floor, the density's gradient, and at ten times the size."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mcmc_engine as mc
from bench import datasets, models
from bench.efficiency import ours
from bench.harness import Row
from bench.suites.nuts import NAMES
from mcmc_engine.model.state import State
from mcmc_kernels.samplers.sweep import Sweep
from mcmc_kernels.struct import zeros


def gradient_microseconds(model: mc.Model, at: dict[str, np.ndarray] | None = None, calls: int = 500) -> float:
    state = State(model, np.random.SeedSequence(0))
    for name, value in state.values.items():
        value[...] = (at or next(model.examples()))[name]
    routines = [term.call.routine for term in state.density(gradient=True).terms]
    sweep = Sweep(
        steps=routines * calls, stream=state.point.stream, at_random=False, divergences=[], diverging=zeros(1, np.uint8)
    )
    times = []
    for _ in range(5):
        start = time.perf_counter()
        sweep()
        times.append(time.perf_counter() - start)
    return min(times) / calls * 1e6


def leapfrog_microseconds(model: mc.Model) -> float:
    ours(model, draws=10)
    trace = mc.sample(model, draws=10_000, seed=1)
    return trace.posterior.attrs["sampling_time"] / float(trace.sample_stats["n_steps"].sum()) * 1e6


def rows(data: Path | None) -> Iterator[Row]:
    for name in NAMES:
        model = models.MODELS[name](datasets.load(name, data))
        floor = gradient_microseconds(model)
        yield Row(
            name, "µs a leapfrog step", leapfrog_microseconds(model), floor, "floor: its gradient", lower_is_better=True
        )
    for name in ("kidiq", "radon", "wells", "garch11", "volatility"):
        small, large = (
            {key: np.asarray(value) for key, value in datasets.simulate(name, times).items()} for times in (1, 10)
        )
        costs = [gradient_microseconds(models.MODELS[name](arrays)) for arrays in (small, large)]
        yield Row(f"{name}, ten times the rows", "x the gradient's cost", costs[1] / costs[0])
    costs = [leapfrog_microseconds(models.normal({}, size)) for size in (100, 1000)]
    yield Row("normal, ten times the parameters", "x the cost of a step", costs[1] / costs[0])
    schools = models.eight_schools(datasets.EIGHT_SCHOOLS)
    costs = [ours(schools, draws=draws)(1)[0] for draws in (100_000, 1_000_000)]
    yield Row("eight schools, ten times the draws", "x the time", costs[1] / costs[0])
