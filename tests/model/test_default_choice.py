"""What a model says about itself is what `sample` then does."""

import numpy as np
import pytest

import mcmc_engine as mc

pytestmark = pytest.mark.filterwarnings(
    "ignore::mcmc_engine.ConvergenceWarning", "ignore::mcmc_engine.PerformanceWarning"
)
X = {"x": mc.Real()}


def stairs(x):
    return -0.1 * np.sum(np.where(np.arange(30.0) > x, 1.0, 0.0))


def mixed(u, k):
    return -np.sum(u**4) - 0.01 * k


def with_integer(size, **options):
    return mc.Model(mixed, params={"k": mc.Integer(0, np.inf), "u": mc.Real(size)}, **options)


CASES = {
    "smooth": (lambda: mc.Model(lambda x: -x * x, params=X), "NUTS", "has a gradient"),
    "stairs": (lambda: mc.Model(stairs, params={"x": mc.Interval(0, 30)}), "Slice", "jumps with x"),
    "python": (lambda: mc.Model(lambda x: -x * x, params=X, jit=False), "Metropolis", "log_density: jit=False"),
    "small block": (lambda: with_integer(2), "Gibbs(u: Slice; k: local walk)", "up to 32 coordinates"),
    "large block": (lambda: with_integer(40), "Gibbs(u: NUTS; k: local walk)", "40 coordinates"),
    "large in python": (lambda: with_integer(40, jit=False), "Gibbs(u: Slice; k: Metropolis)", "needs a gradient"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_default_choice_is_what_runs(name):
    build, expected, reason = CASES[name]
    model = build()
    blocks, sweep, _ = model.default_choice()
    steps = "; ".join(f"{', '.join(block.names)}: {block.name}" for block in blocks)
    assert (f"Gibbs({steps})" if sweep else blocks[0].method.value) == expected
    assert reason in blocks[0].reason
    assert mc.sample(model, draws=2, warmup=2, chains=1, seed=1).posterior.attrs["method"] == expected


def test_a_model_with_no_density_has_no_default():
    assert mc.Model(params=X).default_choice().blocks == ()


def test_the_repr_names_the_functions_that_run_in_python():
    def derived(x):
        return {"digits": float(len(repr(float(x))))}

    assert "Python" not in repr(mc.Model(lambda x: -x * x, params=X))
    assert repr(mc.Model(lambda x: -x * x, params=X, derived=derived)).endswith(", which runs derived in Python")
    assert "runs log_density, derived in Python" in repr(
        mc.Model(lambda x: -x * x, params=X, derived=derived, jit=False)
    )
