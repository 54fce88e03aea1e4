"""Importance and rejection sampling of a Model, against exact answers."""

import math

import arviz as az
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.direct import importance, rejection
from mcmc_engine.direct.models.mixture import MixtureProposal
from mcmc_engine.distributions.rng import Rng
from tests.auditing import mended
from tests.random.fit import assert_follows, assert_moments

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.errors.ConvergenceWarning", "error::RuntimeWarning")

Y = np.array([4.1, 5.3, 3.8, 6.0, 5.1, 4.4])


def conjugate(mu, variance, y):
    prior = logpdf.inverse_gamma(variance, 3, 2) + logpdf.normal(mu, 5, 2 * np.sqrt(variance))
    return prior + np.sum(logpdf.normal(y, mu, np.sqrt(variance)))


COUNT = len(Y) + 1 / 4
MEAN = (Y.sum() + 5 / 4) / COUNT
SHAPE, SCALE = 3 + len(Y) / 2, 2 + (Y @ Y + 25 / 4 - COUNT * MEAN**2) / 2
MU, VARIANCE = stats.t(2 * SHAPE, MEAN, np.sqrt(SCALE / SHAPE / COUNT)), stats.invgamma(SHAPE, scale=SCALE)
LOG_EVIDENCE = stats.multivariate_t(np.full(len(Y), 5), 2 / 3 * (np.eye(len(Y)) + 4), df=6).logpdf(Y)


def new_model(**options):
    params = {"mu": mc.Real(), "variance": mc.Positive()}
    return mc.Model(conjugate, params=params, data={"y": Y}, **options)


@pytest.fixture(scope="module")
def model():
    return new_model(derived=lambda variance: {"sigma": np.sqrt(variance)})


def assert_evidence(result, expected):
    assert abs(result.log_evidence - expected) < 4 * result.log_evidence_error < 0.06


def test_rejection_gives_exact_draws(model):
    result = rejection(model, size=100_000, seed=1)
    assert_follows(result.draws["mu"], MU)
    assert_follows(result.draws["variance"], VARIANCE)
    np.testing.assert_allclose(result.draws["sigma"] ** 2, result.draws["variance"])
    assert result.acceptance_rate > 0.1


def test_estimates_and_their_errors_are_calibrated(model):
    scores = []
    for seed in range(80):
        result = importance(model, size=2000, seed=seed)
        estimate, error = result.expectation(lambda mu: mu)
        scores.append([(estimate - MEAN) / error, (result.log_evidence - LOG_EVIDENCE) / result.log_evidence_error])
    assert_moments(np.array(scores), 0, 1)


def test_a_function_takes_parameters_derived_values_and_data_by_name(model):
    result = importance(model, 50_000, seed=1)
    estimate, error = result.expectation(lambda mu, sigma, y: np.array([sigma**2, mu > y[0]]))
    assert np.all(np.abs(estimate - [VARIANCE.mean(), MU.sf(Y[0])]) < 4 * error)
    estimate, error = result.integral(lambda mu: mu)
    assert abs(estimate - MEAN * np.exp(LOG_EVIDENCE)) < 4 * error
    assert np.average(result.draws["mu"], weights=result.weights) == pytest.approx(
        result.expectation(lambda mu: mu).estimate
    )


def two_modes(x):
    return np.logaddexp(np.log(0.3) + logpdf.normal(x, 0, 1), np.log(0.7) + logpdf.normal(x, 40, 2))


def across_the_cut(x):
    return np.logaddexp(logpdf.von_mises(x, 3.1, 50), logpdf.von_mises(x, 0.1, 50)) - np.log(2)


NORMALISED = {
    "interval": (lambda x: np.sum(logpdf.beta((x - 2) / 5, 0.5, 0.5) - np.log(5)), mc.Interval(2, 7, 2)),
    "below": (lambda x: logpdf.gamma(3 - x, 2, 1), mc.Interval(-np.inf, 3)),
    "simplex": (lambda x: logpdf.dirichlet(x, np.array([0.7, 2, 3, 1])), mc.Simplex(4)),
    "covariance": (lambda x: logpdf.wishart(x, 7, 2 * np.eye(3)), mc.Covariance(3)),
    "correlation": (lambda x: logpdf.lkj_cholesky(x, 2), mc.CholeskyCorr(3)),
    "zero sum": (lambda x: logpdf.zero_sum_normal(x, 2), mc.ZeroSum(4)),
    "ordered": (lambda x: np.sum(logpdf.normal(x, np.array([-9, 0, 9]), 1)), mc.Ordered(3)),
    "ordered within bounds": (lambda x: 0 * x[0] + np.log(6 / 8), mc.Ordered(3, 1, 3)),
    "periodic": (across_the_cut, mc.Periodic(-np.pi, np.pi)),
    "flat circle": (lambda x: 0 * x - np.log(2 * np.pi), mc.Periodic(0, 2 * np.pi)),
    "two modes": (two_modes, mc.Real()),
    "wall": (lambda x: np.sum(np.where(x > 0, -x, -np.inf)), mc.Real(2)),
    "kink": (lambda x: np.sum(logpdf.laplace(x, 0, 1)), mc.Real(3)),
    "cauchy": (lambda x: logpdf.cauchy(x, 0, 1), mc.Real()),
    "any units": (lambda x: np.sum(logpdf.normal(x, 1e6, np.geomspace(1e-3, 1e3, 20))), mc.Real(20)),
}


