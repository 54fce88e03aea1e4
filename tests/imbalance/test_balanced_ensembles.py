"""Bagging, the forest and boosting."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from joblib import parallel_config
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from mcmc_engine.imbalance import (
    SMOTE,
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    RandomUnderSampler,
    RUSBoostClassifier,
)

BAGGING = BalancedBaggingClassifier(n_estimators=4, max_features=3, random_state=0)
FOREST = BalancedRandomForestClassifier(4, min_samples_leaf=3, random_state=0)
BOOSTING = RUSBoostClassifier(n_estimators=4, learning_rate=0.3, random_state=0)


def each(*models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@each(FOREST, BOOSTING)
def test_scikit_learn_checks(model):
    results = check_estimator(model, on_fail=None)
    failed = [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert len(results) > 40
    # Repeating a row changes the subsets that are drawn, and weighting it does not.
    assert [failure for failure in failed if "sample_weight_equivalence" not in failure[0]] == []


@each(BAGGING, FOREST, BOOSTING)
def test_the_minority_is_found(model, classes):
    model = clone(model).set_params(n_estimators=20).fit(*classes(1500, 60, gap=1))
    X, y = classes(1000, 1000, gap=1, seed=1)
    assert balanced_accuracy_score(y, model.predict(X)) > 0.75  # The best possible is 0.84.


@each(BAGGING, FOREST, BOOSTING)
def test_every_container_gives_the_same_model(model, classes):
    X, y = classes(90, 20, 40)
    names = np.array(["a", "b", "c"])
    expected = clone(model).set_params(sampling_strategy={0: 30, 2: 25}).fit(X, y).predict_proba(X)
    for held, labels in [
        (X.tolist(), names[y].tolist()),
        (pd.DataFrame(X, columns=[*"wxyz"]), pd.Series(names[y], dtype="category")),
        (pl.DataFrame(X), pl.Series(names[y])),
        (sparse.coo_array(X), names[y]),
    ]:
        fitted = clone(model).set_params(sampling_strategy={"a": 30, "c": 25}).fit(held, labels)
        np.testing.assert_allclose(fitted.predict_proba(held), expected)
        np.testing.assert_array_equal(fitted.predict(held), names[expected.argmax(axis=1)])


@each(BAGGING, FOREST)
def test_warm_start_and_jobs_change_no_bit(model, classes):
    X, y = classes(100, 20)
    warm = clone(model).set_params(n_estimators=2, warm_start=True).fit(X, y)
    first = warm[0]
    with parallel_config("threading"):
        warm.set_params(n_estimators=4, n_jobs=3).fit(X, y)
    assert warm[0] is first and len(warm.estimators_samples_) == 4
    np.testing.assert_array_equal(warm.predict_proba(X), clone(model).fit(X, y).predict_proba(X))


@each(BAGGING, FOREST)
def test_rows_are_scored_by_members_that_never_saw_them(model, classes):
    X, y = classes(100, 30)
    with pytest.warns(UserWarning, match="in every member's sample"):
        model = clone(model).set_params(oob_score=True).fit(X, y)
    columns = getattr(model, "estimators_features_", [slice(None)] * 4)
    answers = np.ma.array([member.predict_proba(X[:, own]) for member, own in zip(model, columns, strict=True)])
    for place, rows in enumerate(model.estimators_samples_):
        answers[place, rows] = np.ma.masked
    expected = answers.mean(axis=0).filled(np.nan)
    scored = ~np.isnan(expected[:, 0])
    np.testing.assert_allclose(model.oob_decision_function_, expected)
    assert model.oob_score_ == np.mean(expected[scored].argmax(axis=1) == y[scored])


def test_each_bagged_member_resamples_its_own_rows_and_columns(classes):
    X, y = classes(200, 40)
    options = {"max_samples": 0.5, "max_features": 0.5, "sampler": SMOTE(sampling_strategy=0.5), "random_state": 0}
    model = BalancedBaggingClassifier(LogisticRegression(), 3, **options).fit(X, y)
    answers = []
    for member, rows, columns in zip(model, model.estimators_samples_, model.estimators_features_, strict=True):
        assert np.bincount(y[rows]).tolist() == [100, 20] and np.unique(rows).size < 120 and len(set(columns)) == 2
        X_new, y_new = clone(member["sampler"]).fit_resample(X[rows][:, columns], y[rows])
        assert np.bincount(y_new).tolist() == [100, 50]
        answers.append(LogisticRegression().fit(X_new, y_new).predict_proba(X[:, columns]))
    np.testing.assert_allclose(model.predict_proba(X), np.mean(answers, axis=0))


def test_no_bootstrap_sample_lacks_a_rare_class(classes):
    X, y = classes(100, 1)
    model = BalancedBaggingClassifier(n_estimators=20, max_samples=0.1, random_state=0).fit(X, y)
    assert [y[rows].sum() for rows in model.estimators_samples_] == [1] * 20


def test_a_class_that_the_sampler_removes_has_no_probability(classes):
    X, y = classes(50, 20, 30, gap=9)
    model = BalancedBaggingClassifier(sampler=RandomUnderSampler(sampling_strategy={1: 0}), random_state=0).fit(X, y)
    assert not model.predict_proba(X)[:, 1].any() and (model.predict(X) == y)[y != 1].all()


@pytest.mark.parametrize(
    "options",
    [{}, {"class_weight": {0: 3, 1: 1}}, {"bootstrap": True, "max_samples": 30, "class_weight": "balanced_subsample"}],
)
def test_each_tree_learns_from_its_weighted_subset(options, classes):
    X, y = classes(200, 25)
    X[::7, 1], weights = np.nan, 5 + X[:, 0]
    model = clone(FOREST).set_params(**options).fit(X, y, weights)
    for tree, sampler, rows in zip(model, model.samplers_, model.estimators_samples_, strict=True):
        assert np.bincount(y[sampler.sample_indices_]).tolist() == [25, 25] and tree.min_samples_leaf == 3
        assert set(rows) <= set(sampler.sample_indices_) and rows.size == options.get("max_samples", 50)
        factors = 15 / np.bincount(y[rows]) if model.bootstrap else [3, 1] if options else 1
        totals = tree.tree_.value[0, 0] * tree.tree_.weighted_n_node_samples[0]
        np.testing.assert_allclose(totals, np.bincount(y[rows], weights[rows]) * factors)
    assert len({tuple(rows) for rows in model.estimators_samples_}) == 4
    assert model.apply(X).shape == (225, 4) and model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("counts", [(300, 40), (300, 40, 90)])
def test_boosting_is_adaboost_when_no_row_is_left_out(classes, counts):
    X, y = classes(*counts)
    weights = 1 + (X[:, 0] > 0)
    ours = RUSBoostClassifier(n_estimators=8, learning_rate=0.5, sampling_strategy={}).fit(X, y, weights)
    plain = AdaBoostClassifier(n_estimators=8, learning_rate=0.5).fit(X, y, weights)
    np.testing.assert_allclose(ours.estimator_weights_, plain.estimator_weights_)
    np.testing.assert_allclose(ours.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("seed", range(5))
def test_boosting_judges_a_round_on_balanced_classes_and_goes_on(classes, seed):
    X, y = classes(300, 40)
    model = RUSBoostClassifier(n_estimators=20, random_state=seed).fit(X, y)
    assert len(model) > 10 and model.estimator_errors_.max() < 0.5
    assert model.estimator_errors_[0] == pytest.approx(1 - balanced_accuracy_score(y, model[0].predict(X)))
    assert [np.bincount(y[sampler.sample_indices_]).tolist() for sampler in model.samplers_] == [[40, 40]] * len(model)


@each(FOREST, BOOSTING)
def test_requested_weights_arrive(model, classes):
    X, y = classes(100, 30)
    weights = np.where(X[:, 0] > 0.5, 4, 1)
    expected = clone(model).fit(X, y, weights).predict_proba(X)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(model).set_fit_request(sample_weight=True)).fit(X, y, sample_weight=weights)
        np.testing.assert_array_equal(routed.predict_proba(X), expected)
    assert not np.allclose(clone(model).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BalancedBaggingClassifier(max_samples=1.5), "max_samples must be a count from 1 to 40"),
        (BalancedBaggingClassifier(max_features=5), "max_features"),
        (BalancedBaggingClassifier(bootstrap=False, oob_score=True), "no rows to score"),
        (BalancedRandomForestClassifier(2, replacement=False, oob_score=True), "no rows to score"),
        (BalancedRandomForestClassifier(max_samples=5), "needs bootstrap=True"),
        (BalancedRandomForestClassifier(max_depth=-1), "max_depth"),
        (BalancedRandomForestClassifier(sampling_strategy={0: 0}), "no rows"),
        (RUSBoostClassifier(KNeighborsClassifier()), "must take sample_weight"),
        (RUSBoostClassifier(algorithm="SAMME.R"), "algorithm"),
    ],
)
def test_bad_arguments(model, message, classes):
    with pytest.raises(ValueError, match=message):
        model.fit(*classes(30, 10))
