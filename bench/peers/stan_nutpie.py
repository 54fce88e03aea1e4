"""nutpie on a Stan program that BridgeStan has compiled."""

import json
import time
from collections.abc import Collection
from pathlib import Path

import numpy as np

from bench.peers.inputs import Run


def prepare(library: Path, data: Path, names: Collection[str], metric: str) -> Run:
    """With nutpie's own warm-up and draws. `names` are the variables to return, where the program has them."""
    import nutpie
    from nutpie.compile_stan import CompiledStanModel

    compiled = nutpie._lib.StanLibrary(str(library))
    model = CompiledStanModel(code="", library=compiled, dims=None, _coords=None, model=None, data=None)
    model = model.with_data(**json.loads(data.read_text()))

    def run(seed: int) -> tuple[float, dict[str, np.ndarray]]:
        start = time.perf_counter()
        options = {"save_warmup": False, "progress_bar": False, "adaptation": metric}
        posterior = nutpie.sample(model, chains=4, cores=1, seed=seed, **options).posterior
        return time.perf_counter() - start, {name: posterior[name].values for name in names if name in posterior}

    return run
