"""Densities and special functions at huge and tiny arguments, against mpmath."""

import mpmath as mp
import numba
import numpy as np
import pytest
from mpmath import log, loggamma
from scipy import special, stats

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.node import ordered
from mcmc_engine.compiler.passes.gradient import gradient
from mcmc_engine.distributions import logpdf

INF = np.inf
DIGITS = 700
SIZES = [1e-250, 1e-15, 0.5, 30.0, 9e4, 3e5, 1e9, 4e15, 1e40, 1e250]
COUNTS = [0.0, 3.0, 9e4, 3e5, 1e9, 4e15, 1e40, 1e250]
SCALES = [2.0**-800, 1.0, 2.0**800]
CHANCES = [1e-250, 1e-9, 0.3, 1 - 2.0**-40]


def around(mean):
    """Far below, at, just beyond and far beyond the mode of a distribution whose variance is its mean."""
    return [x for x in (1e-3 * mean, 0.91 * mean, mean, mean + 2 * np.sqrt(mean), 1.2 * mean, 7.0) if x > 0]


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def poisson(k, rate):
    return k * log(rate) - rate - loggamma(k + 1)


def binomial(k, n, log_p, log_q):
    return k * log_p + (n - k) * log_q - log_beta(k + 1, n - k + 1) - log(n + 1)


def gamma(x, shape, scale):
    return (shape - 1) * log(x) - x / scale - shape * log(scale) - loggamma(shape)


def normal(x, mu, sigma):
    return -(((x - mu) / sigma) ** 2) / 2 - log(sigma * mp.sqrt(2 * mp.pi))


def truncated_normal(x, mu, sigma, low, high):
    a, b = (low - mu) / sigma, (high - mu) / sigma
    return normal(x, mu, sigma) - log(mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a))


def student_t(x, nu, mu, sigma):
    return -(nu + 1) / 2 * mp.log1p(((x - mu) / sigma) ** 2 / nu) - log(sigma * mp.sqrt(nu)) - log_beta(nu / 2, 0.5)


def negative_binomial(k, mu, phi):
    return k * log(mu / (mu + phi)) - phi * mp.log1p(mu / phi) - log_beta(k + 1, phi) - log(k + phi)


def beta_binomial(k, n, a, b):
    return log_beta(k + a, n - k + b) - log_beta(a, b) + binomial(k, n, 0, 0)


def inflated(k, log_mass, extra):
    return log(extra * (k == 0) + (1 - extra) * mp.exp(log_mass))


def hurdle(k, family, zero):
    return log(zero) if k == 0 else mp.log1p(-zero) + family(k) - log(-mp.expm1(family(0)))


def trials():
    for n in COUNTS[1:]:
        for p in (2.0**-60, 0.25, 1 - 2.0**-30):
            yield from ((np.floor(k), n, p) for k in [0, n, *around(n * p)[::2]] if k <= n and n < 1e20)
        yield n / 2 // 1, n, 0.5


LOCATED = [(z * s, 0.5 * s, s) for z in (0.25, -3, 1e20) for s in SCALES]
SHAPED = [(x * s, a, s) for a in SIZES for x in around(a) for s in SCALES if 1e-300 < float(x) * s < 1e300]
INTERVALS = [
    *((a + u * w, 0, 1, a, a + w) for a in (0, -1e-12, 3, -25, 1e3) for w in (1e-11, 0.003, 0.1) for u in (0, 0.5)),
    *((1 / a, -a, 1, 0, high) for a in (19.0, 1e4, 1e9, 1e100) for high in (3 / a, INF)),
    *((-1 / a, a, 1, -INF, 0) for a in (19.0, 1e9)),
    *((0.3 * s, 0, 1, -s, s) for s in SCALES[:2]),
    (0.5, 3, 1e200, 0, 1),
]

