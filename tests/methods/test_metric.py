"""Each shape of target gets the metric that suits it, and is sampled exactly with it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.methods.hessian import factorise_hessian, new_triangle, sparse_solution
from mcmc_engine.model.state import State
from mcmc_kernels.samplers.triangle import Decorrelation
from tests.exact import SUITE_LIMIT, assert_mean

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")


def walk():
    def density(x):
        return logpdf.normal(x[0], 0, 1) + np.sum(logpdf.normal(x[1:], x[:-1], 0.1))

    return mc.Model(density, params={"x": mc.Real(1500)})


def field(side=25):
    """An intrinsic field on a lattice, with a soft constraint on its sum, an intercept and a few observations."""
    cells = np.arange(side**2).reshape(side, side)
    left, right = np.append(cells[1:], cells[:, 1:]), np.append(cells[:-1], cells[:, :-1])

    def density(x, level):
        prior = -0.5 * np.sum((x[left] - x[right]) ** 2) + logpdf.normal(np.sum(x), 0, 0.1)
        return prior + np.sum(logpdf.normal(0.0, level + x[::40], 1))

    return mc.Model(density, params={"x": mc.Real(side**2), "level": mc.Real()})


def crossed():
    """Each pupil is nested in one of many schools, and crossed with a few examiners."""
    rng = np.random.default_rng(0)
    pupil, examiner = np.repeat(np.arange(600), 3), rng.integers(0, 4, 1800)

    def density(x, school, marker):
        prior = (
            np.sum(logpdf.normal(x, 0, 1)) + np.sum(logpdf.normal(school, 0, 1)) + np.sum(logpdf.normal(marker, 0, 1))
        )
        return prior + np.sum(logpdf.normal(0.0, x[pupil] + school[pupil // 3] + marker[examiner], 0.03))

    return mc.Model(density, params={"x": mc.Real(600), "school": mc.Real(200), "marker": mc.Real(4)})


def rotated(size=120):
    design = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0] * np.geomspace(1, 300, size)[:, None]
    return mc.Model(lambda x: -0.5 * np.sum((design @ x) ** 2), params={"x": mc.Real(size)})


def one_direction():
    return mc.Model(lambda x: -0.5 * (x @ x + 30 * np.sum(x) ** 2), params={"x": mc.Real(800)})


def independent():
    return mc.Model(lambda x: -0.5 * np.sum((x * np.geomspace(1e-3, 1e3, 200)) ** 2), params={"x": mc.Real(200)})


def gradients(model, rows):
    found = (model.gradient(**model.space.views(row)) for row in rows)
    return np.array([np.concatenate([np.ravel(part) for part in parts.values()]) for parts in found])


SHAPES = {
    walk: "sparse",
    field: "sparse",
    crossed: "sparse",
    rotated: "dense",
    one_direction: "low-rank",
    independent: "diagonal",
}


@pytest.mark.parametrize("build", SHAPES, ids=lambda build: build.__name__)
def test_each_target_gets_its_metric_short_trajectories_and_its_variances(build):
    model = build()
    trace = mc.sample(model, draws=1000, seed=1)
    assert trace.posterior.attrs["metric"] == SHAPES[build] and trace.sample_stats["n_steps"].mean() < 40
    variances = np.diag(np.linalg.inv(-gradients(model, np.eye(model.space.size))))
    x = trace.posterior["x"].values
    for i in (0, x.shape[2] // 2, x.shape[2] - 1):
        assert_mean(x[..., i] ** 2, variances[i], SUITE_LIMIT)


@pytest.mark.parametrize("build", [walk, crossed, rotated], ids=lambda build: build.__name__)
def test_the_triangle_of_a_normal_decorrelates_it(build):
    model = build()
    names, size = tuple(model.params), model.space.size
    target, triangle = State(model, np.random.SeedSequence(0)).target(names, gradient=True), new_triangle(size, True)
    scales = np.random.default_rng(0).uniform(0.01, 0.05, size)
    sds = factorise_hessian(target, np.zeros((1, size)), scales, model.structure.sparsity(names), triangle)
    positions = np.random.default_rng(1).normal(size=(2, size))
    slopes = gradients(model, positions)
    Decorrelation(triangle=triangle, positions=positions, gradients=slopes)()
    np.testing.assert_allclose(slopes / positions * sds**2, -1, rtol=0.02)


@given(seed=st.integers(0, 10**6), sums=st.integers(0, 2))
def test_a_sparse_matrix_is_recovered_from_a_few_products_despite_terms_of_rank_one(seed, sums):
    rng = np.random.default_rng(seed)
    half = sparse.random_array((300, 300), density=0.005, rng=rng) + sparse.eye_array(300)
    matrix, wide = (half + half.T).tocsr(), rng.normal(size=(sums, 300))
    directions = rng.normal(size=(np.diff(matrix.indptr).max() + 12, 300))
    found = sparse_solution(matrix != 0, directions, directions @ (matrix.toarray() + wide.T @ wide))
    np.testing.assert_allclose(found.toarray(), matrix.toarray(), atol=0.02)
    assert (
        sparse_solution(sparse.eye_array(300).tocsr() != 0, directions, directions @ rng.normal(size=(300, 300)))
        is None
    )
