"""New rows against their definitions. Means are judged in Monte Carlo standard errors."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.spatial.distance import cdist

from mcmc_engine.imbalance import ADASYN, SMOTE, SMOTEENN, SMOTENC, BorderlineSMOTE, RandomOverSampler, SMOTETomek


def assert_mean(values, expected):
    values = np.asarray(values, float)
    assert abs(values.mean() - expected) < 4 * values.std() / np.sqrt(values.size)


def nearest(X, k):
    return np.argsort(cdist(X, X), axis=1)[:, 1 : k + 1]


def between(low, high, dtype, count):
    """New values from a minority of two rows."""
    X, sampler = np.array([[low], [high]] + [[low]] * 3, dtype), SMOTE(k_neighbors=1, random_state=0)
    new = sampler.set_params(sampling_strategy={1: count + 2}).fit_resample(X, [1, 1, 0, 0, 0])[0][5:, 0]
    assert new.dtype == dtype
    return new


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(4, 5, np.int64), (-5, -4, np.int32), (10, 20, np.uint8), (-128, 127, np.int8), (0, 1, bool)],
)
def test_integers_are_unbiased_and_between_their_parents(low, high, dtype):
    new = between(low, high, dtype, 20_000)
    assert (new.min(), new.max()) == (low, high)
    assert_mean(new, (low + high) / 2)


def test_integers_are_the_rounded_floats(classes):
    X, y = classes(200, 20)
    X, sampler = np.rint(10 * X), SMOTE(random_state=0)
    np.testing.assert_array_equal(sampler.fit_resample(X.astype(int), y)[0], np.rint(sampler.fit_resample(X, y)[0]))


@given(st.sampled_from([np.int64, np.uint64]), st.data())
def test_wide_integers_never_wrap(dtype, data):
    low, high = sorted(data.draw(st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max)) for _ in range(2))
    assert all(low <= value <= high for value in between(low, high, dtype, 50).tolist())


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_widest_floats_do_not_overflow(dtype):
    top = np.finfo(dtype).max
    assert stats.kstest(between(-top, top, dtype, 500) / float(top), "uniform", (-1, 2)).pvalue > 1e-4


@pytest.mark.parametrize("kind", [SMOTE, BorderlineSMOTE, ADASYN, SMOTETomek, SMOTEENN, RandomOverSampler])
def test_parents_rebuild_every_row(kind, classes):
    X, y = classes(150, 30, 60)
    sampler = kind(random_state=0)
    X_new, y_new = sampler.fit_resample(X, y)
    start, end = X[sampler.parents_.T]
    np.testing.assert_array_equal(X_new, start + sampler.steps_[:, None] * (end - start))
    np.testing.assert_array_equal(y[sampler.parents_.T], [y_new, y_new])


def test_smote_is_uniform_over_neighbours_and_steps(classes):
    X, y = classes(40, 12)
    sampler = SMOTE(sampling_strategy={1: 20_012}, k_neighbors=3, random_state=0)
    sampler.fit_resample(X, y)
    pairs, counts = np.unique(sampler.parents_[52:], axis=0, return_counts=True)
    rows = np.flatnonzero(y)
    assert pairs.tolist() == sorted(
        [a, b] for a, near in zip(rows, rows[nearest(X[rows], 3)], strict=True) for b in near
    )
    assert stats.chisquare(counts).pvalue > 1e-4
    assert stats.kstest(sampler.steps_[52:], "uniform").pvalue > 1e-4


def test_duplicates_are_not_their_own_partners():
    X, y = np.repeat([[0.0], [1.0], [9.0]], [2, 2, 50], axis=0), np.repeat([1, 0], [4, 50])
    sampler = SMOTE(k_neighbors=1, random_state=0)
    sampler.fit_resample(X, y)
    assert set(map(tuple, sampler.parents_[54:].tolist())) == {(0, 1), (1, 0), (2, 3), (3, 2)}


@pytest.mark.parametrize("sampler", [SMOTE(), ADASYN(), BorderlineSMOTE(), SMOTEENN(), SMOTENC([0])])
def test_too_few_rows_names_the_class_and_the_remedy(sampler, classes):
    X, y = classes(30, 4)
    with pytest.raises(ValueError, match=r"Class 'rare' has 4 rows.*_neighbors to 3 or less"):
        sampler.fit_resample(X, np.array(["usual", "rare"])[y])


@pytest.mark.parametrize(("counts", "gap"), [((95, 25), 0.7), ((105, 100), 0.7), ((95, 25), 100), ((70, 30, 69), 1)])
def test_adasyn_balances_exactly(counts, gap, classes):
    y = ADASYN(random_state=0).fit_resample(*classes(*counts, gap=gap))[1]
    assert np.bincount(y).tolist() == [counts[0]] * len(counts)


def test_adasyn_shares_follow_the_strangers(classes):
    X, y = classes(1000, 60)
    sampler = ADASYN(random_state=0)
    sampler.fit_resample(X, y)
    strangers = (y[nearest(X, 5)] == 0).sum(axis=1) * y
    shares = np.bincount(sampler.parents_[1060:, 0], minlength=1060)
    assert np.abs(shares - 940 * strangers / strangers.sum()).max() < 1


@pytest.mark.parametrize("kind", ["borderline-1", "borderline-2"])
def test_borderline_with_no_row_in_danger(kind, classes):
    with pytest.warns(UserWarning, match="Class 1 has no row in danger"):
        y = BorderlineSMOTE(kind=kind, random_state=0).fit_resample(*classes(60, 20, gap=100))[1]
    assert np.bincount(y).tolist() == [60, 60]


def test_borderline_2_goes_a_quarter_of_the_way_to_the_majority(classes):
    X, y = classes(200, 60)
    sampler = BorderlineSMOTE(kind="borderline-2", sampling_strategy={1: 20_000}, random_state=0)
    new = sampler.fit_resample(X, y)[0][260:]
    start, end = sampler.parents_[260:].T
    steps = np.linalg.norm(new - X[start], axis=1) / np.linalg.norm(X[end] - X[start], axis=1)
    assert_mean(steps[y[end] == 0], 0.25)
    assert_mean(steps[y[end] == 1], 0.5)
    strangers = (y[nearest(X, 10)] == 0).sum(axis=1) * y
    assert set(start) == set(np.flatnonzero((strangers >= 5) & (strangers < 10)))


def test_shrinkage_has_silvermans_bandwidth(classes):
    X, y = classes(50, 20, columns=2)
    sampler = RandomOverSampler(sampling_strategy={1: 20_000}, shrinkage={1: 2.0}, random_state=0)
    noise = (sampler.fit_resample(X, y)[0] - X[sampler.sample_indices_])[70:]
    assert_mean((noise / (2.0 * 70 ** (-1 / 6) * X[y == 1].std(axis=0))) ** 2, 1)


@pytest.mark.parametrize("constant", [False, True])
def test_smotenc_keeps_the_only_category_of_the_minority(constant):
    random, y = np.random.default_rng(0), np.repeat([0, 1], [60, 12])
    frame = pd.DataFrame({"age": random.integers(20, 21 if constant else 60, 72), "kind": [*"xyz" * 20, *"z" * 12]})
    coded = np.column_stack([frame.age, frame.kind.map(ord)])
    assert set(SMOTENC("auto", random_state=0).fit_resample(frame, y)[0].kind[72:]) == {"z"}
    assert set(SMOTENC([1], random_state=0).fit_resample(frame.to_numpy(), y)[0][72:, 1]) == {"z"}
    assert set(SMOTENC([False, True], random_state=0).fit_resample(coded, y)[0][72:, 1]) == {ord("z")}


def test_smotenc_follows_the_paper(classes):
    X, y = classes(300, 60, columns=5)
    X[:, 3:] = np.random.default_rng(1).integers(3, size=(360, 2))
    sampler = SMOTENC([3, -1], random_state=0)
    X_new, rows = sampler.fit_resample(X, y)[0], np.flatnonzero(y)
    numbers, categories = X[rows, :3], X[rows, 3:]
    penalty = np.median(numbers.std(axis=0)) ** 2 * 2 * cdist(categories, categories, "hamming")
    near = dict(zip(rows, rows[np.argsort(cdist(numbers, numbers, "sqeuclidean") + penalty)[:, 1:6]], strict=True))
    for row, (start, end), step in zip(X_new[360:], sampler.parents_[360:], sampler.steps_[360:], strict=True):
        assert end in near[start]
        np.testing.assert_allclose(row[:3], X[start, :3] + step * (X[end, :3] - X[start, :3]))
        for j in 3, 4:
            votes = np.bincount(X[near[start], j].astype(int), minlength=3)
            assert votes[int(row[j])] == votes.max()
    np.testing.assert_array_equal(sampler.fit_resample(sparse.csr_array(X), y)[0].toarray(), X_new)


def test_smotenc_draws_tied_votes_evenly():
    X, y = np.array([[0.0, 0], [1.0, 1], [2.0, 2]] + [[9.0, 0]] * 4), [1, 1, 1, 0, 0, 0, 0]
    new = SMOTENC([1], k_neighbors=2, sampling_strategy={1: 9000}, random_state=0).fit_resample(X, y)[0][7:, 1]
    assert stats.chisquare(np.bincount(new.astype(int))).pvalue > 1e-4


@pytest.mark.parametrize(
    ("selection", "message"),
    [([], "Use SMOTE"), (range(4), "numeric column"), ([4], "holds 4"), ("auto", "data frame")],
)
def test_smotenc_refuses_a_bad_selection(selection, message, classes):
    with pytest.raises(ValueError, match=message):
        SMOTENC(selection).fit_resample(*classes(20, 10))
