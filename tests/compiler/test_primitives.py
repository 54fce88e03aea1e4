"""One record is a whole operation, and a rule that it lacks raises."""

import sys
import weakref
from unittest.mock import patch

import numpy as np
import pytest

import mcmc_engine as mc
from mcmc_engine.compiler.backend import emission
from mcmc_engine.compiler.frontend import registry
from mcmc_engine.compiler.graph.elementwise import Elementwise
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.expressions import CFunction
from mcmc_engine.compiler.graph.leaves import INPUT, as_node, placeholder
from mcmc_engine.compiler.graph.matrices import MatrixFunction
from mcmc_engine.compiler.graph.node import PRIMITIVES, MissingRule, Primitive, make
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.passes.batching import batched
from mcmc_engine.compiler.passes.dependence import dependence
from mcmc_engine.compiler.passes.gradient import gradient

X = make(INPUT, (), (3, 3), "f", "x")


@pytest.fixture(autouse=True)
def forget_new_primitives():
    with patch.dict(PRIMITIVES):
        yield


def emit(root):
    return emission.write("value", [root], as_node(False), as_node(0.0), 9)


PASSES = {
    "evaluation": lambda root: evaluate([root], {"x": np.eye(3)}),
    "rebuilding": lambda root: substitute([root], {X: 2 * X}),
    "its gradient": lambda root: gradient(root, [X]),
    "batching": lambda root: batched([root], {X: make(INPUT, (), (3, 3, 5), "f", "many")}, 5),
    "the elements that it reads": lambda root: dependence([root], X),
    "emission": emit,
}


@pytest.mark.parametrize("purpose", PASSES)
def test_a_missing_rule_raises(purpose):
    root = total(make(Primitive("bare"), [X], X.shape, "f"))
    with pytest.raises(MissingRule, match=f"`bare` has no rule for {purpose}"):
        PASSES[purpose](root)


@pytest.mark.parametrize("record", [Elementwise, MatrixFunction])
def test_a_forgotten_derivative_is_not_taken_for_zero(record):
    with pytest.raises(MissingRule, match="its gradient"):
        gradient(total(record("forgetful", np.negative, None)(X)), [X])


def test_an_elementwise_operation_that_is_neither_emitted_nor_expanded_raises():
    with pytest.raises(MissingRule, match="emission"):
        emit(total(Elementwise("abstract", np.negative, None)(X)))


def test_a_name_is_taken_once():
    with pytest.raises(ValueError, match="already an operation named exp"):
        Primitive("exp")


def test_one_record_gives_a_value_and_a_gradient_inside_and_outside_a_scan(monkeypatch):
    copysign = Elementwise("copysign", np.copysign, CFunction("copysign"), lambda y, a, b: (y / a, 0.0))
    monkeypatch.setitem(registry.RULES, np.copysign, registry.on_nodes(copysign))

    def density(x, y):
        last, steps = mc.scan(lambda state, y_t: (state + np.copysign(x, y_t), np.copysign(x**2, y_t)), 0.0, y)
        return last + np.sum(steps) + np.copysign(x, -1.0)

    model = mc.Model(density, params={"x": mc.Real()}, data={"y": [1.0, -2.0, 3.0, 4.0]})
    assert model.log_density(x=3.0) == 2 * 3 + 2 * 9 - 3
    assert model.gradient(x=3.0)["x"] == 2 + 4 * 3 - 1


def test_a_node_is_freed_with_no_python_code_in_which_ctrl_c_would_be_dropped():
    calls, nodes = [], [placeholder(()) + 1]
    reference = weakref.ref(nodes[0])
    sys.setprofile(lambda frame, event, _: calls.append(frame) if event == "call" else None)
    nodes.clear()
    sys.setprofile(None)
    assert reference() is None and not calls
