"""The array that a traced function sees: data, whose values are known, or an expression in the parameters."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.origins import Origin
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.storage import Storage
from mcmc_engine.compiler.graph.assembly import combine, scatter
from mcmc_engine.compiler.graph.elementwise import cast, equal, where
from mcmc_engine.compiler.graph.indexing import reshape, take
from mcmc_engine.compiler.graph.kinds import Kind, Shape, kind_of
from mcmc_engine.compiler.graph.leaves import as_node, core, known, positions
from mcmc_engine.compiler.graph.node import Node


def call(function: Callable[..., object], *arguments: object, **keywords: object) -> Any:
    """What a library's function gives in the trace that is running."""
    return paths.current().recording.call(function, *arguments, **keywords)


def apply(primitive: Callable[..., Node], *arguments: object) -> Any:
    """One operation of the graph, on traced arrays or plain values."""
    paths.spend()
    return wrap(primitive(*map(node_of, arguments)))


def _operators(function: Any) -> tuple[Any, Any, Any]:
    def binary(left: Any, right: Any) -> Any:
        if function is np.multiply and (_repeats(left, right) or _repeats(right, left)):
            refuse("a list is repeated a number of times that depends on a parameter")
        if function is np.power and type(right) is int and right == 2 and left.is_array and left.dtype == bool:
            return call(np.square, left)  # As NumPy's operator does, which makes the result int8.
        return call(function, left, right)

    def in_place(self: "Traced", other: Any) -> Any:
        return call(function, self, other, out=self) if self.is_array else binary(self, other)

    return binary, (lambda self, other: binary(other, self)), in_place


def _repeats(items: Any, count: Any) -> bool:
    return isinstance(items, list | tuple) and not count.is_array


def _method(function: Any) -> Any:
    return lambda *arguments, **keywords: call(function, *arguments, **keywords)


