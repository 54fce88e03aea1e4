"""Matrices that go to BLAS and LAPACK, and the algebra that takes a gradient past a Cholesky factor."""

import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats
from threadpoolctl import threadpool_info, threadpool_limits

import mcmc_engine as mc
from mcmc_engine import blas, logpdf
from mcmc_engine.compiler.graph import strides
from mcmc_engine.compiler.graph.indexing import rearrange, reshape, transpose
from mcmc_engine.compiler.graph.leaves import INPUT, stored
from mcmc_engine.compiler.graph.node import make
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.passes.squares import matrix_and_vector
from mcmc_engine.compiler.passes.transposes import without_needless_transposes

N = 70  # More than one block, and enough for an index to be held as steps.
RNG = np.random.default_rng(0)
X = np.sort(RNG.uniform(0, 10, N))
SQUARES = (X[:, None] - X) ** 2
Y, ROWS, NOISE = RNG.normal(size=N), RNG.normal(size=(20, N)), RNG.normal(size=(N, N)) / N
POINT = {"a": 1.3, "b": 0.8, "v": RNG.normal(size=N)}


def kernel(a, b):
    return a * np.exp(-SQUARES / b) + b * np.eye(N)


def lopsided(a, b):
    """Each triangle is that of a positive definite matrix, but not of the same one."""
    return kernel(a, b) + a * NOISE


def weighed(*arrays):
    return sum(np.sum(np.cos(np.arange(np.size(item))).reshape(np.shape(item)) * item) for item in arrays)


def by_cholesky(a, b, v):
    factor = np.linalg.cholesky(lopsided(a, b))
    z = linalg.solve_triangular(factor, Y - v, lower=True)
    return -0.5 * z @ z - np.sum(np.log(np.diag(factor)))


def by_cho_solve(a, b, v):
    pair = linalg.cho_factor(lopsided(a, b))
    return Y @ linalg.cho_solve(pair, v) + weighed(linalg.cho_solve(pair, ROWS.T)) - np.log(np.diag(pair[0]) ** 2).sum()


def with_noise_added_in_place(a, b, v):
    covariance = a * np.exp(-SQUARES / b)
    covariance[np.diag_indices(N)] += b + v**2
    return logpdf.multivariate_normal(Y, 0, covariance)


BYPASSED = {
    "logpdf": lambda a, b, v: logpdf.multivariate_normal(Y, v, kernel(a, b)),
    "weighted rows": lambda a, b, v: weighed(logpdf.multivariate_normal(ROWS, v, kernel(a, b))),
    "summed rows": lambda a, b, v: np.sum(logpdf.multivariate_normal(ROWS, v, kernel(a, b))),
    "scipy": lambda a, b, v: stats.multivariate_normal.logpdf(Y, v, lopsided(a, b)),
    "cholesky": by_cholesky,
    "cho_solve": by_cho_solve,
    "in place": with_noise_added_in_place,
}


@pytest.mark.parametrize("name", BYPASSED)
def test_a_normal_density_takes_its_gradient_from_one_inverse(subject, name):
    item = subject(BYPASSED[name], POINT)
    item.check()
    source = item.compiled.gradient(item.names).text
    assert (source.count(" cholesky("), source.count("lower_inverse("), source.count("cholesky_pullback")) == (1, 1, 0)


def near_misses(a, b, v):
    """Each of these depends on the factor itself, and not on the matrix alone."""
    factor = np.linalg.cholesky(kernel(a, b))
    z, many = linalg.solve_triangular(factor, v, lower=True), linalg.solve_triangular(factor, ROWS.T, lower=True)
    twice = linalg.solve_triangular(factor, z, lower=True)
    logs = np.log(np.diag(factor))
    sums = [np.sum(z[1:] ** 2), np.sum(many**2, axis=1), np.sum(many.reshape(20, N) ** 2, axis=1), np.sum(logs[1:])]
    return weighed(factor @ v, z**2, logs, twice, *sums)


def stacks(a, b, v):
    both = np.stack([lopsided(a, b), kernel(b, a)])[:, :20, :20]
    solved = np.linalg.solve(both[0], both * v[:20])
    return weighed(
        np.linalg.cholesky(both), np.linalg.inv(both), both @ both[1], both[0] @ both, both @ both.mT, solved
    )


def products(a, b, v):
    m, narrow = lopsided(a, b) * v, (ROWS * v)[:9]
    return weighed(m @ m.T, m.T @ ROWS.T, ROWS @ m, v @ m, narrow @ m, np.einsum("ij,kj->ki", m, ROWS * b))


