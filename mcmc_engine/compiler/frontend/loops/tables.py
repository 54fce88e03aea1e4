"""Any function of NumPy or SciPy may be used on data. In a captured loop, it is called in advance for every pass."""

from collections.abc import Mapping, Sequence

import numpy as np

from mcmc_engine.compiler.frontend import paths, scalars
from mcmc_engine.compiler.frontend.array import Function, Traced, Value, depends, unwrap, wrap
from mcmc_engine.compiler.frontend.loops.lists import item_at
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import as_node, positions


def _in_each_case(value: Value) -> Value:
    """A list or an array of its values, or None."""
    cases = paths.current().cases
    if not depends(value):
        return [unwrap(value)] * cases.count
    found = cases.values(value.node) if isinstance(value, Traced) else None
    if found is None:
        return None
    by_case = np.moveaxis(found, -1, 0).astype(value.dtype)
    return by_case.tolist() if scalars.is_scalar(value) and scalars.number_of(value).python is scalars.YES else by_case


def tabulated(function: Function, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value | None:
    """None unless the arguments depend on data and the counters of loops alone."""
    path = paths.current()
    columns = [column for value in (*arguments, *keywords.values()) if (column := _in_each_case(value)) is not None]
    if len(columns) < len(arguments) + len(keywords):
        return None
    reached, results = np.flatnonzero(np.broadcast_to(path.reached, path.cases.count)), []
    for case in reached:
        given = [column[case] for column in columns]
        results.append(function(*given[: len(arguments)], **dict(zip(keywords, given[len(arguments) :], strict=True))))
    rows = np.zeros(path.cases.count, int)
    rows[reached] = np.arange(len(reached))
    row = take(as_node(rows), path.cases.number)
    if all(type(result) is int for result in results):  # A factorial may be far too large for 64 bits.
        return scalars.value_of(
            scalars.TypedNumber(take(as_node(np.array(results, float)), row), scalars.YES, scalars.YES)
        )
    if all(type(result) is np.ndarray for result in results):
        table = np.array(results)
        return wrap(take(as_node(table), row * table[0].size + positions(table.shape[1:])), table.dtype)
    return item_at(results, row)
