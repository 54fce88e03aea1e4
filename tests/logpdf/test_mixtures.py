"""`logpdf.mixture`: its values, gradients and draws."""

import numba
import numpy as np
import pytest
from scipy import special, stats

from mcmc_engine import logpdf
from mcmc_engine.compiler.graph.node import ordered
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.mixtures import MIXTURES, Mixture
from mcmc_engine.distributions.rng import Rng
from tests.logpdf.derived import only_factor, points_of
from tests.logpdf.test_families import EXAMPLES
from tests.random.fit import assert_cdf, assert_counts
from tests.tracing.conftest import Subject

INF, NAN = np.inf, np.nan
WEIGHTS, MEANS = np.array([0.2, 0.5, 0.3]), np.array([-2.0, 0.0, 4.0])
DATA = {"y": np.array([0.5, 2.0, 1.5, 900.0]), "k": np.array([0, 2, 3, 5])}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_values_even_where_every_component_underflows():
    x = np.array([-1e4, -1, 0.5, 60])
    expected = special.logsumexp(stats.norm.logpdf(x[:, None], MEANS, 1.5), b=WEIGHTS, axis=1)
    np.testing.assert_allclose(logpdf.mixture(logpdf.normal, list(x), list(WEIGHTS), MEANS, sigma=1.5), expected, 1e-14)
    assert isinstance(logpdf.mixture(logpdf.normal, 1, WEIGHTS, MEANS, 1), float)


def test_rows_may_have_their_own_weights_and_parameters():
    p, n = np.array([0.1, 0.4, 1.0, 0.0]), np.array([3, 4, 5, 6])
    found = logpdf.mixture(logpdf.binomial, DATA["k"], np.stack([p, 1 - p], axis=-1), n[:, None], [0.2, 0.7])
    expected = p * stats.binom.pmf(DATA["k"], n, 0.2) + (1 - p) * stats.binom.pmf(DATA["k"], n, 0.7)
    np.testing.assert_allclose(found, np.log(expected), rtol=1e-13)


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if not Mixture.objection(family)])
def test_equal_components_of_any_family_are_that_family(name):
    family, x, parameters = getattr(logpdf, name), points_of(name), EXAMPLES[name]
    np.testing.assert_allclose(logpdf.mixture(family, x, [0.3, 0.7], **parameters), family(x, **parameters), 1e-13)
    draws = MIXTURES.of(family).draw_variate(Rng.seeded(1), (2, 2000), parameters | {"weights": [0.3, 0.7]})
    plain = FAMILIES[name].draw_variate(Rng.seeded(2), (4000,), parameters)
    assert draws.shape == (2, 2000) and stats.ks_2samp(draws.ravel(), plain, method="asymp").pvalue > 6e-5


def test_invalid_arguments_give_minus_infinity_and_nan_gives_nan():
    def function(x=1, weights=(0.5, 0.5), rate=(1, 2)):
        return logpdf.mixture(logpdf.poisson, x, weights, rate)

    for wrong in ({"x": -1}, {"weights": [0.5, 0.6]}, {"weights": [-0.5, 1.5]}, {"rate": [1, -1]}):
        assert function(**wrong) == -INF
    for gap in ({"x": NAN}, {"weights": [NAN, 1]}, {"rate": [1, NAN]}, {"weights": [1, 0], "rate": [1, NAN]}):
        assert np.isnan(function(**gap))
    assert function(x=0, rate=[0, 2]) == pytest.approx(np.log(0.5 + 0.5 * np.exp(-2)))
    assert np.isnan(logpdf.mixture(logpdf.categorical_logit, 0, [0.5, 0.5], [[0, 1, 2], [0, NAN, 1]]))


def test_misuse_is_named():
    with pytest.raises(ValueError, match=r"such as \[p, 1 - p\]"):
        logpdf.mixture(logpdf.poisson, 1, 0.3, [1, 2])
    with pytest.raises(ValueError, match=r"3 weight.*`mu` has shape \(4,\).*mu\[..., None\]"):
        logpdf.mixture(logpdf.normal, DATA["y"], WEIGHTS, DATA["y"], 1)
    with pytest.raises(TypeError, match="is multivariate"):
        logpdf.mixture(logpdf.dirichlet, [0.5, 0.5], [0.5, 0.5], [1, 2])
    with pytest.raises(TypeError, match="`weights` of its own"):
        logpdf.mixture(logpdf.normal_mixture, 1, WEIGHTS, WEIGHTS, MEANS, 1)
    with pytest.raises(ValueError, match="sum to 1"):
        MIXTURES.of(logpdf.poisson).draw_variate(Rng.seeded(1), (3,), {"weights": [1, 1], "rate": [1, 2]})


