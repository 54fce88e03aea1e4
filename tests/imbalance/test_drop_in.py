"""The contract with imbalanced-learn: its arguments, its rows, its pipelines and its checks."""

import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors

from mcmc_engine import imbalance

OVER = ["RandomOverSampler", "SMOTE", "BorderlineSMOTE", "ADASYN", "Augment"]
UNDER = ["RandomUnderSampler", "NearMiss"]
CLEANING = ["TomekLinks", "EditedNearestNeighbours", "CondensedNearestNeighbour", "OneSidedSelection"]
COMBINED = ["SMOTETomek", "SMOTEENN"]

OVER_STRATEGIES = ["auto", "minority", "not minority", "not majority", "all", {2: 90, 1: 70}, lambda y: {1: len(y)}]
UNDER_STRATEGIES = ["auto", "majority", "not minority", "not majority", "all", {2: 40, 0: 70}, lambda y: {0: 33}]
CLEANING_STRATEGIES = ["auto", "majority", "not minority", "not majority", "all", [2, 1]]
SAME_ROWS = [
    ("RandomOverSampler", {}),
    ("RandomOverSampler", {"shrinkage": 0.5}),
    ("SMOTE", {}),
    ("SMOTE", {"k_neighbors": 2}),
    ("SMOTE", {"k_neighbors": NearestNeighbors(n_neighbors=4, metric="manhattan")}),
    ("BorderlineSMOTE", {}),
    ("SMOTETomek", {}),
    ("SMOTEENN", {}),
    ("RandomUnderSampler", {}),
    ("RandomUnderSampler", {"replacement": True}),
    ("NearMiss", {}),
    ("NearMiss", {"version": 2, "n_neighbors": 5}),
    ("NearMiss", {"n_neighbors": NearestNeighbors(n_neighbors=2)}),
    ("TomekLinks", {}),
    ("EditedNearestNeighbours", {}),
    ("EditedNearestNeighbours", {"kind_sel": "mode", "n_neighbors": 4}),
]


def seeded(sampler):
    return sampler.set_params(random_state=7) if "random_state" in sampler.get_params() else sampler


def assert_same(peer, name, arguments, X, y):
    ours, theirs = (seeded(kind(**arguments)) for kind in (getattr(imbalance, name), peer(name)))
    (X_ours, y_ours), (X_theirs, y_theirs) = ours.fit_resample(X, y), theirs.fit_resample(X, y)
    assert (type(X_ours), type(y_ours)) == (type(X_theirs), type(y_theirs))
    if isinstance(X, pd.DataFrame):
        pd.testing.assert_frame_equal(X_ours, X_theirs, rtol=1e-12)
        pd.testing.assert_series_equal(y_ours, y_theirs)
    elif sparse.issparse(X):
        np.testing.assert_allclose(X_ours.toarray(), X_theirs.toarray(), rtol=1e-12)
    elif "shrinkage" in arguments:  # It returns float64 for float32.
        np.testing.assert_allclose(X_ours, X_theirs, atol=1e-6)
    else:
        np.testing.assert_array_equal(X_ours, X_theirs, strict=True)
    np.testing.assert_array_equal(y_ours, y_theirs)
    np.testing.assert_array_equal(getattr(ours, "sample_indices_", ()), getattr(theirs, "sample_indices_", ()))
    assert ours.sampling_strategy_ == getattr(theirs, "smote_", theirs).sampling_strategy_


@pytest.mark.parametrize(("name", "arguments"), SAME_ROWS)
def test_same_rows_for_every_strategy(peer, classes, name, arguments):
    strategies = UNDER_STRATEGIES if name in UNDER else CLEANING_STRATEGIES if name in CLEANING else OVER_STRATEGIES
    for strategy in strategies:
        assert_same(peer, name, arguments | {"sampling_strategy": strategy}, *classes(150, 30, 60))
    if name not in CLEANING:
        assert_same(peer, name, arguments | {"sampling_strategy": 0.5}, *classes(40, 200))


