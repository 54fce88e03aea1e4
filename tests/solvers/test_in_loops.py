"""Solvers inside captured loops, and loops inside the functions that solvers are given."""

import numpy as np
import pytest
from scipy import special
from scipy.integrate import odeint, quad, solve_ivp
from scipy.interpolate import interp1d
from scipy.optimize import brentq

import mcmc_engine as mc
from mcmc_engine.compiler.frontend import paths

Z = np.linspace(0.1, 2, 9)
TIGHT = {"rtol": 1e-11, "atol": 1e-11}
DAWSON = mc.with_pullback(special.dawsn, lambda adjoint, result, x: adjoint * (1 - 2 * x * result))


def distance(z, a):
    return quad(lambda x: (a * (1 + x) ** 3 + 1 - a) ** -0.5, 0, z)[0]


DISTANCES = np.vectorize(distance)


def integral_for_each_row(a):
    return np.sum(np.log([distance(z, a[0]) for z in Z]))


def vectorized(a):
    return np.sum(np.log(DISTANCES(Z[:, None], a))) + np.vectorize(lambda x, y: x * y if x > 1 else y)(Z, y=a[0]).sum()


def root_in_a_recurrence(a):
    level = a[0]
    for z in Z:
        level = brentq(lambda x, level=level, z=z: x**3 + a[1] * x - level - z, 0, 10)
    return level


def from_dose_to_dose(a):
    amounts, total = np.zeros(2), 0.0
    for z in Z:
        amounts[0] += z
        solution = solve_ivp(lambda t, y: [-a[0] * y[0], a[0] * y[0] - a[1] * y[1] ** 2], (0, z), amounts, **TIGHT)
        if not solution.success:
            return -np.inf
        amounts = solution.y[:, -1].copy()
        total += np.log(amounts[1])
    return total


def black_box_until_done(a):
    x = 90 + a[0]
    while x > 1.5:
        x = DAWSON(x) + a[1] * x / 2
    return x


def compartments_by_a_loop(a):
    def rates(y, t):
        change = np.zeros(len(y))
        for k in range(1, len(y)):
            change[k] = a[0] * y[k - 1] - a[1] * y[k] + 0.1 * np.dot(y[:k], y[:k][::-1])
        return change

    return np.sum(odeint(rates, np.eye(20)[0], Z, **TIGHT) ** 2)


def _root_by_newton(square):
    root = 1 + square
    while abs(root**2 - square) > 1e-14 * square:
        root = (root + square / root) / 2
    return root


def while_in_callbacks(a):
    solution = odeint(lambda y, t: -_root_by_newton(a[0] + y[0]) * y[::-1] * a[1], [1.0, a[1]], Z[:4], **TIGHT)
    return np.sum(solution) + quad(lambda x: _root_by_newton(x + a[0] * a[1]), 0, 1)[0]


@pytest.mark.parametrize(
    "function",
    [
        *(integral_for_each_row, vectorized, root_in_a_recurrence, from_dose_to_dose, black_box_until_done),
        *(compartments_by_a_loop, while_in_callbacks),
    ],
)
def test_value_and_gradient(function, monkeypatch):
    monkeypatch.setattr(paths, "LONGEST_LOOP", 4)
    model, at, step = mc.Model(function, params={"a": mc.Interval(0.2, 0.8, 2)}), np.array([0.3, 0.55]), 1e-4
    assert model.log_density(a=at) == pytest.approx(function(at), rel=1e-8)
    expected = [(function(at + move) - function(at - move)) / (2 * step) for move in step * np.eye(2)]
    np.testing.assert_allclose(model.gradient(a=at)["a"], expected, rtol=1e-5, atol=1e-7)
    assert bool(model.base.black_boxes) == (function is black_box_until_done)


def test_an_interpolator_out_of_range_rejects_the_point_from_inside_any_loop():
    curve = interp1d([0, 10], [0, 5])

    def function(x):
        while x > 1:
            x = curve(x)[()]
        return x

    model = mc.Model(function, params={"x": mc.Positive()})
    assert model.gradient(x=6.0)["x"] == 1 / 8
    assert np.isnan(model.log_density(x=11.0))
