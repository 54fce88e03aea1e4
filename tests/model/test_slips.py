"""Slips that a new user makes, each of which would give a wrong answer in silence, or an error about something else."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CHANCE = {"p": mc.Interval(0, 1)}
X = np.array([1.0, 2, 3, 4, 5, 9])


def coin(p, y):
    return logpdf.bernoulli(y, p).sum()


@pytest.mark.parametrize("words", [("yes", "no"), ("Yes", "no"), ("TRUE", "false"), ("cured", "not cured")])
@pytest.mark.parametrize("count", [1, 9])
def test_a_yes_is_one(words, count):
    model = mc.Model(coin, params=CHANCE, data={"y": [words[0]] * count + [words[1]]})
    assert model.log_density(p=0.8) == pytest.approx(count * np.log(0.8) + np.log(0.2))


def test_other_words_are_announced():
    with pytest.warns(UserWarning, match="`y` counts as 1 where it is 'tails', and 0 where it is 'heads'"):
        mc.Model(coin, params=CHANCE, data={"y": ["tails", "heads", "heads"]})
    with pytest.warns(UserWarning, match="`arm` counts as 1 where it is 'placebo'"):
        mc.Model(lambda p, arm: -np.sum((p * arm) ** 2), params=CHANCE, data={"arm": ["placebo", "drug", "drug"]})
    mc.Model(lambda a, arm: -np.sum(a[arm] ** 2), params={"a": mc.Real(dims="arm")}, data={"arm": list("aba")})


def test_one_word_alone_is_refused():
    with pytest.raises(mc.ModelError, match="'yes' in every row"):
        mc.Model(coin, params=CHANCE, data={"y": ["yes"] * 5})
    both = pd.Categorical(["yes"] * 5, ["no", "yes"])
    assert mc.Model(coin, params=CHANCE, data={"y": both}).log_density(p=0.8) == pytest.approx(5 * np.log(0.8))


@pytest.mark.parametrize(
    ("column", "remedy"),
    [
        (pd.to_datetime(["2020-01-01", "2020-01-05", "2020-01-05"]), r"dt\.days"),
        (["2020-01-01", "2020-01-05", "2020-02-05"], r"dt\.days"),
        (["low", "high", "medium"], r"\.map"),
        (["20", "21", "unknown"], "once 'unknown' is NaN"),
    ],
)
def test_the_way_to_numbers_suits_the_labels(column, remedy):
    with pytest.raises(mc.ModelError, match=remedy):
        mc.Model(lambda p, x: -np.sum(p * x), params=CHANCE, data={"x": column})


def test_a_prior_inside_the_sum_is_pointed_out():
    def slip(mu, y):
        return np.sum(logpdf.normal(mu, 0, 20) + logpdf.normal(y, mu, 1))

    with pytest.warns(UserWarning, match="prior of `mu` 6 times"):
        mc.Model(slip, params={"mu": mc.Real()}, data={"y": X})
    mc.Model(lambda mu, y: len(y) * logpdf.normal(mu, y.mean(), 1), params={"mu": mc.Real()}, data={"y": X})


@pytest.mark.parametrize(
    ("density", "y", "message"),
    [
        (lambda p, y: logpdf.poisson(y, p).sum(), [1, 2, -99], r"-99 at \[2\], which its poisson"),
        (lambda p, y: logpdf.poisson(y, p).sum(), [1, 2.5, 3], r"2.5 at \[1\]"),
        (lambda p, y: logpdf.binomial(y, np.array([5, 2, 9]), p).sum(), [4, 3, 8], r"3 at \[1\]"),
        (lambda p, y: logpdf.ordered_logistic(y, p, np.array([0.0, 1])).sum(), [1, 3, 2], r"3 at \[1\].*from 0"),
        (coin, ["no", "yes", "yes ", "no"], "labels 'no', 'yes', 'yes '"),
    ],
)
def test_a_value_that_its_family_never_gives_is_shown(density, y, message):
    with pytest.raises(mc.ModelError, match=message):
        mc.sample(mc.Model(density, params=CHANCE, data={"y": y}), seed=1)


def test_a_column_that_no_argument_can_name():
    with pytest.raises(mc.ModelError, match="rename that to `clinic_name`"):
        mc.Model(lambda p, clinic_name: -p, params=CHANCE, data=pd.DataFrame({"Clinic Name": X}))


def test_a_family_that_is_not_there():
    with pytest.raises(AttributeError, match=r"mc\.Positive"):
        logpdf.half_normal  # noqa: B018
    with pytest.raises(AttributeError, match="inverse_gamma"):
        logpdf.inv_gamma  # noqa: B018


def fitted_line(predictor, x=X):
    def line(a, b, x, y):
        return logpdf.normal(a, 0, 100) + logpdf.normal(b, 0, 100) + logpdf.normal(y, a + b * predictor(x), 0.1).sum()

    model = mc.Model(line, params={"a": mc.Real(), "b": mc.Real()}, data={"x": x, "y": X})
    return mc.sample(model, seed=1), model


TABLE = np.column_stack([X / 4, 3 * X / 4])


@pytest.mark.parametrize(
    ("predictor", "x"),
    [
        (lambda x: x - x.mean(), X),
        (lambda x: x / np.std(x), X.astype(int)),
        (lambda x: x / x.max(), X),
        (lambda x: x - np.median(x), X),
        (lambda x: (x - x.mean(axis=0)).sum(axis=1), TABLE),
    ],
    ids=["mean", "sd", "maximum", "median", "columns"],
)
def test_new_rows_are_never_scaled_by_their_own_summary(predictor, x):
    trace, model = fitted_line(predictor, x)
    mc.predict(trace, model, seed=1)
    for options in {"model": model, "data": {"x": x[3:5]}}, {"model": model.with_data(x=x[3:5], y=X[3:5])}:
        with pytest.raises(mc.ModelError, match="summary of all the rows of `x`"):
            mc.predict(trace, **options)


@pytest.mark.parametrize(("predictor", "x"), [(lambda x: x - X.mean(), X), (lambda x: x.sum(axis=1), TABLE)])
def test_work_within_a_row_predicts(predictor, x):
    trace, model = fitted_line(predictor, x)
    predicted = mc.predict(trace, model, data={"x": x[3:5]}, seed=1).predictions["y"].values.reshape(-1, 2)
    assert np.all(np.abs(predicted.mean(axis=0) - X[3:5]) < 4 * stats.sem(predicted))


def test_new_rows_with_no_outcome_are_sent_to_predict():
    with pytest.raises(mc.ModelError) as raised:
        fitted_line(lambda x: x)[1].with_data(x=[6, 7])
    assert "mc.predict with data=" in raised.value.__notes__[-1]
