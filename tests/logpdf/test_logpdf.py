import inspect
import itertools
import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.distributions import logpdf

INF = np.inf
REAL = [-INF, -1e3, -2.5, -1, 0, 0.3, 1, 4, 1e3, INF]
COUNT = [-1, 0, 0.5, 1, 2, 7, 300, INF]
LOC, SCALE, SHAPE, CHANCE, ODDS = [-1.5, 0, 2], [0.1, 1, 30], [0.2, 1, 2, 45.5], [0, 0.3, 1], [-30, -1, 0, 2]


def inflated(family):
    def oracle(k, *parameters):
        *own, extra = parameters
        return np.logaddexp(np.log(extra * (k == 0)), np.log1p(-extra) + family(k, *own))

    return oracle


def hurdle(family):
    def oracle(k, *parameters):
        *own, zero = parameters
        return np.where(k == 0, np.log(zero), np.log1p(-zero) + family(k, *own) - np.log1p(-np.exp(family(0, *own))))

    return oracle


def negative_binomial(k, mu, phi):
    return stats.nbinom.logpmf(k, phi, phi / (phi + mu))


# name: the oracle, the values of each argument, and invalid values by position
CASES = {
    "normal": (stats.norm.logpdf, [REAL, LOC, SCALE], {2: [0, -1]}),
    "truncated_normal": (
        lambda x, m, s, a, b: stats.truncnorm.logpdf(x, (a - m) / s, (b - m) / s, m, s),
        [REAL, LOC, SCALE, [-INF, -1, 0.3], [1, 5, INF]],
        {2: [0, -1], 3: [INF], 4: [-INF]},
    ),
    "student_t": (stats.t.logpdf, [REAL, SHAPE, LOC, SCALE], {1: [0, -1], 3: [0, -1]}),
    "cauchy": (stats.cauchy.logpdf, [REAL, LOC, SCALE], {2: [0, -1]}),
    "laplace": (lambda x, m, s: -abs(x - m) / s + stats.laplace.logpdf(0, 0, s), [REAL, LOC, SCALE], {2: [0, -1]}),
    "logistic": (stats.logistic.logpdf, [REAL, LOC, SCALE], {2: [0, -1]}),
    "lognormal": (lambda x, m, s: stats.lognorm.logpdf(x, s, 0, np.exp(m)), [REAL, LOC, SCALE], {2: [0, -1]}),
    "uniform": (lambda x, a, b: stats.uniform.logpdf(x, a, b - a), [REAL, [-1, 0], [1, 5]], {1: [5, 6, -INF]}),
    "exponential": (lambda x, s: stats.expon.logpdf(x, 0, s), [REAL, SCALE], {1: [0, -1]}),
    "gamma": (lambda x, a, s: stats.gamma.logpdf(x, a, 0, s), [REAL, SHAPE, SCALE], {1: [0, -1], 2: [0, -1]}),
    "inverse_gamma": (lambda x, a, s: stats.invgamma.logpdf(x, a, 0, s), [REAL, SHAPE, SCALE], {1: [0], 2: [0, -1]}),
    "weibull": (lambda x, a, s: stats.weibull_min.logpdf(x, a, 0, s), [REAL, SHAPE, SCALE], {1: [0, -1], 2: [0, -1]}),
    "beta": (stats.beta.logpdf, [REAL, SHAPE, SHAPE], {1: [0, -1], 2: [0, -1]}),
    "von_mises": (lambda x, m, k: stats.vonmises.logpdf(x, k, m), [REAL, LOC, [0, 0.5, 24, 26, 1e9]], {2: [-1]}),
    "bernoulli": (stats.bernoulli.logpmf, [COUNT, CHANCE], {1: [-0.1, 1.1]}),
    "bernoulli_logit": (lambda k, e: stats.bernoulli.logpmf(k, special.expit(e)), [COUNT, ODDS], {}),
    "binomial": (stats.binom.logpmf, [COUNT, [0, 1, 7, 500], CHANCE], {1: [-1, 2.5], 2: [-0.1, 1.1]}),
    "binomial_logit": (
        lambda k, n, e: stats.binom.logpmf(k, n, special.expit(e)),
        [COUNT, [0, 1, 7, 500], [*ODDS, -INF, INF]],
        {1: [-1, 2.5]},
    ),
    "poisson": (stats.poisson.logpmf, [COUNT, [0, *SCALE]], {1: [-1, INF]}),
    "poisson_log": (lambda k, e: stats.poisson.logpmf(k, np.exp(e)), [COUNT, [-INF, *ODDS]], {1: [INF]}),
    "negative_binomial": (negative_binomial, [COUNT, [0, *SCALE], SHAPE], {1: [-1], 2: [0, -1]}),
    "skew_normal": (
        lambda x, m, s, a: stats.skewnorm.logpdf(x, a, m, s),
        [REAL, LOC, SCALE, ODDS],
        {2: [0, -1], 3: [INF]},
    ),
    "gumbel": (stats.gumbel_r.logpdf, [REAL, LOC, SCALE], {2: [0, -1]}),
    "pareto": (lambda x, a, s: stats.pareto.logpdf(x, a, 0, s), [REAL, SHAPE, SCALE], {1: [0, -1], 2: [0, -1]}),
    "geometric": (stats.geom.logpmf, [COUNT, CHANCE[1:]], {1: [0, -0.1, 1.1]}),
    "beta_binomial": (stats.betabinom.logpmf, [COUNT, [0, 1, 7, 500], SHAPE, SHAPE], {1: [-1, 2.5], 2: [0], 3: [INF]}),
    "zero_inflated_poisson": (inflated(stats.poisson.logpmf), [COUNT, [0, *SCALE], CHANCE], {1: [-1, INF], 2: [1.1]}),
    "zero_inflated_negative_binomial": (
        inflated(negative_binomial),
        [COUNT, [0, *SCALE], SHAPE, CHANCE],
        {1: [-1], 2: [0], 3: [-0.1]},
    ),
    "zero_inflated_binomial": (
        inflated(stats.binom.logpmf),
        [COUNT, [0, 7, 500], CHANCE, CHANCE],
        {1: [-1, 2.5], 2: [1.1], 3: [1.1]},
    ),
    "hurdle_poisson": (hurdle(stats.poisson.logpmf), [COUNT, SCALE, CHANCE], {1: [0, -1, INF], 2: [1.1]}),
    "hurdle_negative_binomial": (hurdle(negative_binomial), [COUNT, SCALE, SHAPE, CHANCE], {1: [0], 2: [0], 3: [-0.1]}),
}


