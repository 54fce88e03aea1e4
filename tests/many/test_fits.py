import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.many import batch
from tests.exact import SUITE_LIMIT, assert_follows, assert_mean
from tests.many import lines

pytestmark = pytest.mark.filterwarnings("error::mcmc_engine.ConvergenceWarning")


@pytest.fixture(scope="module")
def model():
    return lines.model()


@pytest.fixture(scope="module")
def eight(model):
    return mc.sample_many(model, lines.datasets(8), seed=1)


def test_each_fit_follows_the_exact_posterior_of_its_own_data(model):
    datasets = lines.datasets(30)
    fits = mc.sample_many(model, datasets, seed=1)
    assert fits.posterior["a"].dims == fits.sample_stats["lp"].dims == ("fit", "chain", "draw")
    assert fits.fit_stats["converged"].values.all()
    for number, data in enumerate(datasets):
        for name, mean, sd in zip("ab", *lines.posterior(data), strict=True):
            assert_follows(fits.posterior[name][number], stats.norm(mean, sd), SUITE_LIMIT)
        last = {name: float(fits.posterior[name][number, 0, -1]) for name in "ab"}
        assert float(fits.sample_stats["lp"][number, 0, -1]) == pytest.approx(lines.log_density(**last, **data))


def test_fits_of_the_same_data_are_independent(model):
    a = mc.sample_many(model, lines.datasets(1) * 4, seed=1).posterior["a"].values
    centred = a - lines.posterior(lines.datasets(1)[0])[0][0]
    assert_mean(centred[0] * centred[1], 0.0)


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 3}, {"executor": ThreadPoolExecutor(2)}])
def test_the_draws_do_not_depend_on_where_fits_run(model, eight, options):
    lines.assert_same(eight, mc.sample_many(model, lines.datasets(8), seed=1, **options))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"x": [1.0, 2.0], "y": [1.0, 2.0, 3.0]}, "broadcast"),
        ({"x": [1.0, 2.0], "y": [1.0, np.inf]}, "holds inf"),
        ({"x": [1.0, 2.0], "y": [1.0, 2.0], "z": 1}, "no place for `z`"),
        ({"x": [1.0, 2.0]}, "lacks `y`"),
        ({"x": [1.0, 2.0], "y": [[1.0], [1.0, 2.0]]}, "regular array"),
        (None, "a dict or a data frame"),
        (pd.DataFrame({"u": [1.0]}), "none of the model's data"),
    ],
)
def test_a_bad_data_set_loses_no_other(model, bad, message):
    datasets = lines.datasets(6)
    with pytest.warns(mc.ConvergenceWarning, match="1 of 7 fits failed"):
        fits = mc.sample_many(model, [bad, *datasets], seed=1)
    assert message in fits.fit_stats["error"].values[0]
    assert fits.fit_stats["stop_reason"].values.tolist() == ["error"] + ["ess"] * 6
    assert np.isnan(fits.posterior["a"][0]).all()
    assert not fits.sample_stats["diverging"][0].any()
    for number, data in enumerate(datasets, 1):
        assert_mean(fits.posterior["a"][number], lines.posterior(data)[0][0], SUITE_LIMIT)


def test_if_every_fit_fails_that_is_an_error(model):
    with pytest.raises(mc.ModelError, match=r"Every fit failed.*no place for `z`"):
        mc.sample_many(model, [{"z": 1}] * 3)


def test_each_fit_has_its_own_stopping_rule_and_keeps_evenly_spaced_draws():
    def ridge(v, gap):
        return logpdf.normal(v[0], 0, 1) + logpdf.normal(v[1], v[0], gap)

    model = mc.Model(ridge, params={"v": mc.Real(2)}, data={"gap": 1.0})
    with pytest.warns(mc.ConvergenceWarning, match="1 of 3 fits gave warnings"):
        fits = mc.sample_many(
            model, [1.0, 0.2, 1e-4], mc.Gibbs({"v": mc.Metropolis(scale=1.0)}), seed=1, ess=500, draws=200_000
        )
    easy, harder, hopeless = fits.fit_stats["draws"].values
    assert fits.posterior.sizes["draw"] == 1000 < min(easy, harder) < max(easy, harder) <= hopeless == 200_000
    assert fits.fit_stats["converged"].values.tolist() == [1, 1, 0]
    assert "ESS" in fits.fit_stats["warnings"].values[2] or "R-hat" in fits.fit_stats["warnings"].values[2]
    assert_follows(fits.posterior["v"][1, ..., 0], stats.norm())


def test_options_are_those_of_sample(model):
    fits = mc.sample_many(model, lines.datasets(4), mc.Slice(), draws=1500, chains=2, keep=iter(["b"]), seed=1)
    assert dict(fits.posterior.sizes) == {"fit": 4, "chain": 2, "draw": 1500}
    assert list(fits.posterior.data_vars) == ["b"]
    assert set(fits.fit_stats["method"].values) == {"Slice"}
    means, sds = np.array([lines.posterior(data) for data in lines.datasets(4)])[..., 0].T
    assert (abs(fits.posterior_summary["a"].sel(summary="mean") - means) < 0.15 * sds).all()


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda model: mc.sample_many(model, []), ValueError, "empty"),
        (lambda model: mc.sample_many(model, lines.datasets(1)[0]), TypeError, "single data set"),
        (lambda model: mc.sample_many(model, pd.DataFrame(lines.datasets(1)[0])), TypeError, "groupby"),
        (lambda model: mc.sample_many(model, lines.datasets(2), tune=3), TypeError, "`tune` is no option"),
        (lambda model: mc.sample_many(model, lines.datasets(2), draws=0), ValueError, "draws"),
        (lambda model: mc.sample_many(model, lines.datasets(2), mc.NUTS), TypeError, "Call it"),
        (lambda model: mc.sample_many(model, lines.datasets(2), draws=10**11), MemoryError, "store"),
        (lambda model: mc.sample_many(lines.log_density, []), TypeError, "takes a Model"),
        (
            lambda _: mc.sample_many(
                mc.Model(lambda fit, y: -fit * fit, params={"fit": mc.Real()}, data={"y": 1}), [1]
            ),
            mc.ModelError,
            "named `fit`",
        ),
    ],
)
def test_bad_calls_are_refused_at_once(model, call, kind, message):
    with pytest.raises(kind, match=message):
        call(model)


