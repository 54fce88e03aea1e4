"""Calls that compiled code leaves to Python."""

import math
import tracemalloc

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.compiler.backend import fallback
from mcmc_engine.compiler.backend.numba_route.code import NumbaCode
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.policy import ANY_ROUTE, TRACED
from mcmc_engine.distributions.rng import Rng


def remainder_of_a_power(x):
    return -0.5 * x**2 * (10 ** (10 * math.floor(abs(x))) % 7)


def test_the_gradient_of_a_call_left_to_python():
    model = mc.Model(remainder_of_a_power, params={"x": mc.Real()})
    assert model.gradient(x=1.5)["x"] == -6
    assert model.gradient(x=4.5)["x"] == pytest.approx(-18, rel=1e-9)
    assert model.log_density(x=4.5) == -40.5


def test_frequent_calls_left_to_python_give_one_warning(monkeypatch):
    monkeypatch.setattr(fallback, "_MANY_CALLS", 5)
    model = mc.Model(remainder_of_a_power, params={"x": mc.Real()})
    with pytest.warns(mc.PerformanceWarning, match="def remainder_of_a_power.* often runs in Python") as caught:
        for _ in range(20):
            model.log_density(x=4.0)
    assert len(caught) == 1


def digits(x, rng):
    return 7 ** int(x * rng.random()) % 1000 + rng.random()


@pytest.mark.parametrize("route", ["traced", "numba"])
def test_python_makes_the_draws_that_compiled_code_had_made(route):
    compiled = Compiled(digits, "f", [{"x": np.array(1.0), "rng": Rng.seeded(0)}])
    code = compiled.code if route == "traced" else NumbaCode(compiled.request)
    assert compiled.source
    out, reference = np.zeros(()), Rng.seeded(1)
    routine = code.bind({"x": np.array(45.0), "rng": Rng.seeded(1)}, [out])
    for _ in range(30):
        routine()
        assert out == digits(45.0, reference)
    assert not list(routine.memory())  # So a checkpoint holds nothing of it.


def power(k):
    return 10 ** int(k)


def allocates(k):
    work = np.ones(10_000)
    work = work[work > k - 50]
    return power(k) * work.sum() + 10 ** int(k - 1) * work.sum()


def test_a_call_left_to_python_frees_its_arrays():
    compiled = Compiled(allocates, "f", [{"k": np.array(2)}], policy=ANY_ROUTE.without(TRACED))
    assert isinstance(compiled.code, NumbaCode)
    k = np.array(0)
    routine = compiled.bind({"k": k}, compiled.new_outputs())
    tracemalloc.start()
    for k[()] in [0, 30] * 50:  # The first gives up in the function itself, and the second in its helper.
        routine()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 80_000


def test_code_that_gives_up_at_once_is_not_used():
    def function(x):
        x += np.zeros(2)[np.zeros(2) > x].sum()
        return x * 10 ** -int(x + 2)

    with pytest.warns(mc.PerformanceWarning):
        model = mc.Model(function, params={"x": mc.Positive()})
    assert "integers" in str(model.base.obstacles[-1])
    assert model.log_density(x=0.5) == 0.005
