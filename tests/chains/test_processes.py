"""What shows only in a fresh process: imports, the kernel cache and Ctrl-C."""

import pytest

from tests import scripts


def test_importing_loads_nothing_heavy(tmp_path):
    loaded = scripts.run("print(*sys.modules)", tmp_path).split()
    assert not {"arviz", "xarray", "pandas", "sklearn", "scipy.stats", "scipy.special", "zarr"} & set(loaded)


def test_a_new_model_compiles_no_kernel(tmp_path):
    source = """
        from numba.core import event

        size = int(sys.argv[1])
        def draw(rng):
            return rng.gamma(2.0 + size)

        with event.install_recorder("numba:compile") as recorder:
            params = {"x": mc.Real(size), "s": mc.Positive(), "w": mc.Simplex(size + 1)}
            model = mc.Model(lambda x, s: -np.sum(x**2) * size + (1 + size) * np.log(s) - s, params=params)
            for method in [None, mc.Metropolis(), mc.DifferentialEvolution(), mc.Gibbs({"s": draw}), mc.Tempering()]:
                mc.sample(model, method, seed=1)
        dispatchers = {item.data["dispatcher"] for _, item in recorder.buffer}
        print(*(item.py_func.__qualname__ for item in dispatchers
                if (item.py_func.__module__ or "").startswith("mcmc_kernels") and item.stats.cache_path))
    """
    scripts.run(source, tmp_path, 2)
    assert scripts.run(source, tmp_path, 5).split() == []


DENSITIES = {
    "fast": "def density(x): return -0.5 * x**2",
    "slow": "def density(x): time.sleep(0.05 * armed[0]); return -0.5 * x**2",
    "endless in Python": "def density(x):\n    while armed[0] and x > 4.5: pass\n    return -0.5 * x**2",
    "endless compiled": "def density(x):\n    while x > 4.5: x = 5 + np.sin(x) ** 2\n    return -0.5 * x**2",
    "endless in Numba": "def density(x):\n    while np.ones(2)[np.ones(2) < x - 3.5].size: pass\n    return -x**2 / 2",
}


@pytest.mark.parametrize("kind", DENSITIES)
def test_ctrl_c_returns_the_draws_so_far(tmp_path, kind):
    source = f"""
import signal, threading
armed = [False]
{DENSITIES[kind]}
model = mc.Model(density, params={{"x": mc.Real()}}, jit={kind not in ("slow", "endless in Python")})
options = dict(method=mc.Metropolis(scale=0.3), warmup=0, seed=1, init={{"x": 0.0}})
mc.sample(model, draws=10, **options)
armed[0] = True
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1.5, signal.raise_signal, [signal.SIGINT]).start()
posterior = mc.sample(model, draws=10**6, thin={10**4 if kind == "fast" else 1} * 1, **options).posterior
print(posterior.attrs["stop_reason"], posterior.sizes["draw"], bool((abs(posterior["x"]) < 7).all()))
"""
    reason, draws, sane = scripts.run(source, tmp_path).split()
    assert (reason, sane) == ("interrupted", "True") and 0 < int(draws) < 10**6


@pytest.mark.parametrize("work", ["mc.Model(halved, params=X)", "kernel(halved)(3.0)"], ids=["a model", "a kernel"])
def test_ctrl_c_stops_compilation_even_inside_a_call_from_llvm(tmp_path, work):
    source = f"""
        import signal
        from llvmlite.binding import ExecutionEngine
        from mcmc_kernels.jit import kernel

        X, find, pressed = {{"x": mc.Real()}}, ExecutionEngine._find_module_ptr, []

        def press_once(*arguments):
            if not pressed:
                pressed.append(True)
                signal.raise_signal(signal.SIGINT)
            return find(*arguments)

        def halved(x):
            while x > 1:
                x = x / 2
            return x

        signal.signal(signal.SIGINT, signal.default_int_handler)
        ExecutionEngine._find_module_ptr = press_once
        try:
            {work}
        except KeyboardInterrupt:
            print("stopped", signal.getsignal(signal.SIGINT) is signal.default_int_handler)
        {work}
    """
    assert scripts.run(source, tmp_path).split() == ["stopped", "True"]


def test_compiling_a_kernel_is_announced_and_is_no_part_of_sampling_time(tmp_path):
    source = """
        from numba.core import event
        from mcmc_engine.methods.base import Method, Plan, Step
        from mcmc_kernels.jit import kernel
        from mcmc_kernels.struct import Routine

        class Slowly(event.Listener):
            def on_start(self, _): time.sleep(0.7)
            def on_end(self, _): pass

        class Idle(Routine):
            pass

        @Idle.runs
        @kernel
        def idle(routine): pass

        @kernel
        def first(x): return x
        @kernel
        def second(x): return x
        @kernel
        def third(x): return x

        def tune(step):
            with event.install_listener("numba:compile", Slowly()):
                first(1), second(1), third(1)

        class Late(Method):
            def prepare(self, model, names):
                return Plan("Late", 5, lambda state: Step(Idle(), pauses=lambda: [2], tune=tune))

        model = mc.Model(lambda x: -x * x, params={"x": mc.Real()})
        sys.stderr = sys.stdout
        sys.stdout.isatty = lambda: True
        attrs = mc.sample(model, Late(), chains=1, draws=9, max_time=1.5, progress=False).posterior.attrs
        print(attrs["stop_reason"], attrs["sampling_time"] < 1.5 < attrs["compile_time"])
    """
    output = scripts.run(source, tmp_path)
    assert output.count("compiling its kernels") == 1
    assert output.split()[-2:] == ["draws", "True"]
