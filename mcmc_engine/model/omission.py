"""Leaves observations out of a function that returns one number, by taking their factors' rows out of its graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.functions.bound import Bound, unbound
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.rewriting import rebuild, rewrite
from mcmc_engine.compiler.graph_function import results_of
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.model.parts import ModelParts
from mcmc_engine.model.structure import Structure, total_with_outer_names, with_outer_names


def without_elements(total: Node, factors: Sequence[Factor], elements: Mapping[str, np.ndarray]) -> Node:
    """`elements` has a mask for some of the data. A row goes if all of its variate is in the mask."""
    left_out: dict[Node, np.ndarray] = {}
    for factor in factors:
        if factor.variable in elements:
            rows = factor.rows[factor.rows_within(elements[factor.variable])]
            np.put(left_out.setdefault(factor.node, np.zeros(factor.node.shape, bool)), rows, True)

    def rule(node: Node, args: list[Node]) -> Node | None:
        return where(left_out[node], 0.0, rebuild(node, args)) if node in left_out else None

    return rewrite([total], rule)[0]


def omitting(term: Compiled, complete: Compiled, model: ModelParts, elements: Mapping[str, np.ndarray]) -> Bound:
    """A traced term without the rows of these elements. `complete` is the same function, on data with no NaN.

    In Python the result also has whatever the function and its graph differ by on the complete data. That is nothing,
    unless the trace is wrong, and so the audit still compares compiled code with the user's own function.
    """
    assert term.traced
    factors = Structure(model.space, [term], model.data).factors
    kept = without_elements(total_with_outer_names(term), factors, elements)
    (fault,) = with_outer_names(term, [term.traced.fault])
    results = results_of([kept], fault)
    traced_whole = results_of([total_with_outer_names(complete)]) if complete.traced else None
    inputs_of_whole = [name for name in term.names if term.own_name(name) in term.traced.inputs]

    def without_rows(**arrays: Any) -> Any:
        (value,) = results(**arrays)
        if paths.is_tracing() or traced_whole is None:
            return value
        point = {name: np.asarray(arrays[name]) for name in inputs_of_whole}
        (written,), (traced,) = complete.in_python({**complete.example, **point}), traced_whole(**point)
        return value + (written - traced) if np.isfinite(written - traced) else value

    return Bound(without_rows, {name: name for name in term.names}, {}, original=unbound(term.python_function))
