"""Which routes are tried, in which order, and for how much work."""

import numpy as np
import pytest

from mcmc_engine.compiler import policy
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.policy import NUMBA, PYTHON, TRACED, WORTH_COMPILING, Attempt
from mcmc_engine.compiler.traced_route import BetterUntraced
from mcmc_engine.errors import ModelError

EXAMPLES = [{"x": np.array(3.0)}]


def traceable(x):
    return x / 2


def masking(x):
    powers = 2.0 ** np.arange(20)
    return x / 2 ** len(powers[powers < x])


def handling(x):
    try:
        return x / 2
    except ValueError:
        return 0.0


@pytest.mark.parametrize(
    ("allowed", "routes"),
    [
        (policy.for_jit(None), [TRACED, NUMBA, PYTHON]),
        (policy.for_jit(False), [PYTHON, PYTHON, PYTHON]),
        (policy.WITHOUT_NUMBA, [TRACED, PYTHON, PYTHON]),
    ],
)
def test_a_function_takes_the_first_route_that_is_allowed_and_works(allowed, routes):
    functions = traceable, masking, handling
    assert [Compiled(function, "f", EXAMPLES, policy=allowed).route for function in functions] == routes


def test_code_that_is_wrong_goes_down_the_routes_that_are_allowed():
    compiled = Compiled(traceable, "f", EXAMPLES, policy=policy.for_jit(True))
    compiled.demote("it is wrong")
    assert compiled.route == NUMBA
    with pytest.raises(ModelError, match="jit=True forbids Python: it is wrong again"):
        compiled.demote("it is wrong again")
    compiled = Compiled(traceable, "f", EXAMPLES, policy=policy.WITHOUT_NUMBA)
    compiled.demote("it is wrong")
    assert compiled.route == PYTHON


def test_a_long_function_that_draws_is_traced_in_full_only_after_numba():
    full = [Attempt(TRACED, brief=True), Attempt(NUMBA), Attempt(TRACED)]
    assert list(policy.ANY_ROUTE.attempts(True, [BetterUntraced()])) == full
    assert list(policy.ANY_ROUTE.attempts(True, [])) == full[:2]
    assert list(policy.WITHOUT_NUMBA.attempts(True, [])) == [Attempt(TRACED)]


def test_a_statistic_is_compiled_for_enough_work_and_by_numba_only_if_it_loops():
    samples = [np.zeros(3)]
    assert not policy.for_statistic(masking, samples, WORTH_COMPILING - 1).compiles
    assert not policy.for_statistic(masking, [np.zeros(3, np.float32)], WORTH_COMPILING).compiles
    assert policy.for_statistic(traceable, samples, WORTH_COMPILING) == policy.WITHOUT_NUMBA
    assert policy.for_statistic(lambda x: sum(item for item in x), samples, WORTH_COMPILING) == policy.ANY_ROUTE


def test_a_loop_over_points_is_compiled_for_enough_work_if_it_may_be_traced():
    assert policy.for_loop_over_points(traceable, WORTH_COMPILING, None) == policy.WITHOUT_NUMBA
    assert policy.for_loop_over_points(traceable, WORTH_COMPILING, TRACED) == policy.WITHOUT_NUMBA
    assert not policy.for_loop_over_points(traceable, WORTH_COMPILING - 1, None).compiles
    assert not policy.for_loop_over_points(masking, WORTH_COMPILING, NUMBA).compiles
    assert not policy.for_loop_over_points(np.sin, WORTH_COMPILING, None).compiles
