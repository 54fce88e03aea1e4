"""How the methods of `Rng` reach their kernels. Each function here has a Python form and a compiled form.

Both forms run the same machine code, in the same order, which is why they give the same bits.
"""

import inspect
import math
import operator
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload
from numba.np.numpy_support import as_dtype

from mcmc_engine.model.broadcast import define, loop_lines
from mcmc_kernels.random.linkage import address_of, caller, fill
from mcmc_kernels.random.stream import Stream

Size = int | tuple[int, ...] | None

_KINDS = {float: types.float64, int: types.int64, bool: types.boolean, Stream: Stream._numba_type_}
_SCALARS = (float, int, np.floating, np.integer)
_SEQUENCES = types.BaseTuple | types.List
_NONE = types.NoneType | types.Omitted
_ROWS = "the logits lie along the last axis of an array, and size must end in the shape of its other axes"


class _Loaded(NamedTuple):
    """The one specialisation of a kernel that its annotations describe."""

    parameters: dict[str, Any]  # The types of those after the stream.
    result: Any
    address: int
    from_python: Any
    from_compiled: Any


@cache
def _load(kernel: Any) -> _Loaded:
    declared = inspect.signature(kernel.py_func).parameters.values()
    kinds = {item.name: _KINDS.get(item.annotation) or get_args(item.annotation)[1] for item in declared}
    kernel.compile(tuple(kinds.values()))
    compiled = kernel.overloads[tuple(kinds.values())]
    del kinds["stream"]
    return _Loaded(kinds, compiled.signature.return_type, address_of(compiled), compiled.entry_point, caller(compiled))


@cache
def _filler(kind: Any, arity: int, result: Any) -> Any:
    columns = types.UniTuple(types.Array(kind, 1, "A", readonly=True), arity)
    return fill.compile((types.int64, Stream._numba_type_, result[::1], columns, types.UniTuple(kind, arity)))


def _shape(size: Any) -> tuple[int, ...]:
    return () if size is None else tuple(map(operator.index, size if np.iterable(size) else [size]))


def each(kernel: Any, stream: Stream, size: Size, *parameters: Any) -> Any:
    """One draw from a scalar kernel for each element of the broadcast parameters, or of `size`."""
    loaded = _load(kernel)
    if size is None and all(isinstance(value, _SCALARS) for value in parameters):
        return loaded.from_python(stream, *parameters)
    kind = next(iter(loaded.parameters.values()))
    arrays = [np.asarray(value, as_dtype(kind)) for value in parameters]
    out = np.empty(np.broadcast(*arrays).shape if size is None else _shape(size), as_dtype(loaded.result))
    if size is not None and np.broadcast(out, *arrays).shape != out.shape:
        raise ValueError("the parameters could not be broadcast to the size asked for")
    columns = tuple(np.broadcast_to(array, out.shape).reshape(-1) for array in arrays)
    _filler(kind, len(arrays), loaded.result)(loaded.address, stream, out.reshape(-1), columns, (0,) * len(arrays))
    return out if out.ndim else out.item()


def _as_array(kind: Any) -> Any:
    """The type of `np.array` of a list or tuple. Any other type is returned as it is."""
    if not isinstance(kind, _SEQUENCES):
        return kind
    inner = _as_array(kind.dtype if isinstance(kind, types.List) else kind[0])
    return types.Array(getattr(inner, "dtype", inner), getattr(inner, "ndim", 0) + 1, "C")


def _array_lines(parameters: Any) -> list[str]:
    lines = ["a0 = stream"]
    for i, kind in enumerate(parameters):
        if not isinstance(kind, types.Number | types.Boolean | types.Array | _SEQUENCES):
            raise TypingError(f"the parameters of a draw are numbers or arrays; got {kind}")
        lines.append(f"a{i + 1} = {'np.array' if isinstance(kind, _SEQUENCES) else ''}(parameters[{i}])")
    return lines


@overload(each, strict=False)
def _each(kernel: Any, stream: Any, size: Any, *parameters: Any) -> Any:
    loaded = _load(kernel.dispatcher)
    loop = loop_lines(size, [stream, *map(_as_array, parameters)])
    names = {"scalar": loaded.from_compiled, "dtype": as_dtype(loaded.result).type}
    return loop and define("kernel, stream, size, *parameters", [*_array_lines(parameters), *loop], **names)


