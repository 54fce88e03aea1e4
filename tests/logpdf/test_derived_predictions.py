"""`predict` draws censored, truncated and mixed outcomes from the distributions that were fitted."""

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf, logsf
from tests.random.fit import assert_mean

DATA = {
    "capped": np.array([0.4, 1.0, 0.7, 3.0]),
    "cap": np.array([np.inf, 1.0, 1.0, 3.0]),
    "time": np.array([0.3, 2.0, 1.2, 0.8]),
    "other_time": np.array([0.6, 1.5, 0.2, 0.9]),
    "died": np.array([True, False, True, False]),
    "count": np.array([1, 2, 1, 3]),
    "mixed": np.array([-1.0, 0.8, 1.4, 1.1]),
}


def log_density(rate, capped, cap, time, other_time, died, count, mixed):
    rows = (
        logpdf.censored(logpdf.exponential, capped, rate=rate, upper=cap)
        + logpdf.censored(logpdf.exponential, time, rate=rate, event=died)
        + np.where(died, logpdf.exponential(other_time, rate=rate), logsf.exponential(other_time, rate=rate))
        + logpdf.truncated(logpdf.poisson, count, rate, lower=1)
        + logpdf.mixture(logpdf.normal, mixed, [0.25, 0.75], [-rate, rate], 1)
    )
    return logpdf.exponential(rate) + rows.sum()


@pytest.fixture(scope="module")
def predicted():
    """The rate at each draw, as a column, and the outcomes as (draw, row)."""
    model = mc.Model(log_density, params={"rate": mc.Positive()}, data=DATA)
    trace = mc.predict(mc.sample(model, seed=1), model, seed=2)
    outcomes = {name: item.values.reshape(-1, 4) for name, item in trace.posterior_predictive.data_vars.items()}
    return trace.posterior["rate"].values.reshape(-1, 1), outcomes


def test_a_censored_value_is_clipped(predicted):
    rate, outcomes = predicted
    assert np.all(outcomes["capped"] <= DATA["cap"])
    assert_mean(outcomes["capped"] + np.expm1(-rate * DATA["cap"]) / rate, 0)


@pytest.mark.parametrize("name", ["time", "other_time"])
def test_a_time_with_an_indicator_is_not(predicted, name):
    rate, outcomes = predicted
    assert_mean(outcomes[name] * rate, 1)


def test_a_truncated_count(predicted):
    rate, outcomes = predicted
    assert outcomes["count"].min() == 1
    assert_mean(outcomes["count"] - rate / stats.poisson.sf(0, rate), 0)


def test_a_mixture(predicted):
    rate, outcomes = predicted
    assert_mean(outcomes["mixed"] - 0.5 * rate, 0)
    assert_mean(outcomes["mixed"] ** 2 - rate**2, 1)
