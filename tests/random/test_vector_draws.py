"""Draws of vectors, matrices and indices, against exact answers."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from mcmc_engine.distributions.rng import Rng
from tests.random.fit import assert_counts, assert_follows, assert_mean, assert_moments

SIZE = 400_000
MEAN = np.array([1.0, -2.0, 30.0])
COV = np.array([[2.0, 0.9, -0.3], [0.9, 1.0, 0.2], [-0.3, 0.2, 3.0]])
PRECISION = np.linalg.inv(COV)


@pytest.mark.parametrize(
    "form",
    [
        {"mean": MEAN, "cov": COV},
        {"mean": MEAN, "precision": PRECISION},
        {"precision": PRECISION, "linear": PRECISION @ MEAN},
    ],
    ids=["covariance", "precision", "canonical"],
)
def test_multivariate_normal(form):
    centred = Rng.seeded(1).multivariate_normal(**form, size=SIZE) - MEAN
    assert_mean(centred, 0)
    assert_mean(centred[:, :, None] * centred[:, None, :], COV)
    assert_follows(np.sum(centred @ PRECISION * centred, axis=1), stats.chi2(3))


def test_multivariate_normal_with_a_singular_or_badly_scaled_covariance():
    root = np.array([[1.0, 0.3], [2.0, 0.6], [0.0, 0.0], [0.1, 0.7], [1.1, 1.0]]) * [[1e-9], [1], [1], [1e9], [1]]
    draws = Rng.seeded(2).multivariate_normal(np.zeros(5), root @ root.T, SIZE)
    assert_mean(draws[:, :, None] * draws[:, None, :], root @ root.T)
    np.testing.assert_allclose(2e9 * draws[:, 0], draws[:, 1], atol=1e-12)


def squared_exponential(points, length=1.0):
    x = np.linspace(0, 1, points)
    return np.exp(-0.5 * ((x[:, None] - x) / length) ** 2)


def conditioned(cov, seen):
    return cov - cov[:, seen] @ np.linalg.solve(cov[seen][:, seen], cov[seen])


UNITS = np.geomspace(1e-30, 1e30, 16)
SEMIDEFINITE = {
    "smooth kernel": squared_exponential(16),
    "many points": squared_exponential(150, 0.2),
    "mixed units": UNITS[:, None] * squared_exponential(16) * UNITS,
    "conditioned on exact data": conditioned(squared_exponential(21), [0, 5, 10, 15, 20]),
    "sum to zero": np.eye(5) - 0.2,
    "single precision": squared_exponential(16).astype(np.float32).astype(float),
    "zero": np.zeros((2, 2)),
}


@pytest.mark.parametrize("name", SEMIDEFINITE)
def test_a_covariance_that_is_singular_to_rounding_is_reproduced(name):
    cov = SEMIDEFINITE[name]
    size = len(cov)
    normals = Rng.seeded(2).multivariate_normal(np.zeros(size), np.eye(size), 3 * size)
    draws = Rng.seeded(2).multivariate_normal(np.zeros(size), cov, 3 * size)
    root = np.linalg.pinv(normals) @ draws
    scales = np.sqrt(np.abs(np.diag(cov)) + 1e-8 * (name != "mixed units"))
    assert (np.abs(root.T @ root - cov) <= 2e-6 * np.outer(scales, scales)).all()


@pytest.mark.parametrize("df", [2.1, 3, 50])
def test_wishart(df):
    draws = Rng.seeded(3).wishart(df, COV, SIZE)
    assert_moments(draws, df * COV, df * (COV**2 + np.outer(np.diag(COV), np.diag(COV))))
    assert_follows(draws @ MEAN @ MEAN / (MEAN @ COV @ MEAN), stats.chi2(df))


@pytest.mark.parametrize("alpha", [[1e-3] * 3, [0.05, 1, 4], [0.5, 2, 300]])
def test_dirichlet(alpha):
    draws, exact = Rng.seeded(4).dirichlet(alpha, SIZE), stats.dirichlet(alpha)
    assert draws.min() > 0 and draws.max() < 1
    np.testing.assert_allclose(draws.sum(axis=1), 1, rtol=1e-15)
    assert_moments(draws, exact.mean(), exact.var())
    if alpha[1] >= 1:
        assert_follows(draws[:, 0], stats.beta(alpha[0], sum(alpha[1:])))


@pytest.mark.parametrize("n", [3, 500])
def test_multinomial(n):
    p = np.array([0.2, 0.0, 0.7, 0.1, 0.0])
    draws = Rng.seeded(5).multinomial(n, p, SIZE)
    assert np.all(draws.sum(axis=1) == n)
    centred = draws - n * p
    assert_mean(centred[:, :, None] * centred[:, None, :], n * (np.diag(p) - np.outer(p, p)))
    assert_follows(draws[:, 3], stats.binom(n, 0.1))


@pytest.mark.parametrize("shift", [0, -5e8, 2000])
def test_categorical_logit(shift):
    eta = np.array([[-np.inf, 0, 1, -7, -np.inf], [3, -1e9, 0, 2, 2]])
    draws = Rng.seeded(6).categorical_logit(eta + shift, (SIZE, 2))
    for column, logits in zip(draws.T, eta, strict=True):
        assert_counts(np.bincount(column, minlength=5), special.softmax(logits))


def test_weighted_choice():
    p = np.array([0.1, 0.0, 0.5, 0.15, 0.25])
    rng = Rng.seeded(7)
    assert_counts(np.bincount(rng.choice(5, SIZE, p=p)), p)
    first, second = np.array([rng.choice(5, 2, replace=False, p=p) for _ in range(10_000)]).T
    assert_counts(np.bincount(5 * first + second, minlength=25), (np.outer(p / (1 - p), p) * (1 - np.eye(5))).ravel())


@pytest.mark.parametrize(("n", "count"), [(4, 4), (4, 2), (6, 2)])
def test_every_ordered_sample_is_equally_likely(n, count):
    rng, orders = Rng.seeded(8), list(itertools.permutations(range(n), count))
    draws = [orders.index(tuple(rng.choice(n, count, replace=False))) for _ in range(10_000)]
    assert_counts(np.bincount(draws, minlength=len(orders)), np.ones(len(orders)))


def test_shuffle_and_permutation_move_whole_rows():
    rows, names = np.arange(40).reshape(20, 2), list("abcdefgh")
    permuted = Rng.seeded(9).permutation(rows)
    assert sorted(permuted.tolist()) == rows.tolist() != permuted.tolist()
    Rng.seeded(9).shuffle(rows)
    np.testing.assert_array_equal(rows, permuted)
    Rng.seeded(9).shuffle(names)
    assert sorted(names) == list("abcdefgh") != names


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rng: rng.multivariate_normal([0, 0], [[1, 2], [2, 1]]), "semidefinite"),
        (lambda rng: rng.multivariate_normal([0, 0], [[1, 0], [0.5, 1]]), "symmetric"),
        (lambda rng: rng.multivariate_normal([0, 0], [[1e-12, 2e-12], [2e-12, 1e-12]]), "semidefinite"),
        (lambda rng: rng.multivariate_normal([0, 0], [[1e12, 0], [0, -1]]), "semidefinite"),
        (lambda rng: rng.multivariate_normal([0, 0], [[0, 1], [1, 0]]), "semidefinite"),
        (lambda rng: rng.multivariate_normal(np.zeros(16), squared_exponential(16) - 1e-4 * np.eye(16)), "semidef"),
        (lambda rng: rng.multivariate_normal([0, 0], [[1, 0], [0, np.nan]]), "semidefinite"),
        (lambda rng: rng.multivariate_normal([0, 0], [[1, 0], [0, np.inf]]), "semidefinite"),
        (lambda rng: rng.multivariate_normal([0, 0], COV), "fits the mean"),
        (lambda rng: rng.multivariate_normal([0, 0], precision=np.ones((2, 2))), "positive definite"),
        (lambda rng: rng.multivariate_normal(MEAN, precision=COV, linear=MEAN), "takes mean and cov"),
        (lambda rng: rng.multivariate_normal(MEAN, [1, 1, 1]), "cov must be a matrix"),
        (lambda rng: rng.wishart(2, COV), "df above"),
        (lambda rng: rng.dirichlet([1, 0]), "alpha"),
        (lambda rng: rng.multinomial(3, [0.5, 0.2]), "sum to 1"),
        (lambda rng: rng.categorical_logit([-np.inf, -np.inf]), "finite logit"),
        (lambda rng: rng.categorical_logit([0, np.nan]), "NaN"),
        (lambda rng: rng.categorical_logit([]), "finite logit"),
        (lambda rng: rng.categorical_logit(COV, 2), "could not be broadcast to the size"),
        (lambda rng: rng.choice(3, 4, replace=False), "more items"),
        (lambda rng: rng.choice([]), "more items"),
        (lambda rng: rng.choice(3, 2, replace=False, p=[1, 0, 0]), "positive p"),
        (lambda rng: rng.choice(2, p=[1.5, -0.5]), "p >= 0"),
        (lambda rng: rng.integers(3, 3), "low < high"),
    ],
)
def test_bad_parameters_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(Rng.seeded(1))
