"""A traced call of a log-density is one node, which knows its family, its parameters and its data."""

import numpy as np
import pytest
from scipy import stats

from mcmc_engine import logpdf
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.graph.densities import parts_of
from mcmc_engine.compiler.graph.evaluation import evaluate

POINT = {"a": np.array(2.0), "b": np.array(3.0)}
DATA = {"y": np.array([0.5, 0.25, 0.25]), "k": np.array([0, 1, 1])}
FROZEN = stats.gamma(4, scale=5)


def recorded(function):
    compiled = Compiled(function, "f", [POINT | DATA], constant=tuple(DATA))
    (node,) = compiled._trace.with_densities
    return node


@pytest.mark.parametrize(
    ("function", "family", "data", "parameters"),
    [
        (lambda a, b, y, k: logpdf.normal(y, sigma=b, mu=a), "normal", "y", {"mu": 2, "sigma": 3}),
        (lambda a, b, y, k: logpdf.gamma(a, b, rate=4), "gamma", None, {"shape": 3, "rate": 4}),
        (lambda a, b, y, k: logpdf.poisson(k=k, rate=a), "poisson", "k", {"rate": 2}),
        (lambda a, b, y, k: logpdf.poisson(k[1], a), "poisson", "k", {"rate": 2}),
        (lambda a, b, y, k: logpdf.dirichlet(y, [a, b, 1]), "dirichlet", "y", {"alpha": [2, 3, 1]}),
        (lambda a, b, y, k: stats.norm.logpdf(y, a, b), "normal", "y", {"mu": 2, "sigma": 3}),
        (lambda a, b, y, k: stats.uniform(-a, b).logpdf(y[1:]), "uniform", "y", {"low": -2, "high": 1}),
        (lambda a, b, y, k: stats.nbinom.logpmf(k, b, 0.25), "negative_binomial", "k", {"mu": 9, "phi": 3}),
        (lambda a, b, y, k: stats.dirichlet.logpdf(y, [a, b, 1]), "dirichlet", "y", {"alpha": [2, 3, 1]}),
        (lambda a, b, y, k: FROZEN.logpdf(a), "gamma", None, {"shape": 4, "scale": 5}),
        (lambda a, b, y, k: stats.gamma.logpdf(y, a, -b), "scipy.stats.gamma", "y", {"a": 2, "loc": -3, "scale": 1}),
        (lambda a, b, y, k: stats.halfnorm.logpdf(y, 0, b), "scipy.stats.halfnorm", "y", {"loc": 0, "scale": 3}),
    ],
)
def test_a_call_is_recorded(function, family, data, parameters):
    node = recorded(function)
    assert (node.primitive.family, node.attr.data) == (family, data)
    found = parts_of(node).parameters
    values = dict(zip(found, evaluate(list(found.values()), POINT), strict=True))
    np.testing.assert_equal(values, parameters)