def grid(values):
    return list(np.array(list(itertools.product(*values)), float).T.copy())


def table(name):
    """Columns of arguments, and the right results: valid rows, then invalid parameters, then NaNs."""
    oracle, values, invalid = CASES[name]
    columns = grid(values)
    with np.errstate(all="ignore"):
        blocks = [(columns, np.where(np.isinf(columns[0]), -INF, oracle(*columns)))]
    for position, bad, result in [
        *((position, bad, -INF) for position, bad in invalid.items()),
        *((position, [np.nan], np.nan) for position in range(len(values))),
    ]:
        columns = grid([bad if i == position else item for i, item in enumerate(values)])
        blocks.append((columns, np.full(len(columns[0]), result)))
    return np.concatenate([b[0] for b in blocks], axis=1), np.concatenate([b[1] for b in blocks])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_python_form_matches_scipy(name):
    columns, expected = table(name)
    np.testing.assert_allclose(getattr(logpdf, name)(*columns), expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("name", CASES)
def test_numba_form_matches_scipy(name):
    columns, expected = table(name)
    function = getattr(logpdf, name)
    found = numba.njit(lambda arguments: function(*arguments))(tuple(columns))
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("name", CASES)
def test_traced_form_matches_scipy(name):
    columns, expected = table(name)
    function, arguments = getattr(logpdf, name), {"columns": np.ascontiguousarray(columns)}
    compiled = Compiled(lambda columns: function(*columns), name, [arguments])
    (found,) = compiled.new_outputs()
    compiled.bind(arguments, [found])()
    assert compiled.source
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-11)


def test_keywords_and_rates():
    def function(x):
        return (
            logpdf.gamma(x, 2, rate=4.0)
            + logpdf.gamma(x, shape=3, scale=0.5)
            + logpdf.exponential(x, rate=3)
            + logpdf.exponential(x)
            + logpdf.normal(x, sigma=2, mu=1)
        )

    gammas = stats.gamma.logpdf(0.7, [2, 3, 1, 1], scale=[1 / 4, 0.5, 1 / 3, 1]).sum()
    for form in (function, numba.njit(function)):
        assert form(0.7) == pytest.approx(gammas + stats.norm.logpdf(0.7, 1, 2), rel=1e-13)
    with pytest.raises(TypeError, match="not both"):
        logpdf.gamma(1, 2, 3, rate=4)
    assert list(inspect.signature(logpdf.normal).parameters) == ["x", "mu", "sigma"]


@pytest.mark.parametrize("hold", [list, tuple, pd.Series, lambda x: np.array(x, np.uint8), pd.array])
def test_data_as_users_hold_it(hold):
    found = logpdf.binomial(hold([0, 3, 255]), 255, [[0.2], [0.9]])
    np.testing.assert_allclose(found, stats.binom.logpmf([0, 3, 255], 255, [[0.2], [0.9]]), rtol=1e-11)
    assert isinstance(logpdf.normal(1, 0, 2), float)


