"""The functions that come from `scipy.special`: SciPy's values, and mpmath's derivatives."""

import itertools
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from mcmc_engine.compiler.graph import incomplete
from tests.tracing.forms import check_graph, in_a_scan, weighted

ORDERS, ARGUMENTS = [-1.3, 0, 0.5, 1, 2.5, 30], [1e-3, 0.7, 6, 150]
WITH_AN_ORDER = {"jv", "yv", "iv", "kv", "ive", "kve"}
SHAPES, SHARES = [1e-3, 1, 3, 250.5], [1e-9, 0.02, 0.5, 0.97]


def voigt(x, sigma, gamma):
    z = (x + 1j * gamma) / sigma / mpmath.sqrt(2)
    return (mpmath.exp(-z * z) * mpmath.erfc(-1j * z)).real / sigma / mpmath.sqrt(2 * mpmath.pi)


def lower_gamma(a, x):
    return mpmath.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mpmath.gammainc(a, x, mpmath.inf, regularized=True)


def lower_beta(a, b, x):
    return mpmath.betainc(a, b, 0, x, regularized=True)


EXACT = {
    "gammainc": (lower_gamma, SHAPES, [1e-4, 0.9, 4, 240]),
    "gammaincc": (upper_gamma, SHAPES, [1e-4, 0.9, 4, 240]),
    "betainc": (lower_beta, SHAPES, SHAPES, SHARES),
    "betaincc": (lambda a, b, x: lower_beta(b, a, 1 - x), SHAPES[::2], SHAPES[1::2], SHARES),
    "ndtri": (lambda p: mpmath.sqrt(2) * mpmath.erfinv(2 * p - 1), SHARES),
    "erfinv": (mpmath.erfinv, [-0.999999, 0, 0.3]),
    "erfcinv": (lambda x: mpmath.erfinv(1 - x), [1e-12, 1, 1.7]),
    "erfcx": (lambda x: mpmath.exp(x * x) * mpmath.erfc(x), [-5, 0, 0.9, 3, 13, 1e7]),
    "jv": (mpmath.besselj, ORDERS, ARGUMENTS),
    "yv": (mpmath.bessely, ORDERS, ARGUMENTS),
    "iv": (mpmath.besseli, ORDERS, ARGUMENTS),
    "kv": (mpmath.besselk, ORDERS, ARGUMENTS),
    "ive": (lambda v, x: mpmath.besseli(v, x) * mpmath.exp(-x), ORDERS[::2], ARGUMENTS),
    "kve": (lambda v, x: mpmath.besselk(v, x) * mpmath.exp(x), ORDERS[::2], ARGUMENTS),
    "voigt_profile": (voigt, [0, -0.8, 9, 12, 1e5], [1e-3, 1], [0, 1e-6, 0.5, 20]),
}


def exact_slopes(function, point):
    with mpmath.workdps(70):
        at = [mpmath.mpf(float(item)) for item in point]

        def slope(k):
            step = mpmath.mpf(1e-15) * (abs(at[k]) or 1)
            ahead, behind = (function(*at[:k], at[k] + move, *at[k + 1 :]) for move in (step, -step))
            return float((ahead - behind) / (2 * step))

        return [slope(k) for k in range(len(at))]


@pytest.mark.parametrize("name", EXACT)
def test_derivatives_in_every_argument(subject, name):
    exact, *columns = EXACT[name]
    function, points = getattr(special, name), np.array(list(itertools.product(*columns)), float)
    item = subject(lambda points: np.sum(function(*points.T)), {"points": points}, spread=0)
    assert item.traced, item.compiled.obstacles
    value, slopes = item.gradient()
    assert value == pytest.approx(item.python(), rel=1e-13)
    for point, found in zip(points, slopes, strict=True):
        # A difference in the order is good to a share of the value, where the slope itself is near 0.
        noise = 1e-10 * abs(function(*point)) if name in WITH_AN_ORDER else 1e-45
        np.testing.assert_allclose(found, exact_slopes(exact, point), 1e-9, noise, err_msg=str(point))


