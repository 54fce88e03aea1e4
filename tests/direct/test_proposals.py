"""Each kind of proposal draws what it should, and knows the density of what it drew."""

import numpy as np
import pytest
from scipy import special, stats

from mcmc_engine.direct import Proposal, Transformed
from mcmc_engine.direct.frozen import as_proposal
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.distributions.scipy_stats import FORMS
from mcmc_engine.errors import ModelError
from tests.random.fit import assert_follows, assert_mean

MEAN, COV = np.array([1.0, -2.0]), np.array([[2.0, 0.9], [0.9, 1.0]])
IN_KERNELS = [
    *(family(1, scale=2) for family in (stats.norm, stats.halfnorm, stats.uniform, stats.expon, stats.laplace)),
    *(
        stats.logistic(1, 2),
        stats.cauchy(loc=1),
        stats.t(2.5, 1, 2),
        stats.t(0.3),
        stats.t(1e4),
        stats.lognorm(s=0.7, scale=2),
    ),
    *(stats.gamma(0.7, scale=3), stats.beta(2, 0.8, -1, 3)),
]


def sampled(proposal, count=2000):
    return as_proposal(proposal).sampler(0)(Rng.seeded(1), count)


@pytest.mark.parametrize(
    "exact", [*IN_KERNELS, stats.weibull_min(2), stats.poisson(4)], ids=lambda item: item.dist.name
)
def test_frozen(exact):
    proposal = as_proposal(exact)
    assert (proposal._kernel is not None) == (exact in IN_KERNELS)
    assert_follows(proposal.draw(10**6, seed=1), exact)
    points, found = sampled(exact)
    np.testing.assert_allclose(found, getattr(exact, "logpmf" if points.dtype == int else "logpdf")(points), atol=1e-8)


@pytest.mark.parametrize("exact", [*IN_KERNELS, stats.gamma(1e6), stats.norm(3, 5)], ids=lambda item: item.dist.name)
def test_much_work_gets_the_same_draws_and_a_compiled_density(exact, monkeypatch):
    expected, _ = sampled(exact)
    sample = as_proposal(exact).sampler(10**7)
    monkeypatch.setattr(FORMS[exact.dist.name].base, "formula", None)
    points, found = sample(Rng.seeded(1), len(expected))
    np.testing.assert_array_equal(points, expected)
    np.testing.assert_allclose(found, exact.logpdf(points), atol=1e-8)


@pytest.mark.parametrize(
    ("exact", "radius"),
    [(stats.multivariate_normal(MEAN, COV), stats.expon()), (stats.multivariate_t(MEAN, COV, df=5), stats.f(2, 5))],
)
def test_elliptical(exact, radius):
    points, found = sampled(exact, 10**6)
    np.testing.assert_allclose(found, exact.logpdf(points), atol=1e-10)
    white = (points - MEAN) @ np.linalg.inv(np.linalg.cholesky(COV)).T
    assert_follows(np.sum(white**2, axis=1) / 2, radius)
    assert_follows(np.arctan2(*white.T), stats.uniform(-np.pi, 2 * np.pi))


@pytest.mark.parametrize(
    ("proposal", "log_density", "mean"),
    [
        (stats.norm([0, 5], [1, 2]), lambda x: stats.norm([0, 5], [1, 2]).logpdf(x).sum(), [0, 5]),
        (stats.Normal(mu=1, sigma=2), stats.norm(1, 2).logpdf, 1),
        (stats.Binomial(n=9, p=0.2), stats.binom(9, 0.2).logpmf, 1.8),
        (stats.truncate(stats.Normal(), 0, 2), stats.truncnorm(0, 2).logpdf, stats.truncnorm(0, 2).mean()),
        (stats.exp(stats.Normal()), stats.lognorm(1).logpdf, np.exp(0.5)),
        (stats.abs(stats.Normal()), stats.halfnorm.logpdf, stats.halfnorm.mean()),
        (stats.order_statistic(stats.Uniform(a=0, b=1), r=2, n=5), stats.beta(2, 4).logpdf, 1 / 3),
        (
            stats.Mixture([stats.truncate(stats.Normal(), 0), stats.truncate(stats.Normal(), ub=0)]),
            stats.norm.logpdf,
            0,
        ),
        (stats.multivariate_normal(3, 4), stats.norm(3, 2).logpdf, 3),
        (stats.dirichlet([1, 2, 2]), stats.dirichlet([1, 2, 2]).logpdf, [0.2, 0.4, 0.4]),
    ],
)
def test_other_scipy_objects(proposal, log_density, mean):
    points, found = sampled(proposal, 500)
    assert_mean(points, mean)
    np.testing.assert_allclose(found[:20], [log_density(point) for point in points[:20]])


@pytest.mark.parametrize(
    "proposal", [stats.Binomial(n=9, p=0.2), stats.bernoulli(0.5), stats.multinomial(3, [0.5, 0.5])]
)
def test_counts_are_int64(proposal):
    assert as_proposal(proposal).draw(5, seed=1).dtype == np.int64


