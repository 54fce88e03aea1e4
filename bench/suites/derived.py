"""Models with no conditional written, against JAGS if `jags` is on the path, and their cost as the labels multiply."""

import shutil
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import mcmc_engine as mc
from bench import datasets, latent_models
from bench.efficiency import least_ess
from bench.harness import Row, best_seconds, figure
from bench.latent_models import Contest
from bench.peers.jags import Program, run_jags

SEEDS = range(1, 6)
_SWEEP_DRAWS = 25_000


def our_rates(contest: Contest, method: mc.Gibbs | None, **options: int) -> tuple[list[float], int]:
    """The ESS a second of each seed's whole call, and how many seeds gave no warning. A first call compiles."""
    rates, converged = [], 0
    for seed in (0, *SEEDS):
        with warnings.catch_warnings(action="ignore", category=mc.ConvergenceWarning):
            start = time.perf_counter()
            posterior = mc.sample(contest.model, method, seed=seed, progress=False, **options).posterior
            seconds = time.perf_counter() - start
        if seed:
            rates.append(least_ess({name: posterior[name].values for name in contest.judged}) / seconds)
            converged += posterior.attrs["converged"]
    return rates, converged


def jags_rates(contest: Contest, sweeps: int) -> dict[str, float]:
    rates = {}
    for module, text in contest.programs.items() if shutil.which("jags") else ():
        seconds, draws = run_jags(Program(text, contest.data, contest.start, module), contest.judged, sweeps)
        rates[f"JAGS with {module}" if module else "JAGS"] = least_ess(draws) / seconds
    return rates


def against_jags(name: str, contest: Contest, sweeps: int, target: float, method: mc.Gibbs | None) -> Row:
    rates, converged = our_rates(contest, method, **({"draws": _SWEEP_DRAWS} if method else {}))
    label = f"{name}: worst seed {figure(min(rates))}, {converged} of {len(rates)} with no warning"
    theirs = jags_rates(contest, sweeps)
    if not theirs:
        return Row(label, "ESS/s", float(np.median(rates)))
    best = max(theirs, key=theirs.__getitem__)
    others = "".join(f" ({peer} {figure(rate)})" for peer, rate in theirs.items() if peer != best)
    return Row(label, "ESS/s", float(np.median(rates)), theirs[best], best + others, target)


def growth(name: str, build: Callable[[int], mc.Model], size: int, method: mc.Gibbs | None) -> Row:
    """Of a whole call, with the same number of steps."""

    def seconds(model: mc.Model) -> float:
        def run() -> None:
            with warnings.catch_warnings(action="ignore", category=mc.ConvergenceWarning):
                mc.sample(model, method, warmup=200, draws=500, seed=1, progress=False)

        run()
        return best_seconds(run)

    ratio = seconds(build(10 * size)) / seconds(build(size))
    return Row(f"{name}, ten times {size:,} labels", "x the time", ratio, target=12, lower_is_better=True)


def rows(data: Path | None) -> Iterator[Row]:
    for name, sweeps in (("pumps", 100_000), ("rats", 50_000)):
        contest = getattr(latent_models, name)(datasets.load(name, data))
        yield against_jags(f"{name}, `mc.Gibbs()`", contest, sweeps, 15, mc.Gibbs())
    by_default = {
        "mixture of 1,000": (latent_models.mixture(1000), 4000),
        "mixture of 10,000": (latent_models.mixture(10_000), 1000),
        "capture-recapture": (latent_models.capture(datasets.load("capture", data)), 20_000),
        "site occupancy": (latent_models.occupancy(), 4000),
        "hidden Markov": (latent_models.hidden_markov(), 4000),
        "selection": (latent_models.selection(), 1500),
    }
    for name, (contest, sweeps) in by_default.items():
        yield against_jags(name, contest, sweeps, 20, None)
    yield growth("mixture, summed out", lambda size: latent_models.mixture(size).model, 1000, None)
    yield growth("mixture, swept", lambda size: latent_models.mixture(size).model, 1000, mc.Gibbs())
    yield growth("hidden Markov, summed out", lambda size: latent_models.hidden_markov(size).model, 1000, None)
    yield growth("lattice", latent_models.lattice, 1000, None)
    yield growth("unbounded counts", latent_models.abundance, 1000, None)
    yield growth("selection", lambda size: latent_models.selection(predictors=size).model, 40, None)
