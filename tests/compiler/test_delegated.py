"""Generated code hands work to a routine, for the cases that are wanted."""

import numpy as np
import pytest

from mcmc_engine.compiler.graph.delegated import Delegated
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.leaves import INPUT, placeholder
from mcmc_engine.compiler.graph.node import make
from mcmc_engine.compiler.graph_code import GraphCode
from mcmc_engine.compiler.passes.batching import batched
from mcmc_kernels.calls import PythonCall
from mcmc_kernels.struct import fixed

RUN = Delegated("run in a test")


class Differences:
    output_size = 2

    def bind(self, inputs, outputs, alarm):
        def call():
            if inputs[0] > 100:
                raise KeyError("far out")
            outputs[:] = inputs[1:] - inputs[0]

        return PythonCall(identity=fixed([id(call)], np.int64)).holding(call)


def run(x):
    one, vector = placeholder(()), make(INPUT, (), (3,), "f", "x")
    (root,) = batched([RUN(Differences(), one > 0, [one, one * np.array([2.0, 5.0])])], {one: vector}, 3)
    code, result = GraphCode("value", [root], 3), np.zeros((2, 3))
    code.load()
    code.bind({"x": x}, [result])()
    np.testing.assert_array_equal(evaluate([root], {"x": x})[0], result)
    return result


def test_only_the_cases_that_are_wanted_are_run():
    np.testing.assert_array_equal(run(np.array([1.0, -2.0, 3.0])), [[1, 0, 3], [4, 0, 12]])


def test_an_exception_from_python_passes_through_generated_code():
    with pytest.raises(KeyError, match="far out"):
        run(np.array([1.0, 200.0, 3.0]))
