"""A function that is made from a graph. It runs in NumPy and in a trace, so it is compiled and checked as any other."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import node_of, wrap
from mcmc_engine.compiler.functions.bound import Bound
from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.leaves import as_node, inputs_of
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.rewriting import substitute


def results_of(roots: Sequence[Node], fault: Node | None = None) -> Callable[..., list[Any]]:
    """What gives the roots, from their inputs by name. In a trace it leaves the call to Python where `fault` holds."""
    fault, formulas = fault or as_node(False), with_formulas(roots)
    inputs = inputs_of([*roots, fault])

    def results(**arrays: Any) -> list[Any]:
        if not paths.is_tracing():
            return [np.array(value)[()] for value in evaluate(formulas, arrays)]
        given = {node: cast(node_of(arrays[name]), node.kind) for name, node in inputs.items()}
        *found, is_faulty = substitute(
            [*(roots if paths.current().recording.keeps_densities else formulas), fault], given
        )
        paths.leave_to_python(is_faulty)
        return wrap(found)

    return results


def as_function(roots: Sequence[Node]) -> Bound:
    """It returns a list."""
    return Bound(results_of(roots), {name: name for name in inputs_of(roots)}, {})


def every_item(result: Sequence[object]) -> list[tuple[int | str, ...]]:
    """Selects the outputs of such a function."""
    return [(position,) for position in range(len(result))]
