"""Compares a traced function of one vector `p` with the same function in Python."""

import numpy as np

import mcmc_engine as mc


def model_of(function, size, low=0.5, high=2.0, route="traced"):
    model = mc.Model(function, params={"p": mc.Interval(low, high, shape=size)})
    assert model.base.route == route, model.base.obstacles
    return model


def differences(function, point, step=1e-4):
    """Of fourth order, so that the step can be far above a solver's noise."""
    point = np.array(point, float)
    moves = step * np.diag(np.abs(point))
    rises = [
        8 * (function(point + move) - function(point - move)) - function(point + 2 * move) + function(point - 2 * move)
        for move in moves
    ]
    return np.array(rises) / (12 * np.diag(moves))


def assert_traced(function, point, exact=None, value=1e-7, gradient=1e-5):
    """`exact` is the same function, in closed form or with tighter tolerances."""
    model, exact = model_of(function, len(point)), exact or function
    np.testing.assert_allclose(model.log_density(p=point), exact(np.array(point)), rtol=value)
    expected = differences(exact, point, 1e-3)
    np.testing.assert_allclose(model.gradient(p=point)["p"], expected, gradient, gradient * np.abs(expected).max())
    return model
