import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests import gaussian
from tests.exact import assert_follows, assert_mean
from tests.gaussian import FRAME

pytestmark = pytest.mark.filterwarnings("ignore:Values are missing")

GAPS = np.arange(36) % 3 == 0
HOLED, COMPLETE = FRAME.assign(y=FRAME["y"].mask(GAPS)), FRAME[~GAPS]
POINT = {"mu": 0.3, "slope": 1.0, "level": np.array([1.0, -2.0, 3.0, 4.0])}
MU = {"mu": mc.Real()}


@pytest.mark.parametrize("form", gaussian.FORMS)
def test_a_third_missing_is_the_fit_of_the_complete_rows(form):
    with pytest.warns(UserWarning, match=r"12 of 36 in `y` \(left out") as caught:
        model = gaussian.build(form, HOLED)
    assert len(caught) == 1 and "squared residuals" in model.explain() and "no factor" not in model.explain()
    complete = gaussian.build(form, COMPLETE)
    assert model.log_density(**POINT) == pytest.approx(complete.log_density(**POINT), rel=1e-12)
    np.testing.assert_allclose(model.gradient(**POINT)["level"], complete.gradient(**POINT)["level"])
    trace = mc.predict(mc.sample(model, draws=5000, seed=1), model, seed=1)
    assert_follows(trace.posterior["slope"], gaussian.posterior_of_slope(COMPLETE))
    assert_follows(trace.posterior_predictive["y"][..., 3], gaussian.marginals(FRAME, COMPLETE)[3])
    gaussian.assert_loo(trace, COMPLETE)
    np.testing.assert_allclose(trace.log_likelihood["y"], mc.log_likelihood(trace, complete).log_likelihood["y"])
    np.testing.assert_array_equal(trace.log_likelihood["y_dim_0"], np.flatnonzero(~GAPS))


@pytest.mark.parametrize(
    "y",
    [
        np.ma.array(FRAME["y"], mask=GAPS),
        HOLED["y"].astype("Float64"),
        [None if gap else value for gap, value in zip(GAPS, FRAME["y"], strict=True)],
        pl.Series(HOLED["y"].to_numpy(), nan_to_null=True),
    ],
)
def test_gaps_as_users_hold_them(y):
    expected = gaussian.build(data=COMPLETE).log_density(**POINT)
    model = gaussian.build().with_data(y=y)
    for copy in (model, pickle.loads(pickle.dumps(model))):
        assert copy.log_density(**POINT) == pytest.approx(expected)
    assert model.with_data(FRAME).log_density(**POINT) == pytest.approx(gaussian.build().log_density(**POINT))


def looped(mu, y):
    total = 0.0
    for i in range(len(y)):
        total += stats.norm.logpdf(y[i], mu, 1)
    return total


def in_numba(mu, y):
    knots = np.array([-1e9, 1e9])
    return -0.5 * (y - mu) ** 2 + len(knots[knots < mu]) - 1


@pytest.mark.parametrize(
    "arguments",
    [
        {"log_density": looped},
        {"log_density": lambda mu, y: logpdf.normal(y.reshape(2, -1), mu, 1).sum()},
        {"log_density": lambda mu, y: logpdf.normal(y, mu, 1).sum() if mu > -9 else -np.inf},
        {"log_likelihood": {"y": lambda mu, y: -0.5 * (y - mu) ** 2}},
        {"log_likelihood": {"y": lambda mu, y: np.where(y > 0.5, mu, -mu)}},
        {"log_likelihood": {"y": in_numba}},
        {"log_likelihood": {"y": lambda mu, y: -0.5 * (y - mu) ** 2}, "jit": False},
    ],
)
def test_rows_are_left_out_however_they_are_written(arguments):
    prior = {"log_prior": lambda: 0.0} if "log_likelihood" in arguments else {}
    model, complete = (mc.Model(**arguments, **prior, params=MU, data={"y": y}) for y in (HOLED["y"], COMPLETE["y"]))
    assert model.log_density(mu=0.7) == pytest.approx(complete.log_density(mu=0.7))
    assert [term.route for term in model.terms] == [term.route for term in complete.terms]


