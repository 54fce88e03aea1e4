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

NEW = {"site": ["moor", "hill", "moor", "bay"], "x": [0.0, 1.0, 2.0, -1.0]}


@pytest.fixture(scope="module", params=gaussian.FORMS)
def fit(request):
    model = gaussian.build(request.param)
    return mc.sample(model, draws=2000, seed=1), model


@pytest.fixture(scope="module")
def single():
    model = gaussian.build()
    return mc.sample(model, draws=2000, seed=1), model


def test_replicates_match_the_closed_form(fit):
    y = mc.predict(*fit, seed=1).posterior_predictive["y"].values
    assert y.shape == (4, 2000, 36)
    for row, law in enumerate(gaussian.marginals(FRAME[:3])):
        assert_follows(y[..., row], law)


def test_new_groups_match_the_closed_form(fit):
    trace = mc.predict(*fit, data=NEW, seed=1)
    y, (mean, covariance) = trace.predictions["y"].values, gaussian.predictive(NEW)
    for row, law in enumerate(gaussian.marginals(NEW)):
        assert_follows(y[..., row], law)
    for other in (2, 3):  # Rows of one new site share its level, and those of two do not.
        assert_mean((y[..., 0] - mean[0]) * (y[..., other] - mean[other]), covariance[0, other])
    assert trace.predictions_constant_data["site"].values.tolist() == NEW["site"]
    assert "posterior_predictive" not in trace and trace.posterior.sizes["site"] == 4


def test_every_way_to_give_new_rows_gives_the_same_draws(single):
    trace, model = single
    expected = mc.predict(trace, model, data=NEW, seed=1).predictions["y"]
    spare = {"remark": list("abcd")}
    for data in (pd.DataFrame(NEW | spare), pl.DataFrame(NEW | spare), NEW | {"y": [np.nan] * 4}):
        np.testing.assert_array_equal(mc.predict(trace, model, data=data, seed=1).predictions["y"], expected)
    dummy = mc.predict(trace, model.with_data(**NEW, y=[9, 9, 9, 9]), seed=1)
    np.testing.assert_array_equal(dummy.predictions["y"], expected)


def test_a_function_and_derived_values_get_the_new_groups():
    model = gaussian.build("split", derived=lambda level, slope, site, x: {"mean": level[site] + slope * x})
    trace = mc.sample(model, draws=2000, seed=1)
    trace = mc.predict(trace, model, lambda rng, mean: {"y": rng.normal(mean, 0.5)}, data=NEW, seed=1)
    for row, law in enumerate(gaussian.marginals(NEW)):
        assert_follows(trace.predictions["y"].values[..., row], law)


def test_one_value_may_stand_for_a_column(single):
    y = mc.predict(*single, data={"site": "moor"}, seed=1).predictions["y"].values
    assert_follows(y[..., 5], gaussian.marginals(FRAME.assign(site="moor"))[5])


def test_the_fitted_covariates_give_replicates(single):
    assert "posterior_predictive" in mc.predict(*single, data=FRAME.drop(columns="y"))


def test_a_model_that_codes_otherwise_is_refused(single):
    other = gaussian.build(data=FRAME.replace("west", "bay"))
    for call in (mc.predict, mc.log_likelihood):
        with pytest.raises(mc.ModelError, match="codes the labels of `site` otherwise"):
            call(single[0], other)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [0.0, 1.0]}, "Give site for the new rows too"),
        ({"site": [0, 1], "x": [0.0, 1.0]}, "not their codes"),
        ({"site": ["hill"], "x": [np.nan]}, r"data\['x'\] holds nan"),
        (FRAME[:0], "no rows"),
        ({"z": [1.0]}, "no place for `z`"),
        (pd.DataFrame({"z": [1.0]}), "none of the model's columns"),
    ],
)
def test_bad_new_data_are_named(single, data, message):
    with pytest.raises(mc.ModelError, match=message):
        mc.predict(*single, data=data)


def test_a_new_label_needs_a_parameter_along_it():
    model = mc.Model(gaussian.log_density, params=gaussian.PARAMS | {"level": mc.Real(4)}, data=FRAME)
    trace = mc.sample(model, seed=1)
    with pytest.raises(mc.ModelError, match=r"'moor', 'bay'.*dims='site'|'bay', 'moor'.*dims='site'"):
        mc.predict(trace, model, data=NEW)


def test_a_new_group_is_not_drawn_from_part_of_its_prior():
    def smoothed(mu, slope, level):
        return gaussian.log_prior(mu, slope, level) - np.sum(np.diff(level) ** 2)

    model = mc.Model(log_prior=smoothed, log_likelihood=gaussian.log_likelihood, params=gaussian.PARAMS, data=FRAME)
    with pytest.raises(mc.ModelError, match=r"`level` cannot be drawn for a new group.*no factor"):
        mc.predict(mc.sample(model, seed=1), model, data=NEW)


