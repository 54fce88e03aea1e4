"""Writers that are killed. `KILLS=50 pytest tests/long_runs/test_kills.py` is the long version."""

import multiprocessing
import os
import shutil
import signal
import time
import warnings

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.chains.chain import Chain
from mcmc_engine.model.default import MethodKind
from mcmc_engine.store import sink as store
from tests import scripts
from tests.long_runs.kinds import METHODS, assert_same, build
from tests.long_runs.releases import change_the_default, change_the_warmup, unpack_version_1
from tests.platforms import needs_posix

KILLS = int(os.environ.get("KILLS", 3))
OPTIONS = {"warmup": 20_000, "thin": 20, "seed": 1, "chains": 2}

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")

if os.name == "posix":  # Children of this server start with the imports done.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mcmc_engine", "xarray", "zarr", "scipy.linalg", "tests.long_runs.kinds"])
else:
    context = multiprocessing.get_context("spawn")


def write(name, path, running):
    """Checkpoints follow each other without a break, so that most kills land inside one."""
    store._SHORTEST_INTERVAL = store._LONGEST_INTERVAL = 0.0
    tick = store.Store.tick
    store.Store.tick = lambda *arguments: (running.send(None), tick(*arguments))
    warnings.simplefilter("ignore")
    mc.sample(build(name == "gibbs"), METHODS[name], draws=10**8, store=path, **OPTIONS)


def started_writer(name, path):
    here, there = context.Pipe()
    process = context.Process(target=write, args=(name, path, there), daemon=True)
    process.start()
    assert here.poll(120)
    return process, here


@pytest.mark.parametrize("name", METHODS)
def test_a_run_killed_at_random_moments_equals_an_unbroken_one(name, tmp_path):
    model, counts = build(name == "gibbs"), [0]
    mc.sample(model, METHODS[name], draws=10, warmup=10)  # So that no child has to compile.
    for delay in np.random.default_rng(0).uniform(0, 0.3, KILLS):
        process, _pipe = started_writer(name, tmp_path)
        time.sleep(delay)
        process.kill()
        process.join()
        counts.append(mc.open_trace(tmp_path).posterior.sizes["draw"])
    assert counts == sorted(counts)
    prefix, draws = mc.open_trace(tmp_path), 2 * counts[-1] + 500
    resumed = mc.sample(model, METHODS[name], draws=draws, store=tmp_path, **OPTIONS)
    whole = mc.sample(model, METHODS[name], draws=resumed.posterior.sizes["draw"], **OPTIONS)
    assert_same(whole, prefix, counts[-1])
    assert_same(whole, resumed)


def resume_under_a_new_default(path, patch):
    change_the_default(patch, MethodKind.METROPOLIS)
    change_the_warmup(patch, mc.Metropolis, 10**6)
    return mc.sample(build(), draws=100, chains=2, store=path, threads=1)


def die_in_the_new_warmup(path):
    """Just after a checkpoint, which is taken when the first chain has come to the first pause of its tuning."""
    advance, commit = Chain.advance, store.Store.commit

    def advance_to_a_pause(chain, *arguments):
        tune = chain.step.tune
        chain.step.tune = lambda step: (tune(step), chain.pause())
        advance(chain, *arguments)

    def commit_and_die(sink, chain, buffer):
        commit(sink, chain, buffer)
        assert 0 < chain.clock.step < chain.clock.warmup
        sink.finish(sink._attrs)
        os.kill(os.getpid(), signal.SIGKILL)

    Chain.advance, store.Store.commit = advance_to_a_pause, commit_and_die
    resume_under_a_new_default(path, pytest.MonkeyPatch())


@needs_posix
def test_a_kill_while_chains_tune_again_loses_nothing(tmp_path, monkeypatch):
    unpack_version_1(tmp_path)
    path = shutil.copytree(tmp_path / "default", tmp_path / "killed")
    stored = mc.open_trace(tmp_path / "default").posterior["mu"].values
    whole = resume_under_a_new_default(tmp_path / "default", monkeypatch)
    process = context.Process(target=die_in_the_new_warmup, args=[path], daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == -signal.SIGKILL
    np.testing.assert_array_equal(mc.open_trace(path).posterior["mu"], stored)
    resumed = resume_under_a_new_default(path, monkeypatch)
    assert_same(whole, resumed)
    assert resumed.posterior.attrs["retuned_at"] == [20, 20]


@needs_posix
def test_readers_and_a_second_writer_leave_a_run_undisturbed_and_sigterm_checkpoints_it(tmp_path):
    process, _pipe = started_writer("slice", tmp_path)
    try:
        seen = [0]
        while len(set(seen)) < 5:
            assert process.is_alive()
            sigma = mc.open_trace(tmp_path).posterior["sigma"].values
            assert np.all(sigma > 0)
            seen.append(sigma.shape[1])
        with pytest.raises(mc.StoreError, match="Another run"):
            mc.sample(build(), METHODS["slice"], store=tmp_path, **OPTIONS)
        process.terminate()
        process.join(30)
        assert process.exitcode == -signal.SIGTERM
    finally:
        process.kill()
    assert mc.open_trace(tmp_path).posterior.attrs["stop_reason"] == "interrupted"


SCRIPT = """
    PRECISION = {}
    def helper(x):
        {}
        return PRECISION * x * x
    model = mc.Model(lambda x: -helper(x) / 2, params={{"x": mc.Real()}})
    try:
        print(mc.sample(model, draws=int(sys.argv[2]), seed=1, store=sys.argv[1]).posterior["x"].values.sum())
    except mc.StoreError as error:
        print(error)
"""


def test_a_moved_and_commented_script_resumes_but_a_changed_one_does_not(tmp_path):
    moved, path = tmp_path / "moved", tmp_path / "run"
    moved.mkdir()
    scripts.run(SCRIPT.format(1.0, ""), tmp_path, path, 400)
    resumed = scripts.run(
        "\n\n" + SCRIPT.format(1.0, '"""A docstring."""  # A comment.'), moved, path, 1000, name="b.py"
    )
    whole = mc.sample(mc.Model(lambda x: -(1.0 * x * x) / 2, params={"x": mc.Real()}), draws=1000, seed=1)
    assert float(resumed) == whole.posterior["x"].values.sum()
    assert "code in log_density" in scripts.run(SCRIPT.format(2.0, ""), tmp_path, path, 2000)