@pytest.mark.parametrize(("name", "arguments"), SAME_ROWS)
def test_same_rows_in_every_container(peer, classes, name, arguments):
    X, y = classes(120, 30, columns=20, gap=0.3)
    frame = pd.DataFrame(X, index=np.arange(150)[::-1] * 2).add_prefix("x")
    labels = y if "kind_sel" in arguments else np.array(["no", "yes"])[y]  # Its vote fails on strings.
    assert_same(peer, name, arguments, frame, pd.Series(labels, frame.index, name="sick"))
    assert_same(peer, name, arguments, X.astype(np.float32), y * 3)
    assert_same(peer, name, arguments, X.tolist(), y.tolist())
    assert_same(peer, name, arguments, sparse.csr_matrix(X * (X > 0)), y)


def test_same_rows_past_one_block_of_draws(peer, classes):
    assert_same(peer, "SMOTE", {}, *classes(40_000, 30))


@pytest.mark.parametrize("name", [*OVER[:-1], *UNDER, *CLEANING, *COMBINED, "SMOTENC", "EasyEnsembleClassifier"])
def test_same_constructor(peer, name):
    ours, theirs = (inspect.signature(kind).parameters for kind in (getattr(imbalance, name), peer(name)))
    assert [(p.name, p.kind, p.default) for p in ours.values() if p.name in theirs] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]


@pytest.mark.filterwarnings("ignore:.*no row in danger")
@pytest.mark.parametrize("name", [*OVER, *UNDER, *CLEANING, *COMBINED])
def test_estimator_checks(name):
    from imblearn.over_sampling.base import BaseOverSampler
    from imblearn.under_sampling.base import BaseCleaningSampler, BaseUnderSampler
    from imblearn.utils.estimator_checks import estimator_checks_generator

    kind = getattr(imbalance, name)
    # The checks of class counts pass silently for a class that has none of these bases.
    for names, base in (OVER, BaseOverSampler), (UNDER, BaseUnderSampler), (CLEANING, BaseCleaningSampler):
        if name in names:
            base.register(kind)
        assert isinstance(kind(), base) == (name in names)
    checks = list(estimator_checks_generator(seeded(kind())))
    assert len(checks) >= 15
    for sampler, check in checks:
        check(sampler)


@pytest.mark.parametrize("name", ["EasyEnsembleClassifier", "BalanceCascadeClassifier"])
def test_classifier_checks(name):
    from imblearn.utils.estimator_checks import estimator_checks_generator

    checks = list(estimator_checks_generator(getattr(imbalance, name)(2, LogisticRegression(), random_state=0)))
    assert checks
    for classifier, check in checks:
        check(classifier)


def test_grid_search_over_a_pipeline(peer, classes):
    def search(smote, links):
        steps = [("smote", smote(random_state=0)), ("links", links()), ("model", LogisticRegression())]
        grid = {"smote__k_neighbors": [2, 5], "smote__sampling_strategy": [0.5, "auto"]}
        return GridSearchCV(peer("Pipeline")(steps), grid, scoring="neg_log_loss", cv=2).fit(*classes(160, 40))

    ours, theirs = search(imbalance.SMOTE, imbalance.TomekLinks), search(peer("SMOTE"), peer("TomekLinks"))
    np.testing.assert_array_equal(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert "SMOTE" in ours._repr_html_()


def test_clone_and_mixed_steps(peer, classes):
    X, y = classes(80, 20)
    mixed = clone(imbalance.SMOTEENN(smote=peer("SMOTE")(random_state=1), enn=peer("EditedNearestNeighbours")()))
    own = imbalance.SMOTEENN(smote=imbalance.SMOTE(random_state=1), enn=imbalance.EditedNearestNeighbours())
    assert isinstance(mixed, BaseEstimator)
    np.testing.assert_array_equal(mixed.fit_resample(X, y)[0], own.fit_resample(X, y)[0])