@pytest.mark.parametrize("name", NORMALISED)
def test_a_normalised_density_has_an_evidence_of_one(name):
    density, support = NORMALISED[name]
    assert_evidence(importance(mc.Model(density, params={"x": support}), size=20_000, seed=1), 0)


def test_a_bound_that_is_a_parameter():
    params = {"top": mc.Positive(), "x": mc.Interval(0, "top")}
    linked = mc.Model(lambda top, x: logpdf.gamma(top, 3, 1) - np.log(top) + 0 * x, params=params)
    assert_evidence(importance(linked, size=20_000, seed=1), 0)


def test_init_does_not_hide_another_mode():
    draws = rejection(mc.Model(two_modes, params={"x": mc.Real()}), size=20_000, init={"x": 0}, seed=1).draws
    assert_moments(draws["x"] > 20, 0.7, 0.21)


def test_a_centred_hierarchy_which_has_no_mode_as_it_is_written():
    y, sd = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def schools(mu, tau, theta):
        prior = logpdf.normal(mu, 0, 5) + logpdf.gamma(tau, 3, 1) + np.sum(logpdf.normal(theta, mu, tau))
        return prior + np.sum(logpdf.normal(y, theta, sd))

    def marginal(tau):
        return stats.gamma.pdf(tau, 3) * stats.multivariate_normal(np.zeros(8), 25 + np.diag(tau**2 + sd**2)).pdf(y)

    evidence, moment = (integrate.quad(lambda t, k=k: t**k * marginal(t), 0, 60, epsabs=0)[0] for k in (0, 1))
    hierarchy = mc.Model(schools, params={"mu": mc.Real(), "tau": mc.Positive(), "theta": mc.Real(8)})
    result = importance(hierarchy, size=100_000, seed=1)
    assert_evidence(result, np.log(evidence))
    estimate, error = result.expectation(lambda tau: tau)
    assert abs(estimate - moment / evidence) < 4 * error


def test_effects_that_round_onto_their_mean_add_no_mass():
    """Where tau is tiny beside mu, any number of scores give the same theta, and so the same density."""

    def funnel(mu, tau, theta):
        return logpdf.normal(mu, 100, 1) + logpdf.gamma(tau, 1, 1) + np.sum(logpdf.normal(theta, mu, tau))

    hierarchy = mc.Model(funnel, params={"mu": mc.Real(), "tau": mc.Positive(), "theta": mc.Real(12)})
    assert_evidence(importance(hierarchy, size=100_000, seed=1), 0)


def exchangeable(components):
    centres = 10.0 * np.arange(components)

    def log_density(x):
        return np.sum(np.log(np.sum(np.exp(logpdf.normal(centres[:, None], x, 1)), axis=1)))

    def with_prior(x):
        return log_density(x) + np.sum(logpdf.normal(x, 20, 100))

    expected = math.lgamma(components + 1) + stats.norm.logpdf(centres, 20, np.hypot(100, 1)).sum()
    return mc.Model(with_prior, params={"x": mc.Real(components)}), expected


def test_every_labelling_of_a_mixture_counts():
    mixture, expected = exchangeable(4)
    assert_evidence(importance(mixture, size=10_000, seed=1), expected)


def test_too_many_labellings_are_refused():
    with pytest.raises(mc.ModelError, match=r"120 orders.*Ordered"):
        importance(exchangeable(5)[0], size=1000, seed=1)


def test_an_improper_posterior_gives_no_quiet_answer():
    improper = mc.Model(lambda x, y: logpdf.normal(x, 0, 1) + 0 * y, params={"x": mc.Real(), "y": mc.Real()})
    with pytest.warns(mc.ConvergenceWarning, match=r"improper\. Use mc\.sample"):
        importance(improper, size=5000, seed=1)
    with pytest.raises(mc.ModelError, match=r"as at x=.*y=.*Use mc\.sample"):
        rejection(improper, size=100, seed=1)


def test_a_function_in_python_may_raise_far_out():
    def log_density(rate):
        return math.log(rate) - rate - math.exp(rate - 60)

    in_python = mc.Model(log_density, params={"rate": mc.Positive()}, jit=False)
    assert_evidence(importance(in_python, size=5000, seed=1), 0)