@pytest.mark.parametrize(
    "log_likelihood",
    [
        lambda mu, y: np.where(np.isnan(y), stats.norm.logsf(9, mu, 1), logpdf.normal(y, mu, 1)),
        lambda mu, y: np.where(GAPS, -(mu**2), -((y - mu) ** 2)),
    ],
)
def test_a_function_that_deals_with_its_own_gaps_is_left_alone(log_likelihood):
    y = HOLED["y"].values
    with warnings.catch_warnings(action="error"):
        split = mc.Model(log_prior=lambda: 0.0, log_likelihood={"y": log_likelihood}, params=MU, data={"y": y})
        single = mc.Model(lambda mu, y: log_likelihood(mu, y).sum(), params=MU, data={"y": y})
    for model in (split, single):
        assert model.log_density(mu=0.7) == pytest.approx(log_likelihood(0.7, y).sum())


@pytest.mark.parametrize("is_split", [False, True])
def test_a_missing_vector_leaves_the_gradient_finite(is_split):
    def terms(mu, y):
        return logpdf.multivariate_normal(y, mu, np.exp(mu) * np.eye(2) + 1)

    split = {"log_prior": lambda: 0.0, "log_likelihood": {"y": terms}}
    arguments = split if is_split else {"log_density": lambda mu, y: terms(mu, y).sum()}
    rows = [[1.0, 2.0], [0.0, -1.0], [np.nan, np.nan]]
    model, complete = (mc.Model(**arguments, params=MU, data={"y": y}) for y in (rows, rows[:2]))
    assert model.gradient(mu=0.3)["mu"] == pytest.approx(complete.gradient(mu=0.3)["mu"])


def test_a_summary_that_skips_the_gaps_sees_only_what_was_observed():
    def terms(mu, y):
        return logpdf.normal(y, mu + np.nanmean(y), 1)

    split = {"log_prior": lambda: 0.0, "log_likelihood": {"y": terms}}
    for arguments in (split, {"log_density": lambda mu, y: terms(mu, y).sum()}):
        model = mc.Model(**arguments, params=MU, data={"y": [1.0, np.nan, 5.0]})
        assert model.log_density(mu=0.3) == pytest.approx(terms(0.3, np.array([1.0, 5.0])).sum())


X, Y = np.array([0.5, np.nan, -1.0, np.nan, 2.0]), np.array([1.0, 3.0, -2.0, np.nan, 4.5])


def covariate(mu, x):
    return logpdf.normal(x, mu, 1)


def outcome(mu, x, y):
    return logpdf.normal(y, 2 * x + 0 * mu, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"log_density": lambda mu, x, y: covariate(mu, x).sum() + outcome(mu, x, y).sum() + logpdf.normal(mu, 0, 1)},
        {"log_prior": lambda mu: logpdf.normal(mu, 0, 1), "log_likelihood": {"x": covariate, "y": outcome}},
    ],
)
def test_a_missing_covariate_is_sampled(arguments, tmp_path):
    with pytest.warns(UserWarning, match=r"2 of 5 in `x` \(sampled as `x_missing`\); 1 of 5 in `y` \(left out"):
        model = mc.Model(**arguments, params=MU, data={"x": X, "y": Y}, derived=lambda x: {"total": x.sum()})
    trace = mc.predict(mc.sample(model, draws=2000, seed=1, store=tmp_path), model, seed=1)
    mu, x = trace.posterior["mu"].values, trace.posterior["x_missing"].values
    assert_follows(mu, stats.norm((1.5 + 6 / 5) / 4.8, 4.8**-0.5))
    assert_follows(x[..., 0] - (mu + 6) / 5, stats.norm(0, 5**-0.5))
    np.testing.assert_allclose(trace.posterior["total"], 1.5 + x.sum(axis=-1))
    np.testing.assert_array_equal(trace.posterior_predictive["x"][..., [1, 3]], x)
    assert_follows(trace.posterior_predictive["y"].values[..., 3] - 2 * x[..., 1], stats.norm())
    expected = stats.norm(2 * x[..., 0]).logpdf(3)
    np.testing.assert_allclose(trace.log_likelihood["y"][..., 1], expected)
    assert trace.log_likelihood["x"].shape[2:] == (3,) and "no factor" not in model.explain()
    doubled = mc.predict(trace, model, lambda x: {"twice": 2 * x}).posterior_predictive["twice"]
    np.testing.assert_array_equal(doubled[..., 1], 2 * x[..., 0])
    assert_follows(mc.sample_prior(model, seed=1).prior["x_missing"][..., 0], stats.norm(0, 2**0.5))


