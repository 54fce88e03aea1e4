"""What all the direct samplers and the resampling methods share: seeds, threads, Ctrl-C and users' functions."""

import _thread
import gc
import threading
import time

import numpy as np
import pytest
from scipy import stats

from mcmc_engine import direct
from mcmc_engine.compiler import positional
from mcmc_engine.direct.pieces import BLOCK, PIECE
from mcmc_engine.direct.pointwise import Pointwise
from mcmc_engine.errors import ModelError
from mcmc_engine.resampling import bootstrap, jackknife

DATA = np.random.default_rng(1).normal(size=3000)
EXAMPLES = np.array([0.5, 1.0, 2.0, 3.0, -1e3, 1e3])


def normal(x):
    return -x * x / 2


def own_proposal():
    return direct.Proposal(lambda rng: rng.laplace(1), lambda x: -abs(x - 1) - np.log(2))


SAMPLERS = {
    "ppf": lambda size, **given: direct.inverse_transform(size, ppf=np.log, **given),
    "table": lambda size, **given: direct.inverse_transform(size, log_density=normal, **given),
    "rejection": lambda size, **given: direct.rejection(normal, own_proposal(), size, **given).draws,
    "by SciPy": lambda size, **given: direct.rejection(normal, stats.hypsecant(), size, **given).draws,
    "adaptive": lambda size, **given: direct.adaptive_rejection(normal, size, **given).draws,
    "discrete": lambda size, **given: direct.discrete(np.arange(10**4), size, **given),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_one_seed_gives_one_result_on_any_number_of_threads(name):
    one, four = (SAMPLERS[name](300_000, seed=1, threads=threads) for threads in (1, 4))
    np.testing.assert_array_equal(one, four)
    assert abs(stats.spearmanr(one[: 2**14], one[PIECE : PIECE + 2**14])[0]) < 4 / 2**7
    assert not np.array_equal(SAMPLERS[name](9, seed=1), SAMPLERS[name](9, seed=2))
    assert [SAMPLERS[name](size).shape for size in (0, 1e1, (2, 3))] == [(0,), (10,), (2, 3)]
    with pytest.raises(ValueError, match="size must be"):
        SAMPLERS[name](-1)


def test_importance_on_any_number_of_threads():
    one, four = (direct.importance(normal, stats.t(3), 300_000, seed=1, threads=threads) for threads in (1, 4))
    assert one.expectation(np.square) == four.expectation(np.square)


def slow(x):
    time.sleep(0.01)
    return -(float(x) ** 2)


def slow_statistic(x):
    time.sleep(0.01)
    return x[0]


@pytest.fixture(scope="module")
def everything_compiled():
    """So that the interrupt lands in the work, and not inside the compiler."""
    direct.rejection(normal, stats.norm(), 2**21, seed=1)
    direct.importance(slow, stats.norm(), 2, seed=1)
    bootstrap((DATA,), np.mean, n_resamples=2)
    bootstrap((DATA[:5],), slow_statistic, n_resamples=2)


@pytest.mark.usefixtures("everything_compiled")
@pytest.mark.filterwarnings("ignore::mcmc_engine.errors.PerformanceWarning")
@pytest.mark.parametrize(
    "endless",
    [
        lambda: direct.rejection(normal, stats.norm(), 10**7, 11.0),
        lambda: direct.rejection(slow, stats.norm(), 10),
        lambda: direct.importance(slow, stats.norm(), 10**6),
        lambda: direct.inverse_transform(10, log_density=slow),
        lambda: direct.inverse_transform(10**6, ppf=slow),
        lambda: direct.adaptive_rejection(slow, 10),
        lambda: bootstrap((np.tile(DATA, 100),), np.mean, n_resamples=10**6),
        lambda: bootstrap((DATA[:5],), slow_statistic),
        lambda: jackknife(DATA[:1000], slow_statistic),
    ],
)
def test_ctrl_c_stops_the_work(endless):
    gc.collect()  # Python drops an interrupt that lands in a finaliser of some earlier test's garbage.
    before, timer = set(threading.enumerate()), threading.Timer(0.7, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        endless()
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(np.all(x > 0), -x, -np.inf),
        lambda x: x - np.mean(x),
        lambda x: np.sum(-((EXAMPLES - x) ** 2)),
        lambda x: -np.inf if np.any(np.abs(x - 5) < 0.1) else -x,
    ],
)
def test_a_function_that_mixes_the_points_of_an_array_gets_them_one_at_a_time(function):
    points = np.array([1.0, 5.0, -2.0, 3.0, 4.0, 0.5])
    np.testing.assert_allclose(Pointwise(function, "f", EXAMPLES)(points), [function(x) for x in points])


def test_the_compiled_form_for_much_work_gives_the_same_values():
    function, points = Pointwise(lambda x: np.sin(x) - x * x, "f", EXAMPLES), np.linspace(-3, 3, BLOCK - 5)
    quick = function.for_work(1e12)
    assert quick is not function
    np.testing.assert_allclose(quick(points), function(points), rtol=0, atol=1e-14)


def compile_positional(*arguments):
    """The code alone, which is what calls share."""
    return positional.compile_positional(*arguments).code


def test_code_is_reused_until_the_function_changes():
    scale = np.ones(1)

    def function(x):
        return scale[0] * x

    examples = [(np.array(0.0),)]
    first = compile_positional(function, "f", examples)
    assert compile_positional(function, "f", examples) is first
    scale[0] = 2
    assert compile_positional(function, "f", examples) is not first


def test_an_exception_names_its_point_and_outside_randomness_is_refused():
    def fragile(x):
        if 2 < x < 3:
            raise ArithmeticError("no such x")
        return -x * x

    with pytest.raises(ArithmeticError, match="no such x") as error:
        direct.importance(fragile, stats.norm(), 10**4, seed=1)
    assert error.value.__notes__[-1].startswith("The point was 2.")
    with pytest.raises(ModelError, match="no seed of ours"):
        direct.importance(lambda x: x * np.random.random(), stats.norm(), 10)