def of_fixed_order(s, v):
    functions = (special.j0, special.j1, special.y0, special.y1, special.k0, special.k1, special.k0e, special.k1e)
    whole = (special.jn, special.yn, special.kn)
    return [*(f(v) for f in functions), *(f([0, 1, 3], v) for f in whole), special.j1(s * np.arange(-1, 2))]


def of_every_kind(s, v):
    return [
        special.gammainc(s, v) * special.betainc(v, s, 0.3 * s) * special.ndtri(s),
        special.kv(s, v) * special.voigt_profile(v, s, s**2) * special.jv(2, s * np.arange(3)),
    ]


@pytest.mark.parametrize("case", [of_fixed_order, of_every_kind])
def test_alone_and_in_a_scan(subject, case):
    function, point = weighted(case, {"s": 0.6, "v": [0.4, 2.0, 7.0]})
    subject(function, point).check()
    check_graph(subject(*in_a_scan(function, point)))


def test_a_matern_kernel_with_its_zero_distances(subject):
    def function(nu, length, distance):
        scaled = np.sqrt(2 * nu) * distance / length
        correlation = 2 ** (1 - nu) / special.gamma(nu) * scaled**nu * special.kv(nu, scaled)
        return np.sum(np.where(distance > 0, correlation, 1))

    x = np.array([0, 0.1, 0.5, 2, 9])
    subject(function, {"nu": 1.5, "length": 0.7}, {"distance": abs(x[:, None] - x)}).check()


def test_the_ends_of_the_range_in_data(subject):
    def function(a, b):
        edges = np.array([0, 1, np.inf])
        return np.sum(
            special.gammainc(a, edges * b) + special.betainc(a, b, [0, 0.5, 1]) + special.jv(a, b * np.arange(3))
        )

    subject(function, {"a": 0.5, "b": 2.0}).check()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(-30, 30))
def test_the_logs_of_tails_beyond_underflow(log_a, log_b, log_odds):
    a, b, odds = 10**log_a, 10**log_b, np.exp(log_odds)
    with mpmath.workdps(60):
        expected = [lower_gamma(a, odds), upper_gamma(a, odds), lower_beta(a, b, odds / (1 + mpmath.mpf(odds)))]
        expected = [float(mpmath.log(item)) for item in expected]
    found = [incomplete.log_gamma_tail.in_numpy(a, odds, upper) for upper in (0, 1)]
    found.append(incomplete.log_betainc.in_numpy(a, b, odds / (1 + odds), 1 / (1 + odds)))
    np.testing.assert_allclose(found, expected, 1e-11, 1e-45)


@pytest.mark.parametrize("score", [-60, -6, -0.01])
def test_a_huge_shape(score):
    a = 1e9
    x = a + score * np.sqrt(a)
    with mpmath.workdps(30):
        shape, steps = mpmath.mpf(a), np.array([100, 12, 1, 0]) * np.sqrt(a) / max(1, -score)
        mass = mpmath.quad(lambda t: mpmath.exp((shape - 1) * mpmath.log(t / x) - (t - x)), list(x - steps))
        expected = mpmath.log(mass) + (shape - 1) * mpmath.log(x) - x - mpmath.loggamma(shape)
    assert incomplete.log_gamma_tail.in_numpy(a, x, 0) == pytest.approx(float(expected), rel=1e-12)


def test_cached_code_finds_scipy_in_another_process():
    script = """
import mcmc_engine as mc
from scipy import special
model = mc.Model(lambda x: special.kv(0.5, x) + special.gammainc(x, 2), params={"x": mc.Positive()})
print(model.gradient(x=1.0)["x"])
"""
    expected = exact_slopes(lambda x: mpmath.besselk(0.5, x) + lower_gamma(x, 2), [1])[0]
    for _ in range(2):
        printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True).stdout
        assert float(printed) == pytest.approx(expected, rel=1e-12)
