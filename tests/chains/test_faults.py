"""Densities and starts that go wrong."""

import time

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from tests.exact import assert_follows

X = {"x": mc.Real()}
METHODS = [mc.Metropolis(), mc.DifferentialEvolution(), mc.Slice(), mc.NUTS()]
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)


@each_method
@pytest.mark.parametrize("support", [mc.Real(), mc.Positive()], ids=repr)
def test_a_flat_density_is_called_improper(method, support):
    with pytest.raises(mc.ModelError, match=r"improper.*`x`"):
        mc.sample(mc.Model(lambda y: -y * y, params={"x": support, "y": mc.Real()}), method, seed=1)


@each_method
def test_a_proper_density_far_from_the_origin_is_not(method):
    model = mc.Model(lambda x: -0.5 * ((x - 3e15) / 1e14) ** 2, params=X)
    assert_follows(mc.sample(model, method, ess=3000, seed=1).posterior["x"], stats.norm(3e15, 1e14))


@each_method
def test_nan_is_rejected_counted_and_shown_once(method):
    model = mc.Model(lambda x: np.where(x > 4, np.nan, -0.5 * (x - 1) ** 2), params=X)
    with pytest.warns(mc.ConvergenceWarning, match=r"NaN at \d+ points, such as x=4\.") as caught:
        posterior = mc.sample(model, method, ess=5000, seed=1).posterior
    assert len(caught) == 1 and posterior.attrs["nan_count"] > 0 and posterior["x"].max() <= 4
    assert_follows(posterior["x"], stats.truncnorm(-np.inf, 3, 1))


@each_method
def test_positive_infinity_is_an_error_with_the_point(method):
    model = mc.Model(lambda x: np.where((x > 2) & (x < 3), np.inf, -0.5 * x**2), params=X)
    with pytest.raises(mc.ModelError, match=r"\+inf in chain \d, given x=2\."):
        mc.sample(model, method, seed=1)


@pytest.mark.parametrize("jit", [True, False])
def test_an_exception_reaches_the_caller_with_chain_point_and_draws(jit):
    def density(x):
        if x > 4.5:
            raise KeyError("too far")
        return -0.5 * x**2

    with pytest.raises(KeyError, match="too far") as caught:
        mc.sample(
            mc.Model(density, params=X, jit=jit), mc.Metropolis(scale=0.5), warmup=0, draws=10**6, seed=1, threads=2
        )
    assert "chain" in caught.value.__notes__[0] and "x=4." in caught.value.__notes__[0].replace("x=5.", "x=4.")
    assert 0 < caught.value.trace.posterior.sizes["draw"] < 10**6


def test_nan_in_the_data_is_named():
    model = mc.Model(lambda x, y: -np.sum((y - x) ** 2), params=X, data={"y": [1, np.nan]})
    with pytest.raises(mc.ModelError, match=r"data\['y'\] holds nan at \[1\]"):
        mc.sample(model)


def test_bad_starts_name_the_parameter_and_the_chain(schools):
    with pytest.raises(mc.ModelError, match=r"Chain 1 .*`tau`"):
        mc.sample(schools, chains=2, init=[{"tau": 1}, {"tau": 0}])
    with pytest.raises(mc.ModelError, match="Did you mean `tau`"):
        mc.sample(schools, init={"taw": 1})
    with pytest.raises(mc.ModelError, match=r"shape \(8,\) for `z`"):
        mc.sample(schools, init={"z": [1, 2]})
    with pytest.raises(mc.ModelError, match=r"Chain \d found no finite start"):
        mc.sample(mc.Model(lambda x: x - np.inf, params=X), mc.Slice())


def test_a_start_is_found_in_a_support_that_only_the_density_knows():
    def density(x):
        return 0.0 if np.all((x > 50) & (x < 150)) else -np.inf

    draws = mc.sample(mc.Model(density, params={"x": mc.Real(3)}), mc.Slice(), seed=1).posterior["x"]
    assert_follows(draws[..., 0], stats.uniform(50, 100))


def test_chains_in_different_modes_are_reported():
    model = mc.Model(lambda x: np.logaddexp(-0.5 * (x - 20) ** 2, -0.5 * (x + 20) ** 2), params=X)
    with pytest.warns(mc.ConvergenceWarning) as caught:
        posterior = mc.sample(model, mc.NUTS(), init=[{"x": x} for x in (-20, -20, 20, 20)], seed=1).posterior
    assert any("R-hat" in str(item.message) and "Tempering" in str(item.message) for item in caught)
    assert not posterior.attrs["converged"] and posterior.attrs["stop_reason"] == "stalled"


@pytest.mark.parametrize("keep", ["x", "twice"])
def test_a_chain_that_never_moves_is_reported(keep):
    model = mc.Model(lambda x: -x * x, params=X, derived=lambda x: {"twice": 2 * x})
    with pytest.warns(mc.ConvergenceWarning, match="Stuck"):
        trace = mc.sample(model, mc.Metropolis(scale=1e30), init={"x": 1}, keep=keep, seed=1)
    assert not trace.posterior.attrs["converged"]


def test_more_draws_than_memory_are_refused_before_the_run(normal):
    with pytest.raises(MemoryError, match=r"thin.*keep.*store"):
        mc.sample(normal, draws=10**12)


@pytest.mark.parametrize(
    "arguments", [{"draws": 0}, {"thin": 0.5}, {"chains": -1}, {"seed": "a"}, {"ess": np.nan}, {"keep": ["y"]}]
)
def test_bad_arguments_are_named(normal, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        mc.sample(normal, **arguments)


def test_max_time_ends_a_run_that_would_not_end():
    def slow(x):
        time.sleep(0.001)
        return -0.5 * x**2

    with pytest.warns(mc.ConvergenceWarning):
        trace = mc.sample(mc.Model(slow, params=X, jit=False), warmup=0, draws=10**6, max_time=1, seed=1)
    assert trace.posterior.attrs["stop_reason"] == "max_time" and 0 < trace.posterior.sizes["draw"] < 1000
