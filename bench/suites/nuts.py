"""NUTS with default settings against every peer setting: 4 chains of 1,000 draws."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import datasets
from bench.efficiency import ess_per_second, ours, peer_rate
from bench.harness import Row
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
DRAWS, LIMIT = 1000, 25.0


def rows(data: Path | None) -> Iterator[Row]:
    ratios = []
    for name in NAMES:
        arrays = datasets.load(name, data)
        theirs = {
            peer: peer_rate(prepare, name, arrays, DRAWS, *more, limit=LIMIT)
            for peer, (prepare, *more) in PEERS.items()
        }
        rate = ess_per_second(ours(MODELS[name](arrays), draws=DRAWS))
        best = max((peer for peer in theirs if isinstance(theirs[peer], float)), key=theirs.get, default="")
        others = ", ".join(
            f"{peer} {found:,.0f}" if isinstance(found, float) else f"{peer} {found}"
            for peer, found in theirs.items()
            if peer != best
        )
        yield (row := Row(name, "ESS/s", rate, theirs.get(best), f"{best} (others: {others})", 3 if best else None))
        ratios += [row.ratio] if best else []
    if ratios:
        yield Row("geometric mean of the ratios", "x", float(np.exp(np.mean(np.log(ratios)))), target=7)
