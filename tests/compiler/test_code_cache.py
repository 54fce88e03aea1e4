"""Compiled functions are reused while they are right, within limits, and without one call disturbing another."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.compiler import cache, compiled
from mcmc_engine.compiler.cache import CodeCache
from mcmc_engine.compiler.compiled import Compiled, whole
from mcmc_engine.compiler.policy import NUMBA, PYTHON, TRACED, WITHOUT_NUMBA
from mcmc_engine.compiler.positional import bind_positional, compile_positional
from mcmc_engine.distributions.rng import Rng

EXAMPLES = [(np.array(2.0),)]


@pytest.fixture(autouse=True)
def kept(monkeypatch):
    monkeypatch.setattr(cache, "BETWEEN_CALLS", CodeCache(most_entries=3, most_bytes=100_000))
    return cache.BETWEEN_CALLS


def compiled_for(function, label="f", **options):
    return compile_positional(function, label, EXAMPLES, **options)


def value_at(function, x):
    routine, (argument,), _, result = bind_positional(function)
    argument[...] = x
    routine()
    return result


def scaling(data):
    return lambda x: x * data[0]


def uncompilable(data):
    return lambda x: float(str(x)) * data[0]


def test_functions_that_read_the_same_share_code_under_their_own_names():
    first, second = compiled_for(scaling([3.0]), "first"), compiled_for(scaling([3.0]), "second")
    assert second.code is first.code
    assert (first.label, second.label) == ("first", "second")
    assert value_at(compiled_for(scaling([4.0])), 1.0) == 4


def test_a_change_that_no_digest_sees_is_not_missed():
    class Scaled:
        _scale = 1.0

        def __call__(self, x):
            return self._scale * x

    class Step:
        _mean = 0.0

        def __call__(self, rng):
            return rng.normal(self._mean)

    model, step = mc.Model(params={"x": mc.Real()}), Step()
    for value in (1.0, 5.0):
        Scaled._scale = Step._mean = value
        assert value_at(compiled_for(Scaled()), 1.0) == value
        assert value_at_seed(model.compile_step(step, "step", whole)) == Rng.seeded(1).normal(value)


def value_at_seed(step):
    assert step.route == TRACED
    step.bind({"rng": Rng.seeded(1)}, outputs := step.new_outputs())()
    return outputs[0]


def test_wrong_code_is_withheld_from_later_calls_and_earlier_ones_keep_their_route():
    first, second, third = (compiled_for(scaling([3.0])) for _ in range(3))
    first.demote("it is wrong")
    assert (second.route, second.demoted, second.obstacles) == (TRACED, False, [])
    assert compiled_for(scaling([3.0])).route == first.route == NUMBA
    first.demote("it is wrong again")
    third.demote("it is wrong")
    later = compiled_for(scaling([3.0]))
    assert (later.route, str(later.obstacles[0])) == (PYTHON, "it is wrong again")
    assert value_at(later, 2.0) == value_at(second, 2.0) == 6


def test_a_function_that_cannot_be_compiled_is_not_tried_again(monkeypatch):
    first = compiled_for(uncompilable([3.0]))
    monkeypatch.setattr(compiled, "NumbaCode", lambda request: pytest.fail("tried again"))
    second = compiled_for(function := uncompilable([3.0]))
    assert second.python_function is function
    assert list(map(str, second.obstacles)) == list(map(str, first.obstacles)) != []


@pytest.mark.parametrize("make", [scaling, uncompilable])
def test_the_users_data_are_freed(make):
    data = np.ones(1000)
    alive = weakref.ref(data)
    compiled_for(make(data), policy=WITHOUT_NUMBA)
    del data
    gc.collect()
    assert alive() is None


def test_the_least_recently_used_goes_first(kept):
    codes = {scale: compiled_for(scaling([scale])).code for scale in (2.0, 3.0, 4.0, 2.0, 5.0)}
    assert [item.code for item in kept] == [codes[4.0], codes[2.0], codes[5.0]]


def test_copies_of_data_are_kept_only_up_to_a_limit(kept):
    codes = [compiled_for(scaling(np.full(5000, scale))).code for scale in (2.0, 3.0, 4.0)]
    compiled_for(scaling(np.ones(20_000)))
    compile_positional(lambda x: x.sum(), "f", [(np.ones(20_000),)])
    assert [item.code for item in kept] == codes[1:]


def shared(owner, function, before=lambda: None):
    def build():
        before()
        return Compiled(function, "f", [{"x": np.array(2.0)}], policy=WITHOUT_NUMBA)

    return owner.shared(function, "purpose", build)


def test_an_owner_never_forgets_a_fault():
    owner, functions = CodeCache(most_entries=2), [scaling([scale]) for scale in (2.0, 3.0, 4.0)]
    wrong = shared(owner, functions[0])
    wrong.demote("it is wrong")
    others = [shared(owner, function) for function in functions[1:]]
    assert list(owner) == [wrong, others[1]]
    assert shared(owner, functions[0]) is wrong


def test_threads_that_build_at_once_end_with_one_result():
    owner, function, together = CodeCache(most_entries=2), scaling([2.0]), threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: shared(owner, function, together.wait), range(2))
    assert list(owner) == [first] == [second]


def test_a_models_steps_go_with_the_model_and_not_to_other_data():
    def step(rng, y):
        return rng.normal(y.sum())

    model = mc.Model(params={"x": mc.Real()}, data={"y": np.ones(1000)})
    first = model.compile_step(step, "step", whole)
    assert model.compile_step(step, "step", whole) is first
    assert model.with_data(y=np.zeros(1000)).compile_step(step, "step", whole) is not first
    alive = weakref.ref(model.data["y"])
    del model, first
    gc.collect()
    assert alive() is None
