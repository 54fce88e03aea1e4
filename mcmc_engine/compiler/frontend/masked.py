"""Rows that labels select, such as `y[z == k]`.

The graph has fixed shapes, so such an array is held as all the rows and the mask. Work is done on every row, and a
reduction leaves out those that are not selected.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from mcmc_engine.compiler.frontend import keys, scalars
from mcmc_engine.compiler.frontend.array import Function, Traced, Value, apply, call, depends, node_of, select, wrap
from mcmc_engine.compiler.frontend.densities import as_density
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import total

_ROW_BY_ROW: set[object] = {np.where, np.clip, np.zeros_like, np.ones_like, np.round, np.array, np.asarray, np.copy}


def _refuse(*_: object, **__: object) -> NoReturn:
    refuse("this use of rows that a mask on a parameter selects cannot be traced (use np.where)")


class Masked(Traced):
    is_ragged = is_array = by_rows = varies = writeable = True
    value = origin = None
    _current = rearranged = __len__ = __setitem__ = rows = _refuse
    count = property(_refuse)  # So that no loop takes it for another ragged array.

    def __init__(self, mask: Node, whole: Value) -> None:
        self.mask, self.whole = mask, whole
        self.length = scalars.integer(total(cast(mask, "i")), mask.size)
        self.shape, self.ndim, self.dtype = (self.length, *whole.shape[1:]), whole.ndim, whole.dtype
        self.size = self.length * (whole.size // mask.size)

    def copy(self, order: str = "C") -> "Masked":
        return Masked(self.mask, self.whole)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Value:
        return self if not copy and self.dtype == dtype else Masked(self.mask, self.whole.astype(dtype))

    def __getitem__(self, key: Any) -> Value:
        """A view, which nothing may write to."""
        first, *rest = key if isinstance(key, tuple) else (key,)
        if not (isinstance(first, slice) and first == slice(None)) or depends(rest):
            _refuse()
        view = Masked(self.mask, self.whole[key])
        view.writeable = self.writeable = False
        return view

    def filled(self, value: Value) -> Value:
        """All the rows, with this value in those that are not selected."""
        return call(np.where, wrap(keys.selected(self.mask, self.whole.shape)), self.whole, value)


def _select(array: Traced, mask: Traced, rest: Sequence[object]) -> Value:
    if mask.shape != array.shape[: mask.ndim] or not all(isinstance(item, int | slice) for item in rest):
        _refuse()
    rows = array.snapshot() if mask.ndim == 1 else array.snapshot().reshape(mask.size, *array.shape[mask.ndim :])
    return Masked(reshape(mask.node, (mask.size,)), rows[(slice(None), *rest)] if rest else rows)


def on_all_rows(function: Function, *arguments: Value, **keywords: Value) -> Masked:
    """A function of which each row reads the same row of any masked arguments."""
    masked = [item for item in (*arguments, *keywords.values()) if isinstance(item, Masked)]
    mask = masked[0].mask
    if any(item.mask is not mask for item in masked):
        _refuse()

    def whole(item: Value) -> Value:
        return item.whole if isinstance(item, Masked) else item

    result = function(*map(whole, arguments), **{name: whole(item) for name, item in keywords.items()})
    if result.shape[:1] != mask.shape:
        _refuse()
    return Masked(mask, wrap(result))


def _elementwise(function: Function, *arguments: Value, out: Value = None, **keywords: Value) -> Masked:
    operands = [*arguments, *keywords.values()]
    ndim = max(item.ndim for item in operands if isinstance(item, Masked))
    for item in operands:
        is_array = isinstance(item, Traced | list | tuple | np.ndarray)
        if item.ndim != ndim if isinstance(item, Masked) else is_array and node_of(item).ndim >= ndim:
            _refuse()
    result = on_all_rows(function, *arguments, **keywords)
    if out is None:
        return result
    (target,) = out if isinstance(out, tuple) else (out,)
    if not (isinstance(target, Masked) and target.writeable and target.mask is result.mask):
        _refuse()
    if (target.dtype, target.whole.shape) != (result.dtype, result.whole.shape):
        _refuse()
    target.whole = result.whole
    return target


def _reduction(function: Function, neutral: float, a: Masked, axis: int | None = None) -> Value:
    if axis is not None and axis % a.ndim:
        return on_all_rows(partial(call, function), a, axis=axis)
    return call(function, a.filled(np.asarray(neutral, a.dtype)[()]), axis=axis)


def mean(a: Traced, axis: int | None = None) -> Value:
    """For any array whose length varies."""
    return call(np.sum, a, axis) / (a.size if axis is None else a.shape[axis])


def _variance(a: Masked, axis: int | None = None, *, ddof: int = 0) -> Value:
    if axis:
        _refuse()
    count = a.size if axis is None else a.length
    return call(np.sum, (a - mean(a, axis)) ** 2, axis) / call(np.maximum, count - ddof, 0)


def _product(function: Function, a: Value, b: Value) -> Value:
    if isinstance(a, Masked) and isinstance(b, Masked) and a.ndim == b.ndim == 1:
        return call(np.sum, a * b)
    if isinstance(b, Masked) or a.ndim != 2:
        _refuse()
    return on_all_rows(partial(call, function), a, b)


def _density(density: Any, value: Masked, variate: object, parameters: Mapping[str, object]) -> Value:
    return on_all_rows(lambda rows, x, **given: as_density(density, rows, x, given), value, variate, **parameters)


def _get(array: Traced, items: Sequence[Value], shifted: object) -> Value:
    if len(items) != 1 or items[0].dtype == bool:
        _refuse()
    return on_all_rows(operator.getitem, array, items[0])


def _set(array: Traced, items: Sequence[Value], shifted: object, value: Value) -> None:
    (key, *rest), is_alike = items, isinstance(value, Masked) and value.dtype == array.dtype
    if rest or not is_alike or not isinstance(key, Traced) or key.is_ragged or key.dtype != bool:
        _refuse()
    if reshape(key.node, (key.size,)) is not value.mask or value.whole.shape[1:] != array.shape[key.ndim :]:
        _refuse()
    array[...] = value.filled(array.reshape(value.whole.shape)).reshape(array.shape)


_RULES: dict[object, Callable[..., Value]] = {
    np.sum: partial(_reduction, np.sum, 0),
    np.prod: partial(_reduction, np.prod, 1),
    np.any: partial(_reduction, np.any, False),
    np.all: partial(_reduction, np.all, True),
    np.mean: mean,
    np.var: _variance,
    np.std: lambda *arguments, **keywords: call(np.sqrt, _variance(*arguments, **keywords)),
    np.dot: partial(_product, np.dot),
    np.matmul: partial(_product, np.matmul),
    np.shape: lambda a: a.shape,
    np.size: lambda a: a.size,
    np.ndim: lambda a: a.ndim,
    apply: lambda primitive, *arguments: _elementwise(partial(apply, primitive), *arguments),
    as_density: _density,
    operator.getitem: _get,
    operator.setitem: _set,
}


def _of_masked(function: Function, *arguments: Value, **keywords: Value) -> Value:
    rule, is_of_a_distribution = _RULES.get(function), hasattr(getattr(function, "__self__", None), "ppf")
    if not rule and (isinstance(function, np.ufunc) or function in _ROW_BY_ROW or is_of_a_distribution):
        rule = partial(_elementwise, partial(call, function))
    try:
        return (rule or _refuse)(*arguments, **keywords)
    except TypeError:
        _refuse()


def intercept(function: Any, operands: Sequence[object]) -> Callable[..., Value] | None:
    if function is select:
        return _select
    if function is operator.getitem or function is operator.setitem:
        operands = [*operands, *operands[1]]  # type: ignore[misc]
    return partial(_of_masked, function) if any(isinstance(item, Masked) for item in operands) else None
