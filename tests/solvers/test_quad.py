"""`quad`, against closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.integrate import quad

import mcmc_engine as mc
from mcmc_engine.compiler.solvers.integral import kronrod_rule
from tests.solvers.checks import assert_traced, model_of


def step_at(x, edge):
    if x < edge:
        return x
    return 3.0


CASES = {
    "args": (
        lambda p: quad(lambda x, a, b: a * math.cos(b * x), 0, 2, (p[0], p[1])),
        lambda p: p[0] * np.sin(2 * p[1]) / p[1],
    ),
    "one argument": (
        lambda p: quad(lambda x, q: q[0] * x ** q[1], 1, 2, args=p),
        lambda p: p[0] * (2 ** (p[1] + 1) - 1) / (p[1] + 1),
    ),
    "limits": (lambda p: quad(np.exp, p[0], p[1]), lambda p: np.exp(p[1]) - np.exp(p[0])),
    "reversed limits": (lambda p: quad(np.sin, p[1], p[0], full_output=1), lambda p: np.cos(p[1]) - np.cos(p[0])),
    "upper tail": (lambda p: quad(lambda x: np.exp(-p[1] * x), p[0], np.inf), lambda p: np.exp(-p[0] * p[1]) / p[1]),
    "lower tail": (
        lambda p: quad(lambda x: 1 / (p[1] ** 2 + x * x), -np.inf, p[0]),
        lambda p: (np.arctan(p[0] / p[1]) + np.pi / 2) / p[1],
    ),
    "whole line": (
        lambda p: quad(lambda x: np.exp(-p[0] * (x - p[1]) ** 2), -np.inf, np.inf),
        lambda p: np.sqrt(np.pi / p[0]),
    ),
    "gamma": (
        lambda p: quad(lambda x: x ** (p[0] - 1) * np.exp(-p[1] * x), 0, np.inf),
        lambda p: special.gamma(p[0]) / p[1] ** p[0],
    ),
    "beta": (
        lambda p: quad(lambda x: x ** (p[0] / 3 - 1) * (1 - x) ** (p[1] / 3 - 1), 0, 1),
        lambda p: special.beta(*p / 3),
    ),
    "logarithm": (lambda p: quad(lambda x: np.log(p[0] * x), 0, p[1]), lambda p: p[1] * (np.log(p[0] * p[1]) - 1)),
    "pendulum": (
        lambda p: quad(lambda x: p[1] / np.sqrt(2 * (np.cos(x) - np.cos(p[0]))), 0, p[0]),
        lambda p: p[1] * special.ellipk(np.sin(p[0] / 2) ** 2),
    ),
    "kink": (lambda p: quad(lambda x: abs(x - p[0]) * p[1], 0, 3), lambda p: p[1] * (p[0] ** 2 + (3 - p[0]) ** 2) / 2),
    "fixed jump": (
        lambda p: quad(step_at, 0, p[0] + p[1], (0.6,), points=[0.6, 9]),
        lambda p: 0.18 + 3 * (p[0] + p[1] - 0.6),
    ),
    "moving jump": (
        lambda p: quad(step_at, 0, 2 + p[1], (p[0],), points=[p[0]]),
        lambda p: p[0] ** 2 / 2 + 3 * (2 + p[1] - p[0]),
    ),
    "moving jump, reversed": (
        lambda p: quad(step_at, 2 + p[1], 0, (p[0],), points=[p[0]]),
        lambda p: -(p[0] ** 2) / 2 - 3 * (2 + p[1] - p[0]),
    ),
    "double": (
        lambda p: quad(lambda x: quad(lambda y: p[0] * x * y, 0, x)[0], 0, p[1]),
        lambda p: p[0] * p[1] ** 4 / 8,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_integrals_and_their_gradients(name):
    integral, exact = CASES[name]
    assert_traced(lambda p: integral(p)[0], [0.7, 1.3], exact)


@pytest.mark.parametrize("points", [7, 10])
def test_a_rule_is_exact_to_its_degree(points):
    nodes, kronrod, gauss = kronrod_rule(points)
    degrees = np.arange(0, 3 * points + 2, 2)
    np.testing.assert_allclose(nodes ** degrees[:, None] @ kronrod, 2 / (degrees + 1), 1e-13)
    np.testing.assert_allclose(nodes ** degrees[:points, None] @ gauss, 2 / (degrees[:points] + 1), 1e-13)


@pytest.fixture(scope="module")
def beta():
    return model_of(
        lambda p: np.log(quad(lambda x: x ** (p[0] - 1) * (1 - x) ** (p[1] - 1), 0, 1, epsabs=0)[0]), 2, 0.05, 40
    )


@given(st.lists(st.floats(0.1, 39), min_size=2, max_size=2))
def test_the_tolerance_is_honoured_at_singular_ends(beta, p):
    assert beta.log_density(p=p) == pytest.approx(special.betaln(*p), abs=1e-7)
    np.testing.assert_allclose(beta.gradient(p=p)["p"], special.digamma(p) - special.digamma(sum(p)), 1e-5, 1e-6)


def test_a_peak_is_found_from_its_foot():
    model = model_of(lambda p: quad(lambda x: np.exp(-((x - 20 * p[0]) ** 2)), -np.inf, np.inf)[0], 1)
    for place in np.linspace(0.6, 1.9, 27):
        assert model.log_density(p=[place]) == pytest.approx(np.sqrt(np.pi))


def test_our_answer_stands_where_scipy_extrapolates_a_jump_to_the_wrong_place():
    model = model_of(lambda p: quad(lambda x: np.where(x < p[0], x, 0.0), 0, 8)[0], 1, 3, 4)
    assert model.base.in_python({"p": np.array([3.33305593])})[0] == pytest.approx(3.33305593**2 / 2, 1e-7)


def test_an_integrand_that_cannot_be_traced_may_be_integrated_on_data_alone():
    assert_traced(
        lambda p: p[0] * quad(stats.gumbel_l.pdf, 0, 1)[0],
        [0.8],
        lambda p: p[0] * np.diff(stats.gumbel_l.cdf([0, 1]))[0],
    )


def test_a_weight_is_refused_by_name():
    with pytest.warns(mc.PerformanceWarning, match="`quad` with `w(eight|var)`"):
        model_of(lambda p: quad(lambda x: p[0] * x, 0, 1, weight="sin", wvar=2)[0], 1, route="python")
