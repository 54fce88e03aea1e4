"""SMOTE from support vectors, inside clusters and among categories, against what their definitions give."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier

from mcmc_engine.imbalance import SMOTEN, SVMSMOTE, KMeansSMOTE
from mcmc_engine.imbalance.clustering import _mean_distance
from mcmc_engine.imbalance.metadata import FitArguments
from mcmc_engine.imbalance.recipes import Extrapolation
from mcmc_engine.imbalance.smoten import value_difference_neighbours


@pytest.mark.parametrize(("gap", "signs"), [(0.9, {-1, 1}), (9, {-1}), (0, {1})])
def test_support_vectors_give_the_whole_count(classes, gap, signs):
    X, y = classes(300, 30, gap=gap)
    sampler = SVMSMOTE(random_state=0)
    X_new, y_new = sampler.fit_resample(X, y)
    (first, second), steps = sampler.parents_.T, sampler.steps_
    assert np.bincount(y_new).tolist() == [300, 300]
    assert set(first[330:]) <= set(sampler.svm_estimator_.support_) and set(np.sign(steps[330:])) == signs
    np.testing.assert_allclose(X_new, X[first] + steps[:, None] * (X[second] - X[first]), atol=1e-14)
    weights = FitArguments.of(DummyClassifier(), {"sample_weight": np.arange(330) % 2}, 330).after(sampler)
    assert 0 <= weights["sample_weight"].min() <= weights["sample_weight"].max() <= 1


@pytest.mark.parametrize("sampler", [SVMSMOTE(), KMeansSMOTE(random_state=0)])
def test_a_class_with_nowhere_to_start_gets_plain_smote(sampler):
    X, y = np.arange(300.0)[:, None], np.arange(300) % 30 == 0
    with pytest.warns(UserWarning, match="Class True has no .* as in SMOTE"):
        assert np.bincount(sampler.fit_resample(X, y)[1]).tolist() == [290, 290]


@given(st.sampled_from([np.int8, np.uint8, np.int64, np.uint64]), st.booleans(), st.integers(0, 999))
def test_extrapolated_integers_are_rounded_and_never_wrap(dtype, at_top, seed):
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = [limits.max - n if at_top else limits.min + n for n in random.integers(100, size=20).tolist()]
    parents, partners = random.integers(20, size=(2, 50))
    steps, out = -2 * random.random(50), np.empty((50, 1), dtype)
    Extrapolation(parents, partners, steps).fill(np.array(values, dtype)[:, None], slice(None), out, 1)
    for new, a, b, step in zip(out[:, 0].tolist(), parents, partners, steps.tolist(), strict=True):
        assert new == min(max(values[a] + round(step * (values[b] - values[a])), limits.min), limits.max)


@pytest.mark.parametrize(("exponent", "shares"), [("auto", [30, 120]), (1, [50, 100]), (0, [75, 75]), (5000, [0, 150])])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_sparser_clusters_get_more_rows(exponent, shares, offset):
    shape = np.random.default_rng(0).standard_normal((20, 2))
    majority = np.random.default_rng(1).standard_normal((194, 2))
    X = np.concatenate([shape, 2 * shape + 100, shape[:4] - 100, majority - 100]) + offset
    clusterer = KMeans(3, n_init=3)
    sampler = KMeansSMOTE(kmeans_estimator=clusterer, density_exponent=exponent, random_state=0)
    sampler.fit_resample(X, [1] * 44 + [0] * 194)
    homes = sampler.parents_[len(X) :] // 20
    assert np.bincount(homes[:, 0]).tolist() == shares
    np.testing.assert_array_equal(homes[:, 0], homes[:, 1])


@given(st.integers(2, 5), st.integers(1, 6), st.integers(5, 80), st.integers(1, 3), st.integers(0, 999))
def test_value_difference_neighbours_are_exact(class_count, width, size, threads, seed):
    random = np.random.default_rng(seed)
    shares = random.multinomial(64, np.ones(class_count) / class_count, 12) / 64  # No sum is rounded, so ties are true.
    codes = random.integers(12, size=(size, width))
    distances = (np.abs(shares[codes][:, None] - shares[codes]).sum(axis=3) ** 2).sum(axis=2)
    np.fill_diagonal(distances, np.inf)
    expected = np.argsort(distances, axis=1, kind="stable")[:, :4]
    np.testing.assert_array_equal(value_difference_neighbours(codes, shares, 4, threads), expected)


def test_tied_votes_favour_no_category():
    X = np.array([*"abc", *"z" * 6003])[:, None]
    sampler = SMOTEN(k_neighbors=2, random_state=0)
    new = sampler.fit_resample(X, X[:, 0] != "z")[0][len(X) :, 0]
    for category in "abc":
        assert abs(np.mean(new == category) - 1 / 3) < 4 * np.sqrt(2 / 9 / new.size)


def test_categories_keep_their_types(classes):
    X, y = classes(80, 20, 30, columns=3)
    words = np.array(["low", None, "high"])[np.digitize(X, [0, 1])]
    expected = SMOTEN(random_state=0).fit_resample(words, y)[0]
    frames = (
        pd.DataFrame(words, columns=[*"abc"]).astype({"a": "category", "b": "string"}),
        pl.DataFrame(words.tolist(), schema={"a": pl.Categorical, "b": pl.String, "c": pl.String}, orient="row"),
    )
    assert None in expected[len(y) :]
    for frame in frames:
        new = SMOTEN(random_state=0, n_jobs=3).fit_resample(frame, y)[0]
        assert list(new.dtypes) == list(frame.dtypes)
        np.testing.assert_array_equal(np.where(pd.isna(new.to_numpy()), None, new.to_numpy()), expected)


@pytest.mark.parametrize("count", [2, 256, 257, 700])
@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
def test_a_clusters_mean_distance_counts_each_pair_once(count, held):
    points = np.random.default_rng(count).normal(size=(count, 5))
    assert _mean_distance(held(points)) == pytest.approx(pdist(points).mean(), rel=1e-12)
