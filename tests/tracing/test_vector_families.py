"""The families whose variates or parameters are vectors or matrices, on every route."""

import mpmath as mp
import numba
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

from mcmc_engine import logpdf
from mcmc_engine.compiler.passes.factors import find_factors
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.rng import Rng
from tests.logpdf.test_families import COV, MEAN, SHARES
from tests.random.fit import assert_follows, assert_mean

INF = np.inf
POINTS = np.array([[0.2, 0.3, -0.5], [4.0, -1.0, -3.0]])
CUTS, K, ETA = np.array([-1.0, 0.5, 2.0]), np.arange(4.0), np.array([0.3, -2.0, 4.0, 1.0])
MATRIX = COV @ COV + np.eye(3)
LOPSIDED = COV + np.triu(COV, 1)


def ordered(cdf):
    def oracle(k, eta, cutpoints):
        edges = np.concatenate([[-INF], cutpoints, [INF]])
        return np.log(cdf(edges[k.astype(int) + 1] - eta) - cdf(edges[k.astype(int)] - eta))

    return oracle


# name: the oracle, the arguments, and values by position that give -inf
CASES = {
    "categorical": (
        lambda k, p: np.log(p[k.astype(int)]),
        (K[[2, 0, 1, 1]], SHARES),
        {0: [K + 3, K - 4, K + 0.5, K + INF], 1: [0.9 * SHARES, np.array([1.5, -0.7, 0.2])]},
    ),
    "ordered_logistic": (
        ordered(special.expit),
        (K, ETA, CUTS),
        {0: [K + 4, K - 4, K + 0.5], 1: [np.array([INF, INF, -INF, -INF])], 2: [-CUTS, CUTS + np.array([0, 0, INF])]},
    ),
    "ordered_probit": (
        ordered(special.ndtr),
        (K, ETA, CUTS),
        {0: [K + 4, K - 4, K + 0.5], 1: [np.array([INF, INF, -INF, -INF])], 2: [-CUTS, CUTS + np.array([0, 0, INF])]},
    ),
    "normal_mixture": (
        lambda x, w, m, s: special.logsumexp(stats.norm.logpdf(x[:, None], m, s), axis=1, b=w),
        (ETA, SHARES, MEAN, 1 + SHARES),
        {0: [ETA * INF], 1: [0.9 * SHARES, np.array([1.5, -0.7, 0.2])], 2: [CUTS * INF], 3: [CUTS]},
    ),
    "multinomial": (
        stats.multinomial.logpmf,
        (np.array([[1.0, 0, 5], [2, 2, 2]]), 6.0, SHARES),
        {0: [np.array([[-1.0, 2, 5], [1.5, 2.5, 2]])], 1: [7.0, -6.0], 2: [0.9 * SHARES, np.array([1.5, -0.7, 0.2])]},
    ),
    "zero_sum_normal": (
        lambda x, s: stats.norm.logpdf(x @ linalg.null_space(np.ones((1, 3))), 0, s).sum(axis=-1),
        (POINTS, 2.0),
        {0: [POINTS + 0.01, POINTS * INF], 1: [0.0, -1.0, INF]},
    ),
    "multivariate_t": (
        lambda x, nu, mu, scale: stats.multivariate_t.logpdf(x, mu, scale, nu),
        (POINTS, 3.5, MEAN, COV),
        {0: [POINTS * INF], 1: [0.0, -1.0], 3: [-COV, LOPSIDED, np.ones((3, 3))]},
    ),
    "wishart": (
        stats.wishart.logpdf,
        (MATRIX, 2.5, COV),
        {0: [-COV, LOPSIDED, np.ones((3, 3))], 1: [2.0, -1.0, INF], 2: [-COV, LOPSIDED]},
    ),
    "inverse_wishart": (
        stats.invwishart.logpdf,
        (MATRIX, 2.5, COV),
        {0: [-COV, LOPSIDED, np.ones((3, 3))], 1: [2.0, -1.0, INF], 2: [-COV, LOPSIDED]},
    ),
}


def with_last_nan(value):
    value = np.array(value)
    value.flat[-1] = np.nan
    return value[()]


def traced(subject, function, arguments):
    item = subject(lambda a, b, c, d: function(*(a, b, c, d)[: len(arguments)]), by_name(arguments), spread=0)
    assert item.traced, item.compiled.obstacles
    return lambda *given: item.value(**by_name(given))


