import errno
import json
import os
import shutil
import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import xarray as xr

import mcmc_engine as mc
from mcmc_engine.chains.chain import Chain
from mcmc_engine.store import chunks as store_chunks
from mcmc_engine.store import sink as store_module
from tests.long_runs import kinds
from tests.long_runs.kinds import METHODS, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")
build = cache(kinds.build)


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def advance_until(chain, cut, advance, *arguments):
    """Pause the chain at this step, if it gets there."""
    own = chain.step

    def tune(step):
        if step in own.pauses():
            own.tune(step)
        if step == cut:
            chain.pause()

    chain.step = replace(own, pauses=lambda: {*own.pauses(), cut}, tune=tune)
    advance(chain, *arguments)
    chain.step = own


@pytest.mark.parametrize("name", METHODS)
def test_a_run_cut_anywhere_equals_an_unbroken_one(name, tmp_path, monkeypatch):
    model, method = build(name == "gibbs"), METHODS[name]
    whole = mc.sample(model, method, draws=1000, warmup=600, thin=2, seed=1)
    advance = Chain.advance
    for cut in (1, 48, 333, 600, 777):

        def interrupted(chain, *arguments, cut=cut):
            if chain.clock.step >= cut:
                raise KeyboardInterrupt
            advance_until(chain, cut, advance, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Chain, "advance", interrupted)
            part = mc.sample(model, method, draws=1000, warmup=600, thin=2, seed=1, store=tmp_path, threads=1)
        assert part.posterior.attrs["stop_reason"] == "interrupted"
        assert part.posterior.sizes["draw"] == max(cut - 600, 0) // 2
    assert mc.sample(model, method, draws=400, thin=2, store=tmp_path).posterior.sizes["draw"] == 400
    assert_same(whole, mc.sample(model, method, draws=1000, thin=2, store=tmp_path, init={"sigma": 9.0}))


def test_a_run_to_an_ess_stops_where_it_would_in_memory_and_then_stays(tmp_path):
    whole = mc.sample(build(), mc.Metropolis(), ess=3000, seed=1)
    mc.sample(build(), mc.Metropolis(), ess=300, seed=1, store=tmp_path)
    for _ in range(2):
        stored = mc.sample(build(), mc.Metropolis(), ess=3000, store=tmp_path)
        assert_same(whole, stored)
        assert stored.posterior.attrs["converged"]


def test_a_finished_run_that_has_enough_ess_takes_no_further_step(tmp_path):
    mc.sample(build(), draws=1234, seed=1, store=tmp_path)
    posterior = mc.sample(build(), ess=200, store=tmp_path).posterior
    assert (posterior.sizes["draw"], posterior.attrs["stop_reason"]) == (1234, "ess")


def test_draws_span_chunks_and_xarray_opens_them_alone(tmp_path):
    whole = mc.sample(build(), mc.Metropolis(), draws=150_000, seed=1)
    mc.sample(build(), mc.Metropolis(), draws=10, seed=1, store=tmp_path)
    assert_same(whole, mc.sample(build(), mc.Metropolis(), draws=150_000, store=tmp_path))
    tree = xr.open_datatree(tmp_path, engine="zarr")
    np.testing.assert_array_equal(tree["posterior/mu"].sel(term="slope"), whole.posterior["mu"][..., 1])
    assert xr.open_zarr(tmp_path, group="posterior", consolidated=False).sizes["draw"] == 150_000
    assert {path.name for path in (tmp_path / "posterior").iterdir()} >= {"%2E%2E", "mu"}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": lambda: build().with_data(y=np.arange(6))}, "the data `y`"),
        ({"model": lambda: mc.Model(**build().arguments() | {"log_prior": lambda mu, sigma: -sigma})}, "log_prior"),
        ({"seed": lambda: 2}, "seed"),
        ({"method": lambda: mc.Metropolis(scale=0.1)}, "method"),
        ({"thin": lambda: 2}, "thin"),
        ({"chains": lambda: 2}, "chains"),
        ({"keep": lambda: ["mu"]}, "keep"),
    ],
)
def test_another_run_is_refused_and_the_store_untouched(tmp_path, change, named):
    arguments = {"model": build(), "method": mc.Metropolis(), "draws": 50, "seed": 1, "store": tmp_path}
    mc.sample(**arguments)
    before = contents(tmp_path)
    with pytest.raises(mc.StoreError, match=f"differs: [^;]*{named}[^;]*$"):
        mc.sample(**arguments | {name: make() for name, make in change.items()})
    assert contents(tmp_path) == before