def test_new_counts_match_the_negative_binomial():
    def log_density(rate, exposure, k):
        return logpdf.gamma(rate, 2, rate=1) + stats.poisson.logpmf(k, rate * exposure).sum()

    model = mc.Model(log_density, params={"rate": mc.Positive()}, data={"exposure": [1, 2, 3], "k": [3, 5, 8]})
    k = mc.predict(mc.sample(model, draws=2000, seed=1), model, data={"exposure": [10.0]}, seed=1).predictions["k"]
    assert k.dtype == np.int64
    assert_follows(k.values[..., 0], stats.nbinom(18, 7 / 17))


def by_slices(rho, y):
    return logpdf.normal(y[1:], rho * y[:-1], 1).sum()


def by_a_loop(rho, y):
    total = 0.0
    for t in range(1, len(y)):
        total += logpdf.normal(y[t], rho * y[t - 1], 1)
    return total


def by_a_filter(rho, y):
    means, mean = np.zeros(len(y)), 0.0
    for t in range(1, len(y)):
        mean = 0.0 * mean + rho * y[t - 1]
        means[t] = mean
    return logpdf.normal(y[1:], means[1:], 1).sum()


@pytest.mark.parametrize("series", [by_slices, by_a_loop, by_a_filter])
def test_a_forecast_feeds_on_its_own_draws(series):
    y = np.random.default_rng(0).normal(size=80).cumsum()
    model = mc.Model(series, params={"rho": mc.Interval(0.5, 1)}, data={"y": y})
    trace = mc.sample(model, draws=1000, seed=1)
    rho = trace.posterior["rho"].values
    ahead = mc.predict(trace, model, data={"y": np.append(y, [np.nan] * 3)}, seed=1).predictions["y"].values
    assert_follows((ahead[..., -1] - rho**3 * y[-1]) / np.sqrt(1 + rho**2 + rho**4), stats.norm())
    assert_follows(ahead[..., 40] - rho * y[39], stats.norm())  # One step ahead, where the series is known.
    assert (ahead[..., 0] == y[0]).all()


def test_an_outcome_that_is_left_out_is_drawn_before_one_that_reads_it():
    def mediated(a, x, m, y):
        return logpdf.normal(a, 0, 1) + logpdf.normal(m, a * x, 1).sum() + logpdf.normal(y, 2 * m + 0 * a, 1).sum()

    model = mc.Model(mediated, params={"a": mc.Real()}, data={"x": [1, 2], "m": [0, 1], "y": [1, 2]})
    trace = mc.sample(model, draws=1000, seed=1)
    new = mc.predict(trace, model, data=pd.DataFrame({"x": [3.0, 0.0]}), seed=1).predictions
    assert_follows((new["y"].values - 2 * new["m"].values)[..., 0], stats.norm())
    assert_follows(new["y"].values[..., 1], stats.norm(0, np.sqrt(5)))
    assert_follows(mc.predict(trace, model, seed=1).posterior_predictive["y"].values[..., 1], stats.norm(2, 1))


def test_an_outcome_may_set_a_length():
    def log_density(eta, k):
        return logpdf.normal(eta, 0, 1).sum() + logpdf.categorical_logit(k, eta[: k.max() + 1]).sum()

    model = mc.Model(log_density, params={"eta": mc.Real(3)}, data={"k": [0, 2, 2, 1, 2]})
    trace = mc.predict(mc.sample(model, seed=1), model, seed=1)
    odds = np.exp(trace.posterior["eta"].values)
    assert_mean((trace.posterior_predictive["k"].values[..., 0] == 2) - odds[..., 2] / odds.sum(axis=-1), 0)


NO_FACTOR = {
    "by hand": lambda mu, y: -0.5 * np.sum((y - mu) ** 2),
    "transformed": lambda mu, y: logpdf.normal(np.log(y), mu, 1).sum(),
    "weighted": lambda mu, y: 0.5 * logpdf.normal(y, mu, 1).sum(),
    "normalised by row": lambda mu, y: np.sum(logpdf.poisson(y, np.exp(mu)) - np.log1p(-np.exp(-np.exp(mu)))),
    "normalised by a tail": lambda mu, y: logpdf.normal(y, mu, 1).sum() - 3 * stats.norm.logsf(0, mu, 1) - mu**2,
    "inflated": lambda mu, y: np.where(y == 1, -(mu**2), logpdf.normal(y, mu, 1)).sum(),
}


@pytest.mark.parametrize("name", NO_FACTOR)
def test_an_outcome_with_no_whole_factor_is_named(name):
    model = mc.Model(NO_FACTOR[name], params={"mu": mc.Real()}, data={"y": [1.0, 2.0, 4.0]})
    trace = mc.sample(model, seed=1)
    assert "log_likelihood" not in trace
    with pytest.raises(mc.ModelError, match=r"(?s)`y` cannot be drawn.*def draw\(rng, mu\)"):
        mc.predict(trace, model)
    with pytest.raises(mc.ModelError, match="no pointwise likelihood"):
        mc.log_likelihood(trace, model)
    with pytest.raises(mc.ModelError, match=r"`y`.*log_prior and log_likelihood"):
        mc.sample_prior(model)


