"""What a library's functions do with arrays whose length varies, and with lists that a loop has stacked."""

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy

from mcmc_engine.compiler.frontend import keys, masked, paths, scalars
from mcmc_engine.compiler.frontend.array import Function, Traced, Value, apply, call, depends, like, node_of, wrap
from mcmc_engine.compiler.frontend.complex_array import Complex
from mcmc_engine.compiler.frontend.densities import as_density
from mcmc_engine.compiler.frontend.keys import Within
from mcmc_engine.compiler.frontend.loops.lists import TracedList
from mcmc_engine.compiler.frontend.loops.ragged import Ragged, Row, rows_of
from mcmc_engine.compiler.frontend.loops.running import reduced
from mcmc_engine.compiler.frontend.loops.sequences import Steps, is_packed, traced_range
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import INTERCEPTORS, RULES, Rule
from mcmc_engine.compiler.graph.elementwise import detached, equal
from mcmc_engine.compiler.graph.indexing import rearrange

np: Any = numpy  # Untyped, since mypy takes minutes to find a common type for a table of its functions.

_JOINS = {np.stack, np.concatenate, np.vstack, np.hstack, np.column_stack}
_ROW_BY_ROW = {np.where, np.clip, np.isclose, np.zeros_like, np.ones_like, np.round, np.array, np.asarray, np.copy}


def _refuse(function: object) -> Value:
    refuse(f"`{getattr(function, '__name__', function)}` of an array whose length varies cannot be traced")


def _widest(operands: Sequence[object]) -> Ragged:
    return max((item for item in operands if isinstance(item, Ragged)), key=lambda item: item.ndim)


def _row_by_row(function: Function, *arguments: Value, out: Value = None, **keywords: Value) -> Value:
    widest = _widest([*arguments, *keywords.values()])
    rows = [rows_of(item, widest) for item in arguments]
    named = {name: rows_of(item, widest) for name, item in keywords.items()}

    def row(position: Within) -> Value:
        result = function(*(item(position) for item in rows), **{name: item(position) for name, item in named.items()})
        return result[()] if isinstance(result, Traced) and result.is_array and not result.ndim else result

    result = Ragged(widest.count, row)
    if out is None:
        return result
    (target,) = out if isinstance(out, tuple) else (out,)
    target[...] = result
    return target


def _density(density: Any, value: Ragged, variate: object, parameters: Mapping[str, object]) -> Value:
    if density.variate_axes or density.parameter_axes:
        return value
    return _row_by_row(lambda row, x, **given: as_density(density, row, x, given), value, variate, **parameters)


def _view(array: Traced, items: Sequence[Value], uneven: keys.Uneven | None) -> Ragged:
    """`array[items]`, where one item is a slice of varying length or a ragged array of indices."""
    position = uneven.position if uneven else next(k for k, item in enumerate(items) if isinstance(item, Ragged))
    before, after = items[:position], items[position + 1 :]
    is_single = [scalars.is_scalar(item) or isinstance(item, Within) for item in (*before, *after)]
    has_arrays = any(isinstance(item, Traced | list) and not scalars.is_scalar(item) for item in after)
    if not all(is_single[:position]) or has_arrays or not (uneven or items[position].dtype.kind in "iu"):
        refuse("an axis whose length varies can be traced only as the first, and with no other array as an index")
    indices = None if uneven else items[position].rows()

    def key(row: Within) -> tuple[Value, ...]:
        index = Within(uneven.start + uneven.step * row.node) if uneven else indices and indices(row)
        return (*before, index, *after)

    def frozen() -> Row:
        snapshot = array.snapshot()
        return lambda row: snapshot[key(row)]

    def put(row: Within, value: Value) -> None:
        array[key(row)] = value

    count = uneven.length if uneven else items[position].count
    return Ragged(count, lambda row: array[key(row)], put, frozen)


def _get(array: Traced, items: Sequence[Value], uneven: keys.Uneven | None) -> Ragged:
    view = _view(array, items, uneven)
    return view if uneven else view.copy()


def _set(array: Traced, items: Sequence[Value], shifted: object, value: Value) -> None:
    if not isinstance(shifted, keys.Uneven) and not any(isinstance(item, Ragged) for item in items):
        refuse("an array whose length varies is assigned to a place whose length does not")
    _view(array, items, shifted if isinstance(shifted, keys.Uneven) else None)[...] = value


def _reduction(function: Function, join: Function, start: float, a: Ragged, axis: int | None = None) -> Value:
    if axis is not None and axis % a.ndim:
        return _row_by_row(lambda row: call(function, row, axis=axis % a.ndim - 1), a)
    if function in (np.max, np.min):
        paths.leave_to_python(equal(a.count, 0))
        first = a[Within(a.count * 0)]
    else:
        first = call(function, call(np.full, (1, *a.row_shape), start, a.dtype), axis=0)
    by_column = reduced(partial(call, join), a, first)
    return by_column if axis is not None or a.ndim == 1 else call(function, by_column)


