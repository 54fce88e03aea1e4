"""Weights reach the fit, with the rows that they belong to, however scikit-learn is asked to send them."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from mcmc_engine.imbalance import (
    SMOTE,
    BalanceCascadeClassifier,
    BalancedBaggingClassifier,
    BayesianLogisticRegression,
    EasyEnsembleClassifier,
    RandomUnderSampler,
    ResampledClassifier,
    correct_prior,
    weighted_cross_entropy,
)

WRAPPERS = {
    "SMOTE": lambda estimator: ResampledClassifier(SMOTE(random_state=0), estimator),
    "under-sampling": lambda estimator: ResampledClassifier(RandomUnderSampler(random_state=0), estimator),
    "ensemble": lambda estimator: EasyEnsembleClassifier(2, estimator, random_state=0),
    "bagging": lambda estimator: BalancedBaggingClassifier(estimator, 2, sampler=SMOTE(), random_state=0),
    "cascade": lambda estimator: BalanceCascadeClassifier(2, estimator, random_state=0),
}


@pytest.fixture
def weighted(classes):
    X, y = classes(120, 30, gap=1)
    return X, y, np.where(X[:, 0] > 0.5, 20, 1)


def routing():
    return sklearn.config_context(enable_metadata_routing=True)


def weighted_scorer():
    return get_scorer("neg_log_loss").set_score_request(sample_weight=True)


@pytest.mark.parametrize("name", WRAPPERS)
def test_requested_weights_give_the_weighted_fit(name, weighted):
    X, y, weights = weighted
    wrap, rows = WRAPPERS[name], np.arange(len(y))
    expected = wrap(LogisticRegression()).fit(X, y, sample_weight=weights).predict_proba(X)
    assert np.abs(expected - wrap(LogisticRegression()).fit(X, y).predict_proba(X)).max() > 0.05
    with routing():
        model = wrap(LogisticRegression().set_fit_request(sample_weight=True))
        aliased = wrap(make_pipeline(FunctionTransformer(), LogisticRegression().set_fit_request(sample_weight="cost")))
        options = {"cv": [(rows, rows)], "scoring": weighted_scorer()}
        fits = [
            GridSearchCV(model, {"estimator__C": [1.0]}, **options).fit(X, y, sample_weight=weights),
            make_pipeline(FunctionTransformer(), clone(model)).fit(X, y, sample_weight=weights),
            *cross_validate(model, X, y, params={"sample_weight": weights}, return_estimator=True, **options)[
                "estimator"
            ],
            aliased.fit(X, y, cost=weights),
        ]
    in_pipeline = wrap(make_pipeline(LogisticRegression())).fit(X, y, logisticregression__sample_weight=weights)
    for fitted in *fits, in_pipeline:
        np.testing.assert_allclose(fitted.predict_proba(X), expected)


@pytest.mark.parametrize("name", WRAPPERS)
def test_weights_that_are_neither_requested_nor_declined_are_an_error(name, weighted):
    X, y, weights = weighted
    with routing(), pytest.raises(UnsetMetadataPassedError):
        model = WRAPPERS[name](LogisticRegression().set_fit_request(sample_weight=None))
        cross_validate(model, X, y, scoring=weighted_scorer(), params={"sample_weight": weights}, error_score="raise")


def test_each_member_gets_the_weights_of_its_rows(weighted):
    X, y, weights = weighted
    model = WRAPPERS["ensemble"](LogisticRegression()).fit(X, y, sample_weight=weights)
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        np.testing.assert_allclose(member.coef_, LogisticRegression().fit(X[rows], y[rows], weights[rows]).coef_)


def test_the_default_members_get_weights_though_they_cannot_request_them(weighted):
    X, y, weights = weighted
    model = EasyEnsembleClassifier(1, random_state=0)
    expected = clone(model).fit(X, y, sample_weight=weights).predict_proba(X)
    with routing():
        search = GridSearchCV(model, {}, cv=2, scoring=weighted_scorer()).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(search.predict_proba(X), expected)
    assert not np.allclose(model.fit(X, y).predict_proba(X), expected)


def test_a_weight_in_the_bayesian_fit_counts_as_repeated_rows(weighted):
    import arviz as az

    X, y, weights = weighted
    model = BayesianLogisticRegression("balanced", random_state=0)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    with routing():
        make_pipeline(model.set_fit_request(sample_weight=True)).fit(X, y, sample_weight=weights)
    errors = [az.mcse(fit.trace_, var_names=["coef"])["coef"].values for fit in (model, repeated)]
    assert np.all(np.abs(model.coef_ - repeated.coef_) < 4 * np.hypot(*errors))
    np.testing.assert_allclose(model.class_prior_, repeated.class_prior_)


def test_no_mask_is_lost(weighted):
    X, y, weights = weighted
    hidden, p = np.ma.masked_greater(X, 1), np.ma.masked_greater(np.linspace(0.1, 0.9, len(y)), 0.8)
    model = WRAPPERS["SMOTE"](LogisticRegression()).fit(X, y)
    for call in (
        lambda: SMOTE().fit_resample(list(hidden), y),
        lambda: SMOTE().fit_resample(X, [*y[:-1], np.ma.masked]),
        lambda: clone(model).fit(hidden, y),
        lambda: clone(model).fit(X, y, sample_weight=np.ma.masked_equal(weights, 20)),
        lambda: model.predict(hidden),
        lambda: BayesianLogisticRegression().fit(hidden, y),
        lambda: weighted_cross_entropy(y, p),
        lambda: correct_prior(p, 0.1),
    ):
        with pytest.raises(ValueError, match="masked values"):
            call()


def test_series_in_different_orders_are_refused():
    y, p = pd.Series([0, 1, 1]), pd.Series([0.1, 0.8, 0.9])
    with pytest.raises(ValueError, match="different orders"):
        weighted_cross_entropy(y, p[::-1])