CENSORING = {
    "event": lambda scale, time, died: logpdf.censored(logpdf.exponential, time, scale, event=died),
    "where": lambda scale, time, died: np.where(
        died, logpdf.exponential(time, scale), mc.logsf.exponential(time, scale)
    ),
    "masks": lambda scale, time, died: (
        logpdf.exponential(time[died], scale[died]).sum() + mc.logsf.exponential(time[~died], scale[~died]).sum()
    ),
}


@pytest.mark.parametrize("form", CENSORING)
def test_new_survival_times_need_no_indicator(form):
    def log_density(rate, size, time, died):
        return logpdf.gamma(rate, 3) + np.sum(CENSORING[form](size / rate, time, died))

    data = {"size": [1.0, 1.0, 2.0], "time": [1.0, 2.0, 4.0], "died": [True, False, True]}
    model = mc.Model(log_density, params={"rate": mc.Positive()}, data=data)
    trace = mc.predict(mc.sample(model, draws=2000, seed=1), model, data={"size": [3.0]}, seed=1)
    assert_follows(trace.predictions["time"][..., 0], stats.lomax(5, scale=18))
    np.testing.assert_allclose(trace.log_likelihood["time"][..., 1], -2 * trace.posterior["rate"])
    with pytest.raises(mc.ModelError, match="An indicator says"):
        mc.calibrate(model)


def test_terms_that_the_outcome_itself_chooses_are_refused():
    def log_density(mu, y):
        return logpdf.normal(mu, 0, 1) + np.where(y < 2, logpdf.normal(y, mu, 1), mc.logsf.normal(y, mu, 1)).sum()

    model = mc.Model(log_density, params={"mu": mc.Real()}, data={"y": [1.0, 2.0, 0.0]})
    for call in (lambda: mc.predict(mc.sample(model, seed=1), model), lambda: mc.sample_prior(model)):
        with pytest.raises(mc.ModelError, match=r"its own values decide.*logpdf\.censored"):
            call()


def test_new_rows_of_a_gaussian_process_are_given_the_fitted_ones():
    """The hierarchy, with all its parameters but one summed out."""

    def log_density(mu, site, x, y):
        covariance = (site[:, None] == site) + np.outer(x, x) + 0.25 * np.eye(len(x))
        return logpdf.normal(mu, 0, 2) + logpdf.multivariate_normal(y, mu, covariance)

    model = mc.Model(
        log_density, params={"mu": mc.Real()}, data=FRAME.assign(site=FRAME["site"].map(gaussian.SITES.index))
    )
    trace = mc.sample(model, draws=1000, seed=1)
    y = mc.predict(trace, model, data={"site": [7, 1, 7, 8], "x": NEW["x"]}, seed=1).predictions["y"].values
    mean, covariance = gaussian.predictive(NEW)
    for row, law in enumerate(gaussian.marginals(NEW)):
        assert_follows(y[..., row], law)
    assert_mean((y[..., 0] - mean[0]) * (y[..., 2] - mean[2]), covariance[0, 2])
    with pytest.raises(mc.ModelError, match="Give `site` for just the new rows"):
        mc.predict(trace, model, data={"x": FRAME["x"] + 1})


def test_a_new_group_in_a_normal_vector_is_given_the_others():
    def log_density(slope, level, site, x, y):
        levels = logpdf.multivariate_normal_cholesky(level, 0.0, np.linalg.cholesky(4 + np.eye(len(level))))
        return logpdf.normal(slope, 0, 1) + levels + gaussian.log_likelihood(slope, level, site, x, y).sum()

    model = mc.Model(log_density, params={"slope": mc.Real(), "level": mc.Real(dims="site")}, data=FRAME)
    y = mc.predict(mc.sample(model, draws=1000, seed=1), model, data=NEW, seed=1).predictions["y"].values
    for row, law in enumerate(gaussian.marginals(NEW)):
        assert_follows(y[..., row], law)


def test_a_new_group_needs_its_own_covariate():
    def log_density(gain, level, size, site, y):
        return logpdf.normal(level, gain * size, 1).sum() + logpdf.normal(y, level[site], 1).sum()

    size = pd.Series([1.0, 2.0, 3.0, 4.0], gaussian.SITES)
    params = {"gain": mc.Real(), "level": mc.Real(dims="site")}
    model = mc.Model(log_density, params=params, data={**FRAME, "size": size})
    trace = mc.sample(model, seed=1)
    with pytest.raises(mc.ModelError, match="Give size for the new rows too"):
        mc.predict(trace, model, data={"site": ["bay"]})
    new = {"site": ["bay"], "size": pd.concat([pd.Series({"bay": 50.0}), size])}
    y = mc.predict(trace, model, data=new, seed=1).predictions["y"][..., 0]
    assert_follows(y - 50 * trace.posterior["gain"], stats.norm(0, np.sqrt(2)))
