"""What `keep` leaves out is summarised, and the same seed's run with everything kept is the exact answer."""

import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import arviz as az
import numpy as np
import pytest
import xarray as xr

import mcmc_engine as mc
from mcmc_engine import logpdf
from mcmc_engine.chains import driver, setbacks
from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.job import Job
from mcmc_engine.chains.summaries import summary_bytes
from mcmc_engine.methods.base import Trouble
from mcmc_engine.store import run as stored_run
from tests.chains.test_sketch import rank_errors
from tests.long_runs import kinds, releases

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")

SITES = ["north", "south", "west"]


@pytest.fixture(scope="module")
def model():
    def derived(mu, effect):
        root = np.sqrt(effect + np.array([9, 0, 9]))
        return {"far": 1e9 + 1e-3 * mu, "a.b": np.exp(effect), "rises": effect > 0, "root": root}

    return mc.Model(
        log_prior=lambda mu, effect: logpdf.normal(mu, 0, 1) + np.sum(logpdf.normal(effect, 0, 1)),
        log_likelihood={"y": lambda mu, y: logpdf.normal(y, mu, 1)},
        params={"mu": mc.Real(), "effect": mc.Real(dims="site")},
        data={"y": [0.3, 1.1]},
        derived=derived,
        coords={"site": SITES},
    )


def run(model, method=None, **options):
    return mc.sample(model, method or mc.Slice(), **{"draws": 1000, "seed": 1, "keep": "mu"} | options)


def assert_summarises(trace, whole, names):
    for name, kept in trace.posterior.data_vars.items():
        np.testing.assert_array_equal(kept, whole.posterior[name])
    assert trace.posterior_summary.attrs["complete"]
    for name in names:
        summary, draws = trace.posterior_summary[name], whole.posterior[name].values
        assert summary.attrs["moment_draws"] == draws.shape[0] * draws.shape[1]
        deviations = draws - draws[0, 0]
        mean = draws[0, 0] + deviations.mean(axis=(0, 1))
        np.testing.assert_allclose(summary.sel(summary="mean"), mean, rtol=3e-16, atol=1e-11)
        np.testing.assert_allclose(summary.sel(summary="variance"), deviations.var(axis=(0, 1)), rtol=1e-10)
        assert rank_errors(draws, summary.values[2:]).max() < 0.035


def assert_same_summaries(first, second):
    for name, summary in first.posterior_summary.data_vars.items():
        xr.testing.assert_identical(summary, second.posterior_summary[name])


def interrupt(patch, when):
    """Ctrl-C, at the first slice of a chain for which `when` holds."""
    advance = Chain.advance

    def interrupted(chain, tables, first, goal):
        if when(chain):
            raise KeyboardInterrupt
        advance(chain, tables, first, min(goal, chain.draws + 300))

    patch.setattr(Chain, "advance", interrupted)


@pytest.mark.parametrize(
    ("method", "keep"), [(mc.Slice(), "mu"), (mc.Metropolis(), "rises"), (mc.Tempering(mc.Slice(), rungs=3), "mu")]
)
def test_they_match_the_draws(model, method, keep):
    trace, whole = run(model, method, keep=keep, thin=3), run(model, method, keep=None, thin=3)
    assert set(trace.posterior_summary.data_vars) == set(whole.posterior.data_vars) - {keep}
    assert_summarises(trace, whole, {"mu", "effect", "far", "a.b", "rises"} - {keep})
    assert not hasattr(whole, "posterior_summary")


def test_nan_spoils_only_its_element(model):
    summary, draws = run(model).posterior_summary["root"], run(model, keep=None).posterior["root"].values
    assert np.isnan(summary[:, 1]).all() and np.isfinite(summary[:, ::2]).all()
    np.testing.assert_allclose(summary[0, ::2], draws.mean(axis=(0, 1))[::2])


def test_integers_that_are_summed_out():
    def density(mu, z):
        return logpdf.normal(mu, 0, 1) + np.sum(logpdf.normal(np.array([0.0, 1.0, 2.5]), mu + z, 1))

    model = mc.Model(density, params={"mu": mc.Real(), "z": mc.Integer(0, 3, shape=3)})
    trace, whole = (mc.sample(model, draws=1000, seed=1, keep=keep) for keep in ("mu", None))
    assert_summarises(trace, whole, ["z"])
    assert rank_errors(whole.posterior["z"].values, trace.posterior_summary["z"].values[2:]).max() < 1e-9


