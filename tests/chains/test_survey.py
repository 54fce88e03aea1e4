"""Chains start where the mass is, in any units and under any method."""

import time
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.chains.survey import Surveyor
from tests.exact import SUITE_LIMIT, assert_follows, assert_mean
from tests.long_runs.kinds import assert_same

X = {"x": mc.Real()}
METHODS = [None, mc.NUTS(), mc.Metropolis(), mc.DifferentialEvolution(), mc.Slice(), mc.Gibbs({}), mc.Tempering()]
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)
converges = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")
quiet = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")


@cache
def placed():
    return mc.Model(
        lambda x, place, scale: -0.5 * ((x - place) / scale) ** 2, params=X, data={"place": 0.5, "scale": 0.5}
    )


@converges
@each_method
@pytest.mark.parametrize(("place", "scale"), [(2459000.5, 1e-5), (1e20, 1e10), (0, 1e-20), (-1e-10, 1e-20), (0, 1e20)])
def test_any_place_and_scale(place, scale, method):
    x = mc.sample(placed().with_data(place=place, scale=scale), method, ess=3000, seed=1).posterior["x"]
    assert_follows((x - place) / scale, stats.norm(), SUITE_LIMIT)


@converges
@each_method
def test_mass_in_a_sliver_of_an_interval(method):
    model = mc.Model(lambda x: -x / 1e-9, params={"x": mc.Interval(0, 1)})
    assert_follows(1e9 * mc.sample(model, method, ess=3000, seed=1).posterior["x"], stats.expon(), SUITE_LIMIT)


@converges
@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_dirichlet(seed):
    model = mc.Model(lambda p: logpdf.dirichlet(p, 0.05), params={"p": mc.Simplex(30)})
    assert_mean(np.log(mc.sample(model, seed=seed).posterior["p"]).mean("p_dim_0"), digamma(0.05) - digamma(1.5))


@quiet
def test_a_start_where_the_slope_is_next_to_nothing():
    model = mc.Model(lambda x: np.logaddexp(-0.5 * x**2, -0.5 * (x - 20) ** 2), params=X)
    assert_follows(mc.sample(model, mc.NUTS(), init={"x": 0}, seed=1).posterior["x"], stats.norm())


def islands(x):
    if abs(x) < 1:
        return -30.0
    return 0.0 if abs(x - 6) < 1 else -np.inf


def hills(x):
    return np.logaddexp(-0.5 * x**2 - 30, -0.5 * (x - 40) ** 2)


@converges
@each_method
@pytest.mark.parametrize("density", [islands, hills])
def test_no_chain_is_left_on_a_faint_island(density, method):
    model = mc.Model(density, params=X)
    for seed in range(3):
        assert mc.sample(model, method, seed=seed).posterior["x"].min() > 5


@converges
def test_modes_are_ranked_by_mass_and_not_by_height():
    def density(x):
        return np.logaddexp(np.sum(logpdf.normal(x, 0, 1e-4)) - 20, np.sum(logpdf.normal(x, 30, 3)))

    assert mc.sample(mc.Model(density, params={"x": mc.Real(4)}), mc.NUTS(), seed=1).posterior["x"].min() > 10


@converges
@pytest.mark.parametrize("method", [None, mc.Metropolis()], ids=["default", "Metropolis"])
@pytest.mark.parametrize("period", [37.3, 11.1])
def test_the_true_period_among_its_aliases(period, method):
    def density(period, amplitude, phase, noise, t, y):
        prior = logpdf.normal(amplitude, 0, 10) + logpdf.normal(noise, 0, 5)
        return prior + np.sum(logpdf.normal(y, amplitude * np.sin(2 * np.pi * t / period + phase), noise))

    rng = np.random.default_rng(0)
    t = rng.uniform(0, 1000, 50)
    params = {
        "period": mc.Interval(5, 200),
        "amplitude": mc.Positive(),
        "phase": mc.Periodic(0, 2 * np.pi),
        "noise": mc.Positive(),
    }
    model = mc.Model(density, params=params, data={"t": t, "y": rng.normal(5 * np.sin(2 * np.pi * t / period + 1))})
    for seed in range(3):
        assert np.abs(1 / mc.sample(model, method, seed=seed).posterior["period"] - 1 / period).max() < 2e-4