def in_a_scan(a, b, v):
    fixed = lopsided(a, b)[:20, :20]

    def step(state, row):
        matrix = fixed + np.outer(state, state)
        moved = np.linalg.solve(matrix, row) + linalg.solve_triangular(np.linalg.cholesky(matrix), state, lower=True)
        result = np.linalg.slogdet(matrix @ matrix.T)[1] + np.linalg.eigvalsh(matrix)[-1]
        return np.tanh(moved + np.linalg.solve(fixed, state) + fixed @ state / 9), result

    return weighed(*mc.scan(step, v[:20], ROWS[:9, :20]))


GENERAL = {
    "near misses": near_misses,
    "triangles": lambda a, b, v: weighed(
        linalg.solve_triangular(lopsided(a, b) + 5 * np.eye(N), v),
        linalg.solve_triangular(lopsided(a, b) + 5 * np.eye(N), ROWS.T * a, trans="T", lower=True),
        linalg.solve(lopsided(a, b), v, assume_a="pos"),
    ),
    "pivoted": lambda a, b, v: weighed(
        *(np.linalg.solve(m, v) for m in (lopsided(a, b)[::-1], kernel(a, b), -kernel(a, b), NOISE + np.eye(N))),
        *(np.linalg.slogdet(m)[k] for m in (lopsided(a, b)[::-1], kernel(a, b)) for k in range(2)),
        *(np.linalg.inv(m) for m in (lopsided(a, b)[::-1], kernel(a, b))),
        np.linalg.solve(lopsided(a, b), ROWS.T * b),
        v @ np.linalg.inv(lopsided(a, b)),
        np.linalg.inv(lopsided(a, b)) @ ROWS.T,
    ),
    "eigenvalues": lambda a, b, v: weighed(
        np.linalg.eigvalsh(lopsided(a, b)), np.linalg.eigh(a * NOISE + np.diag(b * np.arange(N))).eigenvectors ** 2
    ),
    "stacks": stacks,
    "products": products,
    "scan": in_a_scan,
}


@pytest.mark.parametrize("name", GENERAL)
def test_value_and_gradient(subject, name):
    subject(GENERAL[name], POINT).check()


def test_a_product_keeps_the_layout_that_loops_want(subject):
    def density(w, u):
        return weighed(np.tanh(NOISE @ np.sin(w)) @ u, np.cos(w.T) @ NOISE.T, np.sin(w) @ u.T)

    subject(density, {"w": ROWS.T, "u": ROWS[:, :20]}).check()


def with_diagonal(a, v):
    matrix = a * SQUARES
    matrix[np.diag_indices(N)] = v
    return matrix


@pytest.mark.parametrize(
    ("build", "is_symmetric"),
    [
        (lambda a, v: kernel(a, a), True),
        (lambda a, v: np.exp(-((X[:, None] / a - X / a) ** 2)) * np.outer(v, v) + np.diag(v), True),
        (with_diagonal, True),
        (lambda a, v: lopsided(a, a), False),
        (lambda a, v: v[:, None] - v, False),
        (lambda a, v: np.abs(v[:, None] - a * v), False),
        (lambda a, v: v * SQUARES, False),
        (lambda a, v: np.outer(v, v[::-1]), False),
        (lambda a, v: a * SQUARES + np.diag(v[1:], 1), False),
    ],
)
def test_only_a_symmetric_matrix_loses_its_transpose(subject, build, is_symmetric):
    (matrix,) = subject(build, POINT).compiled._trace.unfolded
    assert (without_needless_transposes([transpose(matrix)]) == [matrix]) == is_symmetric


def test_solve_and_slogdet_share_one_factorisation(subject):
    item = subject(lambda a, b: Y @ np.linalg.solve(kernel(a, b), Y) + np.linalg.slogdet(kernel(a, b))[1], POINT)
    assert item.compiled.gradient(item.names).text.count("factorise(") == 1


def test_the_gradient_through_a_factor_of_three_blocks(subject):
    x = np.random.default_rng(1).uniform(0, 10, 150)

    def density(a, b):
        return weighed(np.linalg.cholesky(a * np.exp(-((x[:, None] - x) ** 2) / b) + np.eye(150)))

    subject(density, POINT).check()


def test_a_sum_of_products_goes_to_blas_after_differentiation(subject):
    item = subject(lambda w: weighed(np.tanh(ROWS[:, :14] @ w)), {"w": NOISE[:14, :12]})
    item.check()
    assert item.compiled.gradient(item.names).text.count("matrix_product(") == 2


