"""`logpdf.censored`: its values, gradients and draws, and a regression."""

import pickle

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logcdf, logpdf, logsf
from mcmc_engine.compiler.graph.incomplete import log_gamma_tail
from mcmc_engine.compiler.graph.node import ordered
from mcmc_engine.distributions.censoring import CENSORED
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.rng import Rng
from tests.exact import assert_mean
from tests.logpdf.derived import ORDERED, only_factor, points_of
from tests.logpdf.test_families import EXAMPLES
from tests.random.fit import assert_counts
from tests.tracing.conftest import Subject

INF, NAN = np.inf, np.nan
DATA = {
    "y": np.array([0.5, 2.0, 1.5, 3.0, 0.2]),
    "limit": np.array([INF, 2.0, INF, 2.5, 1.0]),
    "died": np.array([True, False, True, False, True]),
}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_a_value_at_or_beyond_a_limit_is_censored_there():
    gamma = stats.gamma(2.5, scale=0.5)
    found = logpdf.censored(logpdf.gamma, DATA["y"], 2.5, rate=2, lower=0.3, upper=DATA["limit"])
    expected = [gamma.logpdf(0.5), gamma.logsf(2), gamma.logpdf(1.5), gamma.logsf(2.5), gamma.logcdf(0.3)]
    np.testing.assert_allclose(found, expected, rtol=1e-13)
    assert logpdf.censored(logpdf.exponential, 1e6, rate=3, upper=1e6) == -3e6
    assert logpdf.censored(logpdf.normal, 1, 0, 2, lower=-INF, upper=INF) == logpdf.normal(1, 0, 2)


@pytest.mark.parametrize(("lower", "upper"), [(1, 4), (1.5, 3.5)])
def test_a_censored_count_takes_in_its_limit(lower, upper):
    poisson = stats.poisson(2.5)
    expected = [poisson.logcdf(1)] * 2 + [*poisson.logpmf([2, 3])] + [poisson.logsf(3)] * 2
    np.testing.assert_allclose(logpdf.censored(logpdf.poisson, range(6), 2.5, lower=lower, upper=upper), expected)


@pytest.mark.parametrize("hold", [list, pd.Series, lambda x: np.array(x, np.uint8), lambda x: pd.array(x, "boolean")])
def test_an_event_indicator(hold):
    y, died = DATA["y"], DATA["died"]
    weibull = stats.weibull_min(1.5, scale=[[1], [3]])
    found = logpdf.censored(logpdf.weibull, list(y), 1.5, [[1], [3]], event=hold(died))
    np.testing.assert_allclose(found, np.where(died, weibull.logpdf(y), weibull.logsf(y)), rtol=1e-13)


def test_invalid_arguments_give_minus_infinity_and_nan_gives_nan():
    def function(x=(0, 1, 2), sigma=1, lower=0, upper=2):
        return logpdf.censored(logpdf.normal, x, 0, sigma, lower=lower, upper=upper)

    assert np.all(function(sigma=-1) == -INF) and np.all(function(lower=2) == -INF)
    for name in ("x", "sigma", "lower", "upper"):
        assert np.isnan(function(**{name: NAN})).all()
    assert np.isnan(logpdf.censored(logpdf.exponential, [1, NAN, NAN], event=[NAN, 0, 1])).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: logpdf.censored(logpdf.dirichlet, [0.5, 0.5], 1, upper=1), TypeError, "is multivariate"),
        (lambda: logpdf.censored(logpdf.von_mises, 0, 0, 1, upper=1), TypeError, "angles"),
        (lambda: logpdf.censored(stats.gamma, 1, 1, upper=1), TypeError, "such as `logpdf.gamma`"),
        (lambda: logpdf.censored(logpdf.gamma([1, 2], 1), 1, upper=1), TypeError, "without calling it"),
        (lambda: logpdf.censored(logsf.gamma, 1, 1, upper=1), TypeError, "takes a family first"),
        (lambda: logpdf.censored(logpdf.gamma, 1, 2, high=1), TypeError, r"'high'.*gamma\(x, shape"),
        (lambda: logpdf.censored(logpdf.gamma, 1, 2, upper=1, event=1), TypeError, "not both"),
        (lambda: logpdf.censored(logpdf.gamma, [1, 1], 2, event=[1, 2]), ValueError, "recode"),
    ],
)
def test_misuse_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def with_limits(shape, rate, y, limit):
    return logpdf.censored(logpdf.gamma, y, shape, rate=rate * y, lower=0.3, upper=limit).sum()


def with_moving_limits(shape, rate, y, limit):
    return logpdf.censored(logpdf.gamma, y, shape, rate=rate, lower=0.13 * shape, upper=limit - 0.1 * rate).sum()


def with_events(shape, rate, y, died):
    return logpdf.censored(logpdf.gamma, y, shape, scale=1 / rate, event=died).sum()


def row_by_row(shape, rate, y, limit):
    total = 0.0
    for i in range(len(y)):
        total += logpdf.censored(logpdf.gamma, y[i], shape, rate=rate, upper=limit[i])
    return total