def test_tails():
    hazard = np.log(np.sqrt(2 / np.pi) / special.erfcx(38 / np.sqrt(2)))
    assert logpdf.truncated_normal(38, 0, 1, 38, INF) == pytest.approx(hazard, rel=1e-12)
    assert logpdf.truncated_normal(-38, 0, 1, -INF, -38) == pytest.approx(hazard, rel=1e-12)
    assert logpdf.bernoulli_logit([0, 1, 0, 1], [800, 800, -800, -800]).tolist() == [-800, 0, 0, -800]
    assert logpdf.bernoulli_logit(1, 40) == pytest.approx(-np.exp(-40), rel=1e-14, abs=0)
    assert logpdf.binomial_logit(3, 4, 800) == pytest.approx(np.log(4) - 800, rel=1e-15)
    for huge in (1e15, 1e200, INF):
        assert logpdf.negative_binomial(7, 3.5, huge) == pytest.approx(stats.poisson.logpmf(7, 3.5), rel=1e-13)
        assert logpdf.student_t(1.5, huge, 0, 1) == pytest.approx(stats.norm.logpdf(1.5), rel=1e-13)
    assert logpdf.von_mises(1e-8, 0, 1e16) == pytest.approx(stats.norm.logpdf(1e-8, 0, 1e-8), rel=1e-13)
    assert logpdf.cauchy(1e200, 0, 1) == pytest.approx(-np.log(np.pi) - 400 * np.log(10), rel=1e-14)


COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
POINTS = np.array([[0.2, 0.3, 0.5], [0.1, 0.1, 0.8]])


@pytest.fixture(params=["python", "numba"])
def form(request):
    return lambda function: function if request.param == "python" else numba.njit(lambda *a: function(*a))


def test_multivariate_normal(form):
    by_cov, by_factor = form(logpdf.multivariate_normal), form(logpdf.multivariate_normal_cholesky)
    mean, factor = np.array([1.0, 0, -1]), np.linalg.cholesky(COV)
    expected = stats.multivariate_normal.logpdf(POINTS, mean, COV)
    np.testing.assert_allclose(by_cov(POINTS, mean, COV), expected, rtol=1e-13)
    np.testing.assert_allclose(by_factor(POINTS, mean, factor), expected, rtol=1e-13)
    for bad in (-COV, np.ones((3, 3)), np.tril(COV)):
        assert (by_cov(POINTS, mean, bad) == -INF).all()
    assert (by_factor(POINTS, mean, factor * [1, 0, 1]) == -INF).all()
    assert (by_cov(POINTS * INF, mean, COV) == -INF).all()
    assert np.isnan(by_cov(POINTS, mean, COV * np.nan)).all()


def test_a_batch_of_covariances():
    found = logpdf.multivariate_normal(POINTS[0], 0, [COV, -COV, 2 * COV])
    first, last = (stats.multivariate_normal.logpdf(POINTS[0], None, cov) for cov in (COV, 2 * COV))
    np.testing.assert_allclose(found, [first, -INF, last], rtol=1e-13)


def test_dirichlet(form):
    dirichlet, alpha = form(logpdf.dirichlet), np.array([0.5, 1, 4])
    np.testing.assert_allclose(dirichlet(POINTS, alpha), stats.dirichlet.logpdf(POINTS.T, alpha), rtol=1e-13)
    assert (dirichlet(POINTS * 0.9, alpha) == -INF).all()
    assert (dirichlet(POINTS, -alpha) == -INF).all()
    assert logpdf.dirichlet([0, 0.5, 0.5], 1) == pytest.approx(np.log(2))


def test_categorical_logit(form):
    eta = np.array([800.0, 801, -INF])
    found = form(logpdf.categorical_logit)(np.array([0, 1, 2, 3, -1, 0.5, np.nan]), eta)
    np.testing.assert_allclose(found, [*special.log_softmax(eta), -INF, -INF, -INF, np.nan], rtol=1e-13)
    np.testing.assert_allclose(logpdf.categorical_logit([2, 0], POINTS), special.log_softmax(POINTS, 1)[[0, 1], [2, 0]])


def test_lkj_cholesky_is_normalised(form):
    lkj = form(logpdf.lkj_cholesky)

    def density(radius, first):
        factor = np.array([[1, 0, 0], [first, np.sqrt(1 - first**2), 0], [radius, 0, np.sqrt(1 - radius**2)]])
        return 2 * np.pi * radius * np.exp(lkj(factor, 2.5))

    assert integrate.dblquad(density, -1, 1, 0, 1, epsabs=1e-5)[0] == pytest.approx(1, abs=1e-5)
    pair = np.array([[1, 0], [0.6, 0.8]])
    assert lkj(pair, 3.0) == pytest.approx(stats.beta.logpdf(0.6, 3, 3, -1, 2), rel=1e-13)
    assert lkj(pair, 0.0) == lkj(2 * pair, 1.0) == lkj(pair[::-1].copy(), 1.0) == -INF


def test_import_leaves_scipys_slow_modules_alone():
    code = "import sys, mcmc_engine; sys.exit(bool({'scipy.special', 'scipy.stats'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