# name: the exact density, rows of arguments, and the first argument that is continuous
FAMILIES = {
    "normal": (normal, LOCATED, 0),
    "laplace": (lambda x, m, s: -abs(x - m) / s - log(2 * s), LOCATED, 0),
    "logistic": (lambda x, m, s: -2 * log(2 * mp.cosh((x - m) / s / 2)) - log(s), LOCATED, 0),
    "cauchy": (lambda x, m, s: student_t(x, 1, m, s), [*LOCATED, (1e200, 0, 1e-200)], 0),
    "student_t": (student_t, [(x, nu, m, s) for nu in SIZES for x, m, s in LOCATED[::2]], 0),
    "lognormal": (lambda x, m, s: normal(log(x), m, s) - log(x), [(x, 0, s) for x in SCALES for s in (1e-9, 1e99)], 0),
    "exponential": (lambda x, s: gamma(x, 1, s), [(x * s, s) for x in (1e-20, 3) for s in SCALES], 0),
    "truncated_normal": (truncated_normal, INTERVALS, 0),
    "gamma": (gamma, SHAPED, 0),
    "inverse_gamma": (
        lambda x, a, s: gamma(1 / x, a, 1 / s) - 2 * log(x),
        [(s, a, x) for x, a, s in SHAPED],
        0,
    ),
    "weibull": (
        lambda x, k, s: log(k / s) + (k - 1) * log(x / s) - (x / s) ** k,
        [(s * u, k, s) for k in SIZES for u in (0.5, 1, 1 + min(1 / k, 5)) for s in (3e-200, 7.0)],
        0,
    ),
    "beta": (
        lambda x, a, b: (a - 1) * log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
        [(x, a, a) for a in SIZES for x in (1e-200, 0.5, 0.5 + 1e-6)]
        + [(x, a, b) for a in SIZES[1:6] for b in SIZES[6:] for x in (a / (a + b), 0.25)],
        0,
    ),
    "von_mises": (
        lambda x, m, k: k * mp.cos(x - m) - log(2 * mp.pi * mp.besseli(0, k)),
        [(x, 0, k) for k in SIZES for x in (3, min(k**-0.5, 1))],
        0,
    ),
    "poisson": (poisson, [(k, rate) for k in COUNTS for rate in around(k)], 1),
    "poisson_log": (lambda k, e: poisson(k, mp.exp(e)), [(k, np.log(r)) for k in COUNTS[:5] for r in around(k)], 1),
    "binomial": (lambda k, n, p: binomial(k, n, log(p), mp.log1p(-p)), list(trials()), 2),
    "binomial_logit": (
        lambda k, n, e: binomial(k, n, -mp.log1p(mp.exp(-e)), -mp.log1p(mp.exp(e))),
        [(k, n, special.logit(p)) for k, n, p in trials()] + [(1, 1e15, -800), (5, 1e15, 800)],
        2,
    ),
    "negative_binomial": (
        negative_binomial,
        [(k, m, f) for k in COUNTS for m in around(k)[1::2] for f in SIZES[::3]] + [(2, 1e200, 1e-200)],
        1,
    ),
    "skew_normal": (
        lambda x, m, s, a: normal(x, m, s) + log(2 * mp.ncdf(a * (x - m) / s)),
        [(x, m, s, a) for x, m, s in LOCATED[:6] for a in (-1e9, 1e-9, 40)],
        0,
    ),
    "gumbel": (
        lambda x, m, s: -(x - m) / s - mp.exp((m - x) / s) - log(s),
        [*LOCATED[:6], (-700, 0, 1), (900, 0, 1)],
        0,
    ),
    "pareto": (
        lambda x, a, s: log(a / x) - a * log(x / s),
        [(s * u, a, s) for a in SIZES for u in (1 + min(1 / a, 5), 1e90) for s in (3e-200, 7.0)],
        0,
    ),
    "geometric": (lambda k, p: (k - 1) * mp.log1p(-p) + log(p), [(k + 1, p) for k in COUNTS for p in CHANCES], 1),
    "beta_binomial": (
        beta_binomial,
        [(k, n, a, 3 * a) for n in COUNTS[1::2] for k in (0, n // 4 + np.sqrt(n) // 1, n) for a in SIZES[::3]]
        + [(k, 1e9, a, b) for k in (0, 2, 1e9) for a, b in [(1e-15, 1e9), (3e5, 4e15), (1e40, 0.5)]],
        2,
    ),
    "zero_inflated_poisson": (
        lambda k, rate, extra: inflated(k, poisson(k, rate), extra),
        [(k, rate, extra) for k in (0, 1e9) for rate in (1e-250, 0.5, 500, 1e9) for extra in CHANCES],
        1,
    ),
    "hurdle_negative_binomial": (
        lambda k, m, f, zero: hurdle(k, lambda j: negative_binomial(j, m, f), zero),
        [(k, m, f, 0.25) for k in (0, 1, 3e5) for m in (1e-100, 0.5, 3e5) for f in (1e-15, 2, 1e40, 1e250)],
        1,
    ),
}


def exact(function, row):
    with mp.workdps(DIGITS):
        return float(function(*map(mp.mpf, row)))


def assert_slope(found, function, row, position):
    """As for the log of the argument, and but for what the rounding of any argument would do."""
    size = abs(row[position]) or 1.0
    if size == INF:
        return
    with mp.workdps(DIGITS):

        def slope(at):
            step = mp.mpf(size) * mp.mpf(10) ** -320
            moved = [*at[:position], at[position] + step, *at[position + 1 :]]
            return (function(*moved) - function(*at)) / step

        point = list(map(mp.mpf, row))
        right = slope(point)
        error = abs(mp.mpf(found) - right) if np.isfinite(found) else mp.inf
        allowed = 1e-9 * abs(right) + (1e-9 + 1e-14 * abs(function(*point))) / mp.mpf(size)
        if not error <= allowed and abs(right) < 1e300:
            for k in range(len(row)):
                allowed += abs(slope([*point[:k], point[k] * (1 + mp.mpf(2) ** -50), *point[k + 1 :]]) - right)
            assert error <= allowed, (row, position, found, float(right))


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    formula, rows, first = FAMILIES[request.param]
    rows = np.array(rows, float)
    expected = np.array([exact(formula, row) for row in rows])
    kept = np.isfinite(expected)
    return getattr(logpdf, request.param), formula, rows[kept], expected[kept], first


def assert_close(found, expected, rows):
    wrong = ~np.isclose(found, expected, rtol=1e-9, atol=1e-12)
    assert not wrong.any(), list(zip(rows[wrong].tolist(), np.array(found)[wrong], expected[wrong], strict=True))[:6]


def test_in_python(family):
    function, _, rows, expected, _ = family
    assert_close([function(*row) for row in rows], expected, rows)
    assert_close(function(*rows.T), expected, rows)


def test_in_numba(family):
    function, _, rows, expected, _ = family
    compiled = numba.njit(lambda row: function(*row))
    assert_close([compiled(tuple(row)) for row in rows], expected, rows)


def test_traced_with_its_gradient(family, subject):
    function, formula, rows, expected, first = family
    start = rows[np.argmin(np.abs(np.log(np.abs(rows) + 1e-3)).sum(axis=1))]
    item = subject(lambda row: function(*row), {"row": start}, spread=0)
    results = [item.gradient(row=row) for row in rows]
    assert_close([value for value, _ in results], expected, rows)
    for row, (_, slopes) in zip(rows[::3], results[::3], strict=True):
        for position in range(first, len(row)):
            assert_slope(slopes[position], formula, row, position)


TIGHT = 1 + 1e-8 * np.linspace(-1, 1, 40)
WIDE = np.linspace(0.5, 1.5, 40)
FOLDED = {
    "Poisson": (logpdf.poisson, poisson, np.rint(4e15 * TIGHT), [4e15]),
    "binomial": (
        lambda k, p: logpdf.binomial(k, 8e15, p),
        lambda k, p: binomial(k, mp.mpf(8e15), log(p), log(1 - p)),
        np.rint(4e15 * TIGHT),
        [0.5],
    ),
    "gamma that fits": (logpdf.gamma, gamma, 1e15 * TIGHT, [1e15, 1]),
    "gamma that cannot": (logpdf.gamma, gamma, 1e15 * WIDE, [1e15, 1]),
    "beta of rare events": (logpdf.beta, FAMILIES["beta"][0], 1e-15 * WIDE, [9, 9e15]),
    "beta that fits": (logpdf.beta, FAMILIES["beta"][0], 0.5 * TIGHT, [1e15, 1e15]),
    "Weibull": (logpdf.weibull, FAMILIES["weibull"][0], 1e100 * TIGHT, [1e8, 1e100]),
    "tiny normal": (logpdf.normal, normal, 1e-200 * WIDE, [2e-200, 1e-200]),
    "huge normal": (logpdf.normal, normal, 1e200 * WIDE, [2e200, 1e200]),
    "far truncation": (
        lambda x, mu, sigma: logpdf.truncated_normal(x, mu, sigma, 0, INF),
        lambda x, mu, sigma: truncated_normal(x, mu, sigma, 0, mp.inf),
        WIDE,
        [-2e16, 1e8],
    ),
}


@pytest.mark.parametrize("name", FOLDED)
def test_sums_over_data(subject, name):
    function, formula, y, point = FOLDED[name]

    def total(*parameters):
        return mp.fsum(formula(mp.mpf(item), *parameters) for item in y)

    item = subject(lambda p, y: function(y, *p), {"p": np.array(point, float)}, {"y": y}, spread=0, total=True)
    if name in ("gamma that cannot", "beta of rare events", "tiny normal", "huge normal", "far truncation"):
        assert max(node.size for node in ordered(item.compiled._trace.results)) < len(y), "not folded"
    value, slopes = item.gradient()
    assert value == pytest.approx(exact(total, point), rel=1e-9)
    for position, slope in enumerate(slopes):
        assert_slope(slope, total, point, position)


@pytest.mark.parametrize("form", ["python", "numba", "traced"])
def test_dirichlet_and_lkj(subject, form):
    def dirichlet(*row):
        x, alpha = row[:3], row[3:]
        return loggamma(sum(alpha)) + sum((a - 1) * log(u) - loggamma(a) for u, a in zip(x, alpha, strict=True))

    def both(p):
        return logpdf.dirichlet(p[:3], p[3:]) if p[0] else logpdf.lkj_cholesky(np.eye(2), p[1])

    item = subject(both, {"p": np.array([0.25, 0.25, 0.5, 1, 2, 3])}, spread=0)
    run = {"python": both, "numba": numba.njit(both), "traced": lambda p: item.value(p=p)}[form]
    for size in SIZES:
        for row in ([0.25, 0.25, 0.5, size, size, 2 * size], [0.125, 0.375, 0.5, size, 2, 1e-9]):
            assert run(np.array(row)) == pytest.approx(exact(dirichlet, row), rel=1e-9)
        right = exact(lambda eta: -log_beta(eta, 0.5), [size])
        assert run(np.array([0, size, 0, 1, 1, 1])) == pytest.approx(right, rel=1e-12)


PAIRS = [(a, b) for a in [*SIZES, 1e18] for b in (1e-9, 2.0, 3e5, 1e15)]
SPECIAL = {
    "betaln": (log_beta, PAIRS),
    "beta": (mp.beta, [(1e15, 2), (1e-200, 3), (300, 200), (-0.5, 200.25), (-1.5, -2.25), (1e18, 0.5)]),
    "gammaln": (loggamma, [[x] for x in SIZES]),
    "gamma": (mp.gamma, [[1e-100], [170.5], [-160.5]]),
    "digamma": (mp.digamma, [[x] for x in SIZES[1:]]),
    "logit": (lambda p: log(p / (1 - p)), [[1e-300], [0.5 + 1e-13], [0.5 - 1e-13], [0.7], [1 - 1e-15]]),
    "ndtr": (mp.ncdf, [[-37], [1e-20], [8]]),
    "log_ndtr": (lambda x: log(mp.ncdf(x)), [[-1e100], [-1e5], [-20.5], [-19.5], [8], [30]]),
    "xlogy": (lambda x, y: x * log(y), [(1e-300, 1e-300), (1e300, 1e300)]),
    "i0": (lambda x: mp.besseli(0, x), [[1e-20], [-700]]),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [[x] for x in (-1e15, 9e3, *SIZES[1:-1])]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [[x] for x in (-1e15, 9e3, *SIZES[:-1])]),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions(subject, name):
    (formula, rows), function = SPECIAL[name], getattr(special, name)
    item = subject(lambda row: function(*row), {"row": np.full(len(rows[0]), 0.3)})
    trace = item.compiled._trace
    graph = [trace.results[0], *gradient(trace.results[0], [trace.inputs["row"]])]
    for row in rows:
        with mp.workdps(DIGITS):
            point = list(map(mp.mpf, row))
            steps = [abs(x) * mp.mpf(10) ** -320 for x in point]
            moved = [[*point[:k], point[k] + step, *point[k + 1 :]] for k, step in enumerate(steps)]
            right = [float((formula(*at) - formula(*point)) / step) for at, step in zip(moved, steps, strict=True)]
        for value, slopes in (item.gradient(row=row), evaluate(graph, {"row": np.array(row, float)})):
            assert value == pytest.approx(exact(formula, row), rel=1e-10, abs=0), row
            np.testing.assert_allclose(slopes, right, rtol=1e-9, err_msg=str(row))


def test_scipys_families_are_traced_to_the_accurate_forms():
    def function(p):
        return np.array([stats.poisson.logpmf(4e15, p[0]), stats.gamma.logpdf(p[0], p[0]), stats.beta.logpdf(0.5, *p)])

    compiled = Compiled(function, "f", [{"p": np.array([2.0, 3.0])}])
    (found,) = compiled.new_outputs()
    compiled.bind({"p": np.array([4e15, 4e15])}, [found])()
    beta = exact(FAMILIES["beta"][0], [0.5, 4e15, 4e15])
    np.testing.assert_allclose(found, [exact(poisson, [4e15, 4e15]), exact(gamma, [4e15, 4e15, 1]), beta], rtol=1e-13)


def test_a_failure_of_tiny_chance():
    assert logpdf.bernoulli(0, 1e-30) == -1e-30


def test_a_list_of_masked_arrays_keeps_its_masks():
    rows = [np.ma.array([1.0, 2.0], mask=[False, True]), np.ma.array([3, 4])]
    np.testing.assert_array_equal(logpdf.normal(rows, 0, 1), logpdf.normal([[1, np.nan], [3, 4]], 0, 1))
    assert np.isnan(logpdf.normal([1.0, np.ma.masked], 0, 1)).tolist() == [False, True]


BY_ROW = {
    "gamma regression": lambda size, v, y: logpdf.gamma(y, size, rate=size / np.exp(v)),
    "inverse gamma effects": lambda size, v: logpdf.inverse_gamma(np.exp(v), size, size * WIDE),
    "beta regression": lambda size, v, y: logpdf.beta(y / 2, size * np.exp(v), size * (2 - np.exp(v))),
    "Weibull regression": lambda size, v, y: logpdf.weibull(y, np.sqrt(size), np.exp(v)),
    "Dirichlet effects": lambda size, v: logpdf.dirichlet(special.softmax(v), size * WIDE),
}


@pytest.mark.parametrize("name", BY_ROW)
def test_a_shape_that_is_a_parameter_may_be_ordinary_or_huge(subject, name):
    item = subject(BY_ROW[name], {"size": 3.0, "v": np.log(WIDE)}, {"y": WIDE}, spread=0.01, total=True)
    item.check()
    trace = item.compiled._trace
    always_computed = {node.primitive.name for node in ordered(trace.results)}
    assert "when" in always_computed and "log1pmx" not in always_computed
    by_rows = gradient(trace.unfolded[0], [trace.inputs[name] for name in item.names])
    for size in (3e4, 1e14):
        point = {"size": size, "v": np.log(WIDE * (1 + np.sin(np.arange(40)) / np.sqrt(size)))}
        value, by_size, by_v = item.gradient(**point)
        assert value == pytest.approx(np.sum(item.python(**point)), rel=1e-8)
        expected = evaluate(by_rows, point)
        assert by_size == pytest.approx(expected[0], rel=1e-6, abs=1e-6 / size)
        np.testing.assert_allclose(by_v, expected[1], atol=1e-6 * np.sqrt(size))
