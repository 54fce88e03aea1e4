"""What happens when a route is skipped, or its code fails the check against Python."""

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.compiler.backend import emission
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.policy import WITHOUT_NUMBA


def halved(x):
    powers = 2.0 ** np.arange(20)
    return x / 2 ** len(powers[powers < x])


def test_without_numba_a_function_is_traced_or_else_called():
    examples = [{"x": np.array(3.0)}]
    assert Compiled(lambda x: x / 2, "f", examples, policy=WITHOUT_NUMBA).source
    called = Compiled(halved, "f", examples, policy=WITHOUT_NUMBA)
    assert not called.compiled
    called.bind({"x": np.array(5.0)}, outputs := called.new_outputs())()
    assert outputs[0] == 0.625


def test_a_gradient_that_fails_its_check_is_a_model_error_with_a_remedy(monkeypatch):
    model = mc.Model(lambda x: -(x**4), params={"x": mc.Real()})
    write = emission.write

    def miswritten(name, results, *rest):
        return write(name, [results[0] + 1, *results[1:]] if name == "gradient" else results, *rest)

    monkeypatch.setattr(emission, "write", miswritten)
    with pytest.raises(mc.ModelError, match=r"(?s)gradient that failed its check.*Metropolis.*Slice"):
        model.gradient(x=1.0)
    assert model.log_density(x=2.0) == -16
