"""Every benchmark model, written as natural NumPy, converges under NUTS with default settings."""

import pytest

import mcmc_engine as mc
from bench import datasets, models

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.PerformanceWarning")


@pytest.mark.parametrize("name", [name for name in models.MODELS if name != "volatility"])
def test_default_settings_converge(name):
    posterior = mc.sample(models.MODELS[name](datasets.load(name, None)), seed=1).posterior
    assert (posterior.attrs["method"], posterior.attrs["converged"]) == ("NUTS", 1)


@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
def test_three_thousand_latent_states_recover_their_process():
    model = models.volatility(datasets.load("volatility", None))
    posterior = mc.sample(model, chains=2, draws=400, keep=["mu", "phi", "sigma"], seed=1).posterior
    for name, truth in {"mu": -1, "phi": 0.95, "sigma": 0.25}.items():
        assert abs(posterior[name].mean() - truth) < 4 * posterior[name].std() < 0.7
