"""Ordinal and zero-inflated regressions get NUTS, and recover their parameters."""

import itertools

import numpy as np
from scipy import optimize, special, stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests.exact import assert_mean
from tests.tracing.conftest import Subject

ROWS = 400
X = np.random.default_rng(0).normal(size=ROWS)


def exact_means(log_posterior, start):
    """By Gauss-Hermite quadrature about the mode, on a density that is written with SciPy alone."""
    fit = optimize.minimize(lambda point: -log_posterior(point[None])[0], start)
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    grid = np.array(list(itertools.product(range(len(nodes)), repeat=len(start))))
    points = fit.x + nodes[grid] @ np.linalg.cholesky(fit.hess_inv).T
    logs = log_posterior(points) + np.sum(np.log(weights[grid]) + 0.5 * nodes[grid] ** 2, axis=1)
    return special.softmax(logs) @ points


def assert_recovers(trace, draws, log_posterior, truth):
    assert "tree_depth" in trace.sample_stats and not trace.sample_stats["diverging"].any()
    for own, exact, true in zip(draws, exact_means(log_posterior, truth), truth, strict=True):
        assert_mean(own, exact)
        assert abs(own.mean() - true) < 3 * own.std() < 0.6


def test_ordinal_regression():
    truth = np.array([1.2, -1.0, 0.8])
    y = np.searchsorted(truth[1:], truth[0] * X + np.random.default_rng(1).logistic(size=ROWS))

    def log_density(slope, cutpoints, x, y):
        prior = logpdf.normal(slope, 0, 5) + logpdf.normal(cutpoints, 0, 5).sum()
        return prior + logpdf.ordered_logistic(y, slope * x, cutpoints).sum()

    def log_posterior(points):
        edges = np.pad(points[:, 1:], [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        eta = points[:, :1] * X
        masses = special.expit(edges[:, y + 1] - eta) - special.expit(edges[:, y] - eta)
        return np.log(masses).sum(axis=1) + stats.norm(0, 5).logpdf(points).sum(axis=1)

    model = mc.Model(log_density, params={"slope": mc.Real(), "cutpoints": mc.Ordered(2)}, data={"x": X, "y": y})
    trace = mc.sample(model, seed=1)
    draws = [trace.posterior["slope"].values, *np.moveaxis(trace.posterior["cutpoints"].values, -1, 0)]
    assert_recovers(trace, draws, log_posterior, truth)


def test_zero_inflated_regression():
    truth, rng = np.array([0.8, 0.5, -0.7]), np.random.default_rng(1)
    y = rng.poisson(np.exp(truth[0] + truth[1] * X)) * (rng.random(ROWS) > special.expit(truth[2]))

    def log_density(b, x, y):
        likelihood = logpdf.zero_inflated_poisson(y, np.exp(b[0] + b[1] * x), p_extra_zero=special.expit(b[2]))
        return logpdf.normal(b, 0, 2).sum() + likelihood.sum()

    def log_posterior(points):
        extra = special.expit(points[:, 2:])
        masses = extra * (y == 0) + (1 - extra) * stats.poisson.pmf(y, np.exp(points[:, :1] + points[:, 1:2] * X))
        return np.log(masses).sum(axis=1) + stats.norm(0, 2).logpdf(points).sum(axis=1)

    trace = mc.sample(mc.Model(log_density, params={"b": mc.Real(3)}, data={"x": X, "y": y}), seed=1)
    assert_recovers(trace, np.moveaxis(trace.posterior["b"].values, -1, 0), log_posterior, truth)


def test_many_rows_of_counts_with_extra_zeros_keep_their_values_and_gradients():
    """Their sums fold, and take cheaper forms than a few rows do."""
    y = np.random.default_rng(2).binomial(4, 0.3, ROWS)

    def function(b, x, y):
        mean, phi, p = np.exp(b[0] * x), np.exp(b[1]), special.expit(b[2] * x)
        rows = logpdf.zero_inflated_negative_binomial(y, mean, phi, p) + logpdf.zero_inflated_binomial(y, 4, p, p)
        rows += logpdf.hurdle_negative_binomial(y, mean, phi, p) + logpdf.hurdle_poisson(y, mean, p)
        return np.sum(rows + logpdf.beta_binomial(y, 4, mean, phi))

    Subject(function, {"b": [0.3, 0.5, -0.4]}, {"x": X, "y": y}).check()
