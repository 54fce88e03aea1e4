"""A slow function in Python moves to other processes by default."""

import os
import sys
import threading
import types

import pytest

import mcmc_engine as mc
from mcmc_engine.chains import pool
from tests import scripts
from tests.long_runs.kinds import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")

PARAMS = {"x": mc.Real()}


@pytest.fixture
def at_once(monkeypatch):
    """As if the run were long, on two cores."""
    workers = pool.Pool.workers
    monkeypatch.setattr("mcmc_engine.threads.core_count", lambda: 2)
    monkeypatch.setattr(pool.Overflow, "_is_worth_moving", lambda *_: True)
    monkeypatch.setattr("mcmc_engine.many.batch.WORTH_A_POOL", 0)
    monkeypatch.setattr(pool.Pool, "workers", lambda *call, waits=True: workers(*call, waits=True))


def test_a_script_with_no_guard_uses_other_processes_and_gets_the_same_draws(tmp_path):
    source = """
        import os, pathlib
        mc.threads.core_count = lambda: 2
        print("begun")
        parent, is_slow = os.getpid(), True

        def log_density(x):
            if os.getpid() != parent:
                pathlib.Path("worker").touch()
            elif is_slow and not os.path.exists("worker"):
                time.sleep(0.005)
            return -0.5 * x**2

        model = mc.Model(log_density, params={"x": mc.Real()}, jit=False)
        spread = mc.sample(model, seed=1, draws=5000)
        is_slow = False
        alone = mc.sample(model, seed=1, draws=5000, threads=1)
        print(os.path.exists("worker"), spread.posterior.equals(alone.posterior))
    """
    assert scripts.run(source, tmp_path).split() == ["begun", "True", "True"]


def stays_here(model, reason):
    with pytest.warns(mc.PerformanceWarning, match=reason):
        trace = mc.sample(model, draws=3000, seed=1)
    assert_same(trace, mc.sample(model, draws=3000, seed=1, threads=1))


def test_a_function_that_cannot_be_sent_stays_here(at_once):
    lock = threading.Lock()

    def log_density(x):
        with lock:
            return -0.5 * x**2

    stays_here(mc.Model(log_density, params=PARAMS, jit=False), "cannot be sent")


def test_a_function_that_reads_a_setting_which_workers_lack_stays_here(at_once, monkeypatch):
    monkeypatch.setattr(types, "centre", 3.0, raising=False)
    model = mc.Model(lambda x: -0.5 * (x - getattr(types, "centre", 0)) ** 2, params=PARAMS, jit=False)
    stays_here(model, "does not hold the same model")


def test_a_difference_that_only_the_draws_show_starts_the_run_again_here(at_once):
    parent = os.getpid()

    def log_density(x):
        return -0.5 * (x - 50) ** 2 + (x > 51 and os.getpid() != parent)

    stays_here(mc.Model(log_density, params=PARAMS, jit=False), "Starting again, in this process")


def test_a_worker_that_dies_loses_no_draw(at_once):
    parent = os.getpid()

    def log_density(x):
        if x > 51 and os.getpid() != parent:
            os._exit(1)
        return -0.5 * (x - 50) ** 2

    stays_here(mc.Model(log_density, params=PARAMS, jit=False), "in this process alone")


def test_a_quick_run_starts_no_process(monkeypatch):
    monkeypatch.setattr(pool, "running_time", lambda: 0.0)
    monkeypatch.setitem(sys.modules, "joblib.externals.loky", None)
    assert mc.sample(mc.Model(lambda x: -0.5 * x**2, params=PARAMS, jit=False), seed=1).posterior.attrs["converged"]


def test_many_fits_in_python_use_the_pool_too(at_once, tmp_path):
    parent = os.getpid()

    def log_density(x, centre):
        if os.getpid() != parent:
            (tmp_path / "worker").touch()
        return -0.5 * (x - centre) ** 2

    model, centres = mc.Model(log_density, params=PARAMS, data={"centre": 0.0}, jit=False), [1.0, 2.0, 3.0, 4.0]
    spread = mc.sample_many(model, centres, draws=500, seed=1)
    assert (tmp_path / "worker").exists()
    assert spread.posterior.equals(mc.sample_many(model, centres, draws=500, seed=1, threads=1).posterior)
