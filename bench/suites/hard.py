"""`sample` with no settings on posteriordb's hard models, against nutpie on the collection's own Stan programs."""

import json
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

import mcmc_engine as mc
from bench.efficiency import elements, least_ess, peer_rate
from bench.hard_models import MODELS
from bench.harness import Row, figure
from bench.peers import stan_nutpie
from bench.peers.inputs import Run

# The seeds for each model, and how many of them must converge with no warning.
COMPARED = dict.fromkeys(list(MODELS)[:7], (20, 19)) | {"bym2_offset_only": (3, 3)}
BEYOND_THE_PEER = [name for name in MODELS if name not in COMPARED]
METRICS = ("diag", "low_rank")
PEER_SEEDS, PEER_RHAT, LIMIT = 3, 1.05, 120.0
_MOST_ELEMENTS = 400  # Of each variable, evenly spaced, so that ArviZ takes no longer than the samplers.


class Outcome(NamedTuple):
    rate: float  # The least bulk ESS, a second.
    converged: bool
    error: float = np.nan  # The worst of a mean, in standard errors.


def _spaced(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(*values.shape[:2], -1)
    return flat[..., :: -(-flat.shape[2] // _MOST_ELEMENTS)]


def _worst_error(draws: dict[str, np.ndarray], reference: dict[str, dict[str, float]]) -> float:
    errors = []
    for label, moments in reference.items():
        name, _, index = label.partition("[")
        if name in draws:
            own = draws[name].reshape(*draws[name].shape[:2], -1)[..., int(index[:-1] or 0)]
            errors.append(abs(own.mean() - moments["mean"]) / np.hypot(array_stats.mcse(own), moments["mcse_mean"]))
    return max(errors, default=np.nan)


def _ours(model: mc.Model, seed: int, reference: dict[str, dict[str, float]], **options: float) -> Outcome:
    with warnings.catch_warnings(record=True, action="always") as caught:
        start = time.perf_counter()
        posterior = mc.sample(model, seed=seed, progress=False, **options).posterior
        seconds = time.perf_counter() - start
    draws = {name: variable.values for name, variable in posterior.data_vars.items()}
    ess = least_ess({name: _spaced(values) for name, values in draws.items()})
    return Outcome(ess / seconds, not caught, _worst_error(draws, reference))


def _theirs(run: Run, progress: Callable[[], object]) -> list[Outcome]:
    outcomes = []
    for seed in range(1, PEER_SEEDS + 1):
        seconds, draws = run(seed)
        draws = {name: _spaced(values) for name, values in draws.items()}
        outcomes.append(Outcome(least_ess(draws) / seconds, np.max(array_stats.rhat(elements(draws))) <= PEER_RHAT))
        progress()
    return outcomes


def _median(outcomes: list[Outcome] | str) -> float:
    return 0.0 if isinstance(outcomes, str) else float(np.median([outcome.rate for outcome in outcomes]))


def _verdict(outcomes: list[Outcome]) -> str:
    """A star means that at least half of the seeds did not converge."""
    return "" if 2 * sum(outcome.converged for outcome in outcomes) > len(outcomes) else "\\*"


def _peer_label(theirs: dict[str, list[Outcome] | str]) -> str:
    """The better metric, and in brackets how the other did."""
    best, other = sorted(theirs, key=lambda metric: -_median(theirs[metric]))
    verdict = "" if isinstance(theirs[best], str) else _verdict(theirs[best])
    rest = theirs[other] if isinstance(theirs[other], str) else figure(_median(theirs[other])) + _verdict(theirs[other])
    return f"nutpie {best}{verdict} ({other} {rest})"


def _build(folder: Path, name: str) -> mc.Model:
    """And compile it."""
    data = json.loads((folder / f"{name}.json").read_text())
    model = MODELS[name]({key: np.asarray(value) for key, value in data.items()})
    with warnings.catch_warnings(action="ignore", category=mc.ConvergenceWarning):
        mc.sample(model, chains=1, draws=10, seed=0, progress=False)
    return model


def rows(data: Path | None) -> Iterator[Row]:
    if data is None:
        print("\nThis suite needs real data: pass --data.")
        return
    folder, ratios = data / "hard", []
    references = json.loads((folder / "reference.json").read_text())
    for name, (seeds, needed) in COMPARED.items():
        model = _build(folder, name)
        files = (folder / f"{name}_model.so", folder / f"{name}.json", list(model.shapes()))
        peer = partial(peer_rate, stan_nutpie.prepare, *files, limit=LIMIT, measure=_theirs)
        theirs = {metric: peer(metric) for metric in METRICS}
        ours = [_ours(model, seed, references.get(name, {})) for seed in range(1, seeds + 1)]
        best = max(theirs.values(), key=_median)
        worst, converged = min(item.rate for item in ours), sum(item.converged for item in ours)
        row = Row(
            f"{name}: worst seed {figure(worst)}", "ESS/s", _median(ours), _median(best) or None, _peer_label(theirs), 3
        )
        yield row
        yield Row(f"{name}, seeds of {seeds} with no warning", "", converged, target=needed)
        if name in references:
            yield Row(f"{name}, worst mean of any seed", "standard errors", max(item.error for item in ours))
        if row.ratio and not _verdict(best):
            ratios.append(row.ratio)
    if ratios:
        mean = float(np.exp(np.mean(np.log(ratios))))
        yield Row(
            f"geometric mean of the {len(ratios)} ratios where most of nutpie's seeds converge", "x", mean, target=12
        )
    for name in BEYOND_THE_PEER:
        outcome = _ours(_build(folder, name), 1, {}, max_time=LIMIT)
        yield Row(f"{name}, within {LIMIT:g} s{_verdict([outcome])}", "ESS/s", outcome.rate)
