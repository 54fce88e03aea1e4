"""The contract with imbalanced-learn: its arguments, its rows, its pipelines and its checks."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from mcmc_engine import imbalance

OVER = [
    "RandomOverSampler",
    "SMOTE",
    "BorderlineSMOTE",
    "ADASYN",
    "SVMSMOTE",
    "KMeansSMOTE",
    "SMOTEN",
    "SMOTENC",
    "Augment",
]
UNDER = ["RandomUnderSampler", "NearMiss", "ClusterCentroids", "InstanceHardnessThreshold"]
EDITING = ["RepeatedEditedNearestNeighbours", "AllKNN", "NeighbourhoodCleaningRule"]
CLEANING = ["TomekLinks", "EditedNearestNeighbours", "CondensedNearestNeighbour", "OneSidedSelection", *EDITING]
COMBINED = ["SMOTETomek", "SMOTEENN"]
ENSEMBLES = [
    "EasyEnsembleClassifier",
    "BalancedBaggingClassifier",
    "BalancedRandomForestClassifier",
    "RUSBoostClassifier",
]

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
    *((name, {}) for name in EDITING),
    ("RepeatedEditedNearestNeighbours", {"kind_sel": "mode", "max_iter": 2}),
    ("RepeatedEditedNearestNeighbours", {"n_neighbors": NearestNeighbors(n_neighbors=3, metric="manhattan")}),
    ("AllKNN", {"n_neighbors": 6, "allow_minority": True}),
    ("AllKNN", {"kind_sel": "mode", "n_neighbors": NearestNeighbors(n_neighbors=5)}),
    ("NeighbourhoodCleaningRule", {"n_neighbors": 4, "threshold_cleaning": 2.5}),
    ("NeighbourhoodCleaningRule", {"n_neighbors": NearestNeighbors(n_neighbors=4)}),
    (
        "NeighbourhoodCleaningRule",
        {"n_neighbors": KNeighborsClassifier(4), "edited_nearest_neighbours": imbalance.TomekLinks()},
    ),
    ("InstanceHardnessThreshold", {"estimator": LogisticRegression(), "cv": 3}),
]
CHECKED_WITH = {
    "SMOTENC": {"categorical_features": [0]},
    "ClusterCentroids": {"voting": "soft"},  # A check compares sparse with dense, between which "auto" chooses.
    "InstanceHardnessThreshold": {"estimator": LogisticRegression()},
}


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
    assert getattr(ours, "n_iter_", None) == getattr(theirs, "n_iter_", None)
    assert set(getattr(ours, "classes_to_clean_", ())) == set(getattr(theirs, "classes_to_clean_", ()))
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
    fails_on_strings = "kind_sel" in arguments or name in ("NeighbourhoodCleaningRule", "InstanceHardnessThreshold")
    labels = y if fails_on_strings else np.array(["no", "yes"])[y]
    assert_same(peer, name, arguments, frame, pd.Series(labels, frame.index, name="sick"))
    assert_same(peer, name, arguments, X.astype(np.float32), y if name == "InstanceHardnessThreshold" else y * 3)
    assert_same(peer, name, arguments, X.tolist(), y.tolist())
    assert_same(peer, name, arguments, sparse.csr_matrix(X * (X > 0)), y)


def test_same_rows_past_one_block_of_draws(peer, classes):
    assert_same(peer, "SMOTE", {}, *classes(40_000, 30))


@pytest.mark.parametrize("name", [*OVER[:-1], *UNDER, *CLEANING, *COMBINED, *ENSEMBLES, "Pipeline", "make_pipeline"])
def test_same_constructor(peer, name):
    ours, theirs = (inspect.signature(kind).parameters for kind in (getattr(imbalance, name), peer(name)))
    assert [(p.name, p.kind, p.default) for p in ours.values() if p.name in theirs] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]


@pytest.mark.filterwarnings("ignore:.*so its new rows come from all")
@pytest.mark.parametrize("name", [*OVER, *UNDER, *CLEANING, *COMBINED])
def test_estimator_checks(name):
    from imblearn.over_sampling.base import BaseOverSampler
    from imblearn.under_sampling.base import BaseCleaningSampler, BaseUnderSampler
    from imblearn.utils.estimator_checks import estimator_checks_generator

    kind = getattr(imbalance, name)
    sampler = seeded(kind(**CHECKED_WITH.get(name, {})))
    # The checks of class counts pass silently for a class that has none of these bases.
    for names, base in (OVER, BaseOverSampler), (UNDER, BaseUnderSampler), (CLEANING, BaseCleaningSampler):
        if name in names:
            base.register(kind)
        assert isinstance(sampler, base) == (name in names)
    checks = list(estimator_checks_generator(sampler))
    assert len(checks) >= 15
    for sampler, check in checks:
        check(sampler)


@pytest.mark.parametrize("name", [*ENSEMBLES, "BalanceCascadeClassifier"])
def test_classifier_checks(name):
    from imblearn.utils.estimator_checks import estimator_checks_generator

    checks = list(estimator_checks_generator(getattr(imbalance, name)(n_estimators=5, random_state=0)))
    assert checks
    for classifier, check in checks:
        check(classifier)


@pytest.mark.parametrize("seed", range(8))
def test_rounds_of_editing_stop_at_the_same_point(peer, classes, seed):
    X, y = classes(200, 30, 45, 60, columns=2, gap=0.4 * (seed + 1), seed=seed)
    for strategy in "auto", "majority", "all":
        for name in EDITING[:2]:
            assert_same(peer, name, {"sampling_strategy": strategy, "kind_sel": ["all", "mode"][seed % 2]}, X, y)


def test_same_rows_by_the_default_forest(peer, classes):
    assert_same(peer, "InstanceHardnessThreshold", {"cv": 2}, *classes(80, 20, gap=1.5))


@pytest.mark.parametrize("arguments", [{}, {"out_step": 0.9, "k_neighbors": 3, "m_neighbors": 7}])
def test_same_rows_from_support_vectors(peer, classes, arguments):
    assert_same(peer, "SVMSMOTE", arguments, *classes(200, 50, 80, gap=0.9))


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_same_centroids(peer, classes, voting):
    X, y = classes(300, 10, 200)
    ours, theirs = (
        kind(voting=voting, random_state=0).fit_resample(X, y)
        for kind in (imbalance.ClusterCentroids, peer("ClusterCentroids"))
    )
    np.testing.assert_allclose(ours[0], theirs[0], atol=1e-14)
    np.testing.assert_array_equal(ours[1], theirs[1])


@pytest.mark.parametrize("counts", [(300, 40), (300, 40, 60)])
def test_same_categories_where_no_vote_ties(peer, classes, counts):
    X, y = classes(*counts, columns=9)
    assert_same(peer, "SMOTEN", {"k_neighbors": 4}, np.where(np.linspace(-0.5, 1.5, 9) < X, "high", "low"), y)


@pytest.mark.parametrize("name", ENSEMBLES)
def test_ensembles_have_its_documented_attributes(peer, classes, name):
    documented = re.findall(r"^\s*(\w+_) :", peer(name).__doc__, re.MULTILINE)
    X, y = classes(60, 20)
    model = getattr(imbalance, name)(n_estimators=2, random_state=0).fit(pd.DataFrame(X, columns=[*"abcd"]), y)
    assert "estimator_" in documented
    assert [word for word in documented if not (hasattr(model, word) or word.startswith("oob_"))] == []
    assert list(model) == [model[0], model[1]] == model.estimators_ and len(model) == 2


@pytest.mark.parametrize(
    ("name", "strategy"), [("SMOTE", {1: 90}), ("RandomUnderSampler", {0: 40}), ("NearMiss", 0.5), ("AllKNN", "auto")]
)
def test_samplers_work_in_its_bagging(peer, classes, name, strategy):
    X, y = classes(150, 40)
    options = {"n_estimators": 3, "bootstrap": False, "sampling_strategy": strategy, "random_state": 0}
    ours, theirs = (
        peer("BalancedBaggingClassifier")(sampler=kind(), **options).fit(X, y)
        for kind in (getattr(imbalance, name), peer(name))
    )
    assert ours.sampler_._sampling_type == theirs.sampler_._sampling_type
    np.testing.assert_array_equal(ours.predict_proba(X + 0.3), theirs.predict_proba(X + 0.3))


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
