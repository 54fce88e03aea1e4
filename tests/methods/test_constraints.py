"""Bounded Ordered, ZeroSum, Covariance and named bounds, against exact answers."""

import re

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests.exact import assert_follows, assert_mean

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")


def sample(model, method=None, draws=2000, **options):
    posterior = mc.sample(model, method, draws=draws, seed=1, **options).posterior
    return {name: posterior[name].values for name in model.params}, posterior.attrs


def test_bounded_ordered_values_are_order_statistics():
    params = {"both": mc.Ordered(5, 2, 4), "over": mc.Ordered(3, low=1), "under": mc.Ordered(4, high=0)}
    draws, _ = sample(mc.Model(lambda both, over, under: np.sum(under) - np.sum(over), params=params))
    uniforms = [(draws["both"] - 2) / 2, 1 - np.exp(1 - draws["over"]), np.exp(draws["under"])]
    for rows in uniforms:
        assert (np.diff(rows, prepend=0, append=1) > 0).all()
        for k in range(count := rows.shape[-1]):
            assert_follows(rows[..., k], stats.beta(k + 1, count - k))


def test_a_zero_sum_normal_with_a_sampled_scale():
    def log_density(x, scale):
        return logpdf.lognormal(scale, 0, 0.25) - 2 * 3 * np.log(scale) - 0.5 * np.sum(x**2) / scale**2

    draws, _ = sample(mc.Model(log_density, params={"x": mc.ZeroSum((2, 4)), "scale": mc.Positive()}))
    scores = draws["x"] / draws["scale"][..., None, None]
    np.testing.assert_allclose(draws["x"].sum(axis=-1), 0, atol=1e-13)
    assert_follows(np.log(draws["scale"]), stats.norm(0, 0.25))
    for k in (0, 3):
        assert_follows(scores[..., 1, k], stats.norm(0, np.sqrt(3 / 4)))
    assert_mean(scores[..., 0, 0] * scores[..., 0, 3], -1 / 4)


SCALE = np.array([[1.0, 0.6, -20], [0.6, 4, 10], [-20, 10, 900]])
WISHART = stats.wishart(6, SCALE)


@pytest.fixture(scope="module")
def wishart():
    def log_density(cov):
        return (6 - 3 - 1) * np.sum(np.log(np.diag(np.linalg.cholesky(cov)))) - np.sum(np.linalg.inv(SCALE) * cov) / 2

    return mc.Model(log_density, params={"cov": mc.Covariance(3)})


def draw_wishart(rng):
    rows = rng.normal(0.0, 1.0, (6, 3)) @ np.linalg.cholesky(SCALE).T
    return rows.T @ rows


@pytest.mark.parametrize("method", [None, mc.Slice(), mc.Gibbs({"cov": draw_wishart})], ids=["nuts", "slice", "exact"])
def test_a_covariance_has_the_moments_of_a_wishart(wishart, method):
    cov = sample(wishart, method)[0]["cov"]
    assert np.array_equal(cov, cov.swapaxes(-1, -2))
    for i, j in zip(*np.tril_indices(3), strict=True):
        assert_mean(cov[..., i, j], WISHART.mean()[i, j])
        assert_mean((cov[..., i, j] - WISHART.mean()[i, j]) ** 2, WISHART.var()[i, j])
    assert_follows(1 / np.linalg.inv(cov)[..., 2, 2], stats.chi2(4, scale=1 / np.linalg.inv(SCALE)[2, 2]))


def test_warnings_name_each_covariance_once(wishart):
    with pytest.warns(mc.ConvergenceWarning) as caught:
        sample(wishart, mc.Metropolis(scale=0.05), draws=200)
    named = [(i, j) for item in caught for i, j in re.findall(r"cov\[(\d), (\d)\]", str(item.message))]
    assert any(i > j for i, j in named)
    assert not any(i < j for i, j in named)


def test_optimize_finds_the_mode_of_a_wishart(wishart):
    found = mc.optimize(wishart, seed=1)
    assert found.converged
    np.testing.assert_allclose(found.values["cov"], WISHART.mode(), rtol=1e-3)


@pytest.fixture(scope="module")
def triangle():
    """(a, b) is uniform where 0 < a < b < 1, and c is uniform between them."""
    params = {"c": mc.Interval("a", "b"), "b": mc.Interval("a", 1), "a": mc.Interval(0, 1)}
    return mc.Model(log_prior=lambda a, b, c: -np.log(b - a), log_likelihood=lambda: 0.0, params=params)


def draw_c(rng, a, b):
    return rng.uniform(a, b)


def nudge_a(rng, a):
    return a + rng.normal(0.0, 0.3), 0.0