def stacked(kernel: Any, stream: Stream, size: Size, *parameters: Any) -> Any:
    """Draws from a kernel that takes a count last, and returns that many along a first axis, which `size` replaces."""
    loaded, shape = _load(kernel), _shape(size)
    values = []
    for value, (name, kind) in zip(parameters, loaded.parameters.items(), strict=False):
        if np.ndim(value) != (rank := getattr(kind, "ndim", 0)):
            raise ValueError(
                f"{name} must be {('a number', 'a vector', 'a matrix')[rank]}; got shape {np.shape(value)}"
            )
        values.append(np.asarray(value, float) if rank else value)
    if min(shape, default=0) < 0:
        raise ValueError("size cannot be negative")
    out = loaded.from_python(stream, *values, math.prod(shape))
    return out.reshape(shape + out.shape[1:]) if shape else out[0]


@overload(stacked, strict=False)
def _stacked(kernel: Any, stream: Any, size: Any, *parameters: Any) -> Any:
    loaded, lines = _load(kernel.dispatcher), _array_lines(parameters)
    for i, (given, kind) in enumerate(zip(map(_as_array, parameters), loaded.parameters.values(), strict=False), 1):
        if getattr(given, "ndim", 0) != getattr(kind, "ndim", 0):
            return None
        if isinstance(given, types.Array) and given.dtype != types.float64:
            lines.append(f"a{i} = a{i}.astype(np.float64)")
    if isinstance(size, types.BaseTuple) and len(size):
        count, result = " * ".join(f"size[{axis}]" for axis in range(len(size))), "out.reshape(size + out.shape[1:])"
    else:
        count, result = ("size", "out") if isinstance(size, types.Integer) else ("1", "out[0]")
    lines += [f"out = draw({', '.join(f'a{i}' for i in range(len(parameters) + 1))}, {count})", f"return {result}"]
    return define("kernel, stream, size, *parameters", lines, draw=loaded.from_compiled)


def by_row(kernel: Any, stream: Stream, size: Size, vectors: Any) -> Any:
    """One draw for each vector along the last axis. `size`, if given, must end in the shape of the other axes."""
    vectors = np.asarray(vectors, float)
    rows = vectors.shape[:-1]
    shape = rows if size is None else _shape(size)
    if not vectors.ndim or shape[len(shape) - len(rows) :] != rows:
        raise ValueError(_ROWS)
    return stacked(kernel, stream, shape, vectors.reshape(math.prod(rows), vectors.shape[-1]))


@overload(by_row, strict=False)
def _by_row(kernel: Any, stream: Any, size: Any, vectors: Any) -> Any:
    rank = _as_array(vectors).ndim - 1
    rows = [f"vectors.shape[{axis}]" for axis in range(rank)]
    lines = ["vectors = np.array(vectors)"] if isinstance(vectors, _SEQUENCES) else []
    if not isinstance(size, _NONE):
        asked = "size" if isinstance(size, types.BaseTuple) else "(size,)"
        lines += [f"if {asked}[-{rank}:] != vectors.shape[:-1]: raise ValueError(message)"] if rank else []
    shape = "size" if not isinstance(size, _NONE) else ", ".join(rows) or "None"
    flat = f"np.ascontiguousarray(vectors).reshape({' * '.join(rows)}, vectors.shape[-1])"
    matrix = ["vectors[None, :]", "vectors", flat][min(rank, 2)]
    lines.append(f"return stacked(kernel, stream, ({shape}), {matrix})")
    return define("kernel, stream, size, vectors", lines, stacked=stacked, message=_ROWS)


def length(items: Any) -> int:
    """How many there are to choose from: an integer stands for the numbers below it."""
    return len(items) if np.ndim(items) else operator.index(items)


@overload(length, strict=False)
def _length(items: Any) -> Any:
    return (lambda items: items) if isinstance(items, types.Integer) else (lambda items: len(items))


def pick(items: Any, indices: Any) -> Any:
    """The items, or rows, at these indices."""
    return np.asarray(items)[indices] if np.ndim(items) else indices


@overload(pick, strict=False)
def _pick(items: Any, indices: Any) -> Any:
    if isinstance(items, types.Integer):
        return lambda items, indices: indices
    if isinstance(items, _SEQUENCES):
        return lambda items, indices: pick(np.array(items), indices)
    if getattr(indices, "ndim", 0) > 1:
        return lambda items, indices: items[indices.ravel()].reshape(indices.shape + items.shape[1:])
    return lambda items, indices: items[indices]


def reorder(items: Any, order: np.ndarray) -> None:
    """Put the items, or rows, in this order, in place."""
    items[:] = items[order] if isinstance(items, np.ndarray) else [items[i] for i in order]


@overload(reorder, strict=False)
def _reorder(items: Any, order: Any) -> Any:
    def loop(items: Any, order: Any) -> None:
        before = items.copy()
        for i in range(len(order)):
            items[i] = before[order[i]]

    return loop