def test_a_long_run_takes_a_subsample_of_what_is_costly():
    grid = np.linspace(0.1, 1, 200)
    model = mc.Model(
        lambda mu, summary: -0.5 * (mu**2 + summary**2),
        params={"mu": mc.Real(), "summary": mc.Real()},
        derived=lambda mu: {"curve": np.sin(mu * grid)},
    )
    trace, whole = (run(model, draws=10_000, keep=keep) for keep in ("mu", None))
    cheap, costly = trace.posterior_summary["summary"], trace.posterior_summary["curve"]
    assert cheap.dims == ("summary_",) and cheap.attrs["moment_draws"] == 40_000
    seen, draws = costly.attrs["moment_draws"], whole.posterior["curve"].values
    assert 4096 < seen == costly.attrs["quantile_draws"] < 15_000
    # The subsample's weights are uneven, which leaves it worth at least 1,024 draws a chain.
    assert (abs(costly[0] - draws.mean(axis=(0, 1))) < 4 * draws.std(axis=(0, 1)) / np.sqrt(4096)).all()
    np.testing.assert_allclose(costly[1], draws.var(axis=(0, 1)), rtol=4 * np.sqrt(2 / 4096))
    assert rank_errors(draws, costly.values[2:]).max() < 0.035


def test_memory_is_counted_and_small(model, tmp_path, monkeypatch):
    job = Job(model, mc.Slice(), 1, [{}], None, 1, ("mu",))
    held = sum(array.nbytes for array in Chain(job, 0).summaries.memory.values() if array.ndim)
    assert held < summary_bytes(job) + 200 and summary_bytes(job) == 13 * 416
    monkeypatch.setattr(stored_run, "fits_anywhere", lambda size: False)
    monkeypatch.setattr(stored_run, "free_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="running summaries"):
        run(model, store=tmp_path)


@pytest.mark.arviz
def test_labels_last_through_analysis_and_netcdf(model, tmp_path):
    trace = run(model, keep=["mu", "far"])
    summary = trace.posterior_summary["effect"]
    assert summary.dims == ("summary", "site") and list(summary["site"].values) == SITES
    assert list(summary["summary"].values) == ["mean", "variance", "2.5%", "5%", "25%", "50%", "75%", "95%", "97.5%"]
    assert_same_summaries(trace, mc.log_likelihood(trace, model))
    assert_same_summaries(trace, mc.sample_prior(model, trace, draws=10, seed=1))
    assert_same_summaries(trace, mc.predict(trace, model, lambda mu: {"twice": 2 * mu}, seed=1))
    trace.to_netcdf(str(tmp_path / "trace.nc"))
    assert_same_summaries(trace, az.from_netcdf(str(tmp_path / "trace.nc")))
    assert list(az.summary(trace).index) == ["mu", "far"]


def test_the_same_bits_on_threads_and_workers_and_after_resuming(model, tmp_path, monkeypatch):
    unbroken = run(model, draws=3000, threads=1)
    assert_same_summaries(unbroken, run(model, draws=3000, threads=3))
    with ThreadPoolExecutor(2) as pool:
        assert_same_summaries(unbroken, run(model, draws=3000, executor=pool))
    with monkeypatch.context() as patch:
        interrupt(patch, lambda chain: chain.draws >= 1500)
        cut = run(model, draws=3000, store=tmp_path, threads=1)
    assert cut.posterior.attrs["stop_reason"] == "interrupted"
    assert_same_summaries(cut, mc.open_trace(tmp_path))
    assert_same_summaries(unbroken, run(model, draws=3000, store=tmp_path))
    assert_same_summaries(unbroken, mc.open_trace(tmp_path))


def test_a_run_that_is_cut_short_has_them(model, monkeypatch):
    timed = run(model, draws=None, ess=1e9, max_time=0.2)
    assert timed.posterior_summary["effect"].attrs["moment_draws"] >= timed.posterior["mu"].size > 0
    whole = run(model, draws=600, keep=None)
    interrupt(monkeypatch, lambda chain: chain.draws >= 600)
    assert_summarises(run(model, threads=1), whole, ["effect", "far"])


@pytest.fixture(scope="module")
def faint():
    def density(x):
        return np.logaddexp(-0.5 * x**2 - 25, -0.5 * (x - 12) ** 2)

    return mc.Model(density, params={"x": mc.Real()}, derived=lambda x: {"half": x / 2})


def leaving(faint, **options):
    return run(faint, mc.Metropolis(scale=1.5), **{"init": {"x": 0}, "warmup": 10, "draws": 20_000} | options)


def test_draws_from_before_an_escape_are_left_out(faint, tmp_path, monkeypatch):
    trace, whole = leaving(faint, keep="x"), leaving(faint, keep=None)
    assert whole.posterior.attrs["warmup"] > 100
    assert_summarises(trace, whole, ["half"])
    with ThreadPoolExecutor(2) as pool:
        assert_same_summaries(trace, leaving(faint, keep="x", executor=pool))
    with monkeypatch.context() as patch:
        patch.setattr(driver.Rerun, "conclude", Mock(side_effect=KeyboardInterrupt))
        cut = leaving(faint, keep="x", store=tmp_path)
    assert not cut.posterior_summary.attrs["complete"] and np.isnan(cut.posterior_summary["half"]).all()
    assert_same_summaries(trace, leaving(faint, keep="x", store=tmp_path))


def test_a_rerun_that_goes_another_way_is_not_used(faint, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        interrupt(patch, lambda chain: chain.draws >= 300)
        leaving(faint, keep="x", store=tmp_path, threads=1)
    with pytest.warns(mc.ConvergenceWarning, match="posterior_summary lacks the first"):
        summary = leaving(faint, keep="x", store=tmp_path, init={"x": 0.5}).posterior_summary
    assert not summary.attrs["complete"] and summary["half"].sel(summary="2.5%") > 3


@pytest.mark.parametrize("escapes", [False, True])
def test_draws_from_before_a_return_to_warmup_are_left_out(model, monkeypatch, escapes):
    def retune_once(self, seconds, falls_short):
        retuned = [chain.retune(Trouble.SLOW_MIXING) for chain in self._chains]
        return any(retuned)

    def escape_once(self, cap):
        return 200 if escapes and self._sink.discarded == 500 else 0

    plain = run(model, mc.Metropolis())
    monkeypatch.setattr(setbacks.Setbacks, "retuning_counts", lambda *_: {500})
    monkeypatch.setattr(setbacks.Setbacks, "retune", retune_once)
    monkeypatch.setattr(setbacks.Setbacks, "draws_before_escapes", escape_once)
    whole = run(model, mc.Metropolis(), keep=None)
    assert whole.posterior.attrs["warmup"] > plain.posterior.attrs["warmup"] + 1000
    assert_summarises(run(model, mc.Metropolis()), whole, ["effect", "far"])


def test_they_outlive_a_change_of_sampler(model, tmp_path, monkeypatch):
    for name, keep in (("some", "mu"), ("all", None)):
        run(model, draws=300, keep=keep, store=tmp_path / name)
    releases.add_a_field(monkeypatch)
    trace, whole = run(model, store=tmp_path / "some"), run(model, keep=None, store=tmp_path / "all")
    assert trace.posterior.attrs["retuned_at"] == [300] * 4
    assert_summarises(trace, whole, ["effect", "far"])


def test_a_released_store_says_what_its_summaries_lack(tmp_path):
    releases.unpack_version_1(tmp_path)
    assert not hasattr(mc.open_trace(tmp_path / "uneven"), "posterior_summary")
    with pytest.warns(mc.ConvergenceWarning, match="posterior_summary lacks the first 30 draws"):
        trace = run(kinds.build(), draws=200, chains=2, thin=3, keep="sigma", store=tmp_path / "uneven")
    summary = trace.posterior_summary
    assert (summary.attrs["complete"], summary.attrs["first_draw"]) == (0, 30)
    assert summary["mu"].attrs["moment_draws"] == 170 + 180


def test_a_checkpoint_without_summaries_resumes_without_tuning_again(model, tmp_path):
    run(model, draws=300, store=tmp_path)
    with np.load(tmp_path / "checkpoint.npz") as archive:
        arrays = dict(archive)
    about = json.loads(arrays["about"].tobytes())
    about["layout"] = [entry for entry in about["layout"] if not entry[0].startswith("summary.")]  # They come last.
    np.savez(tmp_path / "checkpoint.npz", **arrays | {"about": np.frombuffer(json.dumps(about).encode(), np.uint8)})
    trace = run(model, store=tmp_path)
    kinds.assert_same(trace, run(model))
    assert (trace.posterior_summary.attrs["complete"], trace.posterior_summary.attrs["first_draw"]) == (0, 300)
    later = run(model, keep=None).posterior["effect"][:, 300:]
    np.testing.assert_allclose(trace.posterior_summary["effect"][0], later.mean(("chain", "draw")))


def test_damage_to_them_costs_no_draws_and_is_mended(model, tmp_path):
    trace, file = run(model, store=tmp_path), tmp_path / "posterior_summary.zip"
    content = bytearray(file.read_bytes())
    content[content.index(trace.posterior_summary["effect"].values.tobytes())] ^= 1
    file.write_bytes(content)
    with pytest.warns(UserWarning, match="posterior_summary.zip is damaged"):
        damaged = mc.open_trace(tmp_path)
    kinds.assert_same(trace, damaged)
    assert not hasattr(damaged, "posterior_summary")
    assert_same_summaries(trace, run(model, store=tmp_path))
