"""`logpdf.truncated`: its normaliser for far and narrow intervals, its gradients and its draws."""

import itertools

import mpmath as mp
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import mcmc_engine as mc
from mcmc_engine import logcdf, logpdf
from mcmc_engine.distributions.bisection import least_float
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.distributions.truncation import TRUNCATED
from tests.logpdf.derived import ORDERED, only_factor, points_of
from tests.logpdf.test_families import EXAMPLES
from tests.random.fit import assert_cdf, assert_counts, assert_follows, assert_mean
from tests.tracing import test_tails as exact
from tests.tracing.conftest import Subject

INF, NAN = np.inf, np.nan

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def draws_of(family, shape, /, **parameters):
    return TRUNCATED.of(family).draw_variate(Rng.seeded(1), shape, parameters)


@pytest.mark.parametrize("name", ORDERED)
def test_every_family_is_normalised_and_its_draws_follow_it(name):
    family, (lower, _, upper) = getattr(logpdf, name), points_of(name)
    parameters = EXAMPLES[name] | {"lower": lower, "upper": upper}
    draws = draws_of(family, (20_000,), **parameters)
    assert TRUNCATED.of(family).support.bounds(parameters) == (lower, upper)
    assert np.all(logpdf.truncated(family, [lower - 1, upper + 1], **parameters) == -INF)
    if FAMILIES[name].support.kind == "integer":
        probabilities = np.exp(logpdf.truncated(family, np.arange(lower, upper + 1), **parameters))
        assert probabilities.sum() == pytest.approx(1, rel=1e-13)
        assert_counts(np.bincount(draws - int(lower)), probabilities)
    else:
        x = np.linspace(lower, upper, 2001)
        cdf = integrate.cumulative_simpson(np.exp(logpdf.truncated(family, x, **parameters)), x=x, initial=0)
        assert cdf[-1] == pytest.approx(1, rel=1e-6)
        assert_cdf(draws, lambda edges: np.interp(edges, x, cdf), x[100:-1:100])


def laplace(x):
    return exact.symmetric(x, lambda t: mp.exp(-t) / 2)


# The exact tails, the parameters, where intervals lie, and the error allowed in the log of the mass.
INTERVALS = {
    "normal": (lambda x: (mp.ncdf(x), mp.ncdf(-x)), {"mu": 0, "sigma": 1}, [-300, -1, 0, 40], 1e-11),
    "gamma": (lambda x: exact.gamma(x, mp.mpf(2.5)), {"shape": 2.5}, [1e-30, 2, 3000], 1e-11),
    "beta": (lambda x: exact.beta(x, mp.mpf(300), mp.mpf(500)), {"a": 300, "b": 500}, [1e-5, 0.37], 1e-11),
    "student_t": (lambda x: exact.student(x, mp.mpf(3)), {"nu": 3, "mu": 0, "sigma": 1}, [-1e9, 0, 50], 1e-11),
    "laplace": (laplace, {"loc": 0, "scale": 1}, [0, 800], 1e-8),  # Its kink lies inside the interval.
}


@pytest.mark.parametrize("name", INTERVALS)
def test_the_normaliser_of_far_and_narrow_intervals(name):
    (tails, parameters, places, tolerance), family = INTERVALS[name], getattr(logpdf, name)
    for x, width in itertools.product(places, 10.0 ** np.arange(-14, 0)):
        lower, upper = x - width * (abs(x) or 1) / 3, x + width * (abs(x) or 1)
        with mp.workdps(50):
            before, after = tails(mp.mpf(lower)), tails(mp.mpf(upper))
            expected = float(mp.log(before[1] - after[1] if before[1] < after[0] else after[0] - before[0]))
        found = family(x, **parameters) - logpdf.truncated(family, x, **parameters, lower=lower, upper=upper)
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance), (x, width)


@given(st.floats(-30, 30), st.floats(-12, 2), st.floats(0, 1), st.sampled_from(["both", "lower", "upper"]))
def test_it_agrees_with_the_truncated_normal(start, log_width, share, sides):
    x, stop = start + share * 10**log_width, start + 10**log_width
    lower, upper = -INF if sides == "upper" else start, INF if sides == "lower" else stop
    expected = logpdf.truncated_normal(x, 0, 1, lower, upper)
    assert logpdf.truncated(logpdf.normal, x, 0, 1, lower=lower, upper=upper) == pytest.approx(expected, 1e-9, 1e-9)


@pytest.mark.parametrize(
    ("rate", "lower", "length"), [(1e12, 1e12, 1), (1e12, 1e12, 2), (1e12, 1e12 + 5e6, 3), (1e9, 1e9, 24), (2, 500, 3)]
)
def test_a_few_counts_of_very_many(rate, lower, length):
    k = lower + np.arange(length)
    found = logpdf.truncated(logpdf.poisson, k, rate, lower=lower - 0.5, upper=k[-1])
    assert np.exp(found).sum() == pytest.approx(1, rel=1e-11)


def test_a_count_that_cannot_be_zero():
    assert logpdf.truncated(logpdf.poisson, 3, 2, lower=1) == pytest.approx(np.log(8 / 6 / np.expm1(2)), rel=1e-14)
    assert logpdf.truncated(logpdf.poisson, [0, 1], 1e-300, lower=1) == pytest.approx([-INF, 0], abs=1e-12)


