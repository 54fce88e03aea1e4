import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from mcmc_engine.imbalance import (
    SMOTE,
    ClusterCentroids,
    Pipeline,
    RandomOverSampler,
    ResampledClassifier,
    TomekLinks,
    make_pipeline,
)


def steps():
    return StandardScaler(), SMOTE(random_state=0), "passthrough", PCA(3), TomekLinks()


@pytest.mark.parametrize(
    ("last", "methods"),
    [
        (LogisticRegression(), {"predict", "predict_proba", "predict_log_proba", "decision_function", "score"}),
        (KMeans(2, random_state=0), {"fit_predict", "fit_transform", "predict", "transform", "score"}),
        (StandardScaler(), {"fit_transform", "transform"}),
        (None, {"fit_transform", "transform"}),
        (RandomOverSampler(random_state=0), {"fit_resample"}),
    ],
)
def test_every_method_agrees_with_imbalanced_learn(peer, classes, last, methods):
    X, y = classes(100, 25)
    ours, theirs = (clone(make(*steps(), last)).fit(X, y) for make in (make_pipeline, peer("make_pipeline")))
    assert list(ours.named_steps) == list(theirs.named_steps)
    for method in "fit_resample", "fit_transform", "fit_predict", "transform", "predict", "predict_proba":
        assert hasattr(ours, method) == (method in methods)
    for method in methods:
        arguments = (X, y) if method.startswith(("fit", "score")) else (X,)
        np.testing.assert_equal(getattr(ours, method)(*arguments), getattr(theirs, method)(*arguments))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_estimator_checks(peer):
    from imblearn.utils.estimator_checks import estimator_checks_generator

    model = make_pipeline(StandardScaler(), RandomOverSampler(random_state=0), LogisticRegression())
    checks = list(estimator_checks_generator(model))
    assert checks
    for pipeline, check in checks:
        check(pipeline)
    ours, theirs = (
        {result["check_name"] for result in check_estimator(pipeline, on_fail=None) if result["status"] == "failed"}
        for pipeline in (model, peer("Pipeline")(clone(model).steps))
    )
    assert ours <= theirs  # Among them are those that every pipeline fails, by fitting its steps in place.


def test_cross_validation_does_not_leak(classes):
    X, y = classes(450, 50, gap=0, columns=10)
    score = cross_val_score(make_pipeline(SMOTE(random_state=0), KNeighborsClassifier()), X, y, scoring="roc_auc")
    assert abs(score.mean() - 0.5) < 4 * np.sqrt((1 / 50 + 1 / 450) / 12)


def test_a_grid_can_skip_the_sampler(classes):
    X, y = classes(200, 20)
    model = Pipeline([("sampler", SMOTE()), ("model", LogisticRegression())])
    search = GridSearchCV(model, {"sampler": [SMOTE(random_state=0), None]}, scoring="neg_log_loss", cv=2).fit(X, y)
    np.testing.assert_array_equal(search.predict_proba(X), LogisticRegression().fit(X, y).predict_proba(X))
    assert "SMOTE" in model._repr_html_()


def test_weights_follow_the_rows_through_two_samplers(classes):
    X, y = classes(100, 25)
    samplers = SMOTE(random_state=0), TomekLinks()
    X_new, y_new = make_pipeline(*samplers).fit_resample(X, y)
    expected = LogisticRegression().fit(X_new, y_new, 5 + X_new[:, 0]).coef_
    named = make_pipeline(*samplers, LogisticRegression()).fit(X, y, logisticregression__sample_weight=5 + X[:, 0])
    with sklearn.config_context(enable_metadata_routing=True):
        learner = LogisticRegression().set_fit_request(sample_weight="cost")
        routed = make_pipeline(*samplers, learner).fit(X, y, cost=5 + X[:, 0])
        assert routed.predict(X).shape == y.shape
    for model in named, routed:
        np.testing.assert_allclose(model[-1].coef_, expected)
    with pytest.raises(ValueError, match="cannot follow ClusterCentroids"):
        make_pipeline(ClusterCentroids(), LogisticRegression()).fit(X, y, logisticregression__sample_weight=y + 1)


class Validated(BaseEstimator):
    def fit(self, X, y, held_out=None):
        self.held_out_ = held_out
        return self


def test_other_inputs_are_transformed_and_not_resampled(classes):
    X, y = classes(100, 25)
    with sklearn.config_context(enable_metadata_routing=True):
        last = Validated().set_fit_request(held_out=True)
        model = make_pipeline(StandardScaler(), SMOTE(), last, transform_input=["held_out"]).fit(X, y, held_out=X + 1)
    np.testing.assert_array_equal(last.held_out_, model[0].transform(X + 1))


def test_frames_keep_their_names(classes):
    X, y = classes(100, 25)
    frame = pd.DataFrame(X, columns=[*"abcd"])
    model = make_pipeline(SMOTE(), StandardScaler(), TomekLinks(), LogisticRegression()).set_output(transform="pandas")
    model = pickle.loads(pickle.dumps(model.fit(frame, y)))
    for names in model.feature_names_in_, model[-1].feature_names_in_, model[:-1].get_feature_names_out():
        assert list(names) == [*"abcd"]
    assert model[:2].transform(frame).shape == frame.shape


def test_memory_holds_a_samplers_rows(classes, tmp_path, capsys):
    X, y = classes(100, 25)
    model = make_pipeline(SMOTE(), LogisticRegression(), memory=str(tmp_path), verbose=True)
    np.testing.assert_array_equal(clone(model).fit(X, y)[-1].coef_, model.fit(X, y)[-1].coef_)  # SMOTE has no seed.
    assert model[0].sampling_strategy_ == {1: 75} and "step 1 of 2, smote" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (make_pipeline(StandardScaler(), SMOTE()), "pipeline with a sampler"),
        (make_pipeline(SMOTE(), StandardScaler()), "pipeline with a sampler"),
        (SMOTE, "is a class"),
        (LogisticRegression(), "should be transformers"),
    ],
)
def test_bad_steps(step, message, classes):
    with pytest.raises(TypeError, match=message):
        Pipeline([("first", step), ("last", LogisticRegression())]).fit(*classes(30, 10))


def test_a_transformer_cannot_hide_in_a_sampler(classes):
    with pytest.raises(ValueError, match="pipeline with a transformer"):
        ResampledClassifier(make_pipeline(StandardScaler(), SMOTE()), LogisticRegression()).fit(*classes(30, 10))


def test_an_argument_must_name_its_step(classes):
    with pytest.raises(ValueError, match="step__argument"):
        make_pipeline(SMOTE(), LogisticRegression()).fit(*classes(30, 10), sample_weight=np.ones(40))
