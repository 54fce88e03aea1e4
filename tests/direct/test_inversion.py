"""Inversion, judged by its error in probability against exact CDFs."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from mcmc_engine.direct import QuantileTable, inverse_transform
from mcmc_engine.errors import ModelError
from tests.random.fit import assert_cdf, assert_follows

INF = np.inf
LINE = (-INF, INF)
TAILS = np.geomspace(1e-15, 0.1, 1000)
LEVELS = np.sort(np.concatenate([np.linspace(0, 1, 30_001), TAILS, 1 - TAILS]))


def mixture(*parts):
    """The log-density and CDF of normals given as (weight, mean, sd)."""

    def log_density(x):
        return special.logsumexp([np.log(w / sd) - 0.5 * ((x - mean) / sd) ** 2 for w, mean, sd in parts], axis=0)

    return log_density, lambda x: sum(w * special.ndtr((x - mean) / sd) for w, mean, sd in parts)


def half_normal(x):
    if x < 0:
        return -np.inf
    return -x * x / 2


def two_boxes(x):
    return np.where((np.abs(x) > 1.1) & (np.abs(x) < 2.1), 0.0, -np.inf)


TWO_MODES = mixture((0.5, -20, 1), (0.5, 20, 1))
CASES = {
    "normal": (lambda x: -x * x / 2, special.ndtr, LINE),
    "huge constant": (lambda x: 1e6 - x * x / 2, special.ndtr, LINE),
    "two modes": (*TWO_MODES, LINE),
    "unlike modes": (*mixture((0.3, -5e3, 100), (0.2, 3, 1e-3), (0.5, 0, 1)), LINE),
    "far and narrow": (*mixture((1, 1e6, 1e-3)), LINE),
    "tiny": (*mixture((1, 0, 1e-30)), LINE),
    "cauchy": (lambda x: -np.log1p(x * x), stats.cauchy.cdf, LINE),
    "heavier": (stats.t(0.5).logpdf, stats.t(0.5).cdf, LINE),
    "kink": (lambda x: -abs(x - 3.3), stats.laplace(3.3).cdf, LINE),
    "edge": (half_normal, stats.halfnorm.cdf, LINE),
    "gap": (two_boxes, lambda x: (np.clip(x + 2.1, 0, 1) + np.clip(x - 1.1, 0, 1)) / 2, LINE),
    "raises outside": (lambda x: 2 * math.log(x) - x, stats.gamma(3).cdf, LINE),
    "pole at 0": (lambda x: -0.9 * np.log(x) - x, stats.gamma(0.1).cdf, (0, INF)),
    "pole at 1": (stats.beta(2, 0.1).logpdf, stats.beta(2, 0.1).cdf, (0, 1)),
    "constant": (lambda x: 0, stats.uniform(2, 3).cdf, (2, 5)),
    "far tail": (lambda x: -x * x / 2, stats.truncnorm(38, INF).cdf, (38, INF)),
}


def assert_inverts(table, cdf):
    x = table.ppf(LEVELS)
    assert np.all(np.diff(x) >= 0)
    room = 2 * np.spacing(np.abs(x))
    assert np.max(np.maximum(cdf(x - room) - LEVELS, LEVELS - cdf(x + room))) <= 1e-10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["log_density", "cdf"])
@pytest.mark.parametrize("case", CASES)
def test_error_in_probability(case, form):
    log_density, cdf, support = CASES[case]
    assert_inverts(QuantileTable(**{form: log_density if form == "log_density" else cdf}, support=support), cdf)


@given(st.floats(-1e4, 1e4), st.floats(-3, 6), st.floats(0.01, 0.99), st.floats(-40, 40))
def test_any_pair_of_modes(mean, log_sd, weight, distance):
    sd = 10**log_sd
    log_density, cdf = mixture((weight, mean, sd), (1 - weight, mean + distance * sd, 2 * sd))
    assert_inverts(QuantileTable(log_density=log_density), cdf)


def test_a_log_density_that_is_a_difference_of_large_terms():
    table = QuantileTable(log_density=lambda x: 5e6 * np.log(x) - 1e6 * x, support=(0, INF))
    assert (
        np.abs(stats.gamma(5e6 + 1, scale=1e-6).cdf(table.ppf(LEVELS[2000:-2000])) - LEVELS[2000:-2000]).max()
        < np.spacing(8e6) * 2
    )


def test_the_three_forms_give_the_same_draws_and_fit():
    exact = stats.logistic(1, 2)
    draws = [
        inverse_transform(10**6, **{form: f}, seed=1)
        for form, f in (("ppf", exact.ppf), ("cdf", exact.cdf), ("log_density", exact.logpdf))
    ]
    for sample in draws:
        assert_follows(sample, exact)
        assert np.abs(exact.cdf(sample) - exact.cdf(draws[0])).max() <= 1e-10


def test_both_modes_are_drawn():
    edges = np.concatenate([np.linspace(-24, -16, 30), np.linspace(16, 24, 30)[1:]])
    assert_cdf(inverse_transform(10**6, log_density=TWO_MODES[0], seed=2), TWO_MODES[1], edges)


def test_atoms_are_drawn_exactly():
    draws = inverse_transform(10**6, cdf=stats.poisson(4).cdf, support=(0, INF), seed=3)
    assert np.all(draws == draws.round())
    assert_follows(draws, stats.poisson(4))
    censored = inverse_transform(10**5, cdf=lambda x: special.ndtr(x) * (x >= 0), seed=3)
    assert_cdf(censored, special.ndtr, [0, 0.5, 1, 2])
    assert censored.min() == 0


def test_a_cdf_is_cut_off_to_the_support():
    assert_inverts(QuantileTable(cdf=special.ndtr, support=(-1, 2)), stats.truncnorm(-1, 2).cdf)
    assert_inverts(QuantileTable(cdf=lambda x: x**2, support=(0, 1)), stats.beta(2, 1).cdf)
    assert_inverts(QuantileTable(cdf=lambda x: 1 - np.exp(-x), support=(0, INF)), stats.expon.cdf)


def test_nan_beside_the_mass_is_reported():
    with pytest.warns(RuntimeWarning, match="NaN"):
        table = QuantileTable(log_density=lambda x: np.where(x > 2, np.nan, -x * x / 2))
    assert_inverts(table, stats.truncnorm(-INF, 2).cdf)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log_density": lambda x: 0 * x}, "finite integral"),
        ({"log_density": lambda x: -x}, "finite integral"),
        ({"log_density": lambda x: -0.2 * np.log1p(x**4)}, "finite integral"),
        ({"log_density": lambda x: -np.log(x), "support": (0, 1)}, "finite integral"),
        ({"log_density": lambda x: np.log(np.exp(-0.5 * ((x - 1e6 - 0.3) / 1e-3) ** 2))}, "support"),
        ({"log_density": lambda x: np.where(x > 1, np.inf, -x * x)}, r"\+inf at 1"),
        ({"log_density": lambda x: np.sin(1e9 * x) - x * x}, "too rough"),
        ({"log_density": lambda x: np.array([x, x])}, "one number"),
        ({"cdf": stats.norm.pdf}, "rise from 0 to 1"),
        ({"cdf": lambda x: 1 - np.exp(-x)}, "support"),
        ({"cdf": lambda x: special.ndtr(x) / 2}, "must reach 1"),
        ({"cdf": lambda x: special.ndtr(x) + 0.3 * np.sin(9 * x) * stats.norm.pdf(2 * x)}, "falls"),
        ({"cdf": special.ndtr, "support": (7, 9)}, "Pass log_density"),
        ({"ppf": lambda u: np.sqrt(u - 0.1)}, "is nan"),
        ({"ppf": special.ndtri, "support": (0, 1)}, "not inside the support"),
    ],
)
def test_a_bad_function_is_named(arguments, message):
    with pytest.raises(ModelError, match=message):
        inverse_transform(1000, **arguments, seed=1)


@pytest.mark.parametrize(
    "arguments", [{}, {"ppf": abs, "cdf": abs}, {"cdf": abs, "support": (1, 1)}, {"cdf": abs, "support": (np.nan, 1)}]
)
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match=r"exactly one|low < high"):
        inverse_transform(1, **arguments)