def test_data_sets_come_in_any_form(model, eight):
    datasets, names = lines.datasets(8), list("abcdefgh")
    whole = pd.concat(pd.DataFrame(data | {"site": name}) for name, data in zip(names, datasets, strict=True))
    as_lists = ({name: array.tolist() for name, array in data.items()} for data in datasets)
    labelled = [
        dict(zip(names, datasets, strict=True)),
        whole.groupby("site"),
        pl.DataFrame(whole.to_dict("list")).group_by("site", maintain_order=True),
    ]
    for form in [as_lists, *labelled]:
        fits = mc.sample_many(model, form, seed=1)
        lines.assert_same(eight, fits)
        assert fits.posterior["fit"].values.tolist() == (list(range(8)) if form is as_lists else names)
    by_position = mc.Model(lines.log_density, params=lines.PARAMS, data=tuple(datasets[0].values()))
    lines.assert_same(eight, mc.sample_many(by_position, [tuple(data.values()) for data in datasets], seed=1))


def test_missing_values_and_empty_data_sets_are_fitted(model):
    datasets = [{"x": [0.0, 1.0, 2.0], "y": [1.0, np.nan, 3.0]}, {"x": [], "y": []}, *lines.datasets(4)]
    with pytest.warns(UserWarning, match="Values are missing"):
        fits = mc.sample_many(model, datasets, seed=1)
    (_, mean), (_, sd) = lines.posterior({"x": np.array([0.0, 2.0]), "y": np.array([1.0, 3.0])})
    assert_follows(fits.posterior["b"][0], stats.norm(mean, sd))
    assert_follows(fits.posterior["b"][1], stats.norm(0, 2))
    assert fits.fit_stats["converged"].values.all()


def test_variables_of_different_shapes_are_joined_by_label_or_padded():
    def log_density(level, site, y):
        return np.sum(logpdf.normal(level, 0, 10)) + np.sum(logpdf.normal(y, level[site], 0.1))

    model = mc.Model(
        log_density,
        params={"level": mc.Real(dims="site")},
        data={"site": ["a"], "y": [1.0]},
        derived=lambda level, site, y: {"residual": y - level[site]},
    )
    datasets = [{"site": ["a", "c"], "y": [1.0, 3.0]}, {"site": ["b", "a", "b"], "y": [2.0, 1.0, 2.0]}]
    posterior = mc.sample_many(model, datasets, seed=1).posterior
    means = posterior["level"].mean(["chain", "draw"]).sel(site=["a", "b", "c"])
    np.testing.assert_allclose(means, [[1, np.nan, 3], [1, 2, np.nan]], atol=0.02)
    assert np.isnan(posterior["residual"]).any(["chain", "draw"]).values.tolist() == [[0, 0, 1], [0, 0, 0]]


def test_integers_stay_integers():
    model = mc.Model(lambda k, rate: logpdf.poisson(k, rate), params={"k": mc.Integer(0, 40)}, data={"rate": 1.0})
    k = mc.sample_many(model, [2.0, 7.0], seed=1).posterior["k"]
    assert k.dtype == np.int64
    assert_follows(k[1], stats.poisson(7))


def test_ctrl_c_returns_the_fits_so_far(model, monkeypatch):
    take, threads = batch.Batch._take, threading.active_count()

    def take_and_interrupt(self, number, fit):
        take(self, number, fit)
        if number == 2:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(batch.Batch, "_take", take_and_interrupt)
    with pytest.warns(mc.ConvergenceWarning, match="Interrupted with"):
        fits = mc.sample_many(model, lines.datasets(300), seed=1, threads=1)
    reasons = fits.fit_stats["stop_reason"].values
    assert reasons[[0, 2, -1]].tolist() == ["ess", "ess", "unfinished"]
    np.testing.assert_array_equal(np.isnan(fits.posterior["a"][:, 0, 0]), reasons == "unfinished")
    assert threading.active_count() <= threads + 2


def test_the_bar_counts_fits(model, monkeypatch, capsys):
    monkeypatch.setattr("mcmc_engine.chains.progress.has_display", lambda: True)
    monkeypatch.setattr("mcmc_engine.chains.progress._DELAY", 0)
    mc.sample_many(model, lines.datasets(5), seed=1)
    assert "5/5" in capsys.readouterr().err


@pytest.mark.arviz
def test_arviz_reads_and_saves_the_trace(eight, tmp_path):
    assert (az.rhat(eight)["a"] < 1.01).sum() == 8
    assert len(az.summary(eight.sel(fit=3))) == 2
    eight.to_netcdf(tmp_path / "fits.nc")
    lines.assert_same(eight, az.from_netcdf(tmp_path / "fits.nc"))
    lines.assert_same(eight, pickle.loads(pickle.dumps(eight)))
