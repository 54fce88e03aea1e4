"""Each family serves as an outcome: its prior predictions follow it, and a missing row is left out."""

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.rng import Rng
from tests.exact import assert_follows
from tests.logpdf.test_families import ARRAYS, COV, INTEGERS, REALS

CASES = REALS | INTEGERS | ARRAYS
DRAWS = 2000


@pytest.mark.filterwarnings("ignore:Values are missing")
@pytest.mark.parametrize("name", FAMILIES)
def test_as_an_outcome(name):
    family, function = FAMILIES[name], getattr(logpdf, name)
    parameters = {key: value for key, value in CASES[name].items() if key != "dimension"}
    direct = family.draw_variate(Rng.seeded(1), (DRAWS, *(3,) * family.variate_axes), parameters)

    def log_density(zero, y):
        return (
            logpdf.normal(zero, 0, 1) + function(y, **{key: item + 0 * zero for key, item in parameters.items()}).sum()
        )

    y = direct[:3].astype(float)
    y[1] = np.nan
    model = mc.Model(log_density, params={"zero": mc.Real()}, data={"y": y})
    expected = logpdf.normal(0, 0, 1) + function(direct[[0, 2]], **parameters).sum()
    assert model.log_density(zero=0) == pytest.approx(expected) and model.gradient(zero=0)["zero"] == 0
    drawn = mc.sample_prior(model, draws=DRAWS, seed=1).prior_predictive["y"].values[0, :, 1]
    assert drawn.dtype == direct.dtype and np.isfinite(function(drawn, **parameters)).all()
    assert stats.ks_2samp(drawn.reshape(DRAWS, -1)[:, -1], direct.reshape(DRAWS, -1)[:, -1]).pvalue > 1e-4


def test_new_supports_have_priors_with_no_chain(monkeypatch):
    def log_density(scale, effect, cov):
        return logpdf.gamma(scale, 3) + logpdf.zero_sum_normal(effect, scale) + logpdf.wishart(cov, 5, scale * COV)

    monkeypatch.delattr("mcmc_engine.analysis.prior.by_chain")
    params = {"scale": mc.Positive(), "effect": mc.ZeroSum(4), "cov": mc.Covariance(3)}
    prior = mc.sample_prior(mc.Model(log_density, params=params), draws=DRAWS, seed=1).prior
    assert_follows(prior["effect"][..., 0] / prior["scale"], stats.norm(0, np.sqrt(0.75)))
    assert_follows(prior["cov"][..., 1, 1] / prior["scale"], stats.chi2(5))


def test_a_bound_that_is_a_parameter_is_kept():
    params = {"low": mc.Interval(0, 1), "x": mc.Interval("low", 1)}
    prior = mc.sample_prior(mc.Model(lambda low, x: 0.0, params=params), seed=1).prior
    assert_follows(prior["low"], stats.beta(1, 2))
    assert_follows(prior["x"], stats.beta(2, 1))
