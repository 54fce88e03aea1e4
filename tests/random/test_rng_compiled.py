"""Every method gives the same bits in compiled code as in Python, in each of its call forms."""

import numpy as np
import pytest

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.request import as_passed
from mcmc_engine.compiler.policy import for_jit
from mcmc_engine.distributions.rng import Rng
from mcmc_kernels.random import continuous

DATA = {
    "x": np.array(1.5),
    "v": np.array([0.2, 0.3, 0.5]),
    "k": np.array([3, 1, 40]),
    "m": np.array([[2.0, 0.5, 0.1], [0.5, 1.0, 0.2], [0.1, 0.2, 3.0]]),
}


def scalars(rng, x):
    return (
        *(rng.random(), rng.uniform(high=x), rng.integers(5), rng.integers(-3, 3, endpoint=True), rng.normal(x, 2)),
        *(rng.standard_normal(), rng.truncated_normal(x, low=3), rng.lognormal(), rng.exponential(rate=x)),
        *(rng.exponential(), rng.standard_exponential(), rng.gamma(x), rng.gamma(2, x), rng.standard_gamma(x)),
    )


def more_scalars(rng, x):
    return (
        *(rng.inverse_gamma(x, 2), rng.beta(x, 0.01), rng.chisquare(3), rng.f(x, 2), rng.standard_t(df=x)),
        *(rng.standard_cauchy(), rng.laplace(x), rng.logistic(scale=x), rng.gumbel(), rng.weibull(x), rng.pareto(x)),
        *(rng.rayleigh(), rng.triangular(0, 1, x), rng.wald(x, 1), rng.vonmises(x, 3), rng.polya_gamma(1, x)),
        *(rng.binomial(700, 0.1), rng.poisson(x), rng.negative_binomial(x, 0.2), rng.geometric(0.1)),
    )


def broadcasts(rng, x, v, k, m):
    return (
        *(rng.normal(m, v), rng.normal(m[:, :1], k, size=(2, 3, 3)), rng.gamma(k, rate=v), rng.random(4)),
        *(
            rng.binomial(k, v),
            rng.uniform([0.0, 1.0], (2.0, 3.0)),
            rng.integers(k, dtype=np.int64),
            rng.poisson(x, size=0),
        ),
    )


def vectors(rng, v, k, m):
    return (
        *(rng.dirichlet(k), rng.dirichlet([1.0, 2.0], size=(2, 3)), rng.multinomial(9, v, 2), rng.wishart(4, m)),
        *(rng.multivariate_normal(v, m.T), rng.multivariate_normal(v, precision=m, size=2)),
        rng.multivariate_normal(precision=m, linear=v),
    )


def picks(rng, v, k, m):
    shuffled = v.copy()
    rng.shuffle(shuffled)
    return (
        *(rng.categorical_logit(v), rng.categorical_logit(m), rng.categorical_logit(m, (2, 3)), shuffled),
        *(rng.choice(7), rng.choice(k, p=v), rng.choice(m, 2, replace=False), rng.permutation(5)),
        rng.categorical_logit(m.reshape(3, 1, 3)),
    )


@pytest.fixture(autouse=True)
def by_numba(monkeypatch):
    """The traced route has tests of its own."""
    monkeypatch.setattr(Compiled, "_by_tracing", lambda self, brief: None)


def compiled_call(function, rng):
    arguments = {"rng": rng, **DATA}
    compiled = Compiled(
        function, "f", [arguments], lambda result: [(i,) for i in range(len(result))], policy=for_jit(True)
    )
    outputs = compiled.new_outputs()
    return compiled, compiled.bind(arguments, outputs), outputs


@pytest.mark.parametrize("function", [scalars, more_scalars, broadcasts, vectors, picks])
def test_same_bits_as_python(function):
    compiled, routine, outputs = compiled_call(function, Rng.seeded(5))
    arguments = {"rng": Rng.seeded(5), **DATA}
    for _ in range(20):
        routine()
        expected = function(**{name: as_passed(arguments[name]) for name in compiled.names})
        for found, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(found, np.asarray(wanted), strict=True)


def test_errors_pass_through_compiled_code_and_no_kernel_compiles_twice():
    x = np.array(2.0)
    arguments = {"rng": Rng.seeded(1), "x": x}
    compiled = Compiled(lambda rng, x: rng.gamma(x) + rng.gamma(3), "f", [arguments], policy=for_jit(True))
    routine = compiled.bind(arguments, compiled.new_outputs())
    x[()] = np.nan
    with pytest.raises(ValueError, match=r"rng\.gamma needs a positive"):
        routine()
    assert len(continuous.draw_gamma.signatures) == 1
