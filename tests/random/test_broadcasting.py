"""Draws with a set of parameters for each row are those that one call for each row would give, bit for bit."""

import numpy as np
import pytest

from mcmc_engine import logpdf
from mcmc_engine.compiler.policy import NUMBA, TRACED
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.rng import Rng
from tests.logpdf.test_families import COV, EXAMPLES, MEAN, assert_same_bits_as_python

ROWS = (4, 2, 5)


def varied(name, key, leading):
    """Valid values that differ from row to row."""
    value, count = np.asarray(EXAMPLES[name][key], float), int(np.prod(leading))
    if key == "n":
        values = [value + i for i in range(count)]
    elif value.ndim == 1 and key in ("p", "weights"):
        values = np.random.default_rng(0).dirichlet(np.ones(len(value)), count)
    else:
        values = [value * (1 + i / count) for i in range(count)]
    return np.reshape(values, leading + value.shape)


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("layouts", [[ROWS, (4, 1, 1), (2, 5)], [(4, 1, 5), (), (2, 1)], [(2, 1), ROWS, ()]])
def test_every_family_broadcasts(name, layouts):
    family, own = FAMILIES[name], (3,) * FAMILIES[name].variate_axes
    parameters = {key: varied(name, key, layouts[i % 3]) for i, key in enumerate(EXAMPLES[name])}
    found = family.draw_variate(Rng.seeded(1), ROWS + own, parameters)
    full = {key: np.broadcast_to(value, ROWS + np.shape(EXAMPLES[name][key])) for key, value in parameters.items()}
    rng = Rng.seeded(1)
    rows = [family.draw_variate(rng, own, {key: full[key][row] for key in full}) for row in np.ndindex(ROWS)]
    np.testing.assert_array_equal(found, np.reshape(rows, ROWS + own), strict=True)
    np.testing.assert_array_equal(family.draw_variate(Rng.seeded(1), ROWS + own, full), found, strict=True)


MEANS, COVS = MEAN * np.arange(2.0)[:, None, None], COV * np.arange(1.0, 5.0)[:, None, None]


@pytest.mark.parametrize("route", [TRACED, NUMBA])
def test_compiled_code_broadcasts_alike(route):
    def function(rng):
        first = rng.multivariate_normal(MEANS, COVS)
        last = rng.multivariate_normal(1, COVS, size=(2, 4))
        return first[1, 2, 0] + last[1, 3, 2] + rng.lkj_cholesky(COVS[:, 0, 0], 3)[3, 2, 1]

    assert_same_bits_as_python(function, route)


def test_shapes_that_do_not_broadcast_are_named():
    with pytest.raises(ValueError, match=r"together.*'mean': \(2,\), 'cov': \(4,\)"):
        Rng.seeded(1).multivariate_normal(MEANS[:, 0], COVS)
    with pytest.raises(ValueError, match=r"to the size \(4,\)"):
        Rng.seeded(1).multivariate_normal(MEANS, COVS, size=4)
    assert Rng.seeded(1).multivariate_normal(MEANS[:0], COVS).shape == (0, 4, 3)


@pytest.mark.parametrize("gap", [0.5, 1e-9, 1e-15])
def test_a_covariance_that_the_density_accepts_can_be_drawn(gap):
    cov = np.array([[1, 1 - gap + 7e-6], [1 - gap - 7e-6, 1]])
    assert np.isfinite(logpdf.multivariate_normal([0, 0], 0, cov))
    draws = Rng.seeded(1).multivariate_normal(0, cov, size=5)
    np.testing.assert_array_equal(draws, Rng.seeded(1).multivariate_normal(0, (cov + cov.T) / 2, size=5))
