"""Which densities in a total are factors, and of what."""

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine.compiler.graph.densities import is_density
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.node import ordered
from mcmc_engine.compiler.passes.factors import factorise
from mcmc_engine.distributions import logpdf
from mcmc_engine.distributions.logpdf import normal

POINT = {"mu": 0.4, "tau": 1.3, "theta": [0.2, -0.5, 1.0, 0.7], "k": 2}
DATA = {
    "y": [1.0, 1.0, -2.0, 0.5],
    "counts": [3, 0, 3, 1],
    "table": np.arange(8.0).reshape(4, 2) / 4,
    "seen": [True, False, True, True],
    "one": 2.5,
}
ALL = [0, 1, 2, 3]


def guarded(mu, tau, y):
    prior = normal(mu, 0, 1) if tau < 100 else -np.inf
    if not np.isfinite(prior):
        return -np.inf
    return prior + normal(y, mu, tau).sum()


def on_one_branch(mu, tau):
    return normal(mu, 0, 1) if tau > 1 else -(mu**2)


def overwritten(mu, y):
    part = y[[0, 2]]
    part[0] = 7
    return normal(part, mu, 1).sum()


def rolled(mu, y):
    for _ in range(501):
        y = np.roll(y, 1)
    return normal(y, mu, 1).sum()


def scanned(mu, y):
    return mc.scan(lambda last, y_t: (y_t, normal(y_t, mu * last, 1)), 0.0, y[1:])[1].sum()


def scanned_vectors(theta, table):
    def step(mean, row):
        return row, logpdf.multivariate_normal(row, mean, np.eye(2))

    return mc.scan(step, theta[:2], table)[1].sum()


# Each function, and its factors as (variable, family, elements).
CASES = {
    "hierarchy": (
        lambda mu, tau, theta, y: logpdf.cauchy(tau, 0, 5) + np.sum(normal(theta, mu, tau) + normal(y, theta, 2)),
        [("tau", "cauchy", [0]), ("theta", "normal", ALL), ("y", "normal", ALL)],
    ),
    "keywords": (lambda tau: logpdf.gamma(rate=2, shape=3, x=tau), [("tau", "gamma", [0])]),
    "integers": (
        lambda k, tau, counts: logpdf.poisson(k, 3) + logpdf.poisson(counts, tau).sum(),
        [("k", "poisson", [0]), ("counts", "poisson", ALL)],
    ),
    "truth values": (lambda mu, seen: logpdf.bernoulli_logit(seen, mu).sum(), [("seen", "bernoulli_logit", ALL)]),
    "one number of data": (lambda mu, one: normal(one, mu, 1), [("one", "normal", [0])]),
    "SciPy": (
        lambda mu, tau, y: stats.norm.logpdf(y, mu, tau).sum() + stats.laplace(0, 2).logpdf(mu),
        [("y", "normal", ALL), ("mu", "laplace", [0])],
    ),
    "parts of a parameter": (
        lambda theta: normal(theta[0], 0, 1) + normal(theta[1:], theta[:-1], 1).sum(),
        [("theta", "normal", [0]), ("theta", "normal", [1, 2, 3])],
    ),
    "several parameters at once": (
        lambda mu, tau, theta: logpdf.cauchy(np.array([tau, theta[2], mu**2, theta[0]]), 0, 2).sum(),
        [("tau", "cauchy", [0]), ("theta", "cauchy", [2, 0])],
    ),
    "parts of data": (
        lambda mu, y, seen, table: normal(y[seen][::-1], mu, 1).sum() + normal(table.T[1], mu, 1).sum(),
        [("y", "normal", [3, 2, 0]), ("table", "normal", [1, 3, 5, 7])],
    ),
    "a loop over equal rows": (
        lambda mu, y: sum(normal(y[i], mu, 1) for i in range(2)),
        [("y", "normal", [0]), ("y", "normal", [1])],
    ),
    "rows chosen afterwards": (
        lambda mu, theta, y, seen: normal(y, mu, 1)[seen].sum() + np.where(seen, 0, normal(theta, 0, 1)).sum(),
        [("y", "normal", [0, 2, 3]), ("theta", "normal", [1])],
    ),
    "signs that cancel": (lambda mu: -(mu**4 - normal(mu, 0, 1)), [("mu", "normal", [0])]),
    "vectors": (
        lambda theta, table: logpdf.multivariate_normal(table, theta[:2], np.eye(2)).sum(),
        [("table", "multivariate_normal", [[0, 1], [2, 3], [4, 5], [6, 7]])],
    ),
    "guards": (guarded, [("mu", "normal", [0]), ("y", "normal", ALL)]),
    "also rounded": (lambda mu: normal(mu, 0, 1) + np.floor(normal(mu, 0, 1)), [("mu", "normal", [0])]),
    "scan": (scanned, [("y", "normal", [1, 2, 3])]),
    "scan of vectors": (scanned_vectors, [("table", "multivariate_normal", [[0, 1], [2, 3], [4, 5], [6, 7]])]),
    # Near misses.
    "tempered": (lambda mu, y: 0.5 * normal(y, mu, 1).sum(), []),
    "twice": (lambda mu: normal(mu, 0, 1) + normal(mu, 0, 1), []),
    "broadcast into a sum": (lambda mu, y: np.sum(normal(mu, 0, 1) + y), []),
    "subtracted": (lambda mu: -normal(mu, 0, 1), []),
    "weighted by a parameter": (lambda mu, tau: tau * normal(mu, 0, 1), []),
    "mixture": (lambda mu, y: np.logaddexp(normal(y, mu, 1), normal(y, -mu, 1)).sum(), []),
    "on one branch": (on_one_branch, []),
    "transformed": (lambda tau, y: normal(np.log(tau), 0, 1) + normal(2 * y, tau, 1).sum(), []),
    "repeated elements": (lambda theta, counts: normal(theta[counts], 0, 1).sum(), []),
    "elements added up": (lambda theta: normal(np.bincount([0, 0, 1, 1], theta), 0, 1).sum(), []),
    "a vector of two variables": (lambda mu, tau: logpdf.multivariate_normal([mu, tau], [0, 0], np.eye(2)), []),
    "one variate, many means": (lambda mu, y: normal(mu, y, 1).sum(), []),
    "an element that varies": (lambda theta, k: normal(theta[k], 0, 1), []),
    "data that were changed": (overwritten, []),
    "data moved too often to follow": (rolled, []),
}


@pytest.mark.parametrize("name", CASES)
def test_factors_and_remainder_make_up_the_total(subject, name):
    function, expected = CASES[name]
    item = subject(function, POINT, DATA)
    traced, values = item.compiled._trace, item.arguments({})
    factors, remainder = factorise(traced.with_densities[0])
    assert [(factor.variable, factor.density.family, factor.elements.tolist()) for factor in factors] == expected

    # Each factor is computed afresh, from what it says that its family, variate and parameters are.
    (total,) = evaluate([remainder], values)
    for factor in factors:
        assert factor.is_observed == (factor.variable in DATA)
        parameters = dict(zip(factor.parameters, evaluate(list(factor.parameters.values()), values), strict=True))
        variate = values[factor.variable].take(factor.elements)
        total = total + np.sum(getattr(logpdf, factor.density.family)(variate, **parameters))
    assert total == pytest.approx(item.python(), rel=1e-12)


def test_densities_are_nodes_until_folding(subject):
    traced = subject(CASES["hierarchy"][0], POINT, DATA).compiled._trace
    assert sum(map(is_density, ordered(traced.with_densities))) == 3
    assert not any(map(is_density, ordered([*traced.unfolded, *traced.results])))