def test_a_missing_indicator_is_an_integer():
    def log_density(mu, x, y):
        return logpdf.normal(mu, 0, 1) + logpdf.bernoulli(x, 0.3).sum() + logpdf.normal(y, x, 1).sum()

    model = mc.Model(log_density, params=MU, data=pd.DataFrame({"x": [True, None, False], "y": [1.0, 2.0, 0.0]}))
    odds = 0.3 / 0.7 * np.exp(1.5)
    assert_mean(mc.sample(model, seed=1).posterior["x_missing"][..., 0], odds / (1 + odds))


def test_a_gap_in_a_series_or_a_vector_is_sampled():
    def series(mu, y):
        return logpdf.normal(mu, 0, 1) + logpdf.normal(y[1:], y[:-1], 1).sum()

    trace = mc.sample(mc.Model(series, params=MU, data={"y": [0.0, np.nan, 4.0]}), seed=1)
    assert_follows(trace.posterior["y_missing"][..., 0], stats.norm(2, 0.5**0.5))
    with pytest.raises(mc.ModelError, match=r"missing at \[0\], which has no factor"):
        mc.Model(series, params=MU, data={"y": [np.nan, np.nan, 4.0]})

    def pairs(mu, y):
        return logpdf.normal(mu, 0, 1) + logpdf.multivariate_normal(y, mu, np.array([[1, 0.6], [0.6, 1]])).sum()

    draws = mc.sample(mc.Model(pairs, params=MU, data={"y": [[1.0, np.nan], [0, 0]]}), seed=1).posterior
    assert_follows(draws["y_missing"][..., 0] - 0.4 * draws["mu"], stats.norm(0.6, 0.8))


@pytest.mark.parametrize(
    ("log_density", "name"),
    [
        (lambda mu, x, y: logpdf.normal(y, mu * x, 1).sum(), "x"),
        (lambda mu, y: -np.sum((y - mu) ** 2), "y"),
        (lambda mu, y: np.sum(logpdf.normal(y, mu, 1) - stats.norm.logsf(-9, mu, 1)), "y"),
    ],
)
def test_any_other_nan_stays_an_error(log_density, name):
    with pytest.raises(mc.ModelError, match=rf"\. data\['{name}'\] holds nan at \[\d\]: drop or fill"):
        mc.sample(mc.Model(log_density, params=MU, data={"x": X, "y": Y}))


def test_the_audit_still_sees_the_users_function(miscompile, no_time_to_spare):
    def right(mu, y):
        return logpdf.normal(y, mu, 1).sum()

    def wrong(mu, y):
        return logpdf.normal(y, mu, 1).sum() + np.where(mu > 5, 0.1, 0.0)

    miscompile(right, wrong)
    with pytest.warns(mc.PerformanceWarning, match="Python"):
        trace = mc.sample(mc.Model(right, params=MU, data={"y": [9.0, np.nan, 11.0]}), ess=300, seed=1)
    expected = stats.norm(trace.posterior["mu"].values[..., None]).logpdf([9, 11]).sum(axis=-1)
    np.testing.assert_allclose(trace.sample_stats["lp"], expected)
