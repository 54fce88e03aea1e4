"""Any function of NumPy or SciPy may be used on data. In a captured loop, it is called in advance for every pass."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mcmc_engine.compiler.frontend import paths, scalars
from mcmc_engine.compiler.frontend.array import Function, Traced, Value, depends, unwrap, wrap
from mcmc_engine.compiler.frontend.loops.lists import item_at
from mcmc_engine.compiler.frontend.loops.ragged import Ragged
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import as_node, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.passes.loops.cases import MOST_ELEMENTS


def _in_each_case(value: Value) -> Iterable[Value] | None:
    cases = paths.current().cases
    if not depends(value):
        return itertools.repeat(unwrap(value), cases.count)
    if not isinstance(value, Traced) or not cases.can_tell(value.node):
        return None
    by_case = (found.astype(value.dtype) for found in cases.each(value.node))
    is_pythons = scalars.is_scalar(value) and scalars.number_of(value).python is scalars.YES
    return (found.item() for found in by_case) if is_pythons else by_case


def tabulated(function: Function, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value | None:
    """None unless the arguments depend on data and the counters of loops alone."""
    path = paths.current()
    columns = [column for value in (*arguments, *keywords.values()) if (column := _in_each_case(value)) is not None]
    if len(columns) < len(arguments) + len(keywords):
        return None
    is_reached, results, size = np.broadcast_to(path.reached, path.cases.count), [], 0
    for given in itertools.compress(zip(*columns, strict=True), is_reached):
        results.append(function(*given[: len(arguments)], **dict(zip(keywords, given[len(arguments) :], strict=True))))
        size += getattr(results[-1], "size", 1)
        if size > MOST_ELEMENTS:
            paths.refuse(
                f"a loop takes more than {MOST_ELEMENTS:,} values in all from one function or mask of its data"
            )
    rows = np.zeros(path.cases.count, int)
    rows[is_reached] = np.arange(len(results))
    return _looked_up(results, take(as_node(rows), path.cases.number))


def _looked_up(results: Sequence[Value], row: Node) -> Value:
    if all(type(result) is int for result in results):  # A factorial may be far too large for 64 bits.
        return scalars.value_of(
            scalars.TypedNumber(take(as_node(np.array(results, float)), row), scalars.YES, scalars.YES)
        )
    if all(type(result) is tuple for result in results):
        return tuple(_looked_up(column, row) for column in zip(*results, strict=True))
    if not all(type(result) is np.ndarray for result in results):
        return item_at(results, row)
    if len({result.shape for result in results}) == 1:
        return _row_of(np.array(results), row)
    lengths, table = np.array([len(result) for result in results]), np.concatenate(results)
    start = take(as_node(np.cumsum(lengths) - lengths), row)
    padded = np.concatenate([table, table[:1]])  # The first row is read before it is known that there is one.
    return Ragged(take(as_node(lengths), row), lambda position: _row_of(padded, start + position.node))


def _row_of(table: np.ndarray, row: Node) -> Value:
    return wrap(take(as_node(table), row * table[0].size + positions(table.shape[1:])), table.dtype)
