import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from mcmc_engine.imbalance import (
    SMOTE,
    BalanceCascadeClassifier,
    BalancedBaggingClassifier,
    EasyEnsembleClassifier,
    RandomOverSampler,
    RandomUnderSampler,
    ResampledClassifier,
)

ENSEMBLES = [EasyEnsembleClassifier, BalanceCascadeClassifier]


def wrappers(estimator):
    resampled = ResampledClassifier(RandomOverSampler(random_state=0), estimator)
    return [
        resampled,
        BalancedBaggingClassifier(estimator, 2, random_state=0),
        *(kind(2, estimator, random_state=0) for kind in ENSEMBLES),
    ]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("classifier", wrappers(DecisionTreeClassifier(random_state=0)), ids=lambda c: type(c).__name__)
def test_scikit_learn_checks(classifier):
    results = check_estimator(classifier, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("classifier", wrappers(RidgeClassifier()))
@pytest.mark.parametrize("labels", [[0, 3], ["usual", "rare"], [True, False]])
def test_predictions_use_the_labels(classifier, labels, classes):
    X, y = classes(100, 20, gap=5)
    y = np.array(labels)[y]
    np.testing.assert_array_equal(classifier.fit(X, y).predict(X), y, strict=True)


def test_frames_with_text_reach_the_estimator():
    frame = pd.DataFrame({"town": ["a"] * 30 + ["b"] * 6, "x": np.nan})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["town"])), LogisticRegression())
    for classifier in wrappers(model):
        assert classifier.fit(frame, frame.town).score(frame, frame.town) == 1


def test_cross_validation_does_not_leak(classes):
    X, y = classes(450, 50, gap=0, columns=10)
    sampler, model = SMOTE(random_state=0), KNeighborsClassifier()
    assert cross_val_score(model, *sampler.fit_resample(X, y), scoring="roc_auc").mean() > 0.85
    honest = cross_val_score(ResampledClassifier(sampler, model), X, y, scoring="roc_auc").mean()
    assert abs(honest - 0.5) < 4 * np.sqrt((1 / 50 + 1 / 450) / 12)


def test_a_grid_can_include_no_resampling(classes):
    X, y = classes(200, 20)
    grid, weights = {"sampler": [SMOTE(random_state=0), None]}, 5 + X[:, 0]
    search = GridSearchCV(ResampledClassifier(None, LogisticRegression()), grid, scoring="neg_log_loss", cv=2)
    best = search.fit(X, y, sample_weight=weights).best_estimator_
    assert best.sampler_ is None and best.resampled_prior_.tolist() == best.class_prior_.tolist()
    np.testing.assert_array_equal(best.predict_proba(X), LogisticRegression().fit(X, y, weights).predict_proba(X))


@pytest.mark.parametrize("kind", [SMOTE, RandomUnderSampler])
def test_weights_follow_the_rows(kind, classes):
    X, y = classes(60, 20)
    sampler = kind(random_state=0)
    fitted = ResampledClassifier(sampler, LogisticRegression()).fit(X, y, sample_weight=5 + X[:, 0])
    X_new, y_new = sampler.fit_resample(X, y)
    np.testing.assert_allclose(fitted.estimator_.coef_, LogisticRegression().fit(X_new, y_new, 5 + X_new[:, 0]).coef_)
    assert (fitted.class_prior_.tolist(), fitted.resampled_prior_.tolist()) == ([0.75, 0.25], [0.5, 0.5])


@pytest.mark.parametrize("kind", ENSEMBLES)
def test_members_are_balanced_and_all_count(kind, classes):
    X, y = classes(300, 30, 90)
    model = kind(4, LogisticRegression(), random_state=0).fit(X, y)
    assert [np.bincount(y[np.unique(rows)]).tolist() for rows in model.estimators_samples_] == [[30] * 3] * 4
    assert len({tuple(np.sort(rows)) for rows in model.estimators_samples_}) == 4
    members = [LogisticRegression().fit(X[rows], y[rows]).predict_proba(X) for rows in model.estimators_samples_]
    np.testing.assert_allclose(model.predict_proba(X), np.mean(members, axis=0))


@pytest.mark.parametrize("kind", ENSEMBLES)
def test_default_is_adaboost_and_finds_the_minority(kind, classes):
    model = kind(3, random_state=0).fit(*classes(1500, 60, gap=1))
    X, y = classes(1000, 1000, gap=1, seed=1)
    assert isinstance(model.estimators_[0], AdaBoostClassifier)
    assert balanced_accuracy_score(y, model.predict(X)) > 0.75  # The best possible is 0.84.


def test_cascade_keeps_the_hardest_share(classes):
    X, y = classes(810, 10)
    model = BalanceCascadeClassifier(5, LogisticRegression(), random_state=0).fit(X, y)
    assert model.pool_sizes_[:, 0].tolist() == [810, 270, 90, 30, 10]
    pool = np.flatnonzero(y == 0)
    for stage, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert set(rows[y[rows] == 0]) <= set(pool)
        pool = pool[np.argsort(stage.predict_proba(X[pool])[:, 0])[: pool.size // 3]]


def test_warm_start_and_jobs_give_the_same_ensemble(classes):
    X, y = classes(100, 20)
    whole = EasyEnsembleClassifier(4, DecisionTreeClassifier(max_features=1), random_state=0)
    warm = clone(whole).set_params(n_estimators=2, warm_start=True).fit(X, y)
    first = warm.estimators_[0]
    with parallel_config("threading"):
        warm.set_params(n_estimators=4, n_jobs=2).fit(X, y)
    assert warm.estimators_[0] is first
    np.testing.assert_array_equal(warm.predict_proba(X), whole.fit(X, y).predict_proba(X))
