"""`scipy.stats` on parameters: SciPy's values, at the edges too, and a gradient."""

import itertools

import numpy as np
import pytest
from scipy import stats

from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.policy import WITHOUT_NUMBA
from tests.tracing.forms import check_graph, in_a_scan, weighted

CONTINUOUS = {
    **dict.fromkeys(["norm", "cauchy", "laplace", "logistic", "halfnorm", "halfcauchy", "expon", "uniform"], ()),
    **dict.fromkeys(["t", "lognorm", "gamma", "chi2", "invgamma", "weibull_min", "vonmises"], (2.5,)),
    "gumbel_r": (),
    "skewnorm": (2.5,),
    "pareto": (2.5,),
    "beta": (2.5, 1.5),
    "truncnorm": (-1.0, 2.0),
}
DISCRETE = {"bernoulli": (0.3,), "binom": (7, 0.3), "poisson": (2.5,), "nbinom": (2.5, 0.3)}
DISCRETE |= {"geom": (0.3,), "betabinom": (7, 2.5, 0.3)}
Y = np.random.default_rng(0).normal(size=(100, 2))
PRIOR = stats.gamma(2, scale=3)
JOINT = stats.multivariate_normal([1, 2], [[2, 0.5], [0.5, 1]])


def agrees_on_a_grid(item, columns):
    """The graph against SciPy, in one call each: every argument is a column of the grid."""
    grid = dict(zip(columns, np.array(list(itertools.product(*columns.values()))).T, strict=True))
    grid["shapes"] = np.array([grid.pop(name) for name in list(grid) if isinstance(name, int)])
    traced = item(grid)
    assert traced.traced, traced.compiled.obstacles
    (found,) = evaluate(traced.compiled._trace.results, grid)
    np.testing.assert_allclose(found, traced.python(), rtol=1e-11, atol=1e-13)


def every_method(name, density):
    methods = [
        getattr(getattr(stats, name), item) for item in (f"log{density}", density, "cdf", "sf", "logcdf", "logsf")
    ]

    def stacked(*arguments, **keywords):
        values = np.stack([method(*arguments, **keywords) for method in methods])
        return values + 0 * values[2]  # SciPy's discrete `logcdf` is 0 above the support even for invalid shapes.

    return stacked


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_values_inside_outside_and_with_invalid_parameters(subject, name):
    density = every_method(name, "pdf")
    shapes = {k: [value, 1, 0.5, 0, -1] for k, value in enumerate(CONTINUOUS[name])}
    columns = {"x": [-3.0, 0.5, 0.75, 2.5, 9], "loc": [0, 0.5, np.nan], "scale": [1, 2, 0, -1]} | shapes
    if name == "skewnorm":  # Further out SciPy integrates, to eight digits. `test_tails.py` goes there.
        columns["x"] = [-1.0, 0.5, 0.75, 2.5]
    agrees_on_a_grid(
        lambda grid: subject(lambda x, shapes, loc, scale: density(x, *shapes, loc, scale), grid, spread=0), columns
    )


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_values_inside_outside_and_with_invalid_parameters(subject, name):
    density = every_method(name, "pmf")
    shapes = {k: [value, 1, 0, -1, 1.5] for k, value in enumerate(DISCRETE[name])}
    columns = {"k": [-1, 0, 1, 1.5, 2, 7, 9], "loc": [0, 1, np.nan]} | shapes
    agrees_on_a_grid(lambda grid: subject(lambda k, shapes, loc: density(k, *shapes, loc=loc), grid, spread=0), columns)


def test_gradients_of_every_family(subject):
    def function(x, stretch, loc, scale):
        total = stats.binom.logpmf([0, 3], 7, x) + stats.bernoulli(x).logpmf([0, 1])
        total += stats.poisson.logpmf(k=[0, 3], mu=scale) + stats.nbinom(scale, x).logpmf([0, 3])
        total += stats.geom.logpmf([1, 3], x) + stats.betabinom.logpmf([0, 3], 7, x, scale)
        for name, shapes in CONTINUOUS.items():
            total += getattr(stats, name).logpdf(
                x + 2 * (name == "pareto"), *(stretch * shape for shape in shapes), scale=scale, loc=loc
            )
        return total

    subject(function, {"x": 0.6, "stretch": 1.0, "loc": 0.1, "scale": 2.0}, total=True).check()


@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_gradients_of_every_method_in_a_scan(subject, name):
    def case(x, stretch, loc, scale):
        if name in DISCRETE:
            *fixed, last = DISCRETE[name]
            return [every_method(name, "pmf")([1, 1], *fixed, stretch * last, loc=int(name != "geom"))]
        x = x + 2 * (name == "pareto")
        return [every_method(name, "pdf")(x, *(stretch * shape for shape in CONTINUOUS[name]), loc, scale=scale)]

    check_graph(subject(*in_a_scan(*weighted(case, {"x": 0.6, "stretch": 1.0, "loc": 0.1, "scale": 2.0}))))


def test_frozen_and_multivariate_distributions(subject):
    def function(a, y):
        cov, shares = np.array([[a[0], 99], [0.3, a[1]]]), a / a.sum()
        total = PRIOR.logpdf(a).sum() + stats.norm(0, PRIOR.mean()).logpdf(a[0]) + JOINT.logpdf(a)
        total += stats.multivariate_normal.logpdf(y, a, cov).sum() + stats.multivariate_normal(cov=cov).logpdf(y[:1])
        total += PRIOR.sf(a[0]) + JOINT.pdf(a) + stats.norm(*a).cdf(x=0.3) + stats.dirichlet.pdf(shares, [2, 3])
        return total + stats.dirichlet([2, 3]).logpdf(shares) + stats.dirichlet.logpdf([0.3, 0.7], a)

    subject(function, {"a": [1.0, 2.0]}, {"y": Y}).check()


def test_a_normal_likelihood_is_folded(subject):
    def function(b, s, x, y):
        return stats.norm(b[0] + b[1] * x, s).logpdf(y)

    item = subject(function, {"b": [1.0, 2.0], "s": 1.0}, {"x": Y[:, 0], "y": Y[:, 1]}, total=True)
    item.check()
    assert max(array.size for array in item.compiled.code._code._data.values()) < 20


class Shifted(type(stats.norm)):
    def _logpdf(self, x):
        return super()._logpdf(x - (x > 5))


SHIFTED = Shifted(name="norm")()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: stats.vonmises_line.logpdf(x, 2),
        lambda x: stats.exponnorm(3).logpdf(x),
        lambda x: stats.norm(x).entropy(),
        lambda x: stats.multivariate_normal.logpdf([x, 1], [0, 0], np.eye(2), allow_singular=True),
        lambda x: stats.multivariate_normal([0, 0], np.eye(2), allow_singular=True).logpdf([x, 1]),
        lambda x: stats.multivariate_t([0, 0], np.ones((2, 2)), allow_singular=True).logpdf([x, x]),
        lambda x: SHIFTED.logpdf(x),
    ],
)
def test_anything_else_is_left_to_scipy(subject, function):
    item = subject(function, {"x": 1.0}, policy=WITHOUT_NUMBA)
    assert not item.traced
    assert item.value(x=7) == function(7.0)
