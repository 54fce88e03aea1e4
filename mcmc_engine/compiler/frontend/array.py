"""The array that a traced function sees: data, whose values are known, or an expression in the parameters."""

import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from mcmc_engine.compiler.backend.memory import by_rows as strides_by_rows
from mcmc_engine.compiler.frontend import keys, paths
from mcmc_engine.compiler.frontend.origins import Origin
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.storage import Storage
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import cast, where
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.kinds import Kind, Shape, kind_of
from mcmc_engine.compiler.graph.leaves import as_node, core, inputs_of, known, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.threads import cached_property

# What the user's function holds: a traced array, a number, a container of them, or anything else that Python has.
Value: TypeAlias = Any
Function = Callable[..., Value]  # A library's.
Move = Callable[[Value], Value]  # A function of NumPy's that only moves elements, and gives one array or several.


def call(function: Callable[..., object], *arguments: object, **keywords: object) -> Value:
    """What a library's function gives in the trace that is running."""
    return paths.current().recording.call(function, *arguments, **keywords)


def apply(primitive: Callable[..., Node], *arguments: object) -> Value:
    """One operation of the graph, on traced arrays or plain values."""
    if any(isinstance(argument, Traced) and argument.is_ragged for argument in arguments):
        return call(apply, primitive, *arguments)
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


class ArrayMethods:
    """What real and complex traced arrays do alike: they hand NumPy's protocols and methods to the trace."""

    __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]

    def __iter__(self: Value) -> Iterator[Value]:
        paths.require_short(len(self))
        return (self[k] for k in range(len(self)))

    def __array_ufunc__(self, function: Function, method: str, *arguments: object, **keywords: object) -> Value:
        return call(function if method == "__call__" else getattr(function, method), *arguments, **keywords)

    def __array_function__(
        self, function: Function, types: Collection[type], arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> Value:
        return call(function, *arguments, **keywords)

    def flatten(self, order: str = "C") -> Value:
        return self.ravel(order).copy()

    def fill(self: Value, value: object) -> None:
        self[...] = value

    __lt__, __le__, __gt__, __ge__ = map(_method, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __neg__, __pos__, __abs__ = map(_method, (np.negative, np.positive, np.absolute))
    conj = conjugate = _method(np.conjugate)
    sum, prod, mean, var, std, dot = map(_method, (np.sum, np.prod, np.mean, np.var, np.std, np.dot))
    cumsum, cumprod, diagonal, trace = map(_method, (np.cumsum, np.cumprod, np.diagonal, np.trace))
    ravel, squeeze, swapaxes, repeat, take = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat, np.take))


