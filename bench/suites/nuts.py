"""NUTS with default settings against every peer setting: 4 chains of 1,000 draws."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import datasets
from bench.efficiency import ess_per_second, ours, peer_rate
from bench.harness import Row, figure
from bench.models import MODELS
from bench.peers import jax_numpyro, pymc_nutpie, stan

NAMES = ["normal", "eight_schools", "kidiq", "wells", "radon", "diamonds", "low_dim_gauss_mix", "garch11"]
PEERS = {
    "CmdStan": (stan.prepare,),
    "nutpie": (pymc_nutpie.prepare, "diag"),
    "nutpie low-rank": (pymc_nutpie.prepare, "low_rank"),
    "NumPyro": (jax_numpyro.prepare, False),
    "NumPyro dense": (jax_numpyro.prepare, True),
}
DRAWS, LIMIT = 1000, 20.0


def rows(data: Path | None) -> Iterator[Row]:
    ratios: dict[bool, list[float]] = {True: [], False: []}
    for name in NAMES:
        arrays = datasets.load(name, data)
        model, theirs, rates = MODELS[name](arrays), {}, {True: [], False: []}
        for peer, (prepare, *more) in PEERS.items():
            theirs[peer] = peer_rate(prepare, name, arrays, DRAWS, *more, limit=LIMIT)
            for whole, found in rates.items():  # Beside each peer, since a shared host's speed drifts.
                found.append(ess_per_second(ours(model, draws=DRAWS, whole_call=whole), seeds=3))
        best = max((peer for peer in theirs if isinstance(theirs[peer], float)), key=theirs.get, default="")
        others = [
            f"{peer} {figure(rate) if isinstance(rate, float) else rate}"
            for peer, rate in theirs.items()
            if peer != best
        ]
        for whole, case, peer in (
            (True, "whole call", f"{best} ({', '.join(others)})"),
            (False, "sampling time", best),
        ):
            yield (
                row := Row(
                    f"{name}, {case}",
                    "ESS/s",
                    float(np.median(rates[whole])),
                    theirs.get(best),
                    peer,
                    3 if best else None,
                )
            )
            ratios[whole] += [row.ratio] if best else []
    for whole, found in ratios.items():
        if found:
            case = "whole call" if whole else "sampling time"
            yield Row(f"geometric mean of the ratios, {case}", "x", float(np.exp(np.mean(np.log(found)))), target=9)
