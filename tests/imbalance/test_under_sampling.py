"""The rows kept, against plain restatements of each rule."""

import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from mcmc_engine.imbalance import (
    CondensedNearestNeighbour,
    EditedNearestNeighbours,
    NearMiss,
    OneSidedSelection,
    RandomUnderSampler,
    TomekLinks,
    condensing,
    nearmiss,
)


def kept(sampler, X, y):
    sampler.fit_resample(X, y)
    return sampler.sample_indices_


def linked(X, y):
    nearest = (cdist(X, X) + np.diag(np.full(len(X), np.inf))).argmin(axis=1)
    return (nearest[nearest] == np.arange(len(X))) & (y[nearest] != y)


def test_tomek_link_between_duplicates_in_any_order():
    X, y = np.array([[0], [0], [5], [6], [7.5]]), np.array([0, 1, 0, 0, 0])
    for order in map(np.array, permutations(range(5))):
        assert sorted(order[kept(TomekLinks(), X[order], y[order])]) == [1, 2, 3, 4]


def test_tomek_links_among_ties(classes):
    X, y = classes(200, 50, 100, columns=3)
    X = np.rint(2 * X)
    np.testing.assert_array_equal(kept(TomekLinks(sampling_strategy="all"), X, y), np.flatnonzero(~linked(X, y)))


def test_a_row_does_not_vote_for_itself():
    X, y = np.array([[0], [0], [5], [5], [5], [9]]), [1, 0, 0, 0, 0, 1]
    assert kept(EditedNearestNeighbours(n_neighbors=1), X, y).tolist() == [2, 3, 4, 0, 5]


def test_losing_a_whole_class_is_reported():
    with pytest.warns(UserWarning, match="Class 0 lost every row"):
        EditedNearestNeighbours().fit_resample(np.arange(9)[:, None], np.arange(9) % 2)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_nearmiss(version, classes, monkeypatch):
    monkeypatch.setattr(nearmiss, "_BLOCK", 64)
    X, y = classes(400, 30, gap=0.2)
    rows = np.flatnonzero(y == 0)
    if version == 3:
        rows = np.unique(rows[np.argsort(cdist(X[y == 1], X[rows]))[:, :3]])
    distances = np.sort(cdist(X[rows], X[y == 1]))
    scores = {1: distances[:, :3], 2: distances[:, -3:], 3: -distances[:, :3]}[version].sum(axis=1)
    np.testing.assert_array_equal(kept(NearMiss(version=version), X, y)[:30], rows[np.argsort(scores)[:30]])


def test_nearmiss_3_reports_a_short_list(classes):
    with pytest.warns(UserWarning, match="Raise n_neighbors_ver3"):
        NearMiss(version=3).fit_resample(*classes(200, 30, gap=50))


def test_nearmiss_2_needs_no_more_memory_than_1(classes):
    X, y = classes(9000, 1000)

    def peak(version):
        tracemalloc.start()
        NearMiss(version=version, n_jobs=1).fit_resample(X, y)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    NearMiss().fit_resample(X, y)
    assert peak(2) < 1.1 * peak(1) < 9000 * 1000


@pytest.mark.parametrize("kind", [OneSidedSelection, CondensedNearestNeighbour])
@pytest.mark.parametrize("seeds", [50, 1000])
def test_seeds_are_not_repeated(kind, seeds, classes):
    rows = kept(kind(n_seeds_S=seeds, random_state=0), *classes(100, 20))
    assert len(set(rows)) == len(rows) > 60


def test_one_sided_selection(classes):
    X, y = classes(300, 40)
    seed = np.flatnonzero(y == 0)[np.random.RandomState(0).randint(300)]
    store = np.append(np.flatnonzero(y), seed)
    rows = np.union1d(store, np.flatnonzero(y[store[cdist(X, X[store]).argmin(axis=1)]] != y))
    expected = rows[~linked(X[rows], y[rows]) | (y[rows] == 1)]
    np.testing.assert_array_equal(np.sort(kept(OneSidedSelection(random_state=0), X, y)), expected)


@pytest.mark.parametrize("counts", [(500, 50), (300, 30, 200)])
@pytest.mark.parametrize("k", [1, 3])
def test_condensed_rows_classify_the_rest(counts, k, classes):
    X, y = classes(*counts, gap=1.2)
    rows = kept(CondensedNearestNeighbour(n_neighbors=k, random_state=0), X, y)
    dropped = np.delete(np.arange(len(y)), rows)
    assert dropped.size > len(y) / 2 and not np.any(y[dropped] == 1)
    assert KNeighborsClassifier(k).fit(X[rows], y[rows]).score(X[dropped], y[dropped]) == 1


def test_condensing_is_harts_rule_whatever_the_block(classes, monkeypatch):
    X, y = classes(150, 20, gap=1.0)
    store, size = [*np.flatnonzero(y), np.flatnonzero(y == 0)[np.random.RandomState(0).randint(150)]], 0
    while size < len(store):
        size = len(store)
        for row in range(len(y)):
            if y[store[cdist(X[[row]], X[store]).argmin()]] != y[row]:
                store.append(row)
    expected = store[20:] + store[:20]
    for block, classifier in (2048, None), (16, None), (2048, KNeighborsClassifier(1)):
        monkeypatch.setattr(condensing, "_DENSE_BLOCK", block)
        assert kept(CondensedNearestNeighbour(n_neighbors=classifier, random_state=0), X, y).tolist() == expected


@pytest.mark.parametrize("kind", [CondensedNearestNeighbour, OneSidedSelection, NearMiss, EditedNearestNeighbours])
def test_wide_sparse_rows_match_dense(kind, classes):
    X, y = classes(90, 30, columns=400, gap=0)
    X *= X > 2
    sampler = kind(random_state=0) if "random_state" in kind().get_params() else kind()
    np.testing.assert_array_equal(kept(sampler, sparse.csr_array(X), y), kept(sampler, X, y))


def test_replacement(classes):
    X, y = classes(60, 50)
    assert len(set(kept(RandomUnderSampler(random_state=0), X, y))) == 100
    assert len(set(kept(RandomUnderSampler(random_state=0, replacement=True), X, y))) < 100