@pytest.mark.parametrize("dimensions", [1, 2, 7])
def test_a_kernel_density_estimate(dimensions):
    generator = np.random.default_rng(1)
    data, weights = generator.exponential(size=(dimensions, 40)), generator.dirichlet(np.ones(40))
    estimate = stats.gaussian_kde(data, weights=weights)
    points, found = sampled(estimate)
    assert points.shape[1:] == ((dimensions,) if dimensions > 1 else ())
    assert_mean(points, data @ weights)
    kernels = [stats.multivariate_normal(centre, estimate.covariance).pdf(points) for centre in data.T]
    np.testing.assert_allclose(found, np.log(weights @ kernels))


@pytest.mark.parametrize("draw", [lambda rng: rng.laplace(1), lambda rng, size: rng.laplace(1, size=size)])
def test_own_functions(draw):
    proposal = Proposal(draw, lambda x: -abs(x - 1) - np.log(2))
    assert_follows(proposal.draw(10**6, seed=1), stats.laplace(1))
    assert proposal.draw((2, 3)).shape == proposal.log_density(np.zeros((2, 3))).shape == (2, 3)
    assert proposal.log_density(3) == pytest.approx(stats.laplace(1).logpdf(3))


@pytest.mark.parametrize(
    ("base", "forward", "inverse", "exact"),
    [
        (stats.norm(), np.exp, np.log, stats.lognorm(1)),
        (stats.uniform(), lambda u: -np.log(u), lambda x: np.exp(-x), stats.expon()),
        (stats.uniform(), special.logit, special.expit, stats.logistic()),
        (stats.gamma(0.2), np.log, np.exp, stats.loggamma(0.2)),
        (stats.expon(), np.sqrt, np.square, stats.weibull_min(2)),
        (stats.cauchy(), lambda x: 1e-6 * x, lambda y: 1e6 * y, stats.cauchy(0, 1e-6)),
    ],
)
def test_jacobian_is_worked_out(base, forward, inverse, exact):
    proposal = Transformed(base, forward, inverse)
    assert_follows(proposal.draw(10**6, seed=1), exact)
    points, found = sampled(proposal, 10**4)
    np.testing.assert_allclose(found, exact.logpdf(points), atol=1e-8, rtol=0)
    x = np.append(exact.ppf([1e-5, 0.01, 0.5, 0.99, 1 - 1e-5]), -1.0)
    np.testing.assert_allclose(proposal.log_density(x), exact.logpdf(x), atol=1e-8, rtol=0)


@pytest.mark.parametrize("log_jacobian", [lambda x: x, lambda y: -np.log(y)], ids=["forward", "inverse"])
def test_a_given_jacobian(log_jacobian):
    proposal, x = Transformed(stats.norm(), np.exp, np.log, log_jacobian), np.array([0.1, 1, 7])
    np.testing.assert_allclose(proposal.log_density(x), stats.lognorm(1).logpdf(x), rtol=1e-14)


def test_box_muller_in_two_dimensions_and_then_again():
    def forward(u):
        return np.sqrt(-2 * np.log(u[0])) * np.array([np.cos(2 * np.pi * u[1]), np.sin(2 * np.pi * u[1])])

    def inverse(z):
        return np.array([np.exp(-(z[0] ** 2 + z[1] ** 2) / 2), np.arctan2(z[1], z[0]) / (2 * np.pi) % 1])

    factor = np.linalg.cholesky(COV)
    normal = Transformed(stats.uniform([0, 0]), forward, inverse)
    proposal = Transformed(normal, lambda z: MEAN + z @ factor.T, lambda y: (y - MEAN) @ np.linalg.inv(factor).T)
    points, found = sampled(proposal)
    np.testing.assert_allclose(found, stats.multivariate_normal(MEAN, COV).logpdf(points), atol=1e-7, rtol=0)
    assert proposal.log_density(points[0]) == pytest.approx(found[0])
    assert_follows(proposal.draw(10**6, seed=1)[:, 1], stats.norm(-2))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Transformed(stats.norm(2), np.square, np.sqrt), "one-to-one"),
        (lambda: Transformed(stats.norm(), np.exp, np.log2), "undo"),
        (lambda: Transformed(stats.norm(), np.exp, np.log, np.exp), "log_jacobian must give"),
        (lambda: Transformed(stats.norm(), lambda x: np.array([x, x]), np.mean), "number of elements"),
        (lambda: Transformed(stats.poisson(3), np.exp, np.log), "integers"),
        (lambda: Proposal(lambda rng: np.random.normal(), np.negative), "takes an argument `rng`"),
        (lambda: Proposal(lambda rng, size: rng.normal(), np.negative), "`size` points"),
        (lambda: Proposal(lambda rng, size: rng.normal(size=size), np.log), "where its log_density is nan"),
        (lambda: as_proposal(stats.norm(0, -1)), "must be positive"),
        (lambda: as_proposal(np.random.normal), "frozen scipy.stats"),
    ],
)
def test_a_bad_proposal_is_named(build, message):
    with pytest.raises(ModelError, match=message):
        build()
