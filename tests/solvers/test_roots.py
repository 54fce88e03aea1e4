"""Root finders, against closed forms and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from scipy.integrate import odeint, quad
from scipy.optimize import brentq, fsolve, newton, root_scalar

from tests.solvers.checks import assert_traced, model_of

pytestmark = pytest.mark.filterwarnings("ignore:The iteration is not making good progress")

POINT = [0.7, 1.3]
ANOMALIES = np.linspace(0.1, 6, 40)


def f(x, a, b):
    return x * np.exp(b * x) - a


def slope(x, a, b):
    return (1 + b * x) * np.exp(b * x)


def bend(x, a, b):
    return b * (2 + b * x) * np.exp(b * x)


def lambert(p):
    return special.lambertw(p[0] * p[1]).real / p[1]


CASES = {
    "brentq": lambda a, b: brentq(f, 0, 1 + a, args=(a, b)),
    "full output": lambda a, b: brentq(lambda x: f(x, a, b), 3, 0, full_output=True, xtol=1e-3)[1].root,
    "brenth": lambda a, b: optimize.brenth(f, 0, 3, (a, b)),
    "bisect": lambda a, b: optimize.bisect(f, 0, 3, (a, b)),
    "ridder": lambda a, b: optimize.ridder(f, 0, 3, (a, b)),
    "toms748": lambda a, b: optimize.toms748(f, 0, 3, (a, b)),
    "secant": lambda a, b: newton(f, a, args=(a, b)),
    "two guesses": lambda a, b: newton(f, 1, x1=0.5, args=(a, b)),
    "newton": lambda a, b: newton(f, 1.0, slope, (a, b)),
    "halley": lambda a, b: newton(f, 1.0, slope, (a, b), fprime2=bend, full_output=True)[0],
    "scalar bracket": lambda a, b: root_scalar(f, (a, b), bracket=[0, 3]).root,
    "scalar guess": lambda a, b: root_scalar(f, (a, b), x0=1.0).root,
    "scalar secant": lambda a, b: root_scalar(f, (a, b), "secant", x0=1.0, x1=0.5).root,
    "scalar halley": lambda a, b: root_scalar(f, (a, b), x0=1.0, fprime=slope, fprime2=bend).root,
    "scalar pair": lambda a, b: root_scalar(lambda x: (f(x, a, b), slope(x, a, b)), x0=1.0, fprime=True).root,
    "fsolve": lambda a, b: fsolve(f, 1, (a, b))[0],
    "system": lambda a, b: fsolve(lambda z: [z[0] * z[1] - a, np.log(z[1]) - b * z[0]], [1, 1], full_output=True)[0][0],
}


@pytest.mark.parametrize("name", CASES)
def test_roots_and_their_gradients(name):
    root = CASES[name]
    assert_traced(lambda p: root(p[0], p[1]), POINT, lambert, value=1e-9)


@pytest.mark.parametrize("has_slope", [False, True])
def test_keplers_equation_for_an_array(has_slope):
    def function(p):
        eccentricity, mean = 0.4 * p[0], p[1] * ANOMALIES
        derivative = (lambda x: 1 - eccentricity * np.cos(x)) if has_slope else None
        return np.sin(newton(lambda x: x - eccentricity * np.sin(x) - mean, mean, derivative)) @ ANOMALIES

    assert "solve(" not in assert_traced(function, POINT).source


def test_an_integral_inside_a_root():
    def function(p):
        return brentq(lambda x: quad(lambda t: (1 + p[1] * t) * np.exp(p[1] * t), 0, x)[0] - p[0], 0, 3)

    assert_traced(function, POINT, lambert)


def test_a_root_and_an_integral_inside_a_differential_equation():
    def derivative(y, t, p):
        return -p[0] * brentq(lambda x: x**3 - y[0] ** 3, 0, 5) * quad(lambda s: 2 * s, 0, t)[0]

    assert_traced(
        lambda p: odeint(derivative, p[1], [0, 1], (p,))[1, 0], POINT, lambda p: p[1] * np.exp(-p[0] / 3), 1e-6
    )


def test_shooting():
    def function(p):
        return fsolve(lambda v: odeint(lambda y, t: [y[1], p[0] ** 2 * y[0]], [0, v[0]], [0, 1])[1, 0] - p[1], 1.0)[0]

    assert_traced(function, POINT, lambda p: p[0] * p[1] / np.sinh(p[0]), 1e-6)


@pytest.fixture(scope="module")
def far_from_the_start():
    def system(z, p):
        return [10 * (z[1] - z[0] ** 2), np.arctan(p[1] * (p[0] - z[0]))]

    return [
        model_of(lambda p: brentq(lambda x: np.tanh(p[1] * (x - p[0])) ** 3, -1e3, 1e4, maxiter=500), 2, 0.01, 30),
        model_of(lambda p: fsolve(system, [-1.2, 1], (p,))[0], 2, 0.01, 30),
    ]


@given(st.floats(0.02, 5), st.floats(0.1, 10))
def test_hard_roots_are_found(far_from_the_start, root, steepness):
    for model in far_from_the_start:
        assert model.log_density(p=[root, steepness]) == pytest.approx(root, abs=1e-9)
