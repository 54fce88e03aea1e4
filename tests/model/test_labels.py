import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mcmc_engine as mc
from mcmc_engine import logpdf
from tests import gaussian
from tests.gaussian import FRAME, SITES

POINT = {"mu": 0.3, "slope": 1.0, "level": np.array([1.0, -2.0, 3.0, 4.0])}
CODES = np.searchsorted(SITES, FRAME["site"])
EXPECTED = gaussian.log_density(**POINT, site=CODES, x=FRAME["x"].values, y=FRAME["y"].values)
COLUMNS = {name: FRAME[name].tolist() for name in FRAME}
SPARE = {"km/h": np.arange(36), "chain": np.arange(36), "remark": ["a", None] * 18, "lists": [[1, 2]] * 36}
HELD = {
    "pandas": FRAME,
    "objects": FRAME.astype({"site": object}),
    "categories": FRAME.astype({"site": "category"}),
    "spare columns": FRAME.assign(
        **SPARE, day=pd.date_range("2020", periods=36), month=pd.period_range("2020", periods=36), gaps=np.nan
    ),
    "polars": pl.DataFrame(COLUMNS | SPARE),
    "polars categories": pl.DataFrame(COLUMNS).cast({"site": pl.Categorical}),
    "polars enum": pl.DataFrame(COLUMNS).cast({"site": pl.Enum(SITES)}),
    "lists": COLUMNS,
    "array": COLUMNS | {"site": np.array(COLUMNS["site"])},
    "bytes": COLUMNS | {"site": np.array(COLUMNS["site"], "S")},
}


@pytest.mark.parametrize("name", HELD)
def test_labels_as_users_hold_them(name):
    model = gaussian.build(data=HELD[name])
    assert model.labels.coords["site"].tolist() == SITES
    assert model.log_density(**POINT) == pytest.approx(EXPECTED)
    assert pickle.loads(pickle.dumps(model)).log_density(**POINT) == pytest.approx(EXPECTED)


@pytest.mark.parametrize("labels", [[101, 205, 310, 999], [1.0, 2.0, 3.0, 4.0], pd.date_range("2020", periods=4)])
def test_numbers_and_dates_are_labels_of_an_axis_that_has_their_name(labels, tmp_path):
    model = gaussian.build(data=FRAME.assign(site=np.asarray(labels)[CODES]))
    assert model.log_density(**POINT) == pytest.approx(EXPECTED)
    trace = mc.sample(model, seed=1, store=tmp_path)
    np.testing.assert_array_equal(trace.posterior["site"], labels)
    assert "posterior_predictive" in mc.predict(trace, model)


def test_categories_and_coords_give_the_order():
    order = ["west", "unused", "east", "lake", "hill"]
    point = POINT | {"level": [4.0, 0.3, 1.0, 3.0, -2.0]}
    categories = FRAME.assign(site=pd.Categorical(FRAME["site"], order))
    for model in (gaussian.build(data=categories), gaussian.build(coords={"site": order})):
        assert model.log_density(**point) == pytest.approx(EXPECTED + logpdf.normal(0, 0, 1))


def test_new_data_keep_their_codes():
    model = gaussian.build()
    rows = FRAME[FRAME["site"] == "west"]
    expected = gaussian.log_density(**POINT, site=3, x=rows["x"].values, y=rows["y"].values)
    assert model.with_data(rows).log_density(**POINT) == pytest.approx(expected)
    grown = model.with_data(rows.assign(site="bay"))
    assert grown.labels.coords["site"].tolist() == [*SITES, "bay"] and model.params["level"].shape == (4,)
    assert mc.sample(grown, seed=1).posterior["level"].sel(site="bay").std() < 0.3


@pytest.mark.parametrize(
    "options",
    [
        {"params": {"skill": mc.Real(dims="team")}, "coords": {"team": list("abcd")}},
        {"params": {"skill": mc.Real(dims="home")}},
        {"params": {"skill": mc.Real(4)}},
    ],
)
def test_columns_of_the_same_labels_share_their_codes(options):
    games = {"home": list("abca"), "away": list("bcdc")}
    model = mc.Model(lambda skill, home, away: np.sum(skill[home] - 2 * skill[away]), data=games, **options)
    assert model.log_density(skill=[1, 10, 100, 1000]) == 112 - 2 * 1210


