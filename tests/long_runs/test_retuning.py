"""A store whose sampler or default has changed keeps its draws, and its chains tune again."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import mcmc_engine as mc
from mcmc_engine.chains.chain import Chain
from mcmc_engine.methods import metropolis, tempering
from mcmc_engine.model.default import MethodKind
from mcmc_engine.store.sink import Store
from mcmc_kernels.point import Clock
from mcmc_kernels.samplers.metropolis import RandomWalk
from tests.exact import assert_mean
from tests.long_runs import kinds
from tests.long_runs.kinds import METHODS, assert_same
from tests.long_runs.releases import add_a_field, change_the_default, change_the_warmup, unpack_version_1
from tests.long_runs.test_released_stores import DRAWS, mean_of_sigma
from tests.long_runs.test_store import contents

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
build = cache(kinds.build)
RELEASED = METHODS | {"default": None, "default_sweep": None}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    unpack_version_1(path := tmp_path_factory.mktemp("released"))
    return path


@pytest.fixture
def copy_of(released, tmp_path):
    return lambda name, to="run": shutil.copytree(released / name, tmp_path / to)


def resume(name, path, draws, **options):
    return mc.sample(
        build(name in ("gibbs", "default_sweep")), RELEASED[name], draws=draws, chains=2, store=path, **options
    )


def assert_keeps(released, name, trace):
    with np.load(released / f"{name}.npz") as stored:
        for key, values in stored.items():
            group, variable = key.split(":")
            found = trace[group].data_vars[variable].values
            np.testing.assert_array_equal(found if group == "observed_data" else found[:, :DRAWS], values)


@pytest.mark.parametrize("name", RELEASED)
def test_version_1_tunes_again_from_its_last_draw_and_once_more_if_a_field_is_added(
    released, copy_of, name, monkeypatch
):
    path, start, starts = copy_of(name), Chain._start, {}

    def watched(chain):
        start(chain)
        starts[chain.index] = float(chain.state.values["sigma"])

    monkeypatch.setattr(Chain, "_start", watched)
    method = mc.open_trace(path).posterior.attrs["method"]
    first = resume(name, path, 50)
    assert_keeps(released, name, first)
    assert [starts[0], starts[1]] == list(first.posterior["sigma"][:, DRAWS - 1])
    assert first.posterior.attrs["retuned_at"] == [DRAWS, DRAWS] and first.posterior.attrs["retuned_from"] == [method]

    add_a_field(monkeypatch)
    second = resume(name, path, 30_000)
    assert_same(first, second, 50)
    assert [starts[0], starts[1]] == list(first.posterior["sigma"][:, -1])
    for trace in (second, mc.open_trace(path)):
        assert trace.posterior.attrs["retuned_at"] == [DRAWS, DRAWS, 50, 50]
    assert_mean(second.posterior["sigma"].values, mean_of_sigma(build()))


@pytest.mark.parametrize("name", RELEASED)
def test_the_new_draws_are_the_same_on_an_executor_and_across_resumes(copy_of, name):
    whole, path = resume(name, copy_of(name, "whole"), 300), copy_of(name)
    with ThreadPoolExecutor(2) as pool:
        resume(name, path, 100, executor=pool)
    in_parts = resume(name, path, 300)
    assert_same(whole, in_parts)
    assert in_parts.posterior.attrs["retuned_at"] == [DRAWS, DRAWS]


@pytest.mark.arviz
@pytest.mark.parametrize("name", ["default", "default_sweep"])
def test_a_new_default_keeps_the_statistics_of_both_methods(released, copy_of, name, monkeypatch, tmp_path):
    change_the_default(monkeypatch, MethodKind.METROPOLIS)
    path = copy_of(name)
    trace = resume(name, path, 60_000)
    assert_keeps(released, name, trace)
    assert_same(trace, mc.open_trace(path))
    attrs, statistics = trace.posterior.attrs, trace.sample_stats
    assert "Metropolis" in attrs["method"] and attrs["warmup"] == 9000 and attrs["retuned_at"] == [DRAWS, DRAWS]
    assert_mean(trace.posterior["sigma"].values, mean_of_sigma(build()))
    if name == "default":
        assert attrs["retuned_from"] == ["NUTS"]
        assert np.isnan(statistics["n_steps"][:, DRAWS:]).all() and statistics["diverging"].dtype == bool
        assert set(np.unique(statistics["acceptance_rate"][:, DRAWS:])) == {0, 1}
    else:
        added = statistics["acceptance_rate_mu_sigma"]
        assert np.isnan(added[:, :DRAWS]).all() and np.isfinite(added[:, DRAWS:]).all()
    trace.to_netcdf(str(tmp_path / "trace.nc"))
    assert list(xr.load_dataset(tmp_path / "trace.nc", group="posterior").attrs["retuned_at"]) == [DRAWS, DRAWS]


def test_a_flag_that_an_older_xarray_laid_out_as_an_integer_stays_a_flag(copy_of, monkeypatch):
    path = copy_of("default")
    root = json.loads((path / "zarr.json").read_bytes())
    flag = root["consolidated_metadata"]["metadata"]["sample_stats/diverging"]
    flag.update(data_type="int8", fill_value=0, attributes={"dtype": "bool"})
    (path / "zarr.json").write_text(json.dumps(root))
    change_the_default(monkeypatch, MethodKind.SLICE)
    diverging = resume("default", path, 100).sample_stats["diverging"]
    assert diverging.dtype == bool and not diverging[:, DRAWS:].any()


def test_a_crash_while_a_place_is_made_for_new_statistics_loses_nothing(released, copy_of, monkeypatch):
    def crash(*_):
        raise OSError("crash")

    change_the_default(monkeypatch, MethodKind.SLICE)
    path = copy_of("default")
    before = contents(path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="crash"):
        patch.setattr(Store, "_copy", crash)
        resume("default", path, 100)
    assert contents(path) == before
    assert_same(resume("default", copy_of("default", "whole"), 100), resume("default", path, 100))


def test_a_finished_run_is_not_tuned_again_and_keeps_its_attributes(released, copy_of):
    path = copy_of("tempering")
    attrs, checkpoint = mc.open_trace(path).posterior.attrs, (path / "checkpoint.npz").read_bytes()
    trace = resume("tempering", path, DRAWS)
    assert_keeps(released, "tempering", trace)
    assert trace.posterior.attrs == attrs and (path / "checkpoint.npz").read_bytes() == checkpoint
    assert resume("tempering", path, 30).posterior.attrs["retuned_at"] == [DRAWS, DRAWS]


def test_a_checkpoint_from_the_first_warmup(copy_of):
    posterior = mc.sample(build(), mc.Metropolis(), draws=60_000, chains=2, store=copy_of("in_warmup")).posterior
    assert posterior.attrs["retuned_at"] == [0, 0] and posterior.sizes["draw"] == 60_000
    assert_mean(posterior["sigma"].values, mean_of_sigma(build()))


def test_a_chain_that_was_ahead_keeps_its_lead_and_a_long_warmup_is_kept(released, copy_of):
    trace = mc.sample(build(), mc.Slice(), draws=200, chains=2, thin=3, keep="sigma", store=copy_of("uneven"))
    sigma, stored = trace.posterior["sigma"].values, np.load(released / "uneven_sigma.npy")
    assert trace.posterior.attrs["retuned_at"] == [30, 20] and trace.posterior.attrs["warmup"] == 2000
    np.testing.assert_array_equal(sigma[0, :30], stored[0])
    np.testing.assert_array_equal(sigma[1, :20], stored[1, :20])


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("default", {"method": mc.NUTS()}, "method"),
        ("nuts", {"method": None}, "method"),
        ("nuts", {"method": mc.Slice()}, r"method \(NUTS there, Slice here"),
        ("nuts", {"method": mc.NUTS(target_accept=0.9)}, "method"),
        ("tempering", {"method": mc.Tempering()}, "method"),
        ("tempering", {"method": mc.Tempering(mc.Slice(), rungs=3)}, "method"),
        ("default", {"warmup": 301}, "warmup"),
        ("default", {"model": kinds.build(y=np.arange(6.0))}, "the data `y`"),
    ],
)
def test_another_choice_of_the_users_is_still_refused(copy_of, name, change, named):
    path = copy_of(name)
    before = contents(path)
    with pytest.raises(mc.StoreError, match=f"differs: .*{named}"):
        mc.sample(**{"model": build(), "method": RELEASED[name], "draws": 50, "chains": 2, "store": path} | change)
    assert contents(path) == before


def test_a_method_may_gain_a_setting_or_change_the_default_of_one(copy_of, monkeypatch):
    def newer(self, *, target_accept=0.9, max_depth=10, step_size=None, metric="automatic"):
        vars(self).update(target_accept=target_accept, max_depth=max_depth, step_size=step_size, metric=metric)

    monkeypatch.setattr(mc.NUTS, "__init__", newer)
    options = {"draws": 50, "chains": 2, "store": copy_of("nuts")}
    with pytest.raises(mc.StoreError, match="settings"):
        mc.sample(build(), mc.NUTS(metric="dense"), **options)
    assert mc.sample(build(), mc.NUTS(), **options).posterior.attrs["retuned_at"] == [DRAWS, DRAWS]


CHANGES = {
    "a field": add_a_field,
    "a shape": lambda patch: patch.setattr(metropolis, "_VARIATES", 64),
    "a meaning": lambda patch: patch.setattr(RandomWalk, "revision", RandomWalk.revision + 1),
    "the default warm-up": lambda patch: change_the_warmup(patch, mc.Metropolis, 5000),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_is_noticed_and_so_is_its_undoing(change, tmp_path, monkeypatch):
    def run(draws):
        return mc.sample(build(), mc.Metropolis(), draws=draws, chains=1, seed=1, store=tmp_path)

    first = run(10)
    assert "retuned_at" not in run(20).posterior.attrs
    with monkeypatch.context() as patch:
        CHANGES[change](patch)
        run(30)
        assert run(40).posterior.attrs["retuned_at"] == [20]
    last = run(50)
    assert last.posterior.attrs["retuned_at"] == [20, 40]
    assert_same(first, last, 10)


def test_a_warmup_that_the_user_gave_outlasts_the_default(tmp_path, monkeypatch):
    mc.sample(build(), draws=10, warmup=123, seed=1, store=tmp_path)
    change_the_default(monkeypatch, MethodKind.SLICE)
    attrs = mc.sample(build(), draws=20, store=tmp_path).posterior.attrs
    assert (attrs["method"], attrs["warmup"]) == ("Slice", 123)


def test_the_order_of_a_checkpoints_arrays_does_not_matter(tmp_path):
    mc.sample(build(), draws=10, seed=1, store=tmp_path)
    with np.load(tmp_path / "checkpoint.npz") as archive:
        about, states = json.loads(archive["about"].tobytes()), archive["states"]
    ends = np.cumsum([np.empty(shape, dtype).nbytes for _, dtype, shape in about["layout"]])
    about["layout"].reverse()
    reordered = np.hstack(np.split(states, ends[:-1], axis=1)[::-1])
    np.savez(content := io.BytesIO(), about=np.frombuffer(json.dumps(about).encode(), np.uint8), states=reordered)
    (tmp_path / "checkpoint.npz").write_bytes(content.getvalue())
    assert_same(mc.sample(build(), draws=50, seed=1), mc.sample(build(), draws=50, store=tmp_path))


def test_the_new_warmup_is_left_out_and_no_random_number_is_used_twice(tmp_path, monkeypatch):
    model = mc.Model(params={"steps": mc.Integer(0, 10**6), "noise": mc.Real()})
    sweep = mc.Gibbs({"steps": lambda rng, steps: steps + 1, "noise": lambda rng: rng.random()})
    for revision, draws in enumerate((3, 6, 9)):
        monkeypatch.setattr(Clock, "revision", revision)
        trace = mc.sample(model, sweep, draws=draws, warmup=100, thin=2, init={"steps": 0}, seed=1, store=tmp_path)
    assert (trace.posterior["steps"] == [102, 104, 106, 208, 210, 212, 314, 316, 318]).all()
    assert np.unique(trace.posterior["noise"]).size == 4 * 9


def test_the_evidence_rests_on_the_new_ladder_alone(tmp_path, monkeypatch):
    model = mc.Model(
        log_prior=lambda x: mc.logpdf.normal(x, 0, 10),
        log_likelihood=lambda x: mc.logpdf.normal(3.0, x, 0.1),
        params={"x": mc.Real()},
    )
    with monkeypatch.context() as patch:
        patch.setattr(Clock, "revision", -1)
        patch.setattr(tempering, "_respace", lambda betas, _: np.linspace(0, 1, len(betas)))
        mc.sample(model, mc.Tempering(), draws=1000, seed=1, store=tmp_path)
    attrs = mc.sample(model, mc.Tempering(), draws=4000, store=tmp_path).posterior.attrs
    assert attrs["log_evidence_se"] < 0.05
    assert abs(attrs["log_evidence"] - stats.norm(0, np.hypot(10, 0.1)).logpdf(3)) < 4 * attrs["log_evidence_se"]


def test_a_statistic_that_changes_its_shape_is_kept_under_another_name(tmp_path, monkeypatch):
    first = mc.sample(build(), mc.Tempering(), draws=10, warmup=50, seed=1, store=tmp_path).sample_stats["swap_rate"]
    start = tempering._start
    monkeypatch.setattr(tempering, "_start", lambda inner, count, *rest: start(inner, 4, *rest))
    mc.sample(build(), mc.Tempering(), draws=15, store=tmp_path)
    statistics = mc.sample(build(), mc.Tempering(), draws=20, store=tmp_path).sample_stats
    np.testing.assert_array_equal(statistics["earlier_swap_rate"][:, :10], first)
    assert statistics["swap_rate"].shape == (4, 20, 3) and np.isfinite(statistics["swap_rate"][:, 10:]).all()


def test_earlier_divergences_are_still_reported(tmp_path, monkeypatch):
    model = mc.Model(lambda x: -0.5 * x * x - 1e6 * np.maximum(x - 1, 0) ** 2, params={"x": mc.Real()})
    count = int(mc.sample(model, draws=1000, warmup=300, seed=1, store=tmp_path).sample_stats["diverging"].sum())
    change_the_default(monkeypatch, MethodKind.SLICE)
    with pytest.warns(mc.ConvergenceWarning, match=f"{count} of the draws from before the chains tuned again"):
        assert not mc.sample(model, draws=5000, store=tmp_path).posterior.attrs["converged"]


def test_draws_that_were_moved_to_warmup_come_along(tmp_path, monkeypatch):
    model = mc.Model(lambda x: np.logaddexp(-0.5 * x**2 - 25, -0.5 * (x - 12) ** 2), params={"x": mc.Real()})
    options = {"init": {"x": 0}, "seed": 1, "warmup": 10, "store": tmp_path}
    with monkeypatch.context() as patch:
        patch.setattr(mc.Metropolis, "__init__", lambda self: vars(self).update(proposal=None, scale=np.array(1.5)))
        change_the_default(patch, MethodKind.METROPOLIS)
        first = mc.sample(model, draws=20_000, **options)
    change_the_default(monkeypatch, MethodKind.SLICE)
    second = mc.sample(model, draws=21_000, **options)
    assert second.posterior.attrs["retuned_at"] == [20_000] * 4
    np.testing.assert_array_equal(second.warmup_posterior["x"], first.warmup_posterior["x"])
    np.testing.assert_array_equal(second.posterior["x"][:, :20_000], first.posterior["x"])
    assert np.isnan(second.warmup_sample_stats["n_evaluations"]).all()
