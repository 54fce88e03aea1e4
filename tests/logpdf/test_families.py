"""Each family's record agrees with itself: its draws follow its density, and fill its support."""

import inspect
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

from mcmc_engine import logpdf
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.policy import NUMBA, TRACED, Policy
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.family import Family
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.distributions.scipy_stats import FORMS
from mcmc_engine.distributions.support import REAL_LINE
from tests.random.fit import assert_counts, assert_follows, assert_mean
from tests.tracing.test_scipy_stats import CONTINUOUS, DISCRETE

SIZE = 10**5
COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
MEAN = np.array([1.0, 0.0, -2.0])
SHARES = np.array([0.2, 0.5, 0.3])
REALS = {
    "normal": {"mu": 1, "sigma": 2},
    "truncated_normal": {"mu": 1, "sigma": 2, "low": -1, "high": 2},
    "student_t": {"nu": 3, "mu": 1, "sigma": 2},
    "cauchy": {"loc": 1, "scale": 2},
    "laplace": {"loc": 1, "scale": 2},
    "logistic": {"loc": 1, "scale": 2},
    "lognormal": {"mu": 1, "sigma": 0.5},
    "uniform": {"low": -1, "high": 3},
    "exponential": {"rate": 3},
    "gamma": {"shape": 2.5, "scale": 3},
    "inverse_gamma": {"shape": 2.5, "scale": 3},
    "weibull": {"shape": 1.5, "scale": 3},
    "beta": {"a": 2, "b": 3.5},
    "von_mises": {"mu": 2.5, "kappa": 1.5},
    "skew_normal": {"loc": 1, "scale": 2, "alpha": -3},
    "gumbel": {"loc": 1, "scale": 2},
    "pareto": {"shape": 2.5, "scale": 3},
    "normal_mixture": {"weights": SHARES, "mu": MEAN, "sigma": np.array([0.5, 1, 2])},
}
INTEGERS = {
    "bernoulli": {"p": 0.3},
    "bernoulli_logit": {"eta": 0.7},
    "binomial": {"n": 6, "p": 0.3},
    "binomial_logit": {"n": 6, "eta": 0.7},
    "poisson": {"rate": 2.5},
    "poisson_log": {"eta": 0.7},
    "negative_binomial": {"mu": 3, "phi": 1.5},
    "categorical_logit": {"eta": MEAN},
    "categorical": {"p": SHARES},
    "ordered_logistic": {"eta": 0.7, "cutpoints": np.sort(MEAN)},
    "ordered_probit": {"eta": 0.7, "cutpoints": np.sort(MEAN)},
    "geometric": {"p": 0.3},
    "beta_binomial": {"n": 6, "a": 2.5, "b": 0.7},
    "zero_inflated_poisson": {"rate": 2.5, "p_extra_zero": 0.3},
    "zero_inflated_negative_binomial": {"mu": 3, "phi": 1.5, "p_extra_zero": 0.3},
    "zero_inflated_binomial": {"n": 6, "p": 0.4, "p_extra_zero": 0.3},
    "hurdle_poisson": {"rate": 2.5, "p_zero": 0.3},
    "hurdle_negative_binomial": {"mu": 3, "phi": 0.6, "p_zero": 0.3},
}
ARRAYS = {
    "dirichlet": {"alpha": np.array([1.5, 3, 2])},
    "multivariate_normal": {"mean": MEAN, "cov": COV},
    "multivariate_normal_cholesky": {"mean": MEAN, "factor": np.linalg.cholesky(COV) + np.triu(COV, 1)},
    "lkj_cholesky": {"eta": 2.0},
    "multivariate_t": {"nu": 4, "mu": MEAN, "scale": COV},
    "wishart": {"df": 4.5, "scale": COV},
    "inverse_wishart": {"df": 4.5, "scale": COV},
    "zero_sum_normal": {"sigma": 2},
    "multinomial": {"n": 6, "p": SHARES},
}
EXAMPLES = REALS | INTEGERS | ARRAYS


def draws_of(name, count=SIZE):
    family = FAMILIES[name]
    return family.draw_variate(Rng.seeded(1), (count, *[3] * family.variate_axes), EXAMPLES[name])


def test_every_family_has_an_example():
    assert sorted(EXAMPLES) == logpdf.__all__


@pytest.mark.parametrize("name", REALS)
def test_real_draws_follow_the_density(name):
    family, parameters = FAMILIES[name], REALS[name]
    low, high = family.variate_bounds(parameters)
    levels = [0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999]
    edges = np.array([low, *np.quantile(family.draw(Rng.seeded(2), size=SIZE, **parameters), levels), high])
    masses = integrate.tanhsinh(lambda x: np.exp(family.logpdf(x, **parameters)), edges[:-1], edges[1:]).integral
    assert masses.sum() == pytest.approx(1, abs=1e-5)  # So the bounds hold all the mass.
    counts = np.histogram(draws_of(name), edges)[0]
    assert counts.sum() == SIZE
    assert_counts(counts, masses)


