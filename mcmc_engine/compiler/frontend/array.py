"""The array that a traced function sees: data, whose values are known, or an expression in the parameters."""

import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from mcmc_engine.compiler.frontend import keys, paths
from mcmc_engine.compiler.frontend.origins import Origin
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.storage import Storage
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import cast, where
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.kinds import Kind, Shape, kind_of
from mcmc_engine.compiler.graph.leaves import as_node, core, known, positions
from mcmc_engine.compiler.graph.node import Node

# What the user's function holds: a traced array, a number, a container of them, or anything else that Python has.
Value: TypeAlias = Any
Function = Callable[..., Value]  # A library's.
Move = Callable[[Value], Value]  # A function of NumPy's that only moves elements, and gives one array or several.


def call(function: Callable[..., object], *arguments: object, **keywords: object) -> Value:
    """What a library's function gives in the trace that is running."""
    return paths.current().recording.call(function, *arguments, **keywords)


def apply(primitive: Callable[..., Node], *arguments: object) -> Value:
    """One operation of the graph, on traced arrays or plain values."""
    paths.spend()
    return wrap(primitive(*map(node_of, arguments)))


def _operators(function: Function) -> tuple[Function, Function, Function]:
    def binary(left: Value, right: Value) -> Value:
        if function is np.multiply and (_repeats(left, right) or _repeats(right, left)):
            refuse("a list is repeated a number of times that depends on a parameter")
        if function is np.power and type(right) is int and right == 2 and left.is_array and left.dtype == bool:
            return call(np.square, left)  # As NumPy's operator does, which makes the result int8.
        return call(function, left, right)

    def in_place(self: "Traced", other: object) -> Value:
        return call(function, self, other, out=self) if self.is_array else binary(self, other)

    return binary, (lambda self, other: binary(other, self)), in_place


def _repeats(items: object, count: Value) -> bool:
    return isinstance(items, list | tuple) and not count.is_array


def _method(function: Value) -> Value:
    return lambda *arguments, **keywords: call(function, *arguments, **keywords)