@pytest.mark.parametrize("rows", [3, 20])
def test_a_failure_gives_nan(subject, rows):
    def results(m):
        triangle = linalg.solve_triangular(m, Y[:rows], lower=True)
        return np.array(
            [
                item[-1]
                for item in (np.linalg.cholesky(m)[-1], np.linalg.solve(m, Y[:rows]), np.linalg.inv(m)[-1], triangle)
            ]
        )

    item = subject(results, {"m": 3 * np.eye(rows)})
    assert item.traced
    assert np.isnan(item.value(m=-np.eye(rows))).tolist() == [True, False, False, False]
    for entry in (0.0, np.nan, np.inf):
        assert np.isnan(item.value(m=np.full((rows, rows), entry))).all()


def test_a_covariance_that_is_singular_to_rounding_gives_no_false_peak(subject):
    item = subject(
        lambda a, b, v: Y @ np.linalg.solve(v[:, None] * v * (a * np.exp(-SQUARES / b) + np.eye(N)), Y), POINT
    )
    assert np.isnan(item.value(a=1e20, b=1e5))
    badly_scaled = {"a": -1.5, "v": 10.0 ** np.linspace(-5, 5, N)}
    np.testing.assert_allclose(item.value(**badly_scaled), item.python(**badly_scaled), rtol=1e-6)


def test_a_failure_that_is_not_selected_leaves_the_gradient_finite(subject):
    holed = np.where(np.arange(20)[:, None] == 3, np.nan, ROWS)

    def density(a, b):
        failing = logpdf.multivariate_normal(Y, 0, kernel(a, -b * 9) * -1 - 99 * np.eye(N))
        return np.logaddexp(failing, a) + np.sum(np.where(np.isnan(holed), 0.0, holed @ kernel(a, b)))

    subject(density, POINT).check()


def threads_of_blas():
    return {item["num_threads"] for item in threadpool_info() if item["user_api"] == "blas"}


def test_the_limit_holds_until_its_last_holder_leaves():
    entered, may_leave = threading.Event(), threading.Event()

    def hold():
        with blas.one_thread():
            entered.set()
            may_leave.wait(30)

    with threadpool_limits(2, "blas"):
        other = threading.Thread(target=hold)
        with blas.one_thread():
            other.start()
            entered.wait(30)
        while_held = threads_of_blas()
        may_leave.set()
        other.join()
        assert (while_held, threads_of_blas()) == ({1}, {2})


def test_a_gradient_has_the_same_bits_whatever_blas_is_set_to():
    x, found = np.linspace(0, 10, 400), []

    def density(a):
        matrix = np.exp(-a * (x[:, None] - x) ** 2) + np.eye(400)
        return logpdf.multivariate_normal(np.sin(x), 0, matrix) + np.sum(np.linalg.inv(matrix[::-1]) ** 2)

    model = mc.Model(density, params={"a": mc.Positive()})
    for count in (1, 2):
        with threadpool_limits(count, "blas"):
            found.append([model.gradient(a=a)["a"] for a in (0.5, 1.0, 2.0)])
    assert found[0] == found[1]


def test_a_large_transpose_holds_no_table():
    matrix = make(INPUT, (), (300, 200), "f", "m")
    assert isinstance(transpose(matrix).args[1].attr, strides.Steps)
    assert transpose(transpose(matrix)) is matrix
    assert transpose(matrix).args[1] is stored(np.arange(60_000).reshape(300, 200).T.copy())


MOVES = [np.transpose, np.flip, lambda a: a[1:], lambda a: a[..., ::2], lambda a: a.reshape(-1, a.shape[0]), np.ravel]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(MOVES), min_size=1, max_size=4))
def test_long_indices_compose_as_numpy_does(moves):
    node, expected = make(INPUT, (), (30, 24, 40), "f", "m"), np.arange(28_800).reshape(30, 24, 40)
    for move in moves:
        node, expected = rearrange(node, move), move(expected)
    if node.args:
        np.testing.assert_array_equal(node.args[1].value, expected)
        np.testing.assert_array_equal(
            strides.picked(np.arange(28_800).reshape(30, 24, 40), node.args[1].value), expected
        )
    else:
        np.testing.assert_array_equal(expected, np.arange(28_800).reshape(30, 24, 40))


def test_a_product_with_data_is_recognised_along_either_axis():
    vector = make(INPUT, (), (20,), "f", "v")
    for product in (sum_along(ROWS.T * vector, [1]), sum_along(ROWS * reshape(vector, (20, 1)), [0])):
        matrix, found = matrix_and_vector(product)
        assert found is vector and np.array_equal(matrix, ROWS.T)
    assert matrix_and_vector(sum_along(ROWS[:, :20] * vector, [0])) is None