@converges
def test_a_prior_says_where_to_look():
    """The likelihood is flat but for a narrow peak, so nothing leads there from the origin."""

    def density(x):
        return logpdf.uniform(x, 7e8, 7.1e8) + np.logaddexp(0, 30 - 0.5 * ((x - 7.03e8) / 1e4) ** 2)

    assert_follows(mc.sample(mc.Model(density, params=X), seed=1).posterior["x"], stats.norm(7.03e8, 1e4))


@quiet
@pytest.mark.parametrize(
    "method", [mc.Metropolis(scale=1e-9), mc.NUTS(step_size=1e-9, max_depth=1)], ids=["values", "slopes"]
)
def test_starts_are_wider_than_the_posterior_and_init_overrides_them(method):
    model = mc.Model(lambda x, y: logpdf.normal(x, 500, 0.01) + logpdf.normal(y, -7, 30), params=X | {"y": mc.Real()})
    first = mc.sample(model, method, chains=60, warmup=0, draws=1, seed=1).posterior
    assert 1 < first["x"].std() / 0.01 < 3 and 1 < first["y"].std() / 30 < 3 and abs(first["x"].mean() - 500) < 0.01
    partly = mc.sample(model, method, warmup=0, draws=1, init={"y": 1e4}, seed=1).posterior
    assert np.allclose(partly["y"], 1e4) and np.allclose(partly["x"], 500, atol=0.1)


@quiet
def test_a_chains_draws_do_not_depend_on_how_many_others_there_are(schools):
    few, many = (mc.sample(schools, chains=chains, draws=50, seed=1).posterior["mu"] for chains in (2, 7))
    np.testing.assert_array_equal(few, many[:2])


@converges
def test_what_a_function_refuses_far_from_its_mass_is_no_error():
    def density(x):
        if abs(x) > 300:
            raise KeyError("too far")
        return -0.5 * x**2

    assert_follows(mc.sample(mc.Model(density, params=X), mc.Slice(), seed=1).posterior["x"], stats.norm())


@quiet
def test_it_takes_a_small_share_of_the_calls_of_a_slow_function(monkeypatch):
    calls, counts, survey = [], [], Surveyor.survey

    def counted(surveyor, seconds):
        before, found = len(calls), survey(surveyor, seconds)
        counts.append(len(calls) - before)
        return found

    def density(x):
        calls.append(None)
        return -0.5 * np.sum((x - 30) ** 2)

    monkeypatch.setattr(Surveyor, "survey", counted)
    mc.sample(mc.Model(density, params={"x": mc.Real(3)}, jit=False), warmup=3000, seed=1)  # All of the default.
    assert 0 < counts[0] < 0.2 * len(calls)


def test_max_time_cuts_it_short():
    def slow(x):
        time.sleep(0.01)
        return -0.5 * x**2

    with pytest.warns(mc.ConvergenceWarning, match="too few"):
        attrs = mc.sample(mc.Model(slow, params=X, jit=False), max_time=0.6, seed=1).posterior.attrs
    assert attrs["stop_reason"] == "max_time" and attrs["sampling_time"] < 4  # The whole survey would take 6 s.


def test_a_store_holds_it(schools, tmp_path, monkeypatch):
    whole = mc.sample(schools, draws=2000, seed=1)
    mc.sample(schools, draws=1000, seed=1, store=tmp_path)
    monkeypatch.delattr(Surveyor, "survey")
    assert_same(whole, mc.sample(schools, draws=2000, store=tmp_path))
