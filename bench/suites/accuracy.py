"""Default runs against posteriordb's reference posteriors, and against nutpie where there is none. Needs --data."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats

import mcmc_engine as mc
from bench import datasets, sweeps
from bench.harness import Row
from bench.models import MODELS
from bench.peers import pymc_nutpie

Moments = dict[str, dict[str, float]]

WALKED = ["eight_schools", "kidiq", "arK", "garch11", "low_dim_gauss_mix"]


def moments(draws: Mapping) -> Moments:
    found = {}
    for name, values in draws.items():
        for index in np.ndindex(values.shape[2:]):
            x = np.asarray(values)[(..., *index)]
            label = f"{name}{list(index)}" if index else name
            found[label] = {"mean": x.mean(), "sd": x.std(), "mcse_mean": float(array_stats.mcse(x, method="mean"))}
    return found


def compare(case: str, model: mc.Model, method: object, reference: Moments) -> Iterator[Row]:
    found = moments(mc.sample(model, method, seed=1).posterior.data_vars)
    pairs = [(found[name], reference[name]) for name in reference if name in found]
    z = max(abs(a["mean"] - b["mean"]) / np.hypot(a["mcse_mean"], b["mcse_mean"]) for a, b in pairs)
    yield Row(f"{case}: worst of {len(pairs)} means", "standard errors", z, target=4, lower_is_better=True)
    yield Row(
        f"{case}: worst sd",
        "% off",
        max(100 * abs(a["sd"] / b["sd"] - 1) for a, b in pairs),
        target=10,
        lower_is_better=True,
    )


def rows(data: Path | None) -> Iterator[Row]:
    if data is None:
        return
    for name, reference in json.loads((data / "posteriordb" / "reference.json").read_text()).items():
        model = MODELS[name](datasets.load(name, data))
        for method in [mc.NUTS(), mc.Metropolis()] if name in WALKED else [mc.NUTS()]:
            yield from compare(f"{name}, {type(method).__name__}", model, method, reference)
    for name in ("wells", "radon", "rats"):
        arrays = datasets.load(name, data)
        reference = moments(pymc_nutpie.prepare(name, arrays, 2500, "diag")(1)[1])
        yield from compare(f"{name}, NUTS beside nutpie", MODELS[name](arrays), None, reference)
        if name != "radon":
            yield from compare(f"{name}, Gibbs beside nutpie", *getattr(sweeps, name)(arrays)[:2], reference)