FUNCTIONS = {
    "two": lambda a, p, y: logpdf.mixture(logpdf.normal, y, [p, 1 - p], [a, -a], a),
    "one with no weight": lambda a, p, y: logpdf.mixture(logpdf.gamma, y, [p, 0, 1 - p], a * WEIGHTS, rate=p),
    "one with no mass": lambda a, p, k: logpdf.mixture(logpdf.poisson, k, [p, 1 - p], [0, a]),
    "of categories": lambda a, p, k: logpdf.mixture(logpdf.categorical_logit, k, [p, 1 - p], a * np.eye(2, 6)),
    "a prior": lambda a, p: logpdf.mixture(logpdf.normal, a, WEIGHTS, MEANS, p),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_is_one_factor_with_a_gradient(name):
    subject = Subject(FUNCTIONS[name], {"a": 2.5, "p": 0.4}, DATA, total=True)
    subject.check()
    factor, parameters = only_factor(subject)
    assert factor.density.family.startswith("mixture of ")
    for key, value in parameters.items():
        assert value.shape[-factor.density.parameter_axes[key]] == len(parameters["weights"])


def test_slices_of_varying_length_keep_a_loop_from_being_unrolled():
    def function(a, p, y):
        total = 0.0
        for end in range(1, len(y)):
            rows = logpdf.mixture(logpdf.normal, y[:end], [p, 1 - p], [a, -a], 1)
            total += rows.sum() + np.logaddexp.reduce(rows)
        return total

    subject = Subject(function, {"a": 2.5, "p": 0.4}, {"y": np.linspace(-3, 3, 30)})
    assert len(ordered(subject.compiled.traced.results)) < 300
    subject.check()


def test_numba_gives_what_python_does():
    def function(y, weights, sigma):
        return logpdf.mixture(logpdf.normal, y, weights, MEANS, sigma=sigma)

    compiled = numba.njit(function)
    for arguments in ((DATA["y"], WEIGHTS, 1.5), (DATA["y"], 2 * WEIGHTS, 1.5), (DATA["y"], WEIGHTS, -1.0)):
        np.testing.assert_allclose(compiled(*arguments), function(*arguments), rtol=1e-13)


def test_draws_follow_the_density_of_their_row():
    weights = np.array([WEIGHTS, WEIGHTS[::-1]])
    parameters = {"weights": weights[None], "mu": MEANS[None, None], "sigma": np.array([[[1.0], [0.3]]])}
    draws = MIXTURES.of(logpdf.normal).draw_variate(Rng.seeded(1), (20_000, 2), parameters)
    for row, own, sigma in zip(draws.T, weights, [1.0, 0.3], strict=True):
        edges = np.ravel(MEANS[:, None] + sigma * np.array([-2, -0.5, 0.5, 2]))
        assert_cdf(row, lambda x, own=own, sigma=sigma: stats.norm.cdf(x[:, None], MEANS, sigma) @ own, edges)


def test_draws_and_bounds_where_parameters_set_the_support():
    binomials, parameters = MIXTURES.of(logpdf.binomial), {"weights": [0.3, 0.7], "n": np.array([2, 5]), "p": 0.6}
    draws = binomials.draw_variate(Rng.seeded(1), (20_000,), parameters)
    assert_counts(np.bincount(draws), np.exp(logpdf.mixture(logpdf.binomial, range(6), **parameters)))
    assert binomials.variate_bounds(parameters) == (0, 5)
    categories = {"weights": [0.3, 0.7], "eta": np.array([[0.0, 1, 2], [2, 0, 0]])}
    draws = MIXTURES.of(logpdf.categorical_logit).draw_variate(Rng.seeded(1), (20_000,), categories)
    assert_counts(np.bincount(draws), categories["weights"] @ special.softmax(categories["eta"], axis=1))
