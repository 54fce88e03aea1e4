import matplotlib.pyplot as plt
import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine import logpdf


@pytest.fixture(scope="module")
def model():
    def log_density(mu, y):
        return logpdf.normal(mu, 0, 1) + logpdf.normal(y, mu, 1).sum()

    return mc.Model(log_density, params={"mu": mc.Real()}, data={"y": np.zeros(3)})


def test_a_right_model_passes():
    def log_density(rate, extra, k):
        return logpdf.gamma(rate, 3).sum() + logpdf.binomial(extra, 3, 0.4) + logpdf.poisson(k, rate + extra).sum()

    model = mc.Model(log_density, params={"rate": mc.Positive(2), "extra": mc.Integer(0, 3)}, data={"k": [1, 1]})
    result = mc.calibrate(model, 100, seed=1)
    assert result.passed and result and "Passed" in repr(result)
    assert result.ranks["rate"].shape == (100, 2) and result.ranks["extra"].max() <= 99
    assert sum(panel.has_data() for panel in result.plot().axes) == 3
    plt.close("all")


STEPS = {
    "right": (lambda rng, y: rng.normal(y.sum() / 4, 0.5), []),
    "too narrow": (lambda rng, y: rng.normal(y.sum() / 4, 0.25), ["mu", "log density"]),
    "biased": (lambda rng, y: rng.normal(y.sum() / 4 + 0.3, 0.5), ["mu"]),
    "blind to the data": (lambda rng: rng.normal(0, 1), ["log density"]),
}


@pytest.mark.filterwarnings("ignore:Failed")
@pytest.mark.parametrize("name", STEPS)
def test_a_sampler_that_is_wrong_on_purpose_fails(model, name):
    step, wrong = STEPS[name]
    result = mc.calibrate(model, 100, seed=1, method=mc.Gibbs({"mu": step}), chains=1, draws=500)
    assert result.passed == (not wrong) and set(wrong) <= set(result.wrong)


def test_check_gibbs_needs_no_simulator(model):
    assert mc.check_gibbs(model, mc.Gibbs({"mu": STEPS["right"][0]}), replicates=1000).passed
    with pytest.warns(mc.ConvergenceWarning, match="`mu`"):
        assert not mc.check_gibbs(model, mc.Gibbs({"mu": STEPS["too narrow"][0]}), replicates=1000).passed
    by_hand = mc.Model(lambda mu, y: -np.sum((y - mu) ** 2), params=model.params, data=model.data)
    with pytest.raises(mc.ModelError, match=r"`y`.*simulate\(rng\)"):
        mc.check_gibbs(by_hand, mc.Slice())


def test_a_prior_that_reads_the_outcome_is_refused():
    def log_density(mu, y):
        return logpdf.normal(mu, y.mean(), 1) + logpdf.normal(y, mu, 1).sum()

    with pytest.raises(mc.ModelError, match="The prior reads `y`"):
        mc.calibrate(mc.Model(log_density, params={"mu": mc.Real()}, data={"y": [1.0, 2.0]}))
