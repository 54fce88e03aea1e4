import os
import signal
import tempfile

import matplotlib
import pytest
from hypothesis import settings

import mcmc_engine as mc
from bench import datasets, models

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
