"""Each scalar draw against its exact quantiles and moments, on both sides of every switch of algorithm."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from mcmc_engine.distributions.rng import Rng
from mcmc_kernels.random import polya_gamma
from tests.random.fit import LEVELS, assert_cdf, assert_follows, assert_mean, assert_moments

SIZE = 1_000_000
INF = np.inf

CASES = [
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("normal", (3, 0.1), stats.norm(3, 0.1)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
    ("exponential", (4,), stats.expon(scale=4)),
    *(("gamma", (a, 2), stats.gamma(a, scale=2)) for a in (0.05, 0.5, 0.999, 1, 1.7, 12, 1e4)),
    *(("inverse_gamma", (a, 3), stats.invgamma(a, scale=3)) for a in (0.3, 12)),
    *(("beta", ab, stats.beta(*ab)) for ab in [(0.05, 2), (0.5, 0.5), (1, 1), (2, 30), (1e4, 3)]),
    ("chisquare", (3,), stats.chi2(3)),
    ("f", (1.5, 30), stats.f(1.5, 30)),
    *(("standard_t", (df,), stats.t(df)) for df in (0.5, 3, 30)),
    ("standard_cauchy", (), stats.cauchy()),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("weibull", (1.5,), stats.weibull_min(1.5)),
    ("pareto", (3,), stats.lomax(3)),
    ("rayleigh", (2,), stats.rayleigh(scale=2)),
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    *(("wald", (mean, 2), stats.invgauss(mean / 2, scale=2)) for mean in (0.01, 3)),
    *(
        ("truncated_normal", (1, 2, 1 + 2 * a, 1 + 2 * b), stats.truncnorm(a, b, 1, 2))
        for a, b in [
            (-INF, INF),
            (-1, 1.4),
            (-0.1, 2.5),
            (0, INF),
            (0, 0.9),
            (1, 1.7),
            (-5.1, -5),
            (-INF, -9),
            (38, 39),
        ]
    ),
    ("integers", (-3, 40), stats.randint(-3, 40)),
    *(("poisson", (lam,), stats.poisson(lam)) for lam in (0.01, 3, 9.99, 10, 17, 400, 1e9)),
    *(
        ("binomial", np_, stats.binom(*np_))
        for np_ in [(1, 0.3), (19, 0.5), (20, 0.5), (700, 0.1), (50, 0.97), (100, 0.8), (10**9, 2e-9), (10**9, 0.4)]
    ),
    *(("negative_binomial", np_, stats.nbinom(*np_)) for np_ in [(0.3, 0.1), (40, 0.6)]),
    *(("geometric", (p,), stats.geom(p)) for p in (0.9, 1e-6)),
]


def draw(method, parameters, size=SIZE):
    return getattr(Rng.seeded(zlib.crc32(repr((method, parameters)).encode())), method)(*parameters, size=size)


@pytest.mark.parametrize(("method", "parameters", "exact"), CASES, ids=[f"{case[0]}{case[1]}" for case in CASES])
def test_quantiles_and_moments(method, parameters, exact):
    draws = draw(method, parameters)
    assert_follows(draws, exact)
    mean, variance, kurtosis = exact.stats("mvk")
    if np.isfinite(kurtosis):
        assert_moments(draws, mean, variance)


@pytest.mark.parametrize(
    ("method", "parameters", "mean", "variance"),
    [
        ("gamma", (1e18,), 1e18, 1e18),
        ("poisson", (1e15,), 1e15, 1e15),
        ("binomial", (10**15, 0.5), 5e14, 2.5e14),
        ("vonmises", (0, 1e14), 0, 1e-14),
        ("standard_t", (INF,), 0, 1),
    ],
)
def test_huge_parameters_give_the_normal_limit(method, parameters, mean, variance):
    assert_follows((draw(method, parameters) - mean) / np.sqrt(variance), stats.norm())


def test_a_rate_is_the_inverse_of_a_scale():
    assert_follows(Rng.seeded(1).gamma(3, rate=5, size=SIZE), stats.gamma(3, scale=0.2))
    assert_follows(Rng.seeded(2).exponential(rate=5, size=SIZE), stats.expon(scale=0.2))


@pytest.mark.parametrize("kappa", [0.01, 0.99, 1, 20])
def test_vonmises(kappa):
    edges = np.linspace(-1, 1, 60) * min(3.1, 4 / np.sqrt(kappa))
    assert_cdf(draw("vonmises", (0, kappa)), stats.vonmises(kappa).cdf, edges)


def test_angles_wrap():
    draws = draw("vonmises", (3 + 4 * np.pi, 2))
    assert np.abs(draws).max() <= np.pi
    assert_mean(np.column_stack([np.cos(draws - 3), np.sin(draws - 3)]), [special.i1(2) / special.i0(2), 0])


def test_tiny_shapes_stay_inside_the_support():
    draws = draw("beta", (1e-3, 1e-3))
    assert draws.min() > 0 and draws.max() < 1
    assert_cdf(draws, stats.beta(1e-3, 1e-3).cdf, [1e-300, 1e-100, 1e-10, 0.5, 1 - 1e-10])
    draws = draw("gamma", (1e-3,))
    assert draws.min() > 0
    assert_cdf(draws, stats.gamma(1e-3).cdf, [1e-300, 1e-100, 1e-10, 0.1, 1])
    assert np.isfinite(draw("inverse_gamma", (1e-3, 1e-3))).all()


def test_normal_truncated_far_into_a_tail():
    exact = np.sqrt(2 / np.pi) / special.erfcx(38 / np.sqrt(2))
    assert round(exact, 3) == 38.026
    assert_mean(draw("truncated_normal", (0, 1, 38, INF)), exact)
    assert_mean(draw("truncated_normal", (0, 1, -INF, -38)), -exact)
    assert_follows(draw("truncated_normal", (-1e12, 1, 0, INF)) * 1e12, stats.expon())


def polya_gamma_cdf(x, h, z):
    """The density is an alternating series of inverse Gaussians, integrated here term by term."""
    n, c, root = np.arange(200)[:, None], abs(z) / 2, np.sqrt(4 * x)
    a = 2 * n + h
    weight = special.gammaln(n + h) - special.gammaln(n + 1) - special.gammaln(h) + h * np.logaddexp(c, -c)
    parts = (weight + sign * a * c + special.log_ndtr(-sign * c * root - a / root) for sign in (-1, 1))
    return np.sum((-1.0) ** n * sum(map(np.exp, parts)), axis=0)


@pytest.mark.parametrize(
    ("h", "z"),
    [(1, 0), (1, 0.2499), (1, -1.7), (1, 7.999), (1, 8), (1, 300), (3, 2), (0.05, 0), (0.7, 1), (2.5, 12), (20, 1)],
)
def test_polya_gamma(h, z):
    draws = draw("polya_gamma", (h, z))
    mean = h * np.tanh(z / 2) / (2 * z) if z else h / 4
    variance = h * (np.sinh(z) - z) / (4 * z**3 * np.cosh(z / 2) ** 2) if z else h / 24
    assert_moments(draws, mean, variance)
    t = 1 / mean
    assert_mean(np.exp(-t * draws), (np.cosh(z / 2) / np.cosh(np.sqrt(z * z / 4 + t / 2))) ** h)
    if h < 10:  # Beyond that the series cancels.
        edges = np.quantile(Rng.seeded(0).polya_gamma(h, z, SIZE // 2), LEVELS)
        assert_cdf(draws, lambda x: polya_gamma_cdf(x, h, z), edges)


def test_polya_gamma_table_brackets_the_density():
    x = np.linspace(polya_gamma.EDGES[:-1] + 1e-9, polya_gamma.EDGES[1:], 50)
    untilted = np.vectorize(polya_gamma.exit_time_density)(x, 0.0)
    first_term = np.sqrt(2 / (np.pi * x**3)) * np.exp(-0.5 / x)
    np.testing.assert_allclose(untilted, first_term * np.vectorize(polya_gamma.share_of_first_term)(x, 1.0), rtol=1e-10)
    for row, (slots, bounds) in enumerate(zip(polya_gamma.SLOTS, polya_gamma.BOUNDS, strict=True)):
        tilt = 0.5 * (row * polya_gamma.TILT_STEP) ** 2
        density, (height, squeeze) = untilted * np.exp(-tilt * x), bounds[:-1].T
        assert np.all(density <= height) and np.all(density >= height * squeeze)
        areas = bounds[:, 0] * np.append(np.diff(polya_gamma.EDGES), 1 / (np.pi**2 / 8 + tilt))
        np.testing.assert_allclose(areas / areas.sum(), np.bincount(slots) / len(slots))


ARITY = {case[0]: len(case[1]) for case in CASES if case[0] != "integers"} | {"polya_gamma": 2, "vonmises": 2}
EXTREMES = st.sampled_from([0.0, 5e-324, 1e-300, 1e-17, 0.5, 1.0, 30.0, 2.0**53, 1e300, 1.7e308, INF, -INF, -1.0])


@pytest.mark.parametrize("method", ARITY)
@given(parameters=st.lists(EXTREMES | st.floats(-1e3, 1e3), min_size=4, max_size=4))
def test_any_parameters_give_numbers_or_an_error(method, parameters):
    try:
        draws = draw(method, tuple(parameters[: ARITY[method]]), 20)
    except ValueError as error:
        assert f"rng.{method} " in str(error)
    else:
        assert not np.isnan(draws).any()


@pytest.mark.parametrize(("method", "parameters"), {case[0]: case[1] for case in CASES if case[0] in ARITY}.items())
def test_nan_is_refused(method, parameters):
    for position in range(len(parameters)):
        with pytest.raises(ValueError, match=method):
            draw(method, (*parameters[:position], np.nan, *parameters[position + 1 :]), None)


def test_shapes_and_types_are_numpys():
    rng, oracle = Rng.seeded(1), np.random.default_rng(1)
    column, strided = np.ones((2, 1)), np.arange(1, 7)[::2]
    for arguments in [(0, 1), (np.array(0.0), 1), (column, strided), ([0], 1), (0, strided, (4, 3)), (0, 1, 0)]:
        found, wanted = rng.normal(*arguments), oracle.normal(*arguments)
        assert (type(found), np.shape(found)) == (type(wanted), np.shape(wanted))
    assert rng.poisson([1.0]).dtype == np.int64
    for arguments in [(strided, 1, 2), (column, 1, 2), (strided, [1, 2]), (0, 1, -1)]:
        with pytest.raises(ValueError):
            rng.normal(*arguments)
    with pytest.raises(ValueError, match="not both"):
        rng.gamma(1, 2, rate=3)