METHODS = {
    "nuts": (mc.NUTS(), 1),
    "metropolis": (mc.Metropolis(), 10),
    "slice": (mc.Slice(), 1),
    "evolution": (mc.DifferentialEvolution(), 10),
    "tempering": (mc.Tempering(rungs=3), 1),
    "apart": (mc.Gibbs({"a": mc.Slice(), "b": mc.Metropolis(), "c": mc.DifferentialEvolution()}), 20),
    "apart_by_nuts": (mc.Gibbs({"a": mc.NUTS(), "b": mc.NUTS(), "c": mc.NUTS()}), 10),
    "around_the_middle": (mc.Gibbs({("c", "a"): mc.NUTS(), "b": mc.Slice()}, scan="random"), 10),
    "supplied": (mc.Gibbs({"a": mc.Metropolis(proposal=nudge_a), "c": draw_c}), 20),
    "tempered_sweep": (mc.Tempering(mc.Gibbs({"a": mc.Slice(), "c": mc.Slice()}), rungs=3), 3),
}


@pytest.mark.parametrize("name", METHODS)
def test_uniform_on_a_triangle(triangle, name):
    method, thin = METHODS[name]
    a, b, c = map(sample(triangle, method, thin=thin)[0].get, "abc")
    assert ((a < c) & (c < b)).all()
    assert_follows(a, stats.beta(1, 2))
    assert_follows(b, stats.beta(2, 1))
    assert_follows((c - a) / (b - a), stats.uniform())


def test_a_conditional_that_passes_what_it_bounds_is_refused(triangle):
    with pytest.raises(mc.ModelError, match=r"for a returned a value .* past a parameter that it bounds"):
        sample(triangle, mc.Gibbs({"a": lambda rng, b: rng.uniform(0.0, b)}))


def test_bounds_that_may_cross_and_a_real_one_in_a_block_of_its_own():
    """Three normals in order."""
    params = {"low": mc.Real(), "middle": mc.Interval("low", "high"), "high": mc.Real()}
    model = mc.Model(lambda low, middle, high: -(low**2 + middle**2 + high**2) / 2, params=params)
    for method in (None, mc.Gibbs({"low": mc.Slice()})):
        for k, values in enumerate(sample(model, method, thin=3)[0].values()):
            assert_follows(stats.norm.cdf(values), stats.beta(k + 1, 3 - k))


def test_the_evidence_with_a_named_bound():
    params = {"a": mc.Interval(0, 1), "b": mc.Interval("a", 1)}
    model = mc.Model(log_prior=lambda: np.log(2), log_likelihood=lambda a, b: 9 * np.log(b - a), params=params)
    draws, attributes = sample(model, mc.Tempering(rungs=6))
    assert abs(attributes["log_evidence"] - np.log(2 / 110)) < 4 * attributes["log_evidence_se"] < 0.2
    assert_follows(draws["b"] - draws["a"], stats.beta(10, 2))


def test_jumps_keep_the_weights_of_modes():
    def log_density(a, b):
        return np.logaddexp(logpdf.normal(a, -20, 1), np.log(3) + logpdf.normal(a, 20, 1)) + logpdf.gamma(b - a, 3, 1)

    draws, _ = sample(mc.Model(log_density, params={"a": mc.Real(), "b": mc.Interval("a", np.inf)}))
    assert_mean(draws["a"] > 0, 0.75)
    assert_follows(draws["b"] - draws["a"], stats.gamma(3))


@pytest.fixture(scope="module")
def funnel():
    def log_density(mu, tau, floor, x):
        hierarchy = logpdf.normal(mu, 0, 1) + logpdf.lognormal(tau, 0, 0.7) + np.sum(logpdf.normal(floor, mu, tau))
        return hierarchy + np.sum(logpdf.gamma(x - floor, 3, 1))

    params = {"x": mc.Interval("floor", np.inf), "mu": mc.Real(), "tau": mc.Positive(), "floor": mc.Real(3)}
    return mc.Model(log_density, params=params)


@pytest.mark.parametrize("apart", [None, "x"])
def test_a_bound_that_is_a_rescaled_effect(funnel, apart):
    rest = tuple(name for name in funnel.params if name != apart)
    assert [effect.name for effect in funnel.structure.effects(rest)] == ["floor"]
    method = mc.Gibbs({apart: mc.Slice(), rest: mc.NUTS()}) if apart else None
    x, mu, tau, floor = sample(funnel, method, thin=5 if apart else 1)[0].values()
    assert_follows(mu, stats.norm())
    assert_follows(np.log(tau), stats.norm(0, 0.7))
    assert_follows((floor[..., 0] - mu) / tau, stats.norm())
    assert_follows((x - floor)[..., 2], stats.gamma(3))


def test_an_effect_that_bounds_the_scale_of_others_is_left_as_it_is():
    def log_density(spread, least, tau, x):
        hierarchy = logpdf.lognormal(spread, 0, 0.3) + logpdf.lognormal(least, 0, spread)
        return hierarchy + logpdf.gamma(tau - least, 3, 1) + np.sum(logpdf.normal(x, 0, tau))

    params = {"spread": mc.Positive(), "least": mc.Positive(), "tau": mc.Interval("least", np.inf), "x": mc.Real(2)}
    draws, attributes = sample(mc.Model(log_density, params=params))
    assert list(attributes["rescaled"]) == ["x"]
    assert_follows(np.log(draws["least"]) / draws["spread"], stats.norm())
    assert_follows(draws["x"][..., 0] / draws["tau"], stats.norm())