@pytest.mark.parametrize("name", INTEGERS)
def test_counts_follow_the_density(name):
    family, parameters, draws = FAMILIES[name], INTEGERS[name], draws_of(name)
    assert family.support.kind == "integer" and draws.dtype == np.int64
    values = np.arange(-3, 100)
    masses = np.exp(family.logpdf(values, **parameters))
    low, high = family.variate_bounds(parameters)
    np.testing.assert_array_equal(masses > 0, (low <= values) & (values <= high))
    assert_counts(np.bincount(np.minimum(draws, 9), minlength=10), [*masses[3:12], masses[12:].sum()])


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays_follow_the_density(name):
    """Under the right distribution, the ratio of any other density to its own has a mean of 1."""
    family, parameters, draws = FAMILIES[name], ARRAYS[name], draws_of(name)
    own = family.logpdf(draws, **parameters)
    assert np.isfinite(own).all()
    others = [{key: 0.85 * value} for key, value in parameters.items()]
    for other in [{"p": SHARES[::-1]}] if name == "multinomial" else others:
        assert_mean(np.exp(family.logpdf(draws, **parameters | other) - own), 1.0)


def test_lkj_correlations_are_beta():
    factors = Rng.seeded(1).lkj_cholesky(1.5, 4, size=SIZE)
    for i, j in [(1, 0), (3, 0), (3, 2)]:
        assert_follows(np.sum(factors[:, i] * factors[:, j], axis=1), stats.beta(2.5, 2.5, -1, 2))


def test_a_number_stands_for_a_whole_vector():
    found = FAMILIES["dirichlet"].draw_variate(Rng.seeded(1), (4,), {"alpha": 2})
    np.testing.assert_array_equal(found, Rng.seeded(1).dirichlet([2, 2, 2, 2]))


def test_draws_at_the_limits_of_their_parameters():
    rng = Rng.seeded(1)
    assert rng.bernoulli_logit([-np.inf, np.inf]).tolist() == [0, 1]
    assert rng.binomial_logit(5, [-np.inf, np.inf]).tolist() == [0, 5]
    assert_mean(2**53 - rng.binomial_logit(2**53, 38, size=SIZE), 2**53 * np.exp(-38))
    assert_follows(FAMILIES["negative_binomial"].draw(rng, mu=3, phi=np.inf, size=SIZE), stats.poisson(3))
    assert_follows(rng.student_t(np.inf, 1, 2, size=SIZE), stats.norm(1, 2))


@pytest.mark.parametrize("name", REALS | INTEGERS)
def test_a_draw_refuses_nan(name):
    for key, value in EXAMPLES[name].items():
        with pytest.raises(ValueError, match="needs"):
            FAMILIES[name].draw_variate(Rng.seeded(1), (), EXAMPLES[name] | {key: value * np.nan})


def assert_same_bits_as_python(function, route):
    compiled = Compiled(function, "f", [{"rng": Rng.seeded(0)}], policy=Policy((route,)))
    (found,) = compiled.new_outputs()
    compiled.bind({"rng": Rng.seeded(5)}, [found])()
    assert compiled.route == route
    np.testing.assert_array_equal(found, function(Rng.seeded(5)), strict=True)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_variate_can_be_drawn_in_a_trace(name):
    family = FAMILIES[name]

    def function(rng):
        return family.draw_variate(rng, (2, *[3] * family.variate_axes), EXAMPLES[name])

    function.__module__ = "mcmc_engine"  # As the engine's own code, which runs outside the sandbox.
    assert_same_bits_as_python(function, TRACED)


@pytest.mark.parametrize("route", [TRACED, NUMBA])
def test_the_methods_that_numpy_lacks_compile(route):
    def function(rng):
        reals = rng.student_t(3, 1, sigma=2) + rng.cauchy(1, 2) + rng.von_mises(0, 1)
        counts = rng.bernoulli(0.5) + rng.bernoulli_logit(0.0) + rng.binomial_logit(9, 1) + rng.poisson_log(1)
        return reals + counts + rng.multivariate_normal_cholesky(MEAN, rng.lkj_cholesky(2, 3))

    assert_same_bits_as_python(function, route)


@pytest.mark.parametrize("name", CONTINUOUS | DISCRETE)
def test_scipys_parameters_give_scipys_draws_and_bounds(name):
    form, shapes = FORMS[name], (CONTINUOUS | DISCRETE)[name]
    keywords = {"loc": 2} if name in DISCRETE else {"loc": 2, "scale": 3}
    _, parameters = form.bind(None, *shapes, **keywords)
    exact = getattr(stats, "vonmises_line" if name == "vonmises" else name)(*shapes, **keywords)
    assert form.variate_bounds(parameters) == pytest.approx(exact.support())
    assert_follows(form.draw_variate(Rng.seeded(1), (10**6,), parameters), exact)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_log_density_is_a_plain_function(name):
    function = getattr(logpdf, name)
    assert inspect.isfunction(function) and function.__name__ == name and function.__doc__ and name in dir(logpdf)
    assert pickle.loads(pickle.dumps(function)) is function


def test_a_draw_must_take_the_formulas_parameters():
    def flat(x, width): ...

    with pytest.raises(TypeError, match="`flat` must take an argument `width`"):
        Family(flat, lambda rng, scale, size=None: 0.0, REAL_LINE)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_centre_of_symmetry(name):
    family, parameters = FAMILIES[name], EXAMPLES[name]
    centre = family.centre_of_symmetry(parameters)
    assert (centre is not None) == (name in ("normal", "student_t", "cauchy", "laplace", "logistic"))
    if centre is not None:
        assert family.logpdf(centre + 0.75, **parameters) == family.logpdf(centre - 0.75, **parameters)
