"""Runs the engine and its peers side by side, on one core, and prints the ratios as Markdown."""

import argparse
import importlib
import os
import pkgutil
import platform
import re
from importlib import metadata
from pathlib import Path

from bench.harness import Row, figure, use_cores

SUITES = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "suites")])]
PACKAGES = (
    "mcmc-engine numba numpy scipy arviz blackjax jax emcee numpyro nutpie pymc cmdstanpy "
    "imbalanced-learn scikit-learn faiss-cpu zarr distributed"
)


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES.split() if name in installed)
    return (
        f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}\n{versions}"
    )


def _unless_repeated(value: float | None, above: float | None) -> str:
    return "″" if value is not None and value == above else figure(value)


def format_row(row: Row, above: Row | None) -> str:
    """A measurement that is compared twice is shown once."""
    ours, theirs = figure(row.ours), figure(row.peer)
    if above and row.peer is not None and above.peer is not None:
        ours, theirs = _unless_repeated(row.ours, above.ours), _unless_repeated(row.peer, above.peer)
    ratio = "" if row.ratio is None else f"{figure(row.ratio)}x"
    bound = "" if row.ratio is not None else "at most " if row.lower_is_better else "at least "
    target = "" if row.target is None else f"{bound}{figure(row.target)}{ratio[-1:]}{'' if row.met else ', **missed**'}"
    return f"| {' | '.join([row.name, row.unit, ours, row.peer_name, theirs, ratio, target])} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--data", type=Path, help="folder with posteriordb/, hard/ and imbalanced/ (default: simulate)")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")

    # Before any numerical library is imported, since each sizes its thread pool once.
    use_cores(1)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    print(describe_machine())
    print(f"Data: {'real' if options.data else 'simulated'}")
    for name in options.suites or SUITES:
        print(f"\n## {name}\n\n| case | unit | ours | peer | theirs | ratio | target |\n|---|---|--:|---|--:|--:|---|")
        try:
            above = None
            for row in importlib.import_module(f"bench.suites.{name}").rows(options.data):
                print(format_row(row, above), flush=True)
                above = row
        except ModuleNotFoundError as error:
            print(f'\nThe rest of this suite needs {error.name}: pip install ".[bench]"')


if __name__ == "__main__":
    main()