def test_an_error_in_the_posterior_is_the_users_to_see():
    def log_density(x):
        if x > 2:
            raise KeyError("no such row")
        return -x * x / 2

    with pytest.raises(KeyError) as raised:
        importance(mc.Model(log_density, params={"x": mc.Real()}, jit=False), size=1000, init={"x": 0}, seed=1)
    assert "at a proposed point, given x=" in raised.value.__notes__[-1]


def test_nan_is_no_density_and_is_shown_on_the_natural_scale():
    cut = mc.Model(lambda x: np.log(11 - x) - np.log(0.5), params={"x": mc.Interval(10, 12)})
    with pytest.warns(RuntimeWarning, match=r"NaN at some points, such as x=11\."):
        assert_evidence(importance(cut, size=20_000, seed=1), 0)


@pytest.mark.usefixtures("no_time_to_spare")
def test_code_that_is_wrong_in_a_tail_is_given_up(miscompile):
    def right(x):
        return logpdf.normal(x, 50, 1)

    miscompile(right, lambda x: logpdf.normal(x, 50, 1) + np.where(x > 52, 1.0, 0.0))
    result = mended(lambda: importance(mc.Model(right, params={"x": mc.Real()}), 3000, seed=1), "Starting again")
    assert_evidence(result, 0)


def test_threads_change_nothing(model):
    one, two = (importance(model, size=300_000, seed=1, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(one.log_weights, two.log_weights)
    np.testing.assert_array_equal(one.resample(5)["mu"], two.resample(5)["mu"])


@pytest.mark.arviz
def test_a_trace_serves_arviz_and_predictions():
    frame = pd.DataFrame({"site": list("aabbbc"), "y": [1.0, 1.2, np.nan, 3.1, 2.8, 5.0]})

    def log_density(effect, site, y):
        return np.sum(logpdf.normal(effect, 0, 10)) + np.sum(logpdf.normal(y, effect[site], 0.2))

    with pytest.warns(UserWarning, match="missing"):
        sites = mc.Model(log_density, params={"effect": mc.Real(dims="site")}, data=frame)
    for trace in rejection(sites, (4, 1000), seed=1).to_trace(), importance(sites, 20_000, seed=1).to_trace():
        assert trace.posterior["effect"].shape == (4, 1000, 3)
        assert az.summary(trace).loc["effect[b]", "mean"] == pytest.approx(2.95, abs=0.06)
        assert "log_likelihood" in trace
        predicted = mc.predict(trace, sites, data={"site": ["c"]}, seed=1).predictions["y"]
        assert float(predicted.mean()) == pytest.approx(5, abs=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: importance(model), "size"),
        (lambda model: importance(model, stats.norm(), 100), "takes no proposal"),
        (lambda model: importance(model, size=100, support=(0, 1)), "takes no `support`"),
        (lambda model: rejection(model, size=100, log_bound=0.0), "takes no log_bound"),
        (lambda model: rejection(lambda x: -x * x, stats.norm(), 100, init=[0]), "`init` is for a Model"),
        (lambda model: rejection(lambda x: -x * x, size=100), "proposal must be"),
        (lambda model: importance(model, 100, seed=1).expectation(lambda m: m), "`m`"),
        (lambda model: importance(model, 100, seed=1).expectation(lambda mu: {"a": mu}), "one number"),
        (lambda model: importance(model, 100, seed=1).expectation(lambda mu: np.log(mu - 4.8)), "f is nan at mu="),
        (lambda _: importance(mc.Model(lambda k: -k, params={"k": mc.Integer(0, 3)}), 100), "integer `k`"),
        (lambda _: importance(mc.Model(lambda x: -x @ x, params={"x": mc.Real(501)}), 100), "at most 500"),
    ],
)
def test_bad_calls_name_their_cause(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(size=st.integers(1, 4), components=st.integers(1, 3), seed=st.integers(0, 2**32))
def test_the_mixture_has_the_density_of_its_draws(size, components, seed):
    """If so, weighting its draws towards any normalised density gives a mean weight of 1."""
    generator = np.random.default_rng(seed)
    roots = np.tril(generator.normal(size=(components, size, size)), -1) + np.eye(size) * generator.uniform(1, 2)
    mixture = MixtureProposal(generator.uniform(1, 2, components), generator.normal(size=(components, size)), roots)
    points = mixture.points(Rng.seeded(seed), 100_000)
    for width in (1, 16):
        other = stats.multivariate_normal(mixture.fit.centres[0], width * roots[0] @ roots[0].T)
        weights = np.exp(other.logpdf(points) - mixture.densities(points))
        assert abs(weights.mean() - 1) < 4 * stats.sem(weights)
