import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.analysis import optimize
from tests.exact import assert_mean

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")
each_route = pytest.mark.parametrize("jit", [None, False], ids=["with a gradient", "without"])
X = {"x": mc.Real()}


@each_route
def test_least_squares_with_nearly_collinear_columns(jit):
    rng = np.random.default_rng(0)
    design = np.vander(rng.uniform(1990, 2020, 60) / 100, 3)
    y = rng.normal(design @ [3.0, -1.0, 2.0], 0.5)
    model = mc.Model(
        lambda b, sigma, design, y: np.sum(logpdf.normal(y, design @ b, sigma)),
        params={"b": mc.Real(3), "sigma": mc.Positive()},
        data={"design": design, "y": y},
        jit=jit,
    )
    found = mc.optimize(model, seed=1)
    b, (squares,), *_ = np.linalg.lstsq(design, y)
    sigma = np.sqrt(squares / 60)
    errors = sigma * np.linalg.norm(np.linalg.pinv(design), axis=1)
    assert found.converged and np.abs((found.values["b"] - b) / errors).max() < 1e-3
    np.testing.assert_allclose(found.standard_errors["b"], errors, rtol=1e-3)
    np.testing.assert_allclose([found.values["sigma"], found.standard_errors["sigma"]], [sigma, sigma / 120**0.5], 1e-3)
    assert found.log_density == pytest.approx(model.log_density(**found.values), abs=1e-6)


@each_route
def test_the_mode_is_that_of_the_natural_scale(jit):
    counts = np.array([3.0, 9.0, 8.0])

    def density(rate, p, shares, angle):
        return logpdf.gamma(rate, 5, rate=2) + logpdf.beta(p, 3, 7) + counts @ np.log(shares) + 4 * np.cos(angle)

    params = {
        "rate": mc.Positive(),
        "p": mc.Interval(0, 1),
        "shares": mc.Simplex(3),
        "angle": mc.Periodic(0, 2 * np.pi),
    }
    found = mc.optimize(mc.Model(density, params=params, jit=jit), seed=1)
    shares = counts / 20
    expected = {
        "rate": (2, 1),
        "p": (0.25, (0.25 * 0.75 / 8) ** 0.5),
        "shares": (shares, np.sqrt(shares * (1 - shares) / 20)),
    }
    for name, (mode, error) in expected.items():
        np.testing.assert_allclose([found.values[name], found.standard_errors[name]], [mode, error], rtol=1e-3)
    assert np.cos(found.values["angle"]) > 1 - 1e-6 and found.standard_errors["angle"] == pytest.approx(0.5, rel=1e-3)


@each_route
@pytest.mark.parametrize(("place", "scale"), [(2459000.5, 1e-5), (-1e20, 1e12), (3e-15, 1e-20)])
def test_any_units(place, scale, jit):
    found = mc.optimize(mc.Model(lambda x: -0.5 * ((x - place) / scale) ** 2, params=X, jit=jit), seed=1)
    assert abs(found.values["x"] - place) < 0.01 * scale
    assert found.standard_errors["x"] == pytest.approx(scale, rel=0.01)


def test_the_highest_mode_is_found_unless_init_says_where_to_climb():
    model = mc.Model(lambda x: np.logaddexp(logpdf.normal(x, 0, 3), logpdf.normal(x, 40, 1) - 0.5), params=X)
    assert mc.optimize(model, seed=1).values["x"] == pytest.approx(40, abs=1e-3)
    assert mc.optimize(model, init={"x": 2}).values["x"] == pytest.approx(0, abs=1e-3)


def test_chains_can_start_from_the_values():
    model = mc.Model(lambda x: stats.t.logpdf(x, 5, 3), params=X)
    assert_mean(mc.sample(model, init=mc.optimize(model, seed=1).values, seed=1).posterior["x"], 3)


NO_MODE = {
    "edge of the support of `x`": (lambda x: -3 * x, {"x": mc.Positive()}),
    "flat in some direction": (lambda x: -((x[0] + x[1]) ** 2), {"x": mc.Real(2)}),
    "No mode was found": (
        lambda x, tau: np.sum(logpdf.normal(x, 0, tau) + logpdf.normal(0.3, x, 1)) - tau,
        {"x": mc.Real(5), "tau": mc.Positive()},
    ),
}


@pytest.mark.parametrize("said", NO_MODE)
def test_no_mode_is_never_called_one(said):
    density, params = NO_MODE[said]
    with pytest.warns(mc.ConvergenceWarning, match=said):
        found = mc.optimize(mc.Model(density, params=params), seed=1)
    assert not found.converged and np.isnan(found.standard_errors["x"]).all()


def test_beyond_the_limit_there_is_a_mode_but_no_hessian(monkeypatch):
    monkeypatch.setattr(optimize, "MOST_COORDINATES", 5)
    with pytest.warns(UserWarning, match="at most 5 coordinates"):
        found = mc.optimize(mc.Model(lambda x: -np.sum(np.cosh(x - 2)), params={"x": mc.Real(6)}), seed=1)
    assert found.converged and np.allclose(found.values["x"], 2) and np.isnan(found.standard_errors["x"]).all()


def test_what_cannot_be_optimised_is_named(normal):
    with pytest.raises(mc.ModelError, match="integer `k`"):
        mc.optimize(mc.Model(lambda k: -1.0 * k, params={"k": mc.Integer(0, 3)}))
    with pytest.raises(mc.ModelError, match="no finite start"):
        mc.optimize(mc.Model(lambda x: x - np.inf, params=X))
    with pytest.raises(mc.ModelError, match="cannot start from init"):
        mc.optimize(mc.Model(lambda x: np.where(x > 0, -x * x, -np.inf), params=X), init={"x": -1})
    with pytest.raises(mc.ModelError, match="Did you mean `x`"):
        mc.optimize(normal, init={"xx": 1})


def test_wrong_code_is_caught_at_the_mode(miscompile):
    def right(x):
        return -0.5 * (x - 50) ** 2

    miscompile(right, lambda x: -0.5 * (x - 50) ** 2 + np.where(x > 40, x - 40, 0.0))
    with pytest.warns(mc.PerformanceWarning, match="Starting again"):
        assert mc.optimize(mc.Model(right, params=X), seed=1).values["x"] == pytest.approx(50, abs=1e-3)
