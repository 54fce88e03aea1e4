"""Every sampler on data as users hold it, and on data that is wrong."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from mcmc_engine import imbalance as im

COPYING = [im.RandomOverSampler(random_state=0), im.RandomUnderSampler(random_state=0)]
GROWING = [
    im.RandomOverSampler(shrinkage=1, random_state=0),
    *(kind(random_state=0) for kind in (im.SMOTE, im.BorderlineSMOTE, im.ADASYN, im.Augment, im.SVMSMOTE)),
    im.KMeansSMOTE(kmeans_estimator=3, cluster_balance_threshold=0.1, random_state=0),
    im.SMOTENC([-1], random_state=0),
]
MEASURING = [
    *GROWING,
    *(
        kind(random_state=0)
        for kind in (im.SMOTETomek, im.SMOTEENN, im.CondensedNearestNeighbour, im.OneSidedSelection)
    ),
    *(kind() for kind in (im.NearMiss, im.TomekLinks, im.EditedNearestNeighbours)),
    *(kind() for kind in (im.RepeatedEditedNearestNeighbours, im.AllKNN, im.NeighbourhoodCleaningRule)),
    im.InstanceHardnessThreshold(estimator=LogisticRegression(), cv=2, random_state=0),
]
CENTROIDS = im.ClusterCentroids(voting="soft", random_state=0)


def each(samplers):
    return pytest.mark.parametrize("sampler", samplers, ids=lambda sampler: type(sampler).__name__)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


HOLDERS = [
    read_only,
    np.asfortranarray,
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    lambda X: X.astype(object),
    np.ma.array,
    np.ndarray.tolist,
    list,
    pd.DataFrame,
    lambda X: pd.DataFrame(X, columns=[*"aabc"]).astype({"b": "Float64"}),
    pl.DataFrame,
    sparse.csr_matrix,
    sparse.csc_array,
    sparse.coo_array,
]


@each([*COPYING, *MEASURING, CENTROIDS, im.SMOTEN(random_state=0)])
def test_every_container_gives_the_same_rows(sampler, classes):
    X, y = classes(90, 25, 40)
    X[:, -1] = X[:, -1] > 1
    X_expected, y_expected = sampler.fit_resample(X, y)
    for hold in HOLDERS:
        held = hold(X)
        X_new, y_new = sampler.fit_resample(held, y)
        assert type(X_new) is (np.ndarray if isinstance(held, np.ndarray) else type(held))
        assert [str(getattr(X_new, a, "")) for a in ("columns", "dtypes", "dtype")] == [
            str(getattr(held, a, "")) for a in ("columns", "dtypes", "dtype")
        ]
        np.testing.assert_allclose(
            X_new.toarray() if sparse.issparse(X_new) else np.array(X_new, float), X_expected, atol=1e-13
        )
        np.testing.assert_array_equal(y_new, y_expected)


@each(
    [
        im.SMOTE(random_state=0),
        im.NearMiss(),
        im.SVMSMOTE(random_state=0),
        im.SMOTEN(random_state=0),
        im.AllKNN(),
        im.NeighbourhoodCleaningRule(),
        MEASURING[-1],
        CENTROIDS,
    ]
)
def test_every_kind_of_label(sampler, classes):
    X, y = classes(50, 20)
    X_expected, codes = sampler.fit_resample(X, y)
    forms = [
        lambda y: y * 3,
        lambda y: (y * 2 - 1).astype(np.int8),
        lambda y: y.astype(bool),
        lambda y: y.astype(float),
        lambda y: np.array(["no", "yes"])[y].tolist(),
        lambda y: pd.Series(y, dtype="Int64", name="label"),
        lambda y: pd.Series(pd.Categorical.from_codes(y, ["a", "b", "unused"])),
        lambda y: pl.Series("label", np.array(["no", "yes"])[y]),
        lambda y: pd.DataFrame({"label": y}),
        lambda y: np.eye(2, dtype=int)[y],
    ]
    for form in forms:
        X_new, y_new = sampler.fit_resample(X, form(y))
        np.testing.assert_array_equal(X_new, X_expected)
        np.testing.assert_array_equal(np.asarray(y_new), np.asarray(form(codes)), strict=True)
        assert repr(y_new) == repr(form(codes))


@each(COPYING + MEASURING)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_original_rows_keep_every_bit(sampler, library, classes):
    X, y = classes(60, 25)
    ids = 2**60 + np.argsort(np.argsort(X[:, 0])) // 4
    columns = {"id": ids, "x": X[:, 1], "single": X[:, 2].astype(np.float32), "count": np.rint(X[:, 3]).astype(int)}
    frame = pd.DataFrame(columns).astype({"count": "Int64"}) if library == "pandas" else pl.DataFrame(columns)
    new = sampler.fit_resample(frame, y)[0]
    assert list(new.dtypes) == list(frame.dtypes)
    if hasattr(sampler, "parents_"):
        original = (sampler.steps_ == 0) & ((np.arange(len(new)) < 85) | hasattr(sampler, "smote_"))
        rows = sampler.parents_[original, 0]
    else:
        original, rows = slice(None), sampler.sample_indices_
    assert rows.size > 10
    for name, values in columns.items():
        assert np.asarray(new[name])[original].tolist() == values[rows].tolist()


@each([*GROWING, *COPYING, im.SMOTEN(), im.ClusterCentroids()])
def test_three_sparse_classes_come_back_balanced(sampler, classes):
    X, y = classes(80, 20, 40)
    X_new, y_new = sampler.fit_resample(sparse.csr_matrix(X * (X > 0.5)), y)
    assert isinstance(X_new, sparse.csr_matrix) and X_new.shape == (len(y_new), 4)
    assert np.bincount(y_new).tolist() in ([80] * 3, [20] * 3)


@each([*MEASURING, CENTROIDS])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (None, "NaN"), (np.inf, "infinity"), ("tall", "tall")])
def test_errors_name_the_column(sampler, value, word, classes):
    X, y = classes(30, 10)
    X = X.astype(float if isinstance(value, float) else object)
    X[np.flatnonzero(y == 0)[3], 1] = value
    with pytest.raises(ValueError, match=f"Column 1 of X .*{word}"):
        sampler.fit_resample(X, y)
    with pytest.raises(ValueError, match=f"Column 'height' of X .*{word}"):
        sampler.fit_resample(pd.DataFrame(X, columns=["a", "height", "c", "d"]), y)


def test_other_kinds_of_missing_value(classes):
    X, y = classes(30, 10)
    hole = np.arange(160).reshape(40, 4) == 6
    holed = np.where(hole, np.nan, X)
    for held in np.ma.array(X, mask=hole), sparse.csr_array(holed), pl.DataFrame(holed).fill_nan(None), holed.tolist():
        with pytest.raises(ValueError, match=r"2'? of X has NaN or a missing value in row 1"):
            im.SMOTE().fit_resample(held, y)


@each(COPYING)
def test_random_samplers_take_anything(sampler):
    frame = pd.DataFrame({"text": ["a", None, "c", "d", "e"], "when": pd.date_range("2020", periods=5), "x": np.nan})
    new = sampler.fit_resample(frame, [0, 1, 0, 0, 1])[0]
    pd.testing.assert_frame_equal(
        new.reset_index(drop=True), frame.take(sampler.sample_indices_).reset_index(drop=True)
    )


@each(COPYING + MEASURING)
def test_lengths_must_agree(sampler, classes):
    X, y = classes(90, 30)
    with pytest.raises(ValueError, match="X has 120 rows and y has 100"):
        sampler.fit_resample(X, y[:100])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0] * 4, "only one class"),
        ([0, 1, np.nan, 1], "missing label"),
        (np.ma.masked_equal([0, 1, 9, 1], 9), "missing label"),
        (["a", None, "b", "a"], "missing label"),
        (["a", 1, "a", 1], "mixes"),
        ([0.1, 0.2, 0.3, 0.4], "continuous"),
        (None, "requires y"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        im.RandomOverSampler().fit_resample(np.eye(4), y)


@pytest.mark.parametrize(
    ("kind", "ratio", "counts", "expected"),
    [
        (im.SMOTE, 0.29, (100, 10), [100, 29]),
        (im.SMOTE, np.float32(0.29), (100, 10), [100, 29]),
        (im.SMOTE, 0.9, (20, 30, 60), [54, 54, 60]),
        (im.SMOTE, 0.4, (20, 30, 60), [24, 30, 60]),
        (im.RandomUnderSampler, 0.07, (200, 7), [100, 7]),
        (im.RandomUnderSampler, 0.5, (20, 30, 60), [20, 30, 40]),
    ],
)
def test_ratios(kind, ratio, counts, expected, classes):
    assert np.bincount(kind(sampling_strategy=ratio).fit_resample(*classes(*counts))[1]).tolist() == expected


def test_every_percentage_is_exact(classes):
    X, y = classes(100, 1)
    added = [im.RandomOverSampler(sampling_strategy=n / 100).fit(X, y).sampling_strategy_[1] for n in range(1, 101)]
    assert added == list(range(100))


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (im.SMOTE(sampling_strategy=0.1), "cannot remove rows"),
        (im.SMOTE(sampling_strategy=1.5), r"ratio in \(0, 1\]"),
        (im.SMOTE(sampling_strategy="majority"), "Choose from"),
        (im.SMOTE(sampling_strategy={2: 50}), "class 2, which is not in y"),
        (im.NearMiss(sampling_strategy={0: 31}), "at most 30"),
        (im.TomekLinks(sampling_strategy=0.5), "list of the classes"),
        (im.SMOTE(k_neighbors=0), "k_neighbors"),
        (im.SMOTE(n_jobs=0), "n_jobs"),
        (im.NearMiss(version=4), "version"),
        (im.RandomOverSampler(shrinkage=-1), "shrinkage"),
        (im.SMOTEENN(smote=im.SMOTE), "sampler object"),
        (im.RepeatedEditedNearestNeighbours(max_iter=0), "max_iter"),
        (im.AllKNN(kind_sel="most"), "kind_sel"),
        (im.NeighbourhoodCleaningRule(threshold_cleaning=-1), "threshold_cleaning"),
        (im.InstanceHardnessThreshold(estimator=im.SMOTE()), "predict_proba"),
        (im.InstanceHardnessThreshold(cv=1), "cv"),
        (im.ClusterCentroids(voting="loud"), "voting"),
        (im.ClusterCentroids(estimator=LogisticRegression()), "n_clusters"),
        (im.KMeansSMOTE(density_exponent="steep"), "density_exponent"),
        (im.KMeansSMOTE(kmeans_estimator=2.5), "kmeans_estimator"),
        (im.SVMSMOTE(svm_estimator=LogisticRegression()), "support_"),
        (im.SMOTEN(k_neighbors=10), "has 10 rows"),
    ],
)
def test_bad_arguments(sampler, message, classes):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(*classes(30, 10))


@each(MEASURING[1:])
def test_threads_and_pickling_change_nothing(sampler, classes):
    X, y = classes(3000, 600)
    X[:, -1] = X[:, -1] > 1
    one, three = clone(sampler).set_params(n_jobs=1), clone(sampler).set_params(n_jobs=3)
    expected = one.fit_resample(X, y)[0]
    with parallel_config("threading"):
        np.testing.assert_array_equal(three.fit_resample(X, y)[0], expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(one)).fit_resample(X, y)[0], expected)


def test_imports():
    script = (
        "import sys, mcmc_engine; assert 'sklearn' not in sys.modules; "
        "import mcmc_engine.imbalance; assert not {'imblearn', 'arviz'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