def test_invalid_arguments_give_minus_infinity_and_nan_gives_nan():
    def function(x=(-1, 1, 3), shape=2, lower=0.5, upper=2):
        return logpdf.truncated(logpdf.gamma, x, shape, lower=lower, upper=upper)

    for wrong in ({"shape": -1}, {"lower": 2}, {"lower": 3}, {"lower": -3, "upper": -1}, {"lower": INF, "upper": INF}):
        assert np.all(function(**wrong) == -INF)
    for name in ("x", "shape", "lower", "upper"):
        assert np.isnan(function(**{name: NAN})).all()
    assert logpdf.truncated(logpdf.gamma, 0, 0.5, lower=1) == -INF  # The density has a pole there.
    with pytest.raises(TypeError, match="is multivariate"):
        logpdf.truncated(logpdf.dirichlet, [0.5, 0.5], 1, lower=0.1)


DATA = {
    "y": np.array([0.5, 2.0, 1.5, 900.0, 0.2]),
    "lower": np.array([-INF, 1.0, 1.5 - 1e-9, 899.0, -INF]),
    "upper": np.array([INF, INF, 1.5 + 1e-9, 905.0, 1.0]),
    "k": np.array([1, 2, 3, 5, 8]),
}
FUNCTIONS = {
    "open, narrow and far": lambda a, b, y, lower, upper: logpdf.truncated(
        logpdf.gamma, y, a, rate=b, lower=lower, upper=upper
    ),
    "moving": lambda a, b, y, lower, upper: logpdf.truncated(
        logpdf.student_t, y, a, b, a * b, lower=lower - a, upper=upper + b
    ),
    "counts": lambda a, b, k: logpdf.truncated(logpdf.negative_binomial, k, a, b, lower=1, upper=k + 1),
    "categories": lambda a, b, k: logpdf.truncated(logpdf.ordered_probit, k, a * k, b * np.arange(9), lower=1, upper=8),
    "a prior": lambda a, b: logpdf.truncated(logpdf.normal, a, b, 1, upper=5),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_is_one_factor_with_a_gradient(name):
    subject = Subject(FUNCTIONS[name], {"a": 2.5, "b": 1.2}, DATA, total=True)
    subject.check()
    factor, parameters = only_factor(subject)
    draws = factor.density.draw_variate(Rng.seeded(1), (50, *factor.node.shape), parameters)
    assert factor.density.family.startswith("truncated ")
    assert np.all((parameters.get("lower", -INF) <= draws) & (draws <= parameters["upper"]))


def test_numba_gives_what_python_does():
    function, arguments = FUNCTIONS["open, narrow and far"], (2.5, 1.2, DATA["y"], DATA["lower"], DATA["upper"])
    np.testing.assert_allclose(numba.njit(function)(*arguments), function(*arguments), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(("lower", "upper"), [(0, INF), (2.9, INF), (40, INF), (-INF, -300), (-8.01, -8)])
def test_draws_however_far_out(lower, upper):
    draws = draws_of(logpdf.normal, (20_000,), mu=0, sigma=1, lower=lower, upper=upper)
    assert_follows(draws, stats.truncnorm(lower, upper))


def test_draws_from_an_interval_that_the_tails_cannot_resolve():
    assert_follows(draws_of(logpdf.normal, (5000,), mu=1, sigma=1, lower=0, upper=1e-30), stats.uniform(0, 1e-30))


def test_counts_far_out():
    draws, k = draws_of(logpdf.poisson, (10_000,), rate=300, lower=1500), np.arange(1500, 1540)
    probabilities = np.exp(stats.poisson.logpmf(k, 300) - stats.poisson.logpmf(1500, 300))
    assert draws.dtype == np.int64
    assert_counts(np.bincount(np.minimum(draws - 1500, 4)), [*probabilities[:4], probabilities[4:].sum()])


def test_each_row_keeps_its_own_parameters():
    """An exponential beyond a limit is the limit plus the same exponential. Some rows need inversion."""
    rate, lower = np.array([[1.0, 2.0, 50.0]]), np.array([0.1, 400.0, 0.05])
    assert_mean((draws_of(logpdf.exponential, (4000, 3), rate=rate, lower=lower) - lower) * rate, 1)
    assert draws_of(logpdf.exponential, (), lower=400.0) > 400


@pytest.mark.parametrize("limits", [{"lower": 2.2, "upper": 2.8}, {"upper": -1}, {"lower": NAN}, {"lower": 1e17}])
def test_a_draw_refuses_limits_that_leave_it_nothing(limits):
    with pytest.raises(ValueError, match="limits"):
        draws_of(logpdf.poisson, (3,), rate=2, **limits)


@given(st.floats(allow_nan=False), st.booleans())
def test_bisection_finds_any_float(goal, whole):
    (found,) = least_float(lambda x: x >= goal, np.array([-INF]), np.array([INF]), whole=whole)
    assert found == (np.ceil(goal) if whole else goal)


def test_a_truncated_prior_gives_its_quantiles():
    model = mc.Model(lambda x: logpdf.truncated(logpdf.gamma, x, 2, lower=30), params={"x": mc.Interval(30, INF)})
    median = 30 + np.exp(np.median(model.structure.prior_quantiles.quantiles))
    share = np.exp(logcdf.exponential(median - 30, 31 / 30))
    assert share == pytest.approx(0.5, abs=4 * 0.5 / 16)  # It comes from 256 draws.
