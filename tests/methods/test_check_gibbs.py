import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine import logpdf

HOURS = np.array([9.4, 1.5, 6.2, 0.5])


def density(a, b, rate, failures, hours):
    prior = logpdf.exponential(a, 1) + logpdf.gamma(b, 2, 1) + np.sum(logpdf.gamma(rate, a + 0.5, rate=b))
    return prior + np.sum(logpdf.poisson(failures, rate * hours))


def simulate(rng):
    a, b = rng.exponential(), rng.gamma(2.0)
    rate = rng.gamma(a + 0.5, rate=b, size=4)
    return {"a": a, "b": b, "rate": rate, "failures": rng.poisson(rate * HOURS)}


def draw_rate(rng, a, b, failures, hours):
    return rng.gamma(a + 0.5 + failures, rate=b + hours)


def draw_b(rng, a, rate):
    return rng.gamma(2 + 4 * (a + 0.5), rate=1 + rate.sum())


def rate_passed_as_scale(rng, a, rate):
    return rng.gamma(2 + 4 * (a + 0.5), 1 + rate.sum())


def shape_slightly_off(rng, a, b, failures, hours):
    return rng.gamma(a + 0.7 + failures, rate=b + hours)


def no_hastings_correction(rng, a):
    return a * np.exp(rng.normal()), 0.0


@pytest.fixture(scope="module")
def model():
    params = {"a": mc.Positive(), "b": mc.Positive(), "rate": mc.Positive(4)}
    return mc.Model(density, params=params, data={"failures": [0, 0, 0, 0], "hours": HOURS})


@pytest.mark.filterwarnings("error")
def test_the_right_sweep_passes(model):
    result = mc.check_gibbs(model, mc.Gibbs({"rate": draw_rate, "b": draw_b}), simulate)
    assert result.passed and list(result.z_scores) == ["rate", "b", "a"]
    assert not model.data["failures"].any()


@pytest.mark.parametrize(
    ("name", "step"),
    [("b", rate_passed_as_scale), ("rate", shape_slightly_off), ("a", mc.Metropolis(proposal=no_hastings_correction))],
)
def test_the_wrong_step_is_named(model, name, step):
    with pytest.warns(mc.ConvergenceWarning, match=f"`{name}`"):
        result = mc.check_gibbs(model, mc.Gibbs({"rate": draw_rate, "b": draw_b, name: step}), simulate)
    assert not result and result.wrong == [name]
