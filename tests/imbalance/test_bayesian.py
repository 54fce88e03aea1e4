"""Weighted posteriors against quadrature, in Monte Carlo standard errors."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.utils.estimator_checks import check_estimator

import mcmc_engine as mc
from mcmc_engine.imbalance import BayesianLogisticRegression, weighted_cross_entropy

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.PerformanceWarning")


def quadrature(x, y, alpha, prior_scale):
    """Intercepts and coefficients on a grid, with the posterior mass of each pair."""
    level, slope = (grid.ravel() for grid in np.meshgrid(np.linspace(-9, 4, 120), np.linspace(-3, 7, 120)))
    coef = slope / x.std()
    intercept = level - coef * x.mean()
    weights = np.where(y, alpha, 1 - alpha)
    logits = intercept[:, None] + coef[:, None] * x
    log_mass = special.log_expit(np.where(y, logits, -logits)) @ (weights / weights.mean())
    log_mass += stats.norm.logpdf(level, 0, 10) + stats.norm.logpdf(slope, 0, prior_scale)
    return intercept, coef, special.softmax(log_mass)


def assert_matches(draws, exact):
    assert abs(draws.mean() - exact) < 4 * az.mcse(draws)


@pytest.mark.arviz
@pytest.mark.parametrize(("alpha", "value", "prior_scale"), [(0.5, 0.5, 2.5), (0.7, 0.7, 0.5), ("balanced", 0.9, 2.5)])
def test_posterior_matches_quadrature(alpha, value, prior_scale, classes):
    X, y = classes(90, 10, columns=1, gap=1.0)
    X = 20 * X + 50
    model = BayesianLogisticRegression(alpha, prior_scale=prior_scale, draws=4000, random_state=0).fit(X, y)
    *grids, mass = quadrature(X[:, 0], y, value, prior_scale)
    draws = [model.trace_.posterior[name].values.reshape(4, 4000) for name in ("intercept", "coef")]
    for drawn, grid in zip(draws, grids, strict=True):
        assert_matches(drawn, mass @ grid)
        assert_matches((drawn - mass @ grid) ** 2, mass @ (grid - mass @ grid) ** 2)
    for x in 0, 150:
        p = special.expit(draws[0] + x * draws[1])
        assert_matches(p, mass @ special.expit(grids[0] + x * grids[1]))
        assert model.predict_proba([[x]])[0, 1] == pytest.approx(p.mean())
    assert (model.intercept_[0], model.coef_[0, 0]) == pytest.approx((draws[0].mean(), draws[1].mean()))
    assert model.resampled_prior_[1] == pytest.approx(value / (value + 9 * (1 - value)))


@pytest.mark.arviz
@pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")
def test_defaults_on_a_frame_with_awkward_columns(classes):
    X, y = classes(80, 20, columns=2, gap=8)
    frame = pd.DataFrame({"time": 1.7e9 + 1e5 * X[:, 0], "dose": 1e-6 * X[:, 1], "site": 3})
    labels = np.array(["well", "ill"])[y]
    model = BayesianLogisticRegression(random_state=0).fit(frame, labels)
    assert model.trace_.posterior.attrs["converged"]
    assert model.predict(frame.assign(site=400)).tolist() == labels.tolist()
    assert {"coef[time]", "coef[dose]", "intercept"} <= set(az.summary(model.trace_, kind="stats").index)
    assert mc.log_likelihood(model.trace_, model.model_).log_likelihood["y"].shape[-1] == 100


@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning", "ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_checks():
    results = check_estimator(BayesianLogisticRegression(draws=30, warmup=60, chains=1), on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("alpha", [0, 1.0, 9, "auto"])
def test_bad_alpha(alpha, classes):
    with pytest.raises(ValueError, match="alpha must be"):
        BayesianLogisticRegression(alpha).fit(*classes(9, 3))


def from_logits(b, x, y, alpha):
    return -weighted_cross_entropy(y, b * x, alpha, logits=True)


def from_probabilities(b, x, y):
    return -weighted_cross_entropy(y, 1 / (1 + np.exp(-b * x)), 0.8)


def untraceable(b, x, y, alpha):
    while b > 100:
        b = b / 2
    return -weighted_cross_entropy(y, b * x, alpha, logits=True)


@pytest.mark.parametrize("density", [from_logits, from_probabilities, untraceable])
def test_cross_entropy_inside_a_density(density, classes):
    X, y = classes(30, 10, columns=1)
    x, weights = X[:, 0], np.where(y, 0.8, 0.2)
    data = {"x": x, "y": y} | ({} if density is from_probabilities else {"alpha": 0.8})
    model = mc.Model(density, params={"b": mc.Real()}, data=data, jit=True)
    p = special.expit(0.4 * x)
    assert model.log_density(b=0.4) == pytest.approx(weights @ stats.bernoulli.logpmf(y, p))
    if density is not untraceable:
        assert model.gradient(b=0.4)["b"] == pytest.approx(weights @ ((y - p) * x))