def by_name(arguments):
    return dict(zip("abcd", [*arguments, 0.0, 0.0], strict=False))


FORMS = {
    "python": lambda subject, function, arguments: function,
    "traced": traced,
    "numba": lambda subject, function, arguments: numba.njit(lambda *given: function(*given)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CASES)
def test_values_and_conventions(subject, name, form):
    oracle, arguments, impossible = CASES[name]
    function = FORMS[form](subject, getattr(logpdf, name), arguments)

    def changed(position, value):
        return np.ravel(function(*arguments[:position], value, *arguments[position + 1 :]))

    np.testing.assert_allclose(function(*arguments), oracle(*arguments), rtol=1e-11)
    for position, values in impossible.items():
        for value in values:
            assert (changed(position, value) == -INF).all(), (position, value)
    for position, value in enumerate(arguments):
        assert np.isnan(changed(position, with_last_nan(value))[-1]), position


@pytest.mark.parametrize("name", CASES)
def test_parameters_broadcast_and_may_be_lists(name):
    function, (x, *parameters) = getattr(logpdf, name), CASES[name][1]
    alone = function(x, *parameters)
    for position, value in enumerate(parameters):
        stack = np.array([value, value]) if value is ETA else np.array([[value], [value]])
        found = function(x.tolist(), *parameters[:position], stack.tolist(), *parameters[position + 1 :])
        np.testing.assert_allclose(found.reshape(2, -1), [np.ravel(alone)] * 2, rtol=1e-13)


def test_columns_of_integers():
    found = logpdf.ordered_logistic(pd.Series([0, 1, 2, 3], dtype="uint8"), pd.Series(ETA), tuple(CUTS))
    np.testing.assert_array_equal(found, logpdf.ordered_logistic(K, ETA, CUTS))
    with pytest.raises(ValueError, match="a vector of at least one element"):
        logpdf.ordered_logistic(0, 0.0, 1.0)
    with pytest.raises(ValueError, match="a probability for each count"):
        logpdf.multinomial([1, 2], 3, SHARES)


def test_gradients(subject):
    def function(v, s, root, k):
        p, cuts, cov = special.softmax(v), np.cumsum(np.exp(v)) - 2, root @ root.T
        rows = special.softmax(v * ETA[:, None], axis=1)
        total = logpdf.categorical(k % 3, p).sum() + logpdf.categorical(k % 3, rows).sum()
        total += logpdf.ordered_logistic(k, s * ETA, cuts).sum() + logpdf.ordered_probit(k, s * ETA, cuts).sum()
        total += logpdf.ordered_logistic(k, s, cuts + ETA[:, None]).sum() + logpdf.multinomial([1, 0, 5], 6, p)
        total += logpdf.normal_mixture(s * ETA, p, v, s * p).sum() + logpdf.zero_sum_normal(v - v.mean(), s)
        total += logpdf.normal_mixture(s, [0.0, 0.3, 0.7], v, s) + logpdf.multivariate_t(s * POINTS, s, v, cov).sum()
        return total + logpdf.wishart(cov, 2 + s, s * COV) + logpdf.inverse_wishart(s * COV, 2 + s, cov)

    subject(function, {"v": 0.3 * MEAN, "s": 1.5, "root": MATRIX}, {"k": np.arange(4)}).check()


def test_scipys_names_are_traced(subject):
    frozen = stats.multivariate_t(MEAN, COV, 3), stats.invwishart(5, COV), stats.multinomial(6, SHARES)

    def function(v, s):
        cov = np.diag(np.exp(v)) + 0.1 * np.tri(3)
        total = (
            stats.multivariate_t.logpdf(POINTS, v, cov, df=s).sum() + frozen[0].logpdf(v) + frozen[1].logpdf(s * COV)
        )
        total += stats.wishart.logpdf(s * COV, 3 + s, cov) + stats.invwishart(3 + s, cov).pdf(0.2 * COV)
        return total + stats.multinomial.logpmf([1, 0, 5], 6, special.softmax(v)) + s * frozen[2].pmf([2, 2, 2])

    subject(function, {"v": 0.3 * MEAN, "s": 1.5}).check()


@pytest.mark.parametrize("name", CASES)
def test_a_call_is_a_factor(subject, name):
    function, (variate, first, *rest) = getattr(logpdf, name), CASES[name][1]
    item = subject(lambda y, first: np.sum(function(y, first, *rest)), {"first": first}, {"y": variate}, spread=0)
    (factor,) = find_factors(item.compiled._trace.with_densities[0])
    assert (factor.density, factor.variable, factor.elements.size) == (FAMILIES[name], "y", variate.size)
    assert list(factor.parameters) == FAMILIES[name].parameter_names


def log_wishart(x, df, scale):
    size = len(x)
    constant = df * size / 2 * mp.log(2) + size * (size - 1) * mp.log(mp.pi) / 4
    constant += sum(mp.loggamma((df - i) / 2) for i in range(size))
    trace = sum((scale**-1 * x)[i, i] for i in range(size))
    return ((df - size - 1) * mp.log(mp.det(x)) - trace - df * mp.log(mp.det(scale))) / 2 - constant


def test_far_tails_and_huge_parameters():
    def assert_exact(found, exact):
        assert found == pytest.approx(float(exact), rel=1e-9, abs=1e-12)

    with mp.workdps(400):
        for eta in (-1e5, -40, -3, 0, 9, 750):
            for width in (1e-13, 1e-3, 0.1, 30):
                cuts = np.array([0.5, 0.5 + width])
                low, high = (mp.mpf(cut) - eta for cut in cuts)
                for function, cdf in [(logpdf.ordered_logistic, mp.sigmoid), (logpdf.ordered_probit, mp.ncdf)]:
                    middle = cdf(-low) - cdf(-high) if low > 0 else cdf(high) - cdf(low)
                    for k, mass in enumerate([cdf(low), middle, cdf(-high)]):
                        assert_exact(function(k, eta, cuts), mp.log(mass))
        for x in (-1e100, 60.0):
            terms = (w * mp.npdf(x, m, 0.5) for w, m in zip(SHARES, MEAN, strict=True))
            assert_exact(logpdf.normal_mixture(x, SHARES, MEAN, 0.5), mp.log(mp.fsum(terms)))
        for n in (2.0**16, 2.0**20, 2.0**50):
            p = np.array([0.125, 0.5, 0.375])
            for k in (n * p + np.array([1, -2, 1]) * np.sqrt(n), [n - 1, 0, 1]):
                terms = (a * mp.log(b) - mp.loggamma(a + 1) for a, b in zip(k, p, strict=True))
                assert_exact(logpdf.multinomial(k, n, p), mp.loggamma(n + 1) + mp.fsum(terms))
        for df in map(mp.mpf, (2 + 1e-9, 50, 1e6, 1e12)):
            x, scale = float(df) * COV + np.sqrt(float(df)) * MATRIX, mp.matrix(COV)
            assert_exact(logpdf.wishart(x, float(df), COV), log_wishart(mp.matrix(x), df, scale))
            inverse = log_wishart(scale**-1, df, mp.matrix(x) ** -1) - 4 * mp.log(mp.det(scale))
            assert_exact(logpdf.inverse_wishart(COV, float(df), x), inverse)
    for nu in (1e15, INF):
        assert_exact(logpdf.multivariate_t(CUTS, nu, MEAN, COV), stats.multivariate_normal.logpdf(CUTS, MEAN, COV))
    assert_exact(logpdf.multivariate_t([1e140], 1e-100, 0, [[4]]), logpdf.student_t(1e140, 1e-100, 0, 2))


def test_draws_against_exact_margins():
    rng, size = Rng.seeded(1), 10**5
    direction = np.array([1.0, -2.0, 0.5])
    spread = direction @ COV @ direction
    t = rng.multivariate_t(2.5, MEAN, COV, size) @ direction
    assert_follows(t, stats.t(2.5, MEAN @ direction, np.sqrt(spread)))
    inverse = rng.inverse_wishart(9, COV, size)
    assert_follows(inverse @ direction @ direction, stats.invgamma(3.5, scale=spread / 2))
    assert_mean(np.linalg.inv(inverse), 9 * np.linalg.inv(COV))
    effects = rng.zero_sum_normal(2, 3, size)
    assert np.abs(effects.sum(axis=1)).max() < 1e-14
    assert_mean(effects[:, :, None] * effects[:, None, :], 4 * (np.eye(3) - 1 / 3))