class Traced(ArrayMethods):
    """Behaves as a NumPy array does, views and assignment included, or refuses.

    With no axes it is one of NumPy's scalars, which never change, unless `is_array` says otherwise.
    """

    is_ragged = False  # Whether its length varies.

    def __init__(
        self,
        storage: Storage,
        index: np.ndarray | None = None,
        writeable: bool = True,
        is_array: bool = False,
        offset: Node | None = None,
    ) -> None:
        """A view has the flat `index` of each element in the storage, to which an `offset` that varies may be added."""
        self.storage, self.writeable, self._offset = storage, writeable, offset
        self.shape: Shape = (storage.content if index is None else index).shape
        self.ndim, self.size, self.dtype = len(self.shape), math.prod(self.shape), storage.dtype
        self.is_array = is_array or self.ndim > 0
        self._content = storage.content
        self._seen = (
            0 if index is None and not storage.version else None
        )  # The version of the storage that `_content` was read from.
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
            is_whole = not self._is_view and self.storage.version
            self._content = self.storage.node if is_whole else self.storage.read(self._places(self._index))
            self._seen, self._node = self.storage.version, None
        return self._content

    def _places(self, index: np.ndarray) -> np.ndarray | Node:
        return self._offset + index if self._offset else index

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

    def snapshot(self) -> "Traced":
        """An array with the same elements, which later changes to this one do not reach."""
        if not self.writeable and not self.storage.version and isinstance(self.storage.content, np.ndarray):
            return self
        self.storage.require_fresh()
        index = self._index if self._is_view else None
        return Traced(Storage(self.storage.node, self.dtype), index, False, self.is_array, self._offset)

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
        is_data = isinstance(content, np.ndarray) and not content.flags.writeable and not self.storage.is_shared
        if is_data and not self._offset:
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
            element = self.storage.read(self._places(np.asarray(index)))
            return wrap(element, self.dtype) if isinstance(element, Node) else element[()]
        if np.may_share_memory(index, self._index):
            return Traced(self.storage, index, self.writeable and index.flags.writeable, True, self._offset)
        content = self.storage.read(self._places(index))
        content = content if isinstance(content, Node) else np.asarray(content)
        storage = Storage(content, self.dtype, self.storage.by_rows and index.flags.c_contiguous)
        return Traced(storage, writeable=index.flags.writeable, is_array=True)

    def _shifted(self, key: keys.Shifted) -> "Traced":
        """A view that a key of integers and slices gives, some of which vary."""
        strides = [stride // self._index.itemsize for stride in self._index.strides]
        offset = key.offset(strides) + (self._offset or 0)
        index = self._index[(*key.fixed, ...)] if ... not in key.fixed else self._index[key.fixed]
        view = Traced(self.storage, index, self.writeable, is_array=True, offset=offset)
        if origin := origin_of(self):
            view.origin = origin.shifted(key.fixed, key.offset(strides_by_rows(self.shape)))
        return view

    def _scattered(self, items: Sequence[object]) -> Node:
        """The places in the storage that any key selects."""
        index = keys.flat_index(self.shape, items)
        return (take(as_node(self._index), index) if self._is_view else index) + (self._offset or 0)

    def _without_masks(self, items: Sequence[Value]) -> tuple[Value, ...]:
        """A mask that data and the counters of loops decide gives way to the indices that it selects."""
        replaced = list(items)
        for axis, item in enumerate(items):
            is_mask = isinstance(item, Traced | np.ndarray) and item.dtype == bool
            if item is None or item is ... or (is_mask and item.shape != self.shape[axis : axis + 1]):
                break
            if is_mask and depends(item) and paths.current().cases.can_tell(item.node):
                replaced[axis] = call(np.flatnonzero, item)
        return tuple(replaced)

    def __getitem__(self, key: object) -> Value:
        items = key if isinstance(key, tuple) else (key,)
        if not depends(items):
            return self.rearranged(operator.itemgetter(unwrap(key)))
        paths.spend()
        items = self._without_masks(items)
        if _is_mask_of_labels(items[0]):
            return call(select, self, items[0], items[1:])
        nodes = _as_nodes(items)
        shifted = nodes and keys.as_shifted(self.shape, nodes)
        if nodes is None or isinstance(shifted, keys.Uneven):
            return call(operator.getitem, self, items, shifted)
        if shifted and not any(getattr(item, "is_array", False) for item in items):
            view = self._shifted(shifted)
            result = view if view.ndim or ... in nodes else wrap(view.node, self.dtype)
            if view.origin:
                note_origin(result, view.origin)
            return result
        result = wrap(self.storage.read(self._scattered(nodes)), self.dtype)
        if isinstance(result, Traced) and (len(items) > 1 or not self.by_rows or not getattr(key, "by_rows", True)):
            result.storage.forget_layout()
        return result

    def __setitem__(self, key: object, value: object) -> None:
        paths.spend()
        if not self.writeable or not self.is_array:
            refuse("the function changes an array that outlives the call")
        items = key if isinstance(key, tuple) else (key,)
        is_ragged = getattr(value, "is_ragged", False)
        fills_a_mask = isinstance(key, Traced) and key.dtype == bool and not is_ragged and node_of(value).size == 1
        if not fills_a_mask:
            items = self._without_masks(items)
        nodes = _as_nodes(items)
        shifted = keys.as_shifted(self.shape, nodes) if nodes and depends(items) else None
        if nodes is None or isinstance(shifted, keys.Uneven) or is_ragged:
            call(operator.setitem, self, items, shifted, value)
            return
        new = value.as_kind(kind_of(self.dtype)) if isinstance(value, Traced) else node_of(value)
        if not depends(items):
            self.storage.write(self._places(self._index[unwrap(key)]), new)
        elif shifted:
            view = self._shifted(shifted)
            self.storage.write(view._places(view._index), new)
        elif fills_a_mask:
            new = paths.checked_cast(take(new, 0), kind_of(self.dtype))
            self[...] = wrap(where(keys.selected(node_of(key), self.shape), new, self.node))
        else:
            self.storage.write(self._scattered(nodes), new)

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

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        found = getattr(self._concrete(f"asked for `.{name}`, which cannot be traced"), name)
        return partial(call, getattr(np.ndarray, name), self) if callable(found) else wrap(found)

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

    def sort(self, axis: int = -1, kind: str | None = None) -> None:
        self[...] = call(np.sort, self, axis, kind)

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
    imag = property(_method(np.imag))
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
    __invert__ = _method(np.invert)
    max, min, any, all, clip, round = map(_method, (np.max, np.min, np.any, np.all, np.clip, np.round))
    argsort, searchsorted = map(_method, (np.argsort, np.searchsorted))


def as_key(item: object) -> Value:
    """An item of a key, as a node if it depends on a parameter."""
    if isinstance(item, keys.Within):
        return item
    if not depends(item):
        return unwrap(item)
    if isinstance(item, slice):
        return slice(as_key(item.start), as_key(item.stop), unwrap(item.step))
    return item.as_index() if isinstance(item, Traced) else node_of(item)


def select(array: Traced, mask: Traced, rest: Sequence[object]) -> NoReturn:
    """Stands for `array[mask, *rest]` in a `call`, where the mask depends on integer parameters."""
    raise NotImplementedError


def _is_mask_of_labels(item: object) -> bool:
    """One that depends on a continuous parameter is not traced, since no gradient would show how its rows change."""
    if not (isinstance(item, Traced) and item.dtype == bool and item.ndim and not item.is_ragged and item.varies):
        return False
    kinds = {node.kind for node in inputs_of([item.node]).values()}
    return bool(kinds) and "f" not in kinds


def _as_nodes(items: Sequence[object]) -> list[Value] | None:
    """None if the length of one of them varies."""
    return None if any(getattr(item, "is_ragged", False) for item in items) else list(map(as_key, items))


class Standin:
    """Takes the place of a library's function or module while a function is traced."""

    original: Value


class StackedList(list[Any]):
    """A list whose items a loop may have moved into arrays, so that they need not be handled one by one."""

    is_stacked = False

    def as_array(self) -> Traced:
        raise NotImplementedError


def like(container: object, items: Iterable[object]) -> Value:
    if hasattr(container, "_make"):
        return container._make(items)
    if isinstance(container, StackedList):
        return list(items)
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
    if isinstance(value, Traced):
        return value.varies
    if isinstance(value, StackedList) and value.is_stacked:
        return depends(value.as_array())
    if isinstance(value, tuple | list):
        return any(map(depends, value))
    return isinstance(value, keys.Within) or (
        isinstance(value, slice) and depends((value.start, value.stop, value.step))
    )


def node_of(value: Value) -> Node:
    """The node for an array, a number or nested lists of them."""
    if isinstance(value, Traced):
        return value.node
    if isinstance(value, StackedList) and value.is_stacked:
        return value.as_array().node
    if isinstance(value, np.ma.MaskedArray):
        refuse("a masked array cannot be traced")
    return combine(list(map(node_of, value)), np.stack) if depends(value) else as_node(unwrap(value))