@pytest.mark.parametrize("function", [with_limits, with_moving_limits, with_events])
def test_it_is_one_factor_with_a_gradient(function):
    subject = Subject(function, {"shape": 2.5, "rate": 1.2}, DATA)
    subject.check()
    factor, _ = only_factor(subject)
    assert (factor.density.family, factor.variable, len(factor.rows)) == ("censored gamma", "y", 5)


@pytest.mark.parametrize("repeats", [1, 100])
def test_in_a_loop(repeats):
    Subject(row_by_row, {"shape": 2.5, "rate": 1.2}, {name: np.tile(DATA[name], repeats) for name in DATA}).check()


def test_only_the_censored_rows_pay_for_a_tail():
    results = Subject(with_limits, {"shape": 2.5, "rate": 1.2}, DATA).compiled.traced.results
    assert sum(node.size for node in ordered(results) if node.primitive is log_gamma_tail) == 3


def test_numba_gives_what_python_does():
    def function(y, limit, died):
        below = logpdf.censored(logpdf.gamma, y, 2.5, rate=2, lower=limit)
        above = logpdf.censored(logpdf.gamma, y, 2.5, rate=2, upper=limit)
        return below, above, logpdf.censored(logpdf.gamma, y, shape=2.5, event=died)

    np.testing.assert_allclose(numba.njit(function)(**DATA), function(**DATA), rtol=1e-13)
    assert pickle.loads(pickle.dumps(logpdf.censored)) is logpdf.censored


@pytest.mark.parametrize("name", ORDERED)
def test_draws_of_every_family_follow_the_density(name):
    family, (lower, middle, upper) = getattr(logpdf, name), points_of(name)
    upper = max(upper, lower + 1) if FAMILIES[name].support.kind == "integer" else upper
    parameters = EXAMPLES[name] | {"lower": lower, "upper": upper}
    distribution = CENSORED.of(family)
    draws = distribution.draw_variate(Rng.seeded(2), (20_000,), parameters)
    assert (draws.min(), draws.max()) == distribution.variate_bounds(parameters) == (lower, upper)
    assert (draws.dtype.kind == "i") == (distribution.support.kind == "integer")
    at_limits = np.exp(logpdf.censored(family, [lower, upper], **parameters))
    up_to_middle = np.exp(getattr(logcdf, name)(middle, **EXAMPLES[name])) - at_limits[0] if middle < upper else 0
    is_inside = (lower < draws) & (draws < upper)
    is_early = is_inside & (draws <= middle) & (middle < upper)
    counts = [np.sum(draws == lower), np.sum(draws == upper), is_early.sum(), np.sum(is_inside & ~is_early)]
    assert_counts(counts, np.round([*at_limits, up_to_middle, 1 - at_limits.sum() - up_to_middle], 12))


def test_with_an_indicator_the_draw_is_the_time_of_the_event():
    factor, parameters = only_factor(Subject(with_events, {"shape": 2.5, "rate": 1.2}, DATA))
    draws = factor.density.draw_variate(Rng.seeded(1), (3, 5), parameters)
    assert np.array_equal(draws, Rng.seeded(1).gamma(2.5, 1 / 1.2, size=(3, 5)))
    with pytest.raises(ValueError, match="below the upper"):
        factor.density.draw_variate(Rng.seeded(1), (3,), {"shape": 1.0, "lower": 2.0, "upper": 1.0})


def test_a_censored_gamma_regression_gets_nuts_and_recovers_its_parameters():
    """The exact posterior comes from SciPy's density and survival function, on a grid."""
    rng, truth = np.random.default_rng(1), {"intercept": 0.5, "slope": 0.8, "shape": 3.0}
    x, limit = rng.normal(size=120), rng.uniform(1, 4, 120)
    y = np.minimum(rng.gamma(3.0, np.exp(0.5 + 0.8 * x) / 3.0), limit)

    def log_density(intercept, slope, shape, x, y, limit):
        rate = shape / np.exp(intercept + slope * x)
        return logpdf.exponential(shape, 10) + logpdf.censored(logpdf.gamma, y, shape, rate=rate, upper=limit).sum()

    params = {"intercept": mc.Real(), "slope": mc.Real(), "shape": mc.Positive()}
    model = mc.Model(log_density, params=params, data={"x": x, "y": y, "limit": limit})
    assert "y[120] ~ censored gamma, observed" in model.explain() and np.mean(y == limit) > 0.25
    trace = mc.sample(model, seed=1)
    assert not trace.sample_stats["diverging"].any()

    axes = np.linspace(0, 1.1, 23), np.linspace(0.2, 1.4, 23), np.geomspace(1.2, 9, 19)
    intercept, slope, shape = grids = np.meshgrid(*axes, indexing="ij")
    gamma = stats.gamma(shape[..., None], scale=np.exp(intercept[..., None] + slope[..., None] * x) / shape[..., None])
    logs = np.where(y == limit, np.log(gamma.sf(y) + 1e-300), gamma.logpdf(y)).sum(axis=-1) - shape / 10
    weights = shape * np.exp(logs - logs.max())
    for (name, value), grid in zip(truth.items(), grids, strict=True):
        draws, mean = trace.posterior[name].values, np.average(grid, weights=weights)
        assert_mean(draws, mean)
        assert_mean((draws - mean) ** 2, np.average((grid - mean) ** 2, weights=weights))
        assert abs(draws.mean() - value) < 3 * draws.std()