def _packed(arguments: tuple[object, ...]) -> object:
    """A method takes a tuple or its items, where the function takes only the tuple."""
    if not arguments:
        return None
    return arguments[0] if len(arguments) == 1 else arguments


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
        self._content = storage.content
        self._seen = 0 if index is None else None  # The version of the storage that `_content` was read from.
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
    def value(self) -> Value:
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

    def example(self) -> Value:
        """A value of the same type and shape."""
        ones = np.ones(self.shape, self.dtype)
        return ones if self.is_array else ones[()]

    def may_overlap(self, other: "Traced") -> None:
        """Note that NumPy may have made this array as a view of the other."""
        if other.writeable or other.storage.is_shared:
            self.storage.may_overlap(other.storage)
        self.writeable &= other.writeable

    def rearranged(self, how: Move, by_layout: bool = False) -> Value:
        """Apply a NumPy function that only moves elements. The result is a view if NumPy's would be.

        `by_layout` says that this depends on the order of the elements in memory.
        """
        paths.spend()
        result = self._rearranged(how, by_layout)
        if (origin := origin_of(self)) and (moved := origin.moved(how)):
            note_origin(result, moved)
        return result

    def _rearranged(self, how: Move, by_layout: bool) -> Value:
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

    def _picked(self, index: Value) -> Value:
        if not isinstance(index, np.ndarray):
            element = self.storage.read(np.asarray(index))
            return wrap(element, self.dtype) if isinstance(element, Node) else element[()]
        if np.may_share_memory(index, self._index):
            return Traced(self.storage, index, self.writeable and index.flags.writeable, is_array=True)
        content = self.storage.read(index)
        content = content if isinstance(content, Node) else np.asarray(content)
        storage = Storage(content, self.dtype, self.storage.by_rows and index.flags.c_contiguous)
        return Traced(storage, writeable=index.flags.writeable, is_array=True)

    def __getitem__(self, key: object) -> Value:
        items = key if isinstance(key, tuple) else (key,)
        if not depends(items):
            return self.rearranged(operator.itemgetter(unwrap(key)))
        result = wrap(take(self.node, keys.flat_index(self.shape, [_as_key(item) for item in items])), self.dtype)
        if isinstance(result, Traced) and result.ndim:
            if not any(isinstance(item, list | tuple) or getattr(item, "is_array", False) for item in items):
                result.may_overlap(self)  # Integers and slices give a view.
            if len(items) > 1 or not self.by_rows or not getattr(key, "by_rows", True):
                result.storage.forget_layout()
        return result

    def __setitem__(self, key: object, value: object) -> None:
        paths.spend()
        if not self.writeable or not self.is_array:
            refuse("the function changes an array that outlives the call")
        new = value.as_kind(kind_of(self.dtype)) if isinstance(value, Traced) else node_of(value)
        if depends(key):
            if not isinstance(key, Traced) or new.size != 1:
                refuse("assignment at a place that depends on a parameter cannot be traced")
            new = paths.checked_cast(take(new, 0), kind_of(self.dtype))
            new = where(keys.selected(key.as_index(), self.shape), new, self.node)
            key = ...
        self.storage.write(self._index[unwrap(key)], new)

    def _concrete(self, use: str) -> Value:
        value = self.value
        return refuse(f"a value that depends on a parameter is {use}") if value is None else value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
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

    def __iter__(self) -> Iterator[Value]:
        paths.require_short(len(self))
        return (self[k] for k in range(len(self)))

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        found = getattr(self._concrete(f"asked for `.{name}`, which cannot be traced"), name)
        return partial(call, getattr(np.ndarray, name), self) if callable(found) else wrap(found)

    def __array_ufunc__(self, function: Function, method: str, *arguments: object, **keywords: object) -> Value:
        return call(function if method == "__call__" else getattr(function, method), *arguments, **keywords)

    def __array_function__(
        self, function: Function, types: Collection[type], arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> Value:
        return call(function, *arguments, **keywords)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Value:
        if not copy and self.dtype == unwrap(dtype):
            return self
        converted = call(np.array if copy else np.asarray, self, dtype)
        return converted if self.is_array else converted[()]

    def copy(self, order: str = "C") -> Value:
        if not self.is_array:
            return self
        paths.spend()
        content = self._current()
        content = content if isinstance(content, Node) else content.copy()
        return Traced(Storage(content, self.dtype, by_rows=order == "C"), is_array=True)

    def reshape(self, *shape: object, order: str = "C") -> Value:
        return call(np.reshape, self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: object) -> Value:
        return call(np.transpose, self, _packed(axes))

    def flatten(self, order: str = "C") -> Value:
        return self.ravel(order).copy()

    def fill(self, value: object) -> None:
        self[...] = value

    def item(self, *index: object) -> Value:
        return call(np.ndarray.item, call(np.asarray, self), *index)

    def tolist(self) -> Value:
        if self.value is not None:
            return self.value.tolist()
        return [item.tolist() for item in self] if self.ndim else self.item()

    def __divmod__(self, other: object) -> Value:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> Value:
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


def _as_key(item: object) -> Value:
    """An item of a key, as a node if it depends on a parameter."""
    if not depends(item):
        return unwrap(item)
    return item.as_index() if isinstance(item, Traced) else node_of(item)


class Standin:
    """Takes the place of a library's function or module while a function is traced."""

    original: Value


def like(container: object, items: Iterable[object]) -> Value:
    if hasattr(container, "_make"):
        return container._make(items)
    return type(container)(items) if type(container) is tuple or isinstance(container, list) else container


def wrap(value: object, dtype: np.dtype | None = None) -> Value:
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


def unwrap(value: object) -> Value:
    """What a library gets for an argument that depends on data alone."""
    if isinstance(value, tuple | list):
        return like(value, map(unwrap, value))
    if isinstance(value, Standin):
        return value.original
    return np.asarray(value) if isinstance(value, Traced) else value


def leaves(value: object) -> list[Value]:
    """Everything in nested lists and tuples."""
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def depends(value: object) -> bool:
    """Whether anything in the value depends on a parameter."""
    if isinstance(value, tuple | list):
        return any(map(depends, value))
    return isinstance(value, Traced) and value.varies


def node_of(value: Value) -> Node:
    """The node for an array, a number or nested lists of them."""
    if isinstance(value, Traced):
        return value.node
    if isinstance(value, np.ma.MaskedArray):
        refuse("a masked array cannot be traced")
    return combine(list(map(node_of, value)), np.stack) if depends(value) else as_node(unwrap(value))