def _packed(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments or None


class Traced:
    """Behaves as a NumPy array does, views and assignment included, or refuses.

    With no axes it is one of NumPy's scalars, which never change, unless `is_array` says otherwise.
    """

    __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self, storage: Storage, index: np.ndarray | None = None, writeable: bool = True, is_array: bool = False
    ) -> None:
        self.storage, self.writeable = storage, writeable
        self.shape: Shape = (storage.content if index is None else index).shape
        self.ndim, self.size, self.dtype = len(self.shape), math.prod(self.shape), storage.dtype
        self.is_array = is_array or self.ndim > 0
        self._seen, self._content = 0 if index is None else -1, storage.content
        self._node: Node | None = None
        self.origin: Origin | None = None  # If it was made by moving the elements of data.
        self._is_view = index is not None
        if index is not None:
            self._index = index

    @cached_property
    def _index(self) -> np.ndarray:
        return positions(self.shape)

    def _current(self) -> Node | np.ndarray:
        self.storage.require_fresh()
        if self._seen != self.storage.version:
            self._seen, self._content, self._node = self.storage.version, self.storage.read(self._index), None
        return self._content

    @property
    def node(self) -> Node:
        content = self._current()
        self._node = self._node or as_node(content)
        return self._node

    @property
    def value(self) -> Any:
        """The values, read-only, if they depend on data alone; or else None."""
        content = self._current()
        value = known(content) if isinstance(content, Node) else content
        if value is None:
            return None
        return np.broadcast_to(value.astype(self.dtype, copy=False), self.shape)

    @property
    def varies(self) -> bool:
        """Whether it depends on a parameter."""
        content = self._current()
        return isinstance(content, Node) and not core(content).is_constant

    @property
    def by_rows(self) -> bool:
        """Whether NumPy surely holds its axes in their own order, as it then holds those of results made from it."""
        if sum(length > 1 for length in self.shape) < 2:
            return True
        if not self._is_view:
            return self.storage.by_rows
        strides = [abs(step) for step, length in zip(self._index.strides, self.shape, strict=True) if length > 1]
        return self.storage.by_rows and strides == sorted(strides, reverse=True)

    @property
    def is_contiguous(self) -> bool:
        return self.storage.by_rows and (not self._is_view or self._index.flags.c_contiguous)

    def as_index(self) -> Node:
        return self.node

    def as_kind(self, kind: Kind) -> Node:
        return paths.checked_cast(self.node, kind)

    def example(self) -> Any:
        """A value of the same type and shape."""
        ones = np.ones(self.shape, self.dtype)
        return ones if self.is_array else ones[()]

    def may_overlap(self, other: "Traced") -> None:
        """Note that NumPy may have made this array as a view of the other."""
        if other.writeable or other.storage.is_shared:
            self.storage.may_overlap(other.storage)
        self.writeable &= other.writeable

    def rearranged(self, how: Callable[[Any], Any], by_layout: bool = False) -> Any:
        """Apply a NumPy function that only moves elements. The result is a view if NumPy's would be.

        `by_layout` says that this depends on the order of the elements in memory.
        """
        paths.spend()
        result = self._rearranged(how, by_layout)
        if origin := origin_of(self):
            note_origin(result, origin.moved(how))
        return result

    def _rearranged(self, how: Callable[[Any], Any], by_layout: bool) -> Any:
        content = self.storage.content
        if isinstance(content, np.ndarray) and not content.flags.writeable and not self.storage.is_shared:
            return wrap(how(self.value))  # Data that never change need no record.
        index = how(self._index if self.is_array else np.int64(0))
        if isinstance(index, list | tuple):
            return type(index)(self._picked(item) for item in index)
        if by_layout and not self.storage.by_rows:
            result = self._picked(np.array(index))
            result.may_overlap(self)
            return result
        return self._picked(index)

    def _picked(self, index: Any) -> Any:
        if not isinstance(index, np.ndarray):
            element = self.storage.read(np.asarray(index))
            return wrap(element, self.dtype) if isinstance(element, Node) else element[()]
        if np.may_share_memory(index, self._index):
            return Traced(self.storage, index, self.writeable and index.flags.writeable, is_array=True)
        content = self.storage.read(index)
        content = content if isinstance(content, Node) else np.asarray(content)
        storage = Storage(content, self.dtype, self.storage.by_rows and index.flags.c_contiguous)
        return Traced(storage, writeable=index.flags.writeable, is_array=True)

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if not depends(items):
            return self.rearranged(operator.itemgetter(unwrap(key)))
        result = wrap(take(self.node, _moving_index(self.shape, items)), self.dtype)
        if isinstance(result, Traced) and result.ndim:
            if not any(isinstance(item, list | tuple) or getattr(item, "is_array", False) for item in items):
                result.may_overlap(self)  # Integers and slices give a view.
            if len(items) > 1 or not self.by_rows or not getattr(key, "by_rows", True):
                result.storage.forget_layout()
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        paths.spend()
        if not self.writeable or not self.is_array:
            refuse("the function changes an array that outlives the call")
        new = value.as_kind(kind_of(self.dtype)) if isinstance(value, Traced) else node_of(value)
        if depends(key):
            if not isinstance(key, Traced) or new.size != 1:
                refuse("assignment at a place that depends on a parameter cannot be traced")
            new = paths.checked_cast(take(new, 0), kind_of(self.dtype))
            key, new = ..., where(selected(key, self.shape), new, self.node)
        self.storage.write(self._index[unwrap(key)], new)

    def _concrete(self, use: str) -> Any:
        value = self.value
        return refuse(f"a value that depends on a parameter is {use}") if value is None else value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._concrete("passed to code that cannot be traced"), dtype, copy=copy)

    def __float__(self) -> float:
        return float(self._concrete("passed to code that cannot be traced"))

    def __int__(self) -> int:
        return int(self._concrete("passed to code that cannot be traced"))

    def __index__(self) -> int:
        return operator.index(self._concrete("used as a length, the end of a slice or the index of a list"))

    def __format__(self, specification: str) -> str:
        return format(self._concrete("made into text"), specification)

    def __str__(self) -> str:
        return format(self)

    def __bool__(self) -> bool:
        if self.value is not None or self.size != 1:
            return bool(self._concrete("an array, and is used as one truth value"))
        return paths.decide(cast(take(self.node, 0), "b"))

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self) -> Iterator[Any]:
        paths.require_short(len(self))
        return (self[k] for k in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        found = getattr(self._concrete(f"asked for `.{name}`, which cannot be traced"), name)
        return partial(call, getattr(np.ndarray, name), self) if callable(found) else wrap(found)

    def __array_ufunc__(self, function: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        return call(function if method == "__call__" else getattr(function, method), *arguments, **keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return call(function, *arguments, **keywords)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if not copy and self.dtype == unwrap(dtype):
            return self
        converted = call(np.array if copy else np.asarray, self, dtype)
        return converted if self.is_array else converted[()]

    def copy(self, order: Any = "C") -> Any:
        if not self.is_array:
            return self
        paths.spend()
        content = self._current()
        content = content if isinstance(content, Node) else content.copy()
        return Traced(Storage(content, self.dtype, by_rows=order == "C"), is_array=True)

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return call(np.reshape, self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> Any:
        return call(np.transpose, self, _packed(axes))

    def flatten(self, order: Any = "C") -> Any:
        return self.ravel(order).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *index: Any) -> Any:
        return call(np.ndarray.item, call(np.asarray, self), *index)

    def tolist(self) -> Any:
        if self.value is not None:
            return self.value.tolist()
        return [item.tolist() for item in self] if self.ndim else self.item()

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    T, mT, real = property(transpose), property(lambda self: self.swapaxes(-1, -2)), property(lambda self: self)
    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lt__, __le__, __gt__, __ge__ = map(_method, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __neg__, __pos__, __abs__, __invert__ = map(_method, (np.negative, np.positive, np.absolute, np.invert))
    sum, prod, mean, var, std, max, min = map(_method, (np.sum, np.prod, np.mean, np.var, np.std, np.max, np.min))
    any, all, cumsum, cumprod, dot, clip = map(_method, (np.any, np.all, np.cumsum, np.cumprod, np.dot, np.clip))
    ravel, squeeze, swapaxes, repeat, take = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat, np.take))
    diagonal, trace, round = map(_method, (np.diagonal, np.trace, np.round))


def selected(key: Traced, shape: Shape) -> Node:
    """Which elements a mask or some indices select, as truth values that broadcast to the shape."""
    chosen = key.as_index()
    if chosen.kind == "b":
        if chosen.shape != shape[: chosen.ndim]:
            refuse("the mask does not have the shape of the array")
    elif chosen.size == 1:
        chosen = equal(take(paths.checked_index(chosen, shape[0]), 0), np.arange(shape[0]))
    else:
        chosen = scatter(shape[:1], [(as_node(1), paths.checked_index(chosen, shape[0]))]) > 0
    return reshape(chosen, chosen.shape + (1,) * (len(shape) - chosen.ndim))


def _moving_index(shape: Shape, items: tuple[Any, ...]) -> Node:
    """The flat index that a key selects, where some of its items depend on parameters."""
    moving = {
        k: item.as_index() if isinstance(item, Traced) else node_of(item)
        for k, item in enumerate(items)
        if depends(item)
    }
    key = [np.zeros(moving[k].shape, int) if k in moving else unwrap(item) for k, item in enumerate(items)]
    widths = [
        0 if item is None or item is ... else np.ndim(item) if np.asarray(item).dtype == bool else 1 for item in key
    ]
    widths = [len(shape) - sum(widths) if item is ... else width for item, width in zip(key, widths, strict=True)]
    flat = as_node(positions(shape)[tuple(key)])
    for k, index in moving.items():
        axis = sum(widths[:k])
        # NumPy itself says which element of this index each element of the result uses.
        along = np.arange(index.size).reshape(-1, *(1,) * (len(shape) - axis - 1))
        spread = np.broadcast_to(along, (*shape[:axis], index.size, *shape[axis + 1 :]))
        which = spread[(*key[:k], positions(index.shape), *key[k + 1 :])]
        flat += take(paths.checked_index(index, shape[axis]), which) * math.prod(shape[axis + 1 :])
    return flat


class Standin:
    """Takes the place of a library's function or module while a function is traced."""

    original: Any


def like(container: Any, items: Any) -> Any:
    if hasattr(container, "_make"):
        return container._make(items)
    return type(container)(items) if type(container) is tuple or isinstance(container, list) else container


def wrap(value: Any, dtype: np.dtype | None = None) -> Any:
    """What a traced function gets for a result. A single known number is a plain one. `dtype` is that of a node."""
    if isinstance(value, tuple | list):
        return like(value, map(wrap, value))
    if isinstance(value, Node):
        if value.ndim or not value.is_constant:
            return Traced(Storage(value, dtype))
        return np.asarray(value.value, dtype)[()]
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        storage = Storage(value, by_rows=value.flags.c_contiguous)
        return Traced(storage, writeable=value.flags.writeable, is_array=True)
    return value


def note_origin(value: object, origin: Origin) -> None:
    if isinstance(value, Traced):
        value.origin = origin
    elif isinstance(value, np.number):  # Not a truth value, since NumPy has only one object for each.
        paths.current().recording.origins_of_numbers[id(value)] = value, origin


def origin_of(value: object) -> Origin | None:
    """The data that a value is a part of, unless it has been written to since."""
    if isinstance(value, Traced):
        return None if value.storage.version else value.origin
    noted = paths.current().recording.origins_of_numbers.get(id(value))
    return noted[1] if noted else None


def unwrap(value: Any) -> Any:
    """What a library gets for an argument that depends on data alone."""
    if isinstance(value, tuple | list):
        return like(value, map(unwrap, value))
    if isinstance(value, Standin):
        return value.original
    return np.asarray(value) if isinstance(value, Traced) else value


def leaves(value: Any) -> list[Any]:
    """Everything in nested lists and tuples."""
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def depends(value: Any) -> bool:
    """Whether anything in the value depends on a parameter."""
    if isinstance(value, tuple | list):
        return any(map(depends, value))
    return isinstance(value, Traced) and value.varies


def node_of(value: Any) -> Node:
    """The node for an array, a number or nested lists of them."""
    if isinstance(value, Traced):
        return value.node
    if isinstance(value, np.ma.MaskedArray):
        refuse("a masked array cannot be traced")
    return combine(list(map(node_of, value)), np.stack) if depends(value) else as_node(unwrap(value))
