"""The array that a traced function sees: data, whose values are known, or an expression in the parameters."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_engine.model.logpdf.forms import Symbolic
from mcmc_engine.model.tracing import build, paths
from mcmc_engine.model.tracing.graph import DTYPES, Node, Shape, kind_of, known, positions
from mcmc_engine.model.tracing.paths import refuse


class Storage:
    """The elements that an array shares with its views. Assignment notes where each now comes from."""

    def __init__(self, content: Node | np.ndarray) -> None:
        self.content, self.version = content, 0
        self.dtype = DTYPES[content.kind] if isinstance(content, Node) else content.dtype
        self.made_in = paths.current() if paths.is_tracing() else None

    def read(self, index: np.ndarray) -> Node | np.ndarray:
        if self.version:
            return build.assemble(self._sources, self._starts, np.asarray(self._codes[index]))
        return build.take(self.content, index) if isinstance(self.content, Node) else self.content.flat[index]

    def write(self, index: np.ndarray, value: Node) -> None:
        if self.made_in is not paths.current():
            refuse("the function changes an array that outlives the call")
        if self.dtype not in DTYPES.values():
            refuse(f"assignment to an array of {self.dtype} cannot be traced")
        if not self.version:
            self._sources, self._starts = [build.as_node(self.content)], [0]
            self._codes = np.arange(self.content.size)
        start = self._starts[-1] + self._sources[-1].size
        self._codes[index] = start + positions(value.shape)
        self._sources.append(build.cast(value, kind_of(self.dtype)))
        self._starts.append(start)
        self.version += 1


def _call(function: Any, *arguments: Any, **keywords: Any) -> Any:
    from mcmc_engine.model.tracing import dispatch

    return dispatch.call(function, *arguments, **keywords)


def _operators(function: Any) -> tuple[Any, Any, Any]:
    def in_place(self: "Traced", other: Any) -> Any:
        return _call(function, self, other, out=self) if self.ndim else _call(function, self, other)

    return (
        (lambda self, other: _call(function, self, other)),
        (lambda self, other: _call(function, other, self)),
        in_place,
    )


def _method(function: Any) -> Any:
    return lambda *arguments, **keywords: _call(function, *arguments, **keywords)


def _packed(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments or None


class Traced(Symbolic):
    """Behaves as a NumPy array does, views and assignment included, or refuses."""

    __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, storage: Storage, index: np.ndarray | None = None, writeable: bool = True) -> None:
        self._storage, self.writeable = storage, writeable
        self.shape: Shape = (storage.content if index is None else index).shape
        self.ndim, self.size, self.dtype = len(self.shape), math.prod(self.shape), storage.dtype
        self._seen, self._content = 0 if index is None else -1, storage.content
        self._node: Node | None = None
        if index is not None:
            self._index = index

    @cached_property
    def _index(self) -> np.ndarray:
        return positions(self.shape)

    def _current(self) -> Node | np.ndarray:
        if self._seen != self._storage.version:
            self._seen, self._content, self._node = self._storage.version, self._storage.read(self._index), None
        return self._content

    @property
    def node(self) -> Node:
        content = self._current()
        self._node = self._node or build.as_node(content)
        return self._node

    @property
    def value(self) -> Any:
        """The values, read-only, if they depend on data alone; or else None."""
        content = self._current()
        value = known(content) if isinstance(content, Node) else content
        return None if value is None else np.broadcast_to(value, self.shape)

    def rearranged(self, how: Callable[[np.ndarray], Any]) -> Any:
        """Apply a NumPy function that only moves elements. The result is a view if NumPy's would be."""
        paths.spend()
        content = self._storage.content
        if isinstance(content, np.ndarray) and not content.flags.writeable:  # Data that never change need no record.
            return wrap(how(self.value))
        index = how(self._index)
        if isinstance(index, list | tuple):
            return type(index)(self._picked(item) for item in index)
        return self._picked(index)

    def _picked(self, index: Any) -> Any:
        if np.ndim(index) and np.may_share_memory(index, self._index):
            return Traced(self._storage, index, self.writeable and index.flags.writeable)
        return wrap(self._storage.read(np.asarray(index)))

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if depends(items):
            return wrap(build.take(self.node, _moving_index(self.shape, items)))
        return self.rearranged(lambda index: index[unwrap(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        paths.spend()
        if not self.writeable or not self.ndim:
            refuse("the function changes an array that outlives the call")
        new = node_of(value)
        if depends(key):
            if not isinstance(key, Traced) or new.size != 1 or (key.ndim and key.shape != self.shape):
                refuse("assignment at a place that depends on a parameter cannot be traced")
            chosen = key.node
            if chosen.kind != "b":
                rows = np.arange(len(self)).reshape(-1, *(1,) * (self.ndim - 1))
                chosen = build.apply("equal", build.reshape(paths.checked_index(chosen, len(self)), ()), rows)
            key, new = ..., build.where(chosen, new, self.node)
        self._storage.write(self._index[unwrap(key)], new)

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
        return paths.decide(build.cast(build.take(self.node, 0), "b"))

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self) -> Iterator[Any]:
        paths.require_short(len(self))
        return (self[k] for k in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        found = getattr(self._concrete(f"asked for `.{name}`, which cannot be traced"), name)
        return _method(found) if callable(found) else wrap(found)

    def __array_ufunc__(self, function: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        return _call(function if method == "__call__" else getattr(function, method), *arguments, **keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return _call(function, *arguments, **keywords)

    def primitive(self, name: str, *arguments: Any) -> Any:
        paths.spend()
        return wrap((build.kernel if name == "solve_lower" else build.apply)(name, *map(node_of, arguments)))

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return _call(np.array, self, dtype) if copy or unwrap(dtype) != self.dtype else self

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return _call(np.reshape, self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> Any:
        return _call(np.transpose, self, _packed(axes))

    def flatten(self, order: Any = "C") -> Any:
        return self.ravel(order).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *index: Any) -> Any:
        return self.reshape(-1)[_packed(index) or 0] if len(index) < 2 else self[index]

    def tolist(self) -> Any:
        if self.value is not None:
            return self.value.tolist()
        return [item.tolist() for item in self] if self.ndim else self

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
    copy, diagonal, trace, round = map(_method, (np.copy, np.diagonal, np.trace, np.round))


def _moving_index(shape: Shape, items: tuple[Any, ...]) -> Node:
    """The flat index that a key selects, where some of its items depend on parameters."""
    moving = {k: node_of(item) for k, item in enumerate(items) if depends(item) and not isinstance(item, slice)}
    key = [np.zeros(moving[k].shape, int) if k in moving else unwrap(item) for k, item in enumerate(items)]
    widths = [
        0 if item is None or item is ... else np.ndim(item) if np.asarray(item).dtype == bool else 1 for item in key
    ]
    widths = [len(shape) - sum(widths) if item is ... else width for item, width in zip(key, widths, strict=True)]
    flat = build.as_node(positions(shape)[tuple(key)])
    for k, index in moving.items():
        axis = sum(widths[:k])
        # NumPy itself says which element of this index each element of the result uses.
        along = np.arange(index.size).reshape(-1, *(1,) * (len(shape) - axis - 1))
        spread = np.broadcast_to(along, (*shape[:axis], index.size, *shape[axis + 1 :]))
        which = spread[(*key[:k], positions(index.shape), *key[k + 1 :])]
        flat += build.take(paths.checked_index(index, shape[axis]), which) * math.prod(shape[axis + 1 :])
    return flat


class Standin:
    """Takes the place of a library's function or module while a function is traced."""

    original: Any


def _like(container: Any, items: Any) -> Any:
    if hasattr(container, "_make"):
        return container._make(items)
    return type(container)(items) if type(container) is tuple or isinstance(container, list) else container


def wrap(value: Any) -> Any:
    """What a traced function gets for a result. A single known number is a plain one."""
    if isinstance(value, tuple | list):
        return _like(value, map(wrap, value))
    if isinstance(value, Node):
        return Traced(Storage(value)) if value.ndim or value.op != "constant" else value.value[()]
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return Traced(Storage(value), writeable=value.flags.writeable) if value.ndim else value[()]
    return value


def unwrap(value: Any) -> Any:
    """What a library gets for an argument that depends on data alone."""
    if isinstance(value, tuple | list):
        return _like(value, map(unwrap, value))
    if isinstance(value, Standin):
        return value.original
    return np.asarray(value) if isinstance(value, Traced) else value


def depends(value: Any) -> bool:
    """Whether anything in the value depends on a parameter."""
    if isinstance(value, tuple | list):
        return any(map(depends, value))
    if not isinstance(value, Traced):
        return False
    content = value._current()
    return isinstance(content, Node) and build.core(content).op != "constant"


def node_of(value: Any) -> Node:
    """The node for an array, a number or nested lists of them."""
    if isinstance(value, Traced):
        return value.node
    if isinstance(value, np.ma.MaskedArray):
        refuse("a masked array cannot be traced")
    return build.combine(list(map(node_of, value)), np.stack) if depends(value) else build.as_node(unwrap(value))
