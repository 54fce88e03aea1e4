"""Ordinary models on which a careless default fails."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests.exact import assert_follows, assert_mean

converges = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")


@converges
def test_a_lone_angle():
    model = mc.Model(lambda a: 2 * np.cos(a), params={"a": mc.Periodic(-np.pi, np.pi)})
    assert_follows(mc.sample(model, seed=1).posterior["a"], stats.vonmises_line(2))


@converges
def test_an_uncentred_covariate_under_exp_strands_no_chain():
    rng = np.random.default_rng(0)
    age = rng.normal(60, 10, 300)
    model = mc.Model(
        lambda a, b, age, y: np.sum(logpdf.poisson_log(y, a + b * age)) - (a**2 + b**2) / 50,
        params={"a": mc.Real(), "b": mc.Real()},
        data={"age": age, "y": rng.poisson(np.exp(0.03 * age - 1))},
    )
    for seed in range(20):
        assert abs(mc.sample(model, seed=seed).posterior["b"].mean() - 0.03) < 0.015


@converges
def test_a_continuous_change_point():
    t = np.arange(60.0)
    y = np.random.default_rng(0).normal(t > 25)

    def density(c, t, y):
        return logpdf.normal(c, 30, 20) + np.sum(logpdf.normal(y, np.where(t > c, 1.0, 0.0), 1))

    posterior = mc.sample(mc.Model(density, params={"c": mc.Interval(0, 60)}, data={"t": t, "y": y}), seed=1).posterior
    grid = np.arange(0.025, 60, 0.05)
    assert posterior.attrs["method"] == "Slice"
    assert_mean(posterior["c"], softmax([density(c, t, y) for c in grid]) @ grid)


@converges
def test_latent_indicators_that_must_nearly_all_be_on_get_a_start():
    def density(p, z, y):
        return np.sum(logpdf.binomial(y, 4, p * z))

    y = np.tile([0, 1, 2, 3], 15)
    model = mc.Model(density, params={"p": mc.Interval(0, 1), "z": mc.Integer(0, 1, 60)}, data={"y": y})
    grid = np.linspace(0.001, 0.999, 999)
    scores = np.log(stats.binom.pmf(y, 4, grid[:, None]) + (y == 0)).sum(axis=1)
    assert_mean(mc.sample(model, seed=1).posterior["p"], softmax(scores) @ grid)


def test_integers_that_cannot_move_alone_are_reported():
    model = mc.Model(lambda k: np.where(k.sum() == 10, 0.0, -np.inf), params={"k": mc.Integer(0, 10, 2)})
    with pytest.warns(mc.ConvergenceWarning, match="no element of k can change alone"):
        assert not mc.sample(model, init={"k": [5, 5]}, seed=1).posterior.attrs["converged"]
