import os
import signal
import tempfile
from dataclasses import replace

import matplotlib
import pytest
from hypothesis import settings

import mcmc_engine as mc
from bench import datasets, models
from mcmc_engine.compiler import compiled as compiler

matplotlib.use("Agg")
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts background jobs with Ctrl-C ignored.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Generated code goes to a folder that ends with the run, and not to the user's cache.
_cache = tempfile.TemporaryDirectory()
os.environ.setdefault("MCMC_ENGINE_CACHE", _cache.name)


@pytest.fixture(scope="session")
def normal():
    return mc.Model(lambda x: -0.5 * x**2, params={"x": mc.Real()})


@pytest.fixture(scope="session")
def schools():
    return models.eight_schools(datasets.EIGHT_SCHOOLS)


@pytest.fixture
def miscompile(monkeypatch):
    """`miscompile(right, wrong)` has the compilers make the second function's code from the first."""

    def swap(route, right, wrong):
        original = getattr(compiler, route)

        def faulty(request, *rest, **options):
            swapped = getattr(request.function, "__code__", None) == right.__code__
            return original(replace(request, function=wrong) if swapped else request, *rest, **options)

        monkeypatch.setattr(compiler, route, faulty)

    def miscompile(right, wrong, routes=("TracedFunction", "NumbaCode")):
        for route in routes:
            swap(route, right, wrong)

    return miscompile


@pytest.fixture
def no_time_to_spare(monkeypatch):
    """Only the comparisons that are always made, so that no test depends on the clock."""
    monkeypatch.setattr("mcmc_engine.compiler.audit.Allowance.remains", False)
