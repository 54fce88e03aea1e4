"""The numerics behind independence proposals: the mixture's density and draws, and the fits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mcmc_engine.methods.mixture import new_frame, new_mixture, set_mixture
from mcmc_engine.methods.mixture_fit import Fit, best_proposal, mixture_fits
from mcmc_engine.methods.regression_fit import coefficient_count, regression_fit
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.samplers import mixture as kernels
from tests.exact import assert_mean

seeds, sizes, freedoms = st.integers(0, 2**32), st.integers(1, 6), st.sampled_from([np.inf, 12.0, 5.0])


def random_fit(rng, count, size, freedom):
    roots = np.tril(rng.normal(0, 0.6, (count, size, size)), -1) + np.eye(size) * rng.uniform(0.5, 2, (count, size, 1))
    return Fit(rng.dirichlet(np.full(count, 3)), rng.normal(size=(count, size)), roots, freedom)


def installed(fit):
    size = fit.centres.shape[1]
    mixture, endless = new_mixture(size), np.full(size, np.inf)
    set_mixture(mixture, new_frame(np.zeros(size), -endless, endless, endless), fit)
    return mixture


def elliptical(centre, matrix, freedom):
    if freedom == np.inf:
        return stats.multivariate_normal(centre, matrix)
    return stats.multivariate_t(centre, matrix, freedom)


def density_by_scipy(fit, x):
    total = 0.0
    for weight, centre, root in zip(fit.weights, fit.centres, fit.roots, strict=True):
        if np.sum(np.linalg.solve(root, x - centre) ** 2) >= 200 + 10 * x.size:
            continue
        matrix, scores = root @ root.T, np.abs(x - centre) / np.linalg.norm(root, axis=1)
        core = elliptical(centre, matrix, fit.freedom).pdf(x)
        twin = elliptical(centre, matrix * kernels.TWIN_WIDTH**2, kernels.TWIN_FREEDOM).pdf(x)
        tails = stats.pareto(1, scale=kernels.ARM_START).pdf(scores) / 2
        arms = elliptical(centre, matrix, np.inf).pdf(x) * np.mean(tails / stats.norm.pdf(scores))
        total += weight * (core + kernels.TWIN_SHARE * (twin - core) + kernels.ARMS_SHARE * (arms - core))
    return total


@given(seeds, st.integers(1, 3), sizes, freedoms)
def test_the_density_is_that_of_its_parts_whatever_the_scales(seed, count, size, freedom):
    rng = np.random.default_rng(seed)
    fit, units = random_fit(rng, count, size, freedom), 10 ** rng.uniform(-9, 9, size)
    if not installed(fit).dense:
        fit = fit._replace(roots=fit.roots * np.eye(size))
    mixture = installed(fit._replace(centres=fit.centres * units, roots=fit.roots * units[:, None]))
    points = fit.centres[0] + rng.normal(0, 2, (6, size)) @ fit.roots[0].T
    gaps = [kernels.log_density_at(mixture, x * units) - np.log(density_by_scipy(fit, x)) for x in points]
    assert np.ptp(gaps) < 1e-9


@pytest.mark.parametrize(("count", "freedom"), [(1, np.inf), (1, 5.0), (3, np.inf)])
def test_the_draws_follow_that_density(count, freedom):
    """A normalised density over the proposal's has a mean of 1, wherever in the proposal's reach it lies."""
    fit = random_fit(np.random.default_rng(1), count, 3, freedom)
    mixture, stream, rows = installed(fit), Stream.seeded(1), np.zeros((60_000, 3))
    log_densities = np.array([kernels.draw(mixture, stream, row) for row in rows])
    is_made, centre, root = ~np.isnan(log_densities), fit.centres[0], fit.roots[0]
    kernels.log_densities_at(mixture, rows, again := np.empty(len(rows)))
    np.testing.assert_allclose(log_densities[is_made], again[is_made], atol=1e-9)
    log_densities += np.log(density_by_scipy(fit, centre)) - kernels.log_density_at(mixture, centre)
    far_in_the_last = 4 * root @ root[2] / np.linalg.norm(root[2])
    for shift in (0, far_in_the_last, -far_in_the_last):
        ratios = stats.multivariate_normal(centre + shift, 0.7 * root @ root.T).pdf(rows) / np.exp(log_densities)
        assert_mean(np.where(is_made, ratios, 0).reshape(4, -1), 1)


@given(seeds, sizes, freedoms)
def test_a_regression_recovers_a_normal_or_a_t_from_positions_that_do_not_follow_it(seed, size, freedom):
    rng = np.random.default_rng(seed)
    truth = random_fit(rng, 1, size, freedom)
    centre, root = truth.centres[0], truth.roots[0]
    positions = centre + rng.uniform(-1, 2, (3 * coefficient_count(size) + 20, size)) @ root.T
    regression = regression_fit(positions, elliptical(centre, root @ root.T, freedom).logpdf(positions) + 123)
    assert regression.is_close and regression.fit.freedom == freedom
    np.testing.assert_allclose(regression.fit.centres[0], centre, atol=1e-6)
    np.testing.assert_allclose(regression.fit.roots[0], root, atol=1e-6)


def test_a_regression_needs_more_values_than_coefficients():
    positions = np.random.default_rng(1).normal(size=(coefficient_count(4), 4))
    assert regression_fit(positions, -np.sum(positions**2, axis=1)) is None


def test_a_mixture_finds_two_clusters():
    rng = np.random.default_rng(1)
    rows = np.vstack([rng.normal(0, 1, (3000, 2)), rng.normal([8, 3], 0.5, (1000, 2))])
    fit = next(mixture_fits(rows, len(rows)))
    order = np.argsort(-fit.weights)
    np.testing.assert_allclose(fit.weights[order], [0.75, 0.25], atol=0.01)
    np.testing.assert_allclose(fit.centres[order], [[0, 0], [8, 3]], atol=0.1)


def test_the_best_proposal_is_the_one_nearest_the_target():
    draws = np.random.default_rng(1).normal(size=2000)
    log_ratios = np.array([stats.norm(0, sd).logpdf(draws) + 0.5 * draws**2 for sd in (0.5, 1.1, 3)])
    assert best_proposal(log_ratios) == 1
