"""The statistical suite that every method must pass. A new method needs one line in METHODS."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.samplers.metropolis import fill_uniform
from tests.exact import SUITE_LIMIT, assert_follows, assert_mean

converges = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")

# Each makes a method for a model's parameter names, and gives the thinning that makes its draws worth judging.
METHODS = {
    "metropolis": lambda names: (mc.Metropolis(), 30),
    "evolution": lambda names: (mc.DifferentialEvolution(), 40),
    "slice": lambda names: (mc.Slice(), 2),
    "nuts": lambda names: (mc.NUTS(target_accept=0.9), 2),
    "gibbs": lambda names: (mc.Gibbs({names[0]: mc.NUTS(target_accept=0.9), names[1:]: mc.Metropolis()}), 20),
    "random_scan": lambda names: (mc.Gibbs({names[0]: mc.DifferentialEvolution()}, scan="random"), 30),
    "tempering": lambda names: (mc.Tempering(rungs=7), 2),
    "tempered_nuts": lambda names: (mc.Tempering(mc.NUTS(target_accept=0.9), rungs=7), 2),
}

COVARIANCE = np.array([[1.0, 1.8, -0.05], [1.8, 4.0, -0.06], [-0.05, -0.06, 0.01]])
PRECISION = np.linalg.inv(COVARIANCE)
ALPHA = np.array([[2.0, 0.7, 5.0], [1.0, 1.0, 3.0]])


def correlated():
    def log_density(a, b):
        offset = np.concatenate([a, b]) - 3
        return -0.5 * offset @ PRECISION @ offset

    return mc.Model(log_density, params={"a": mc.Real(2), "b": mc.Real(1)}), lambda a, b: [
        (a[..., 0], stats.norm(3, 1)),
        (a[..., 1], stats.norm(3, 2)),
        (b[..., 0], stats.norm(3, 0.1)),
        (a[..., 1] - 2 * a[..., 0], stats.norm(-3, 0.8**0.5)),
    ]


def skewed_and_heavy():
    def log_density(skewed, heavy):
        return -skewed - np.exp(-skewed) + logpdf.student_t(heavy, 4, 1, 2)

    model = mc.Model(log_density, params={"skewed": mc.Real(), "heavy": mc.Real()})
    return model, lambda skewed, heavy: [(skewed, stats.gumbel_r()), (heavy, stats.t(4, 1, 2))]


def bounded():
    def log_density(positive, mixed):
        return logpdf.gamma(positive, 2.5, 3) + 1.5 * np.log(mixed[0] + 1) - mixed[1] + 2 * mixed[2]

    params = {"positive": mc.Positive(), "mixed": mc.Interval([-1, 2, -np.inf], [3, np.inf, -1])}
    return mc.Model(log_density, params=params), lambda positive, mixed: [
        (positive, stats.gamma(2.5, scale=3)),
        (mixed[..., 0], stats.beta(2.5, 1, -1, 4)),
        (mixed[..., 1], stats.expon(2)),
        (-mixed[..., 2], stats.expon(1, 0.5)),
    ]


def simplex_and_ordered():
    def log_density(shares, ranked):
        return np.sum((ALPHA - 1) * np.log(shares)) - 0.5 * np.sum(ranked**2)

    model = mc.Model(log_density, params={"shares": mc.Simplex((2, 3)), "ranked": mc.Ordered(3)})
    return model, lambda shares, ranked: [
        *(
            (shares[..., i, k], stats.beta(ALPHA[i, k], ALPHA[i].sum() - ALPHA[i, k]))
            for i, k in [(0, 1), (0, 2), (1, 0)]
        ),
        *((stats.norm.cdf(ranked[..., k]), stats.beta(k + 1, 3 - k)) for k in (0, 2)),
    ]


def correlation_and_angles():
    def log_density(factor, angle):
        return logpdf.lkj_cholesky(factor, 2.0) + 2 * np.cos(angle[0]) + 0.2 * np.cos(angle[1] - 1)

    def marginals(factor, angle):
        matrix = factor @ factor.swapaxes(-1, -2)
        centred = (angle - [0, 1] + np.pi) % (2 * np.pi) - np.pi
        return [
            *((matrix[..., i, j], stats.beta(2.5, 2.5, -1, 2)) for i, j in [(1, 0), (2, 0), (2, 1)]),
            *((centred[..., k], stats.vonmises_line(kappa)) for k, kappa in enumerate([2, 0.2])),
        ]

    return mc.Model(
        log_density, params={"factor": mc.CholeskyCorr(3), "angle": mc.Periodic(0, 2 * np.pi, 2)}
    ), marginals


TARGETS = [
    cache(build) for build in (correlated, skewed_and_heavy, bounded, simplex_and_ordered, correlation_and_angles)
]


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.__name__)
@converges
def test_moments_and_quantiles(target, name):
    model, marginals = target()
    method, thin = METHODS[name](tuple(model.params))
    posterior = mc.sample(model, method, draws=5000, thin=thin, seed=1).posterior
    for draws, distribution in marginals(*(posterior[name].values for name in model.params)):
        assert_follows(draws, distribution, SUITE_LIMIT)


@cache
def ridge():
    def log_density(x, y):
        return -(x**2 - 0.99 * x * y + y**2 / 4) / (2 * (1 - 0.99**2))

    return mc.Model(log_density, params={"x": mc.Real(), "y": mc.Real()})


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
def test_a_million_draws_of_a_narrow_ridge(name):
    posterior = mc.sample(ridge(), METHODS[name](("x", "y"))[0], draws=250_000, seed=2).posterior
    x, y = posterior["x"].values, posterior["y"].values
    for moment, expected in [(x**2, 1), (y**2, 4), (x * y, 1.98), ((y - 1.98 * x) ** 2, 4 * (1 - 0.99**2))]:
        assert_mean(moment.reshape(4, -1, 50).mean(axis=2), expected)


@cache
def scaled():
    return mc.Model(
        lambda a, b, sds: -0.5 * np.sum((a / sds[:2]) ** 2) - 0.5 * np.sum((b / sds[2:]) ** 2),
        params={"a": mc.Real(2), "b": mc.Real(3)},
        data={"sds": np.ones(5)},
    )


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(
    "sds", [[1e-6] * 5, [1e6] * 5, [1e-1, 1e-3, 1e-5, 1e-7, 1e-9]], ids=["small", "large", "mixed"]
)
@converges
def test_any_scale_needs_no_tuning(name, sds):
    method, thin = METHODS[name](("a", "b"))
    posterior = mc.sample(scaled().with_data(sds=sds), method, draws=1000, thin=thin, seed=3).posterior
    standard = np.concatenate([posterior["a"], posterior["b"]], axis=-1) / sds
    for k in range(5):
        assert_mean(standard[..., k], 0, SUITE_LIMIT)
        assert_mean(standard[..., k] ** 2, 1, SUITE_LIMIT)


@cache
def edges():
    def log_density(half, spike):
        if half < 0:
            return -np.inf
        return -0.5 * half**2 + logpdf.beta(spike, 0.2, 1.1)

    return mc.Model(log_density, params={"half": mc.Real(), "spike": mc.Interval(0, 1)})


@pytest.mark.parametrize("name", METHODS)
@converges
def test_a_wall_and_a_spike_at_a_bound(name):
    method, thin = METHODS[name](("half", "spike"))
    trace = mc.sample(edges(), method, draws=4000, thin=thin, seed=4)
    half, spike = trace.posterior["half"].values, trace.posterior["spike"].values
    assert half.min() >= 0 and spike.min() > 0
    assert_follows(half, stats.halfnorm(), SUITE_LIMIT)
    assert_follows(spike, stats.beta(0.2, 1.1), SUITE_LIMIT)
    fresh = -0.5 * half**2 + stats.beta(0.2, 1.1).logpdf(spike)
    np.testing.assert_allclose(trace.sample_stats["lp"], fresh, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
def test_draws_depend_on_neither_threads_nor_length(name):
    model, method = bounded_model(), METHODS[name](("positive", "mixed"))[0]
    short = mc.sample(model, method, draws=400, seed=5, threads=1)
    long = mc.sample(model, method, draws=1000, seed=5, threads=4)
    for group in ("posterior", "sample_stats"):
        for variable, values in short[group].data_vars.items():
            np.testing.assert_array_equal(values, long[group][variable][:, :400])


def bounded_model():
    return TARGETS[2]()[0]


def test_the_moves_of_a_random_walk_are_uniform_and_uncorrelated():
    fill_uniform(Stream.seeded(1), moves := np.empty(10**6))
    for half in (moves[::2], moves[1::2]):
        assert stats.kstest(half, stats.uniform(-(3**0.5), 2 * 3**0.5).cdf).pvalue > 1e-3
    assert abs(np.mean(moves[1:] * moves[:-1])) < 4e-3