def test_a_change_in_a_file_that_the_model_reads_is_refused(tmp_path):
    centre = tmp_path / "centre.txt"

    def run(text):
        centre.write_text(text)
        model = mc.Model(lambda x: -((x - float(centre.read_text())) ** 2), params={"x": mc.Real()}, jit=False)
        return mc.sample(model, draws=10, warmup=10, store=tmp_path / "run")

    assert_same(run("0"), run("0"))
    with pytest.raises(mc.StoreError, match="the value that log_density gives"):
        run("5")


def test_draws_whose_folder_is_gone_are_never_read_as_nan(tmp_path):
    returned = mc.sample(build(), draws=100, seed=1, store=tmp_path / "run")
    lazy = mc.open_trace(tmp_path / "run")
    shutil.rmtree(tmp_path / "run")
    assert np.all(returned.posterior["sigma"] > 0)
    with pytest.raises(FileNotFoundError, match="keep its folder"):
        lazy.posterior["sigma"].load()


def test_other_files_are_never_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(mc.StoreError, match="other files"):
            mc.sample(build(), store=path)
    assert contents(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_a_second_writer_in_the_same_process_is_refused(tmp_path, monkeypatch):
    inside, done, advance = threading.Event(), threading.Event(), Chain.advance
    monkeypatch.setattr(Chain, "advance", lambda *arguments: (inside.set(), done.wait(), advance(*arguments)))
    first = threading.Thread(target=mc.sample, args=[build()], kwargs={"draws": 20, "store": tmp_path})
    first.start()
    inside.wait()
    try:
        with pytest.raises(mc.StoreError, match="Another run"):
            mc.sample(build(), store=tmp_path)
    finally:
        done.set()
        first.join()
    assert mc.open_trace(tmp_path).posterior.sizes["draw"] == 20


@pytest.mark.parametrize(("module", "failing"), [(store_chunks, "open"), (store_module, "replace")])
def test_a_full_disk_loses_nothing_that_was_committed(tmp_path, monkeypatch, module, failing):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    mc.sample(build(), draws=100, seed=1, store=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(module, failing, full, raising=False)
        mc.sample(build(), draws=300, store=tmp_path)
    assert mc.open_trace(tmp_path).posterior.sizes["draw"] == 100
    assert_same(mc.sample(build(), draws=300, seed=1), mc.sample(build(), draws=300, store=tmp_path))


def test_an_error_in_the_model_leaves_a_checkpoint(tmp_path, monkeypatch):
    def density(x):
        if os.environ.get("BROKEN"):
            raise ZeroDivisionError
        return -0.5 * x**2

    model, commit = mc.Model(density, params={"x": mc.Real()}, jit=False), store_module.Store.commit
    options = {"draws": 100_000, "warmup": 100, "chains": 1, "seed": 1}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            store_module.Store, "commit", lambda *call: (commit(*call), call[1].draws and patch.setenv("BROKEN", "1"))
        )
        mc.sample(model, **options, store=tmp_path)
    posterior = mc.open_trace(tmp_path).posterior
    assert posterior.attrs["stop_reason"] == "error" and posterior.sizes["draw"] > 0
    assert_same(mc.sample(model, **options), mc.sample(model, **options, store=tmp_path))


def test_a_newer_format_is_refused(tmp_path):
    mc.sample(build(), draws=10, store=tmp_path)
    root = json.loads((tmp_path / "zarr.json").read_text())
    root["attributes"]["mcmc_engine"]["format_version"] += 1
    (tmp_path / "zarr.json").write_text(json.dumps(root))
    for attempt in (lambda: mc.open_trace(tmp_path), lambda: mc.sample(build(), store=tmp_path)):
        with pytest.raises(mc.StoreError, match="Upgrade"):
            attempt()