def test_a_row_for_each_group_keeps_its_order():
    frame = pd.DataFrame({"school": ["z", "a", "m"], "y": [30.0, 10.0, 20.0]})
    model = mc.Model(
        lambda theta, y: logpdf.normal(y, theta, 0.1).sum(), params={"theta": mc.Real(dims="school")}, data=frame
    )
    assert mc.sample(model, seed=1).posterior["theta"].sel(school="a").mean() == pytest.approx(10, abs=0.1)
    with pytest.raises(mc.ModelError, match=r"theta\[school\]"):
        model.with_data(frame[::-1])


def test_a_series_for_the_groups_is_matched_by_label():
    size = pd.Series([4.0, 1.0, 9.0, 3.0, 2.0], ["west", "east", "bay", "lake", "hill"])
    model = mc.Model(lambda a, site, size: a @ size, params={"a": mc.Real(dims="site")}, data=COLUMNS | {"size": size})
    assert model.log_density(a=[1, 10, 100, 1000]) == 4321
    assert model.with_data(site=["bay"], size=size).log_density(a=[0, 0, 0, 0, 1]) == 9


def test_an_outcome_may_be_labels():
    answers = pd.Categorical(["no", "yes", None, "maybe", "yes"], ["no", "maybe", "yes"], ordered=True)
    with pytest.warns(UserWarning, match="1 of 5 in `answer`"):
        model = mc.Model(
            lambda eta, answer: logpdf.normal(eta, 0, 1).sum() + logpdf.categorical_logit(answer, eta).sum(),
            params={"eta": mc.Real(3)},
            data={"answer": answers},
        )
    trace = mc.predict(mc.sample(model, seed=1), model, seed=1)
    np.testing.assert_array_equal(trace.observed_data["answer"], [0, 2, np.nan, 1, 2])
    assert set(trace.posterior_predictive["answer"].values[..., 2].flat) == {0, 1, 2}


YEARS, TEXT = [2001, 2003, 2001], ["1.5", "n/a", "2"]


@pytest.mark.parametrize(
    ("log_density", "data", "message"),
    [
        (lambda a, site: np.sum(a[site] * (site == "b")), {"site": list("aba")}, "compares text with `site`"),
        (lambda a, site: np.sum(a[site] * np.isin(site, ["b"])), {"site": list("aba")}, "compares text"),
        (lambda a, site: np.sum(a[site] * site), {"site": YEARS}, "computes with `site`"),
        (lambda a, site: np.sum(a[site - 1]), {"site": [1, 2, 1]}, "computes with `site`"),
        (lambda a, site, x: np.sum(a[site] * x), {"site": YEARS, "x": TEXT}, "computes with `x`"),
        (lambda a, site, y: logpdf.poisson_log(y, a[site]).sum(), {"site": YEARS, "y": TEXT}, "pd.to_numeric"),
        (lambda a, site, u: np.sum(a[site] * u[site]), {"site": [0, 3, 0], "u": np.ones(4)}, "indexes `u`"),
        (lambda a, site: np.sum(a[site]), {"site": ["a", None, "a"]}, "`site`.*no label"),
        (lambda a: np.sum(a), {}, "needs the length of `site`"),
    ],
)
def test_codes_are_never_taken_for_labels(log_density, data, message):
    with pytest.raises(mc.ModelError, match=f"^.*{message}"):  # The line after that quotes this file.
        mc.Model(log_density, params={"a": mc.Real(dims="site")}, data=data)


def test_labels_must_agree_with_coords_and_shapes():
    with pytest.raises(mc.ModelError, match=r"'west', which coords\['site'\] lacks"):
        gaussian.build(coords={"site": SITES[:3]})
    with pytest.raises(mc.ModelError, match="`level` has length 3 along `site`"):
        mc.Model(gaussian.log_density, params=gaussian.PARAMS | {"level": mc.Real(3, dims="site")}, data=FRAME)


def test_a_store_notices_other_labels(tmp_path):
    def build(frame):
        return mc.Model(gaussian.log_density, params=gaussian.PARAMS | {"level": mc.Real(4)}, data=frame)

    mc.sample(build(FRAME), draws=500, seed=1, store=tmp_path)
    assert mc.sample(build(FRAME), draws=600, store=tmp_path).constant_data["site"].values.tolist() == COLUMNS["site"]
    with pytest.raises(mc.StoreError, match="the data `site`"):
        mc.sample(build(FRAME.replace("west", "wood")), store=tmp_path)
