"""Masks and counts of integer parameters give what NumPy gives, at every value, whether they are traced or not."""

import itertools

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine import logcdf, logpdf

Y = np.array([-1.0, 0.5, 2.0, 3.0])
X = np.arange(8.0).reshape(4, 2)


def changes_a_copy(z, t):
    values = t * Y
    own = values[z == 1]
    alias = own
    own *= 2
    values += 1
    return alias.sum() + values.sum()


def writes_through_a_view(z, t):
    own = (t * X)[z == 1]
    column = own[:, 0]
    column += 1
    return own.sum()


def writes_under_a_view(z, t):
    own = (t * X)[z == 1]
    column = own[:, 0]
    own += 1
    return column.sum()


TRACED = {
    "a sum": lambda z, t: (t * Y)[z == 1].sum(),
    "a log that is NaN in other rows": lambda z, t: np.log(Y[(z == 1) & (Y > 0)] * t * t).sum(),
    "a density": lambda z, t: logpdf.gamma(Y[z > 0] + 2, 2, t * t).sum() + logcdf.normal(Y[z == 0], t, 1).sum(),
    "sizes": lambda z, t: t * (len(Y[z == 1]) + X[z == 2].size + X[z > 0].shape[1]),
    "rows of a matrix": lambda z, t: (X[z == 1] @ np.array([t, 1])).sum() + X[z == 0].sum(axis=0) @ np.array([1, t]),
    "a mask with two axes": lambda z, t: (t * Y).reshape(2, 2)[z.reshape(2, 2) == 1].sum(),
    "any, all and a product": lambda z, t: (Y[z == 1] > 1).any() + 2 * (Y[z == 0] > 0).all() + np.prod(t * Y[z == 2]),
    "an index": lambda z, t: (t * Y)[z[z > 0]].sum(),
    "counts": lambda z, t: np.bincount(z, minlength=3) @ Y[:3] + np.bincount(z, t * Y, minlength=4) @ Y,
    "a copy": changes_a_copy,
}
OTHERS = {
    "a running sum": lambda z, t: np.cumsum((t * Y)[z == 1]).sum(),
    "the first rows": lambda z, t: (t * Y)[z == 1][:2].sum(),
    "every pair": lambda z, t: (Y[z == 1][:, None] * Y[z == 1] * t).sum(),
    "too few bins": lambda z, t: t * len(np.bincount(z, minlength=2)),
    "a write through a view": writes_through_a_view,
    "a write under a view": writes_under_a_view,
}


@pytest.mark.filterwarnings("ignore::mcmc_engine.PerformanceWarning")
@pytest.mark.parametrize("name", TRACED | OTHERS)
def test_every_value_is_numpys(name):
    function = (TRACED | OTHERS)[name]
    model = mc.Model(function, params={"z": mc.Integer(0, 2, 4), "t": mc.Real()})
    assert name in OTHERS or model.terms[0].traced
    for z in map(np.array, itertools.product(range(3), repeat=4)):
        assert model.log_density(z=z, t=0.7) == pytest.approx(function(z, 0.7))
        if name in TRACED:
            slope = (function(z, 0.7 + 1e-6) - function(z, 0.7 - 1e-6)) / 2e-6
            assert model.gradient(z=z, t=0.7)["t"] == pytest.approx(slope, rel=1e-5, abs=1e-7)
