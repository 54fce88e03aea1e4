"""Rules for sorting, searching and quantiles."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Value, call, depends, node_of, wrap
from mcmc_engine.compiler.frontend.functions import Axes, isnan, maximum, minimum, total
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import INTERCEPTORS, RULES, Rule, on_nodes
from mcmc_engine.compiler.graph.elementwise import cast, where
from mcmc_engine.compiler.graph.indexing import move_axis, rearrange, reshape, take
from mcmc_engine.compiler.graph.leaves import as_node, known, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.ordering import count_before, sorting_order

np: Any = numpy  # Untyped, since mypy takes minutes to find a common type for a table of its functions.


def _as_rows(a: Node, axis: int | None) -> Node:
    return reshape(a, (a.size,)) if axis is None else move_axis(a, axis, -1)


def sort(a: Node, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Node:
    rows = _as_rows(a, axis)
    return move_axis(take(rows, sorting_order(paths.exact_float(rows))), -1, axis or 0)


def argsort(a: Node, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Node:
    rows = _as_rows(a, axis)
    return move_axis(sorting_order(paths.exact_float(rows)) - positions(rows.shape)[..., :1], -1, axis or 0)


def searchsorted(a: Node, v: Node, side: str = "left", sorter: Node | None = None) -> Node:
    if sorter is not None:
        a = take(a, paths.checked_index(sorter, a.size))
    if a.kind == v.kind == "i":
        a, v = paths.exact_float(a), paths.exact_float(v)
    return count_before(a, v, after_ties=side == "right")


def digitize(x: Node, bins: Node, right: bool = False) -> Node:
    side, edges = "left" if right else "right", known(bins)
    if edges is None:
        paths.leave_to_python(take(bins, np.arange(1, bins.size)) < take(bins, np.arange(bins.size - 1)))
    elif edges.size and edges[0] > edges[-1]:
        return bins.size - searchsorted(rearrange(bins, np.flip), x, side)
    return searchsorted(bins, x, side)


def _between_ranks(rows: Node, rank: Node, count: Node) -> Node:
    """Interpolates in each sorted row, among its first `count` elements. `rank` ends in the axes of the rows."""
    starts, last = positions(rows.shape)[..., 0], maximum(count - 1, as_node(0))
    below = minimum(maximum(cast(rank, "i"), as_node(0)), last)
    low, high = take(rows, below + starts), take(rows, minimum(below + 1, last) + starts)
    share = rank - below
    return where(share > 0, (1 - share) * low + share * high, low)


def quantile(
    skips_nan: bool, a: Node, q: Node, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    if method != "linear":
        refuse(f"quantiles by the method {method!r} cannot be traced")
    paths.leave_to_python(~((q >= 0) & (q <= 1)))
    axes = normalize_axis_tuple(tuple(range(a.ndim)) if axis is None else axis, a.ndim)
    others = tuple(length for k, length in enumerate(a.shape) if k not in axes)
    pooled = rearrange(a, lambda index: np.moveaxis(index, axes, range(-len(axes), 0)).reshape(*others, -1))
    rows = sort(cast(pooled, "f"))
    count = total(~isnan(rows), -1) if skips_nan else as_node(rows.shape[-1])
    result = _between_ranks(rows, reshape(cast(q, "f"), q.shape + (1,) * len(others)) * (count - 1), count)
    if not skips_nan:
        result = where(isnan(rearrange(rows, lambda index: index[..., -1])), np.nan, result)
    kept = tuple(1 if k in axes else length for k, length in enumerate(a.shape))
    return reshape(result, q.shape + kept) if keepdims else result


def _percentile(
    skips_nan: bool, a: Node, q: Node, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    return quantile(skips_nan, a, q / 100, axis, method=method, keepdims=keepdims)


def _median(skips_nan: bool, a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return quantile(skips_nan, a, as_node(0.5), axis, keepdims=keepdims)


def _take_along_axis(arr: object, indices: object, axis: int | None = -1) -> Value:
    array = wrap(node_of(arr), getattr(arr, "dtype", None))
    if axis is None:
        return call(np.ravel, array)[indices]
    key: list[object] = list(np.indices(array.shape, sparse=True))
    key[normalize_axis_index(axis, array.ndim)] = indices
    return array[tuple(key)]


def _rule_for_varying_indices(function: object, operands: Sequence[object]) -> Rule | None:
    """With fixed indices, `take_along_axis` only moves elements."""
    return _take_along_axis if function is np.take_along_axis and depends(operands[1:]) else None


_RULES: dict[object, Rule] = {
    np.sort: on_nodes(sort, "a"),
    np.argsort: on_nodes(argsort, "a"),
    np.searchsorted: on_nodes(searchsorted, "a", "v", "sorter"),
    np.digitize: on_nodes(digitize, "x", "bins"),
    np.median: on_nodes(partial(_median, False), "a"),
    np.nanmedian: on_nodes(partial(_median, True), "a"),
    np.quantile: on_nodes(partial(quantile, False), "a", "q"),
    np.nanquantile: on_nodes(partial(quantile, True), "a", "q"),
    np.percentile: on_nodes(partial(_percentile, False), "a", "q"),
    np.nanpercentile: on_nodes(partial(_percentile, True), "a", "q"),
}
RULES.update(_RULES)
INTERCEPTORS.append(_rule_for_varying_indices)
