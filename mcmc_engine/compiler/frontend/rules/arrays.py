"""Rules for making, converting, joining and reducing arrays."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy
from numpy.typing import DTypeLike

from mcmc_engine.compiler.frontend import functions as f
from mcmc_engine.compiler.frontend import missing, paths, scalars
from mcmc_engine.compiler.frontend.array import Function, Traced, Value, call, depends, node_of, unwrap, wrap
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import RULES, Rule, on_nodes
from mcmc_engine.compiler.graph.assembly import combine, scatter
from mcmc_engine.compiler.graph.elementwise import add, cast, multiply, where
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.kinds import DTYPES, kind_of
from mcmc_engine.compiler.graph.leaves import broadcast, positions
from mcmc_engine.compiler.graph.maths import sqrt
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import product_along

np: Any = numpy  # Untyped, since mypy takes minutes to find a common type for a table of its functions.


def _with_dtype(rule: Rule) -> Rule:
    def converting(a: object, *rest: object, dtype: DTypeLike | None = None, **more: object) -> Node:
        if dtype is None:
            return rule(a, *rest, **more)
        return cast(rule(wrap(_converted(a, dtype)), *rest, **more), kind_of(np.dtype(unwrap(dtype))))

    return converting


def _joining(function: Function) -> Rule:
    def rule(arrays: Iterable[object], *arguments: object, **keywords: object) -> Node:
        return combine([node_of(item) for item in arrays], lambda codes: function(codes, *arguments, **keywords))

    return rule


def _filling(function: Function) -> Rule:
    return lambda array, k=0: combine([node_of(array)], lambda codes: function(codes[0], k))


def _converted(value: object, dtype: DTypeLike | None = None, *, copy: bool | None = True) -> Value:
    dtype = None if dtype is None else np.dtype(unwrap(dtype))
    if not copy and isinstance(value, Traced) and value.is_array and (dtype is None or dtype == value.dtype):
        return value
    if not depends(value):
        return np.array(unwrap(value), dtype)
    if dtype is None:
        return node_of(value)
    if dtype not in DTYPES.values():
        refuse(f"conversion to {dtype} cannot be traced")
    if isinstance(value, Traced):
        return value.as_kind(kind_of(dtype))
    return paths.checked_cast(node_of(value), kind_of(dtype))


def _contiguous(a: object, dtype: DTypeLike | None = None) -> Traced:
    array = call(np.atleast_1d, call(np.asarray, a, dtype))
    return array.rearranged(np.ascontiguousarray, by_layout=True)


def _numpy_scalar(dtype: type, value: object) -> Value:
    """`np.float64` or `np.int64`, which convert an array too."""
    array = call(np.asarray, value, dtype)
    return array if array.ndim else array[()]


def _item(a: Traced, *index: object) -> Value:
    if not index and a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    if len(index) == 1 and isinstance(index[0], tuple):
        index = index[0]
    return scalars.in_python(node_of(a[index] if len(index) > 1 else a.reshape(-1)[index or 0]))


def _diag(v: object, k: int = 0) -> Value:
    return call(np.diagonal, v, k) if node_of(v).ndim == 2 else _filling(np.diag)(v, k)


def _full(shape: object, fill_value: object, dtype: DTypeLike | None = None) -> Node:
    return broadcast(node_of(wrap(_converted(fill_value, dtype))), np.broadcast_shapes(unwrap(shape)))


def _full_like(a: object, fill_value: object, dtype: DTypeLike | None = None, *, shape: object = None) -> Value:
    node = node_of(a)
    if dtype is None:
        dtype = a.dtype if isinstance(a, Traced) else DTYPES[node.kind]
    return call(np.full, node.shape if shape is None else shape, fill_value, dtype)


def _take(a: object, indices: object, axis: int | None = None) -> Value:
    array = wrap(_converted(a, copy=False))
    taken = array.ravel()[indices] if axis is None else array[(slice(None),) * (axis % array.ndim) + (indices,)]
    return taken.copy()


def _clip(a: object, a_min: object = None, a_max: object = None, *, min: object = None, max: object = None) -> Node:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return f.clip(node_of(a), *(None if bound is None else node_of(bound) for bound in (low, high)))


def _block(arrays: Sequence[object]) -> Node:
    rows = [call(np.hstack, row) for row in arrays if isinstance(row, list)]
    return node_of(call(np.vstack, rows) if rows else call(np.hstack, arrays))


def _select(condlist: Sequence[object], choicelist: Sequence[object], default: object = 0) -> Node:
    result = node_of(default)
    for test, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(node_of(test), node_of(choice), result)
    return result


def _add_at(a: Traced, indices: object, b: object) -> None:
    a[...] = wrap(a.node + scatter(a.shape, [(node_of(b), positions(a.shape)[unwrap(indices)])]))


def _fill_diagonal(a: Traced, val: object) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val


def _ufunc_outer(function: Function, a: object, b: object) -> Value:
    left = node_of(a)
    return call(function, wrap(reshape(left, left.shape + (1,) * node_of(b).ndim)), b)


_REDUCTIONS: dict[object, Rule] = {
    np.sum: f.total,
    np.prod: partial(f.reduction, product_along),
    **dict.fromkeys([np.max, np.amax], f.largest),
    **dict.fromkeys([np.min, np.amin], f.smallest),
    np.any: f.any_of,
    np.all: f.all_of,
    np.mean: f.mean,
    np.var: f.var,
    np.cumsum: partial(f.running, add),
    np.cumprod: partial(f.running, multiply),
    np.trace: f.trace,
    np.argmax: partial(f.place_of, f.largest),
    np.argmin: partial(f.place_of, f.smallest),
    np.nansum: missing.nansum,
    np.nanprod: missing.nanprod,
    np.nancumsum: missing.nancumsum,
    np.nancumprod: missing.nancumprod,
    np.nanmean: missing.nanmean,
    np.nanvar: missing.nanvar,
    np.nanstd: missing.nanstd,
    np.nanmax: partial(missing.nan_extreme, f.largest, -np.inf),
    np.nanmin: partial(missing.nan_extreme, f.smallest, np.inf),
    np.nanargmax: partial(missing.nan_place, partial(f.place_of, f.largest), -np.inf),
    np.nanargmin: partial(missing.nan_place, partial(f.place_of, f.smallest), np.inf),
}
_RULES: dict[object, Rule] = {
    **{function: _with_dtype(on_nodes(rule, "a")) for function, rule in _REDUCTIONS.items()},
    **{function: _joining(function) for function in (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)},
    **{function: _filling(function) for function in (np.tril, np.triu)},
    np.diag: _diag,
    **dict.fromkeys([np.array, np.copy], _converted),
    **dict.fromkeys([np.asarray, np.asanyarray], partial(_converted, copy=False)),
    np.ascontiguousarray: _contiguous,
    **{dtype: partial(_numpy_scalar, dtype) for dtype in (np.float64, np.int64)},
    np.ndarray.item: _item,
    **dict.fromkeys([np.zeros_like, np.empty_like], lambda a, *rest, **more: _full_like(a, 0, *rest, **more)),
    np.ones_like: lambda a, *rest, **more: _full_like(a, 1, *rest, **more),
    np.full_like: _full_like,
    np.full: _full,
    np.shape: lambda a: node_of(a).shape,
    np.ndim: lambda a: node_of(a).ndim,
    np.size: lambda a, axis=None: np.size(positions(node_of(a).shape), axis),
    np.isscalar: lambda a: isinstance(a, Traced) and not a.is_array,
    np.append: lambda arr, values, axis=None: combine(
        [node_of(arr), node_of(values)], lambda codes: np.append(codes[0], codes[1], axis)
    ),
    np.insert: lambda arr, obj, values, axis=None: combine(
        [node_of(arr), cast(node_of(values), node_of(arr).kind)],
        lambda codes: np.insert(codes[0], unwrap(obj), codes[1], axis),
    ),
    np.pad: lambda array, pad_width: combine([node_of(array)], lambda codes: np.pad(codes[0], unwrap(pad_width))),
    np.block: _block,
    np.select: _select,
    np.take: _take,
    np.convolve: on_nodes(f.convolve, "a", "v"),
    np.linspace: on_nodes(f.linspace, "start", "stop"),
    np.nan_to_num: on_nodes(missing.nan_to_num, "x", "nan", "posinf", "neginf"),
    np.isclose: on_nodes(f.isclose, "a", "b"),
    np.allclose: lambda *arguments, **keywords: f.all_of(RULES[np.isclose](*arguments, **keywords)),
    np.vdot: on_nodes(lambda a, b: f.total(a * reshape(b, a.shape))),
    np.clip: _clip,
    np.add.at: _add_at,
    np.fill_diagonal: _fill_diagonal,
    np.std: lambda *arguments, **keywords: sqrt(RULES[np.var](*arguments, **keywords)),
    np.count_nonzero: lambda a, axis=None: f.total(cast(node_of(a), "b"), axis),
    np.average: on_nodes(f.average, "a", "weights"),
    np.diff: on_nodes(f.diff, "a", "prepend", "append"),
    np.bincount: on_nodes(f.bincount, "x", "weights"),
    np.polyval: on_nodes(f.polyval),
    np.add.reduce: lambda a, axis=0: f.total(node_of(a), axis),
    np.multiply.reduce: lambda a, axis=0: f.reduction(product_along, node_of(a), axis),
    np.maximum.reduce: lambda a, axis=0: f.largest(node_of(a), axis),
    np.minimum.reduce: lambda a, axis=0: f.smallest(node_of(a), axis),
    np.logaddexp.reduce: lambda a, axis=0, keepdims=False: f.logsumexp(node_of(a), axis, None, keepdims),
    np.add.accumulate: lambda a, axis=0: f.running(add, node_of(a), axis),
    **{function.outer: partial(_ufunc_outer, function) for function in (np.add, np.subtract, np.multiply, np.divide)},
    **{function.outer: partial(_ufunc_outer, function) for function in (np.minimum, np.maximum)},
}
RULES.update(_RULES)
