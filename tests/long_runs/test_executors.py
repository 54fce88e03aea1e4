import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest
from distributed import Client, LocalCluster

import mcmc_engine as mc
from mcmc_engine.chains import workers
from tests import scripts
from tests.long_runs.kinds import METHODS, assert_same, build

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_engine.ConvergenceWarning")


@pytest.mark.parametrize("name", METHODS)
def test_every_method_travels_and_the_job_is_sent_once(name):
    sent = []

    class Counting(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            sent.extend(argument for argument in arguments if isinstance(argument, bytes))
            return super().submit(function, *arguments)

    model = build(name == "gibbs")
    with Counting(2) as pool:
        assert_same(mc.sample(model, METHODS[name], seed=1), mc.sample(model, METHODS[name], seed=1, executor=pool))
    assert len(sent) == 1


def test_a_python_density_runs_on_processes_and_its_errors_come_back():
    def density(x, limit):
        if x > limit:
            raise OverflowError("too far")
        return -0.5 * x**2

    model = mc.Model(density, params={"x": mc.Real()}, data={"limit": 1e300}, jit=False)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same(mc.sample(model, seed=1), mc.sample(model, seed=1, executor=pool))
        with pytest.raises(OverflowError, match="too far") as caught:
            mc.sample(model.with_data(limit=2), seed=1, executor=pool)
    assert "chain" in caught.value.__notes__[0]


def test_dask_gives_the_local_draws_even_if_a_worker_is_killed(tmp_path):
    model, options = build(), {"draws": 2000, "thin": 3000, "seed": 1}
    local, killed = mc.sample(model, mc.Metropolis(), **options), threading.Event()
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        pids, executor = client.run(os.getpid), client.get_executor(pure=False)
        submit, tasks = executor.submit, []

        def submit_and_kill(*call):
            tasks.append(submit(*call))
            if len(tasks) >= 12 and not killed.is_set():
                killed.set()
                psutil.Process(next(iter(pids.values()))).kill()
            return tasks[-1]

        lock = threading.Lock()

        def locked(*call):
            with lock:
                return submit_and_kill(*call)

        executor.submit, client.get_executor = locked, lambda pure: executor
        there = mc.sample(model, mc.Metropolis(), **options, executor=client, store=tmp_path)
    assert killed.is_set()
    assert_same(local, there)


SETTINGS = """
CENTRE = 0.0
class Limits:
    HIGH = 0.0
def helper(a):
    return a - CENTRE
"""


def test_workers_sample_the_scripts_own_density_or_refuse(tmp_path):
    (tmp_path / "config.py").write_text(SETTINGS)
    source = """
        import importlib, multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from mcmc_engine.compiler.functions import references
        import config

        def mean(density, **options):
            try:
                model = mc.Model(density, params={"a": mc.Real()}, **options)
                return round(float(mc.sample(model, draws=2000, seed=1, executor=pool).posterior["a"].mean()))
            except mc.ModelError as error:
                return "refused" if "does not hold the same model" in str(error) else error

        if __name__ == "__main__":
            config.CENTRE = config.Limits.HIGH = 5.0
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(mean(lambda a: -0.5 * (a - config.CENTRE) ** 2), mean(lambda a: -0.5 * config.helper(a) ** 2))
                print(mean(lambda a: -0.5 * (a - config.CENTRE) ** 2, jit=False))
                print(mean(lambda a: -0.5 * (a - 9) ** 2 + (config.Limits.HIGH if a > 9 else 0.0), jit=False))
                references._CopiedModule.__reduce__ = lambda module: (importlib.import_module, (module.__name__,))
                print(mean(lambda a: -0.5 * (a - config.CENTRE) ** 2))  # The proof alone.
    """
    assert scripts.run(source, tmp_path).split() == ["5", "5", "refused", "refused", "refused"]


def test_workers_that_last_for_one_task_make_progress(normal):
    class Forgetful(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            return super().submit(lambda: (workers._jobs.clear(), function(*arguments))[1])

    with Forgetful(1) as pool:
        assert_same(mc.sample(normal, seed=1), mc.sample(normal, seed=1, executor=pool))
