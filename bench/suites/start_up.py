"""From the start of a process to a trace, for a model that no cache has seen."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Row

OURS = """
import mcmc_engine as mc
from bench import datasets, models
assert mc.sample(models.eight_schools(datasets.EIGHT_SCHOOLS), seed=1).posterior.attrs["converged"]
"""
PEER = """
from bench import datasets
from bench.peers import {} as peer
peer.prepare("eight_schools", datasets.load("eight_schools", None), 1000, {!r})(1)
"""
SCALARS = """
import mcmc_engine as mc
def log_density(**values):
    return sum(mc.logpdf.normal(value, 0, 1) for value in values.values())
mc.sample(mc.Model(log_density, params={f"p{k}": mc.Real() for k in range(1000)}), seed=1)
"""
COMPILE = """
import sys, time
from pathlib import Path
import mcmc_engine as mc
from bench import datasets, models
from mcmc_engine.chains.trace import converter
converter()
mc.sample(mc.Model(lambda x: -x * x, params={"x": mc.Real()}), seed=1)
for name in sys.argv[2:]:
    data = datasets.load(name, Path(sys.argv[1]) if sys.argv[1] else None)
    print(mc.sample(models.MODELS[name](data), draws=500, seed=1).posterior.attrs["compile_time"])
"""


def python(source: str, *arguments: str, **variables: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", source, *arguments],
        env=os.environ | variables,
        check=True,
        capture_output=True,
        text=True,
    )
    return time.perf_counter() - start, done.stdout


def unseen(source: str, *fresh: str) -> float:
    """Seconds with an empty folder for each of these caches."""
    with tempfile.TemporaryDirectory() as folder:
        return python(source, **dict.fromkeys(fresh, folder))[0]


def rows(data: Path | None) -> Iterator[Row]:
    from bench.suites.nuts import NAMES

    python(OURS)
    yield Row(
        "import mcmc_engine",
        "s",
        min(python("import mcmc_engine")[0] for _ in range(3)),
        target=1,
        lower_is_better=True,
    )
    first = unseen(OURS, "MCMC_ENGINE_CACHE", "NUMBA_CACHE_DIR")
    yield Row("eight schools, first run after installing", "s", first, target=20, lower_is_better=True)
    peers = {"NumPyro": ("numpyro", "jax_numpyro", False), "nutpie": ("nutpie", "pymc_nutpie", "diag")}
    # nutpie keeps its cache, which flatters it: it has seen this model by the second run.
    theirs = {
        name: min(unseen(PEER.format(module, option)) for _ in range(2))
        for name, (package, module, option) in peers.items()
        if importlib.util.find_spec(package)
    }
    best, seconds = min(theirs, key=theirs.get, default=""), min(unseen(OURS, "MCMC_ENGINE_CACHE") for _ in range(2))
    yield Row(
        "eight schools, a new model", "s", seconds, theirs.get(best), best, 2 if best else None, lower_is_better=True
    )
    with tempfile.TemporaryDirectory() as folder:
        for case, target in (("compiling", 2), ("loading from the cache", None)):
            times = python(COMPILE, str(data or ""), *NAMES, MCMC_ENGINE_CACHE=folder)[1].split()
            yield Row(
                f"{case} the slowest of the eight models",
                "s",
                max(map(float, times)),
                target=target,
                lower_is_better=True,
            )
    yield Row("1,000 named scalars, a new model", "s", unseen(SCALARS, "MCMC_ENGINE_CACHE"), lower_is_better=True)
