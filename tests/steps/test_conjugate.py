"""Conjugate steps against quadrature and closed forms, and the near misses that must not get them."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests.exact import SUITE_LIMIT, assert_follows, assert_mean
from tests.steps.enumeration import assert_matches, enumerated

pytestmark = pytest.mark.filterwarnings(
    "error::mcmc_engine.ConvergenceWarning", "error::mcmc_engine.PerformanceWarning"
)

RNG = np.random.default_rng(0)
Y, W = RNG.normal(1, 2, 12), RNG.uniform(0.5, 2, 12)
COUNTS, BITS = RNG.poisson(3, 12), np.arange(12) % 3 == 0
X, GROUP = RNG.normal(1, 1, (12, 3)), np.arange(12) % 4
POINTS = RNG.multivariate_normal([0, 0], [[2, 1], [1, 3]], 9)


def midpoints(low, high):
    return low + (np.arange(3000) + 0.5) / 3000 * (high - low)


def normal_rows(x):
    return logpdf.normal(x, 0, 3) + np.sum(logpdf.normal(Y, 0.5 - W * x, 2 * W))


def as_a_loop(x):
    total = -x
    for i in range(len(COUNTS)):
        total += COUNTS[i] * np.log(x * W[i]) - x * W[i]
    return total


def guarded(x):
    if x <= 0:
        return -np.inf
    return 6 * np.log(x) - 0.5 * x * np.sum(Y**2)


REAL, POSITIVE, UNIT = (mc.Real(), -12, 12), (mc.Positive(), 0, 40), (mc.Interval(0, 1), 0, 1)
SMALL = (mc.Positive(), 0, 3)
SCALARS = {
    "a mean": (normal_rows, REAL, "normal"),
    "a mean by hand": (lambda x: -0.5 * (Y - x) @ (Y - x) - x * x / 8 + x, REAL, "normal"),
    "a mean in SciPy": (lambda x: stats.norm.logpdf(Y, x, 2).sum(), REAL, "normal"),
    "a cut mean": (normal_rows, (mc.Interval(0.2, 1), 0.2, 1), "normal"),
    "a mean far out": (normal_rows, (mc.Interval(9, np.inf), 9, 9.6), "normal"),
    "a rate": (lambda x: logpdf.gamma(x, 2, rate=1) + np.sum(logpdf.poisson(COUNTS, W * x)), POSITIVE, "gamma"),
    "a rate in a loop": (as_a_loop, POSITIVE, "gamma"),
    "a guarded precision": (guarded, SMALL, "gamma"),
    "a precision": (
        lambda x: stats.gamma.logpdf(x, 2) + np.sum(logpdf.normal(Y, 1, 1 / np.sqrt(x * W))),
        SMALL,
        "gamma",
    ),
    "a cut rate": (as_a_loop, (mc.Interval(1, 2), 1, 2), "gamma"),
    "a rate far out": (as_a_loop, (mc.Interval(8, np.inf), 8, 10), "gamma"),
    "a variance": (
        lambda x: logpdf.inverse_gamma(x, 6, 9) + np.sum(logpdf.normal(Y, 1, np.sqrt(x))),
        POSITIVE,
        "inverse gamma",
    ),
    "a uniform sd": (
        lambda x: logpdf.uniform(x, 0, 10) + np.sum(logpdf.normal(Y, 1, x)),
        (mc.Interval(0, 10), 0, 10),
        "inverse gamma",
    ),
    "a scale that only its bounds make proper": (
        lambda x: logpdf.exponential(0.3, x),
        (mc.Interval(0, 5), 0, 5),
        "inverse gamma",
    ),
    "a chance": (lambda x: logpdf.beta(x, 2, 3) + np.sum(logpdf.binomial(COUNTS, 9, x)), UNIT, "beta"),
    "a complement": (lambda x: np.sum(logpdf.bernoulli(BITS, 1 - x)) + logpdf.geometric(3, x), UNIT, "beta"),
    "a chance in a table": (lambda x: np.sum(np.log(np.array([x, 1 - x])[GROUP % 2])), UNIT, "beta"),
    "a chance far out": (lambda x: logpdf.binomial(2, 30, x), (mc.Interval(0.6, 0.9), 0.6, 0.9), "beta"),
    "log-odds": (
        lambda x: logpdf.normal(x, 0, 2) + np.sum(logpdf.binomial_logit(COUNTS, 9, W * x)),
        REAL,
        "Pólya-Gamma",
    ),
    "log-odds by expit": (lambda x: -x * x + np.sum(logpdf.bernoulli(BITS, expit(x + Y))), REAL, "Pólya-Gamma"),
    "log-odds by hand": (lambda x: np.sum(BITS * x - np.log(1 + np.exp(x))), REAL, "Pólya-Gamma"),
    # Near misses.
    "a mean that is squared": (lambda x: -x * x + np.sum(logpdf.normal(Y, x**2, 3)), REAL, "Slice"),
    "a mean that sets the sd": (lambda x: -x + np.sum(logpdf.normal(Y, x, x)), POSITIVE, "Slice"),
    "a mean with a far wall": (lambda x: normal_rows(x) if x < 0.4 else -np.inf, (mc.Real(), -12, 0.4), "Slice"),
    "a prior that cuts a Real": (lambda x: logpdf.exponential(x, 1) + normal_rows(x), (mc.Real(), 0, 12), "Slice"),
    "a narrower uniform": (
        lambda x: logpdf.uniform(x, 0, 2) + np.sum(logpdf.normal(Y, 1, x)),
        (mc.Positive(), 0, 2),
        "Slice",
    ),
    "a rate with an offset": (lambda x: -x + np.sum(logpdf.poisson(COUNTS, x + 1e-3)), POSITIVE, "Slice"),
    "a gamma prior on an sd": (lambda x: logpdf.gamma(x, 2) + np.sum(logpdf.normal(Y, 1, x)), POSITIVE, "Slice"),
    "a shape": (lambda x: -x + np.sum(logpdf.gamma(W, x)), POSITIVE, "Slice"),
    "a scaled chance": (lambda x: np.sum(logpdf.bernoulli(BITS, 0.9 * x)), UNIT, "Slice"),
    "a chance that may pass 1": (lambda x: logpdf.binomial(5, 5, x), (mc.Positive(), 0, 1), "Slice"),
    "a softplus of the wrong sign": (lambda x: -x * x + np.logaddexp(0, 2 * x), REAL, "Slice"),
    "heavy tails": (lambda x: np.sum(logpdf.student_t(Y, 50, x, 2)), REAL, "Slice"),
}


@pytest.mark.parametrize("name", SCALARS)
def test_a_scalar_gets_its_step_and_matches_quadrature(name):
    function, (support, low, high), expected = SCALARS[name]
    model = mc.Model(function, params={"x": support})
    posterior = mc.sample(model, mc.Gibbs(), draws=10_000, seed=1).posterior
    assert posterior.attrs["method"] == f"Gibbs(x: {expected})"
    assert "could not be confirmed" not in model.explain()
    assert_matches(posterior, *enumerated(function, model.params, {}, midpoints(low, high)))


def assert_normal(draws, precision, linear):
    covariance = np.linalg.inv(precision)
    whitened = (draws - covariance @ linear) @ np.linalg.cholesky(precision)
    for i in range(len(linear)):
        assert_mean(whitened[..., i], 0, SUITE_LIMIT)
        for j in range(i + 1):
            assert_mean(whitened[..., i] * whitened[..., j], float(i == j), SUITE_LIMIT)


def test_an_intercept_slopes_and_effects_form_one_block():
    def density(a, b, u):
        prior = logpdf.normal(a, 0, 10) + logpdf.multivariate_normal(b, np.ones(3), np.eye(3) + 1)
        effects = np.concatenate([[0.0], u])
        return prior - 0.5 * np.sum(np.diff(effects) ** 2) + np.sum(logpdf.normal(Y, a + X @ b + effects[GROUP], W))

    posterior = mc.sample(
        mc.Model(density, params={"a": mc.Real(), "b": mc.Real(3), "u": mc.Real(3)}), mc.Gibbs(), seed=1
    ).posterior
    assert posterior.attrs["method"] == "Gibbs(a, b, u: normal block)"
    design = np.column_stack([np.ones(12), X, np.eye(4)[GROUP][:, 1:]]) / W[:, None]
    precision, linear, steps = design.T @ design, design.T @ (Y / W), np.diff(np.eye(4), axis=0)[:, 1:]
    precision[0, 0] += 0.01
    precision[1:4, 1:4] += np.linalg.inv(np.eye(3) + 1)
    precision[4:, 4:] += steps.T @ steps
    linear[1:4] += np.linalg.solve(np.eye(3) + 1, np.ones(3))
    assert_normal(np.dstack([posterior[name].values for name in "abu"]), precision, linear)


@pytest.mark.parametrize("sd", [2.0, W], ids=["one weight", "a weight a row"])
def test_coefficients_that_indicators_switch_off_keep_their_prior(sd):
    included = np.array([1, 0, 1])

    def density(on, b):
        return np.sum(logpdf.normal(b, 0.5, 2)) + np.sum(logpdf.normal(Y, X @ (on[:3] * b), sd))

    model = mc.Model(density, params={"on": mc.Integer([*included, 0], [*included, 1]), "b": mc.Real(3)})
    posterior = mc.sample(model, mc.Gibbs(), seed=1).posterior
    assert "b: normal block" in posterior.attrs["method"]
    design = X * included / np.reshape(sd, (-1, 1))
    assert_normal(posterior["b"].values, design.T @ design + np.eye(3) / 4, design.T @ (Y / sd) + 0.125)


def test_a_product_of_two_means_is_not_one_block():
    model = mc.Model(
        lambda a, b: -a * a - b * b + logpdf.normal(0.5, a * b, 1), params={"a": mc.Real(), "b": mc.Real()}
    )
    assert mc.sample(model, mc.Gibbs(), seed=1).posterior.attrs["method"] == "Gibbs(a: normal; b: normal)"


@pytest.mark.parametrize("support", [mc.Positive(2), mc.Ordered(2), mc.Interval(2, np.inf, 2)], ids=repr)
@pytest.mark.parametrize("correlation", [0.0, 0.6])
def test_a_block_respects_its_support(support, correlation):
    covariance = np.array([[1, correlation], [correlation, 1]])

    def density(x):
        return (
            logpdf.multivariate_normal(x, np.array([0.5, 0.0]), covariance)
            if correlation
            else -0.5 * np.sum((x - [0.5, 0]) ** 2)
        )

    posterior = mc.sample(mc.Model(density, params={"x": support}), mc.Gibbs(), draws=5000, seed=1).posterior
    assert posterior.attrs["method"] == ("Gibbs(x: normal block)" if correlation else "Gibbs(x: normal)")
    low = max(support.low[0], -7)
    axis = low + (np.arange(700) + 0.5) / 50
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    chances = stats.multivariate_normal([0.5, 0], covariance).pdf(grid)
    if isinstance(support, mc.Ordered):
        chances *= 0.5 * (1 + np.sign(grid[:, 1] - grid[:, 0]))
    assert_matches(posterior, {"x": grid}, chances / chances.sum())


def test_elements_that_rows_pick_by_data_are_drawn_apart():
    def density(rate, shares):
        prior = np.sum(logpdf.gamma(rate, 2, rate=1)) + np.sum(logpdf.dirichlet(shares, 0.5))
        picks = np.sum(logpdf.categorical(GROUP % 3, shares[GROUP // 2])) + logpdf.multinomial([1, 0, 4], 5, shares[0])
        return prior + np.sum(logpdf.poisson(COUNTS, rate[GROUP] * W)) + picks

    model = mc.Model(density, params={"rate": mc.Positive(5), "shares": mc.Simplex((2, 3))})
    posterior = mc.sample(model, mc.Gibbs(), draws=4000, seed=1).posterior
    assert posterior.attrs["method"] == "Gibbs(rate: gamma; shares: Dirichlet)"
    for group in (1, 4):
        own = group == GROUP
        assert_follows(posterior["rate"][..., group], stats.gamma(2 + COUNTS[own].sum(), scale=1 / (1 + W[own].sum())))
    assert_follows(posterior["shares"][..., 0, 2], stats.beta(4.5, 8))
    assert_follows(posterior["shares"][..., 1, 1], stats.beta(0.5, 7))


SCALE, SQUARES = np.array([[2, 0.5], [0.5, 1]]), POINTS.T @ POINTS
MATRICES = {
    "a covariance": lambda x: (
        logpdf.inverse_wishart(x, 12, SCALE) + np.sum(logpdf.multivariate_normal(POINTS, np.zeros(2), x))
    ),
    "a factor of a multiple": lambda x: (
        logpdf.inverse_wishart(x, 12, SCALE)
        + np.sum(logpdf.multivariate_normal_cholesky(POINTS / 2, np.zeros(2), np.linalg.cholesky(x / 4)))
    ),
    "a precision": lambda x: (
        logpdf.wishart(x, 12, np.linalg.inv(SCALE))
        + np.sum(logpdf.multivariate_normal(POINTS, np.zeros(2), np.linalg.inv(x)))
    ),
    "a precision by hand": lambda x: 9 * np.log(np.linalg.det(x)) - 0.5 * np.trace((SCALE + SQUARES) @ x),
}


@pytest.mark.parametrize("name", MATRICES)
def test_a_matrix_has_its_wishart(name):
    posterior = mc.sample(
        mc.Model(MATRICES[name], params={"x": mc.Covariance(2)}), mc.Gibbs(), draws=4000, seed=1
    ).posterior
    is_precision = "precision" in name
    assert posterior.attrs["method"] == ("Gibbs(x: Wishart)" if is_precision else "Gibbs(x: inverse Wishart)")
    precisions, scale = posterior["x"].values, np.linalg.inv(SCALE + SQUARES)
    precisions = precisions if is_precision else np.linalg.inv(precisions)
    for direction in np.array([[1, 0], [0, 1], [1, -2]]):
        assert_follows(precisions @ direction @ direction / (direction @ scale @ direction), stats.chi2(21))


def test_a_wishart_prior_on_a_covariance_is_not_conjugate():
    def density(x):
        return logpdf.wishart(x, 4, SCALE) + np.sum(logpdf.multivariate_normal(POINTS, np.zeros(2), x))

    assert "Slice for x" in mc.Model(density, params={"x": mc.Covariance(2)}).explain()


@pytest.mark.parametrize("offset", [1e5, 2e9])
def test_columns_that_are_nearly_the_same_are_never_drawn_wrongly(offset):
    """At the larger offset their normal equations have no digits left."""
    times = offset + np.arange(12)

    def density(a, b):
        return np.sum(logpdf.normal(Y, a + b * times, 1))

    trace = mc.sample(mc.Model(density, params={"a": mc.Real(), "b": mc.Real()}), mc.Gibbs(), seed=1)
    assert_follows(trace.posterior["b"], stats.norm(np.polyfit(times - offset, Y, 1)[0], (12 * times.var()) ** -0.5))


@pytest.mark.parametrize("power", [1, -1, -2])
def test_relaxed_hyperparameters_keep_their_prior_and_mix_better(power):
    """With no data, the posterior of a mean and of a power of a precision is their prior."""

    def density(effects, mean, x):
        prior = logpdf.normal(mean, 1, 0.5) + logpdf.gamma(x**power, 3, rate=3) + (power - 1) * np.log(x)
        return prior + np.sum(logpdf.normal(effects, mean, x ** (-power / 2)))

    model = mc.Model(density, params={"effects": mc.Real(4), "mean": mc.Real(), "x": mc.Positive()})

    def draw_effects(rng, mean, x):
        return rng.normal(mean, x ** (-power / 2), 4)

    def autocorrelation(draws):
        return np.corrcoef(draws.values[:, 1:].ravel(), draws.values[:, :-1].ravel())[0, 1]

    sweep = mc.Gibbs({"effects": draw_effects})
    posterior = mc.sample(model, sweep, draws=50_000, seed=1).posterior
    assert_follows(posterior["x"] ** power, stats.gamma(3, scale=1 / 3))
    assert_follows(posterior["mean"], stats.norm(1, 0.5))
    exact = mc.sample(model, sweep, draws=5000, warmup=0, seed=1).posterior
    for name, exponent in (("mean", 1), ("x", power)):
        assert abs(autocorrelation(posterior[name] ** exponent)) < 0.15 < 0.3 < autocorrelation(exact[name] ** exponent)


def test_a_relaxed_gamma_is_exact_in_its_tails():
    """At so small a shape, the cube root is far from normal."""

    def density(x, waits):
        return logpdf.gamma(x, 1.1) + logpdf.exponential(waits, rate=x)

    model = mc.Model(density, params={"x": mc.Positive(), "waits": mc.Positive()})
    draws = mc.sample(model, mc.Gibbs(), draws=500_000, seed=1, keep="x").posterior["x"].values
    assert abs(np.corrcoef(np.log(draws[0, 1:]), np.log(draws[0, :-1]))[0, 1]) < 0.4
    for share in (0.001, 0.05, 0.5, 0.999):
        assert_mean(draws < stats.gamma(1.1).ppf(share), share)