def _logsumexp(a: Ragged) -> Value:
    largest = apply(detached, reduced(partial(call, np.maximum), a, np.float64(-np.inf)))
    shift = call(np.where, call(np.isfinite, call(np.max, largest)), call(np.max, largest), 0.0)[()]
    return call(np.log, call(np.sum, call(np.exp, a - shift))) + shift


def _product(function: Function, a: Value, b: Value) -> Value:
    if isinstance(a, Ragged) and isinstance(b, Ragged) and a.ndim == 1:
        return call(np.sum, (a if b.ndim == 1 else a[:, None]) * b, 0)
    if not isinstance(a, Ragged) or isinstance(b, Ragged) or a.ndim != 2:
        return _refuse(function)
    row, other = a.rows(), wrap(node_of(b))
    return Ragged(a.count, lambda position: call(function, row(position), other))


_OF_RAGGED: dict[object, Rule] = {
    np.sum: partial(_reduction, np.sum, np.add, 0),
    np.prod: partial(_reduction, np.prod, np.multiply, 1),
    np.max: partial(_reduction, np.max, np.maximum, 0),
    np.min: partial(_reduction, np.min, np.minimum, 0),
    np.any: partial(_reduction, np.any, np.logical_or, False),
    np.all: partial(_reduction, np.all, np.logical_and, True),
    np.logaddexp.reduce: lambda a, axis=0: _reduction(np.logaddexp.reduce, np.logaddexp, -np.inf, a, axis),
    np.mean: masked.mean,
    **{function: partial(_product, function) for function in (np.dot, np.matmul, np.inner)},
    np.flip: lambda a: a[::-1] if a.ndim == 1 else _refuse(np.flip),
    np.diff: lambda a: a[1:] - a[:-1] if a.ndim == 1 else _refuse(np.diff),
    np.shape: lambda a: a.shape,
    np.size: lambda a: a.size,
    np.ndim: lambda a: a.ndim,
    apply: lambda primitive, *arguments: _row_by_row(partial(apply, primitive), *arguments),
    as_density: _density,
}


def _of_ragged(function: Function, *arguments: Value, **keywords: Value) -> Value:
    special = sys.modules.get("scipy.special")
    rule = _logsumexp if special and function is special.logsumexp else _OF_RAGGED.get(function)
    is_of_a_distribution = hasattr(getattr(function, "__self__", None), "ppf")
    if not rule and (isinstance(function, np.ufunc) or function in _ROW_BY_ROW or is_of_a_distribution):
        rule = partial(_row_by_row, partial(call, function))
    try:
        return (rule or _refuse(function))(*arguments, **keywords)
    except TypeError:
        return _refuse(function)


def _of_lists(function: Function, *arguments: Value, **keywords: Value) -> Value:
    first, *rest = arguments or (None,)
    if function in (max, min) and is_packed(first) and not rest and not keywords:
        return reduced(partial(call, function), first, first[0])
    if function in _JOINS and isinstance(first, TracedList) and first.is_stacked and isinstance(first.length, int):
        return _joined(function, first.as_array(), *rest, **keywords)

    return call(function, *map(_as_arrays, arguments), **{name: _as_arrays(item) for name, item in keywords.items()})


def _joined(function: Function, rows: Value, *arguments: Value, **keywords: Value) -> Value:
    if isinstance(rows, Complex):
        return Complex(*(_joined(function, part, *arguments, **keywords) for part in rows.parts()))
    return wrap(rearrange(rows.node, lambda index: function(list(index), *arguments, **keywords)))


def _as_arrays(value: Value) -> Value:
    if isinstance(value, TracedList) and value.is_stacked:
        return value.as_array()
    return like(value, map(_as_arrays, value)) if isinstance(value, list | tuple) else value


def _has_stacked_list(values: Sequence[object]) -> bool:
    return any(is_packed(item) or _has_stacked_list(item) for item in values if isinstance(item, list | tuple))


def _intercept(function: Any, operands: Sequence[object]) -> Callable[..., Value] | None:
    if rule := masked.intercept(function, operands):
        return rule
    if function is operator.getitem or function is operator.setitem:
        return _get if function is operator.getitem else _set
    if _has_stacked_list(operands):
        return partial(_of_lists, function)
    if any(map(is_packed, operands)):
        return partial(_of_lists if function in (max, min) else _of_ragged, function)
    return None


def _arange(*arguments: Value) -> Value:
    steps = traced_range(*arguments)
    assert isinstance(steps, Steps) and depends(arguments)
    length, at = steps.indexed
    if length.is_constant:
        return node_of(at(length * 0)) + numpy.arange(int(length.value)) * (arguments[2] if len(arguments) > 2 else 1)
    return Ragged(length, lambda position: wrap(node_of(at(position.node))))


INTERCEPTORS.insert(0, _intercept)  # Any other would take a stacked list apart, to look at its items.
RULES[np.arange] = _arange
