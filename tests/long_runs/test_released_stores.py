"""Stores that a release wrote must keep opening and resuming.

`python -m tests.long_runs.test_released_stores` writes the current format's archive. Never rewrite a released one.
"""

import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.store.files import FORMAT_VERSION
from tests.exact import assert_mean
from tests.long_runs.kinds import METHODS, assert_same, build

HERE, DRAWS = Path(__file__).parent, 20

pytestmark = [pytest.mark.arviz, pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")]


def mean_of_sigma(model):
    sigma, rows = np.linspace(0.05, 15, 3000), np.vander(np.arange(6), 2, increasing=True)
    covariances, y = 25 * rows @ rows.T + sigma[:, None, None] ** 2 * np.eye(6), model.data["y"]
    log_densities = -sigma - (np.linalg.slogdet(covariances)[1] + np.linalg.solve(covariances, y) @ y) / 2
    return np.average(sigma, weights=np.exp(log_densities))


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path_factory):
    shutil.unpack_archive(HERE / f"version_{request.param}.zip", path := tmp_path_factory.mktemp("released"))
    return path


@pytest.mark.parametrize("name", METHODS)
def test_a_released_store_opens_whole_and_resumes(folder, name):
    model, stored = build(name == "gibbs"), mc.open_trace(folder / name)
    with np.load(folder / f"{name}.npz") as expected:
        for key, values in expected.items():
            group, variable = key.split(":")
            wide = values.astype(np.int64) if values.dtype.kind == "i" else values
            np.testing.assert_array_equal(stored[group].data_vars[variable].values, wide, strict=True)
    assert list(stored.posterior["term"].values) == ["level", "slope"]

    resumed = mc.sample(model, METHODS[name], draws=30_000, chains=2, store=folder / name)
    assert_same(stored, resumed, DRAWS)
    # New draws are judged by their distribution, since another processor may round differently.
    assert_mean(resumed.posterior["sigma"].values, mean_of_sigma(model))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for name, method in METHODS.items():
            options = {"draws": DRAWS, "chains": 2, "seed": 1}
            mc.sample(build(name == "gibbs"), method, **options, store=Path(scratch, name))
            whole = mc.sample(build(name == "gibbs"), method, **options)
            groups = ("posterior", "sample_stats", "observed_data")
            arrays = {f"{group}:{key}": item.values for group in groups for key, item in whole[group].data_vars.items()}
            np.savez(Path(scratch, name), **arrays)
        shutil.make_archive(str(HERE / f"version_{FORMAT_VERSION}"), "zip", scratch)
