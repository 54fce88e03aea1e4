"""The neighbour search against sorting every distance."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from mcmc_engine.imbalance import nearest_neighbors, tree
from mcmc_engine.imbalance.search import PointSet


def oracle(X, k, queries=None, among=None, farthest=False):
    queries, among = (np.arange(len(X)) if rows is None else rows for rows in (queries, among))
    keys = cdist(X[queries], X[among], "sqeuclidean") * (-1 if farthest else 1)
    keys[queries[:, None] == among] = np.inf
    return among[np.argsort(keys, axis=1, kind="stable")[:, :k]]


def normal(random, shape):
    return random.standard_normal(shape)


def unix_time(random, shape):
    X = random.standard_normal(shape)
    X[:, 0] = 1.7e9 + 86_400 * 365 * random.integers(3, size=len(X)) + random.integers(3, size=len(X))
    return X


def far_clusters(random, shape):
    """Neighbours that are about as close as float32's rounding of their coordinates."""
    return random.standard_normal(shape) + 3e6 * random.integers(3, size=(shape[0], 1))


def ties(random, shape):
    return random.integers(3, size=shape).astype(float)


def near_ties(random, shape):
    """Distances that differ by less than float32 can see."""
    return ties(random, shape) + 1e-9 * random.standard_normal(shape)


def copies(random, shape):
    return random.standard_normal(shape)[random.geometric(0.3, shape[0]) % shape[0]]


def outlier(random, shape):
    X = random.standard_normal(shape)
    X[0] *= 1e5
    return X


def scales(random, shape):
    return random.standard_normal(shape) * 10.0 ** random.integers(-8, 8, shape[1])


KINDS = [normal, unix_time, far_clusters, ties, near_ties, copies, outlier, scales]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [1, 3, 8, 20])
def test_exact_neighbours(kind, columns):
    X = kind(np.random.default_rng(0), (700, columns))
    distances, rows = nearest_neighbors(X, 5)
    np.testing.assert_array_equal(rows, oracle(X, 5))
    np.testing.assert_allclose(distances, np.linalg.norm(X[rows] - X[:, None], axis=2), rtol=1e-14)


@pytest.mark.parametrize("kind", [normal, ties, near_ties, outlier])
@pytest.mark.parametrize("threads", [1, 3])
def test_many_columns_are_searched_by_pairs(kind, threads, monkeypatch):
    X, calls, by_pairs = kind(np.random.default_rng(1), (1003, 90)), [], PointSet._search_pairs
    monkeypatch.setattr(PointSet, "_search_pairs", lambda *arguments: calls.append(1) or by_pairs(*arguments))
    queries = np.arange(1002, 10, -1)
    np.testing.assert_array_equal(PointSet(X, threads).searcher(4)(queries).rows, oracle(X, 4, queries))
    assert calls


@given(
    st.sampled_from(KINDS), st.integers(2, 300), st.integers(1, 12), st.booleans(), st.booleans(), st.integers(0, 999)
)
def test_any_queries_among_any_rows(kind, size, columns, farthest, single, seed):
    random = np.random.default_rng(seed)
    X = kind(random, (size, columns)).astype(np.float32 if single else float)
    among = np.sort(random.choice(size, random.integers(2, size + 1), replace=False))
    queries, k = random.integers(size, size=random.integers(1, 80)), int(random.integers(1, min(among.size, 20)))
    found = PointSet(X, 2).searcher(k, among, farthest=farthest)(queries)
    expected = oracle(X, k, queries, among, farthest)
    squared = ((X[expected].astype(float) - X[queries, None]) ** 2).sum(axis=2)
    np.testing.assert_allclose(found.squared, squared, rtol=1e-14)
    if kind in (normal, ties, copies):  # Elsewhere, the order of a sum can decide between distances.
        np.testing.assert_array_equal(found.rows, expected)


@given(st.sampled_from(KINDS), st.integers(30, 600), st.integers(1, 4), st.integers(8, 200), st.integers(0, 999))
def test_a_tree_joined_from_subtrees_gives_exact_neighbours(kind, size, columns, subtree_rows, seed):
    X = kind(np.random.default_rng(seed), (size, columns))
    with patch.object(tree, "_SUBTREE_ROWS", subtree_rows):
        distances = nearest_neighbors(X, 3, n_jobs=3)[0]
    np.testing.assert_allclose(distances, np.linalg.norm(X[oracle(X, 3)] - X[:, None], axis=2), rtol=1e-14)


@pytest.mark.parametrize("kind", [normal, copies])
def test_threads_build_the_same_tree(kind):
    X, queries = kind(np.random.default_rng(4), (70_000, 3)), np.arange(0, 70_000, 3500)
    orders = np.tile(np.arange(len(X)), (2, 1))
    one, three = (tree.grow_tree(X, order, 25, 4, threads) for order, threads in zip(orders, (1, 3), strict=True))
    np.testing.assert_array_equal(*orders)
    np.testing.assert_array_equal(one[:3], three[:3])
    assert (one.stop - one.start)[one.left == 0].max() <= 25
    np.testing.assert_array_equal(PointSet(X, 3).searcher(3)(queries).rows, oracle(X, 3, queries))


@pytest.mark.parametrize("exponent", [-900, -150, 150, 900])
def test_scale_changes_nothing(exponent):
    X = normal(np.random.default_rng(2), (200, 3))
    distances, rows = nearest_neighbors(X * 2.0**exponent, 3)
    np.testing.assert_array_equal(rows, oracle(X, 3))
    np.testing.assert_array_equal(distances, nearest_neighbors(X, 3)[0] * 2.0**exponent)


@pytest.mark.parametrize("farthest", [False, True])
def test_wide_sparse_matrix_stays_sparse(farthest):
    random = np.random.default_rng(3)
    X = random.integers(1, 4, (300, 500)) * (random.random((300, 500)) < 0.01) * 1.0
    space, among = PointSet(sparse.csr_array(X)), np.arange(0, 300, 2)
    assert sparse.issparse(space.points)
    found = space.searcher(4, among, farthest=farthest)(np.arange(300))
    np.testing.assert_array_equal(found.rows, oracle(X, 4, among=among, farthest=farthest))


def test_a_row_is_never_its_own_neighbour():
    distances, rows = nearest_neighbors(np.ones((5000, 2)), 2)
    assert rows[:4].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert (rows[3:] == [0, 1]).all() and not distances.any()


def test_integers_too_large_for_floats():
    X = 2**60 + np.array([[0], [7], [1], [9]])
    assert nearest_neighbors(X, 1)[1].ravel().tolist() == [2, 3, 0, 1]


def test_too_few_rows():
    with pytest.raises(ValueError, match="more than k=3 rows"):
        nearest_neighbors(np.eye(3), 3)
