"""How the methods of `Rng` reach their kernels. Each function here has a Python form and a compiled form.

Both forms run the same machine code, in the same order, which is why they give the same bits.
"""

import inspect
import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np
from numba import types
from numba.extending import overload
from numba.np.numpy_support import as_dtype

from mcmc_engine.compiler.backend.broadcast import define, elementwise
from mcmc_kernels.jit import user_code
from mcmc_kernels.native.dispatchers import address_of
from mcmc_kernels.native.linkage import Callee, draw_vector, link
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
    compiled: Any


def _specialise(kernel: Any, *kinds: Any) -> Any:
    kernel.compile(kinds)
    return kernel.overloads[kinds]


@cache
def loaded(kernel: Any) -> _Loaded:
    declared = inspect.signature(kernel.py_func).parameters.values()
    kinds = {item.name: _KINDS.get(item.annotation) or get_args(item.annotation)[1] for item in declared}
    compiled = _specialise(kernel, *kinds.values())
    del kinds["stream"]
    return _Loaded(kinds, compiled)


def _run(kernel: Any, *arguments: Any) -> Any:
    """In compiled code, `kernel(*arguments)` by its address."""


@link(_run)
def _link_run(kernel: Any, *arguments: Any) -> Callee:
    return Callee(loaded(kernel.dispatcher).compiled, 1)


def _over(kernel: Any, size: Any, parameters: Sequence[Any]) -> Callee:
    """The loop that applies a scalar kernel to scalars and vectors. Few kinds of loop exist, and all are cached."""
    scalar = loaded(kernel).compiled
    (stream, takes), gives = scalar.signature.args[:2], scalar.signature.return_type
    kinds = [_vector(kind.dtype) if isinstance(kind, types.Array) else takes for kind in parameters]
    size = types.none if isinstance(size, _NONE) else types.int64
    loop = _specialise(draw_vector, types.int64, takes, gives, size, stream, types.StarArgTuple(kinds))
    return Callee(loop, 1, (address_of(scalar), 0, 0))


def _vector(dtype: Any) -> Any:
    return types.Array(dtype, 1, "A", readonly=True)


@cache
def _over_vectors(kernel: Any) -> tuple[Callee, np.dtype]:
    kinds = list(loaded(kernel).parameters.values())
    return _over(kernel, types.int64, [_vector(kind) for kind in kinds]), as_dtype(kinds[0])


def shape_of(size: Any) -> tuple[int, ...]:
    shape = () if size is None else tuple(map(operator.index, size if np.iterable(size) else [size]))
    if min(shape, default=0) < 0:
        raise ValueError("size cannot be negative")
    return shape


def each(kernel: Any, size: Size, stream: Stream, *parameters: Any) -> Any:
    """One draw from a scalar kernel for each element of the broadcast parameters, or of `size`."""
    if size is None and all(isinstance(value, _SCALARS) for value in parameters):
        return loaded(kernel).compiled.entry_point(stream, *parameters)
    loop, dtype = _over_vectors(kernel)
    arrays = [np.asarray(value, dtype) for value in parameters]
    shape = np.broadcast(*arrays).shape if size is None else shape_of(size)
    columns = [(a if a.ndim == 0 or a.shape == shape else np.broadcast_to(a, shape)).reshape(-1) for a in arrays]
    out = loop.compiled.entry_point(*loop.constants, math.prod(shape), stream, tuple(columns))
    return out.reshape(shape) if shape else out.item()


def _as_array(kind: Any) -> Any:
    """The type of `np.array` of a list or tuple. Any other type is returned as it is."""
    if not isinstance(kind, _SEQUENCES):
        return kind
    inner = _as_array(kind.dtype if isinstance(kind, types.List) else kind[0])
    return types.Array(getattr(inner, "dtype", inner), getattr(inner, "ndim", 0) + 1, "C")


def _array_lines(names: Sequence[str], kinds: Sequence[Any]) -> list[str]:
    """Source that turns the lists and tuples among these variables into arrays."""
    return [
        f"{name} = np.array({name})" for name, kind in zip(names, kinds, strict=True) if isinstance(kind, _SEQUENCES)
    ]


@link(each)
@cache
def _link_each(kernel: Any, size: Any, stream: Any, *parameters: Any) -> Callee:
    scalars = [isinstance(kind, types.Number | types.Boolean) for kind in parameters]
    if isinstance(size, _NONE) and all(scalars):
        return Callee(loaded(kernel.dispatcher).compiled, 2)
    vectors = [isinstance(kind, types.Array) and kind.ndim == 1 for kind in parameters]
    if isinstance(size, _NONE | types.Integer) and all(map(operator.or_, scalars, vectors)):
        return _over(kernel.dispatcher, size, parameters)
    names = [f"a{i}" for i in range(len(parameters))]
    call = f"return elementwise(run, dtype, size, kernel, stream, {', '.join(names)})"
    dtype = as_dtype(loaded(kernel.dispatcher).compiled.signature.return_type).type
    lines = [*_array_lines(names, parameters), call]
    loop = define(f"kernel, size, stream, {', '.join(names)}", lines, elementwise=elementwise, run=_run, dtype=dtype)
    return Callee(_specialise(user_code(loop), kernel, size, stream, *parameters))


def stacked(kernel: Any, size: Size, stream: Stream, *parameters: Any) -> Any:
    """Draws from a kernel that takes a count last, and returns that many along a first axis, which `size` replaces."""
    target, shape = loaded(kernel), shape_of(size)
    values = []
    for value, (name, kind) in zip(parameters, target.parameters.items(), strict=False):
        if np.ndim(value) != (rank := getattr(kind, "ndim", 0)):
            raise ValueError(
                f"{name} must be {('a number', 'a vector', 'a matrix')[rank]}; got shape {np.shape(value)}"
            )
        values.append(np.asarray(value, float) if rank else value)
    out = target.compiled.entry_point(stream, *values, math.prod(shape))
    return out.reshape(shape + out.shape[1:]) if shape else out[0]


@overload(stacked, strict=False)
def _stacked(kernel: Any, size: Any, stream: Any, *parameters: Any) -> Any:
    target, names = loaded(kernel.dispatcher), [f"a{i}" for i in range(len(parameters))]
    lines = [f"{', '.join(names)}, = parameters", *_array_lines(names, parameters)]
    for i, (given, kind) in enumerate(zip(map(_as_array, parameters), target.parameters.values(), strict=False)):
        if getattr(given, "ndim", 0) != getattr(kind, "ndim", 0):
            return None
        if isinstance(given, types.Array) and given.dtype != types.float64:
            lines.append(f"a{i} = a{i}.astype(np.float64)")
    if isinstance(size, types.BaseTuple) and len(size):
        count, result = " * ".join(f"size[{axis}]" for axis in range(len(size))), "out.reshape(size + out.shape[1:])"
    else:
        count, result = ("size", "out") if isinstance(size, types.Integer) else ("1", "out[0]")
    lines += [f"out = run(kernel, stream, {', '.join(names)}, {count})", f"return {result}"]
    return define("kernel, size, stream, *parameters", lines, run=_run)


def rows_of(size: Size, given: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, int]]:
    """The shape of the draws from vectors of the given shape, and that of the vectors as a matrix."""
    rows = given[:-1]
    shape = rows if size is None else shape_of(size)
    if not given or shape[len(shape) - len(rows) :] != rows:
        raise ValueError(_ROWS)
    return shape, (math.prod(rows), given[-1])


def by_row(kernel: Any, size: Size, stream: Stream, vectors: Any) -> Any:
    """One draw for each vector along the last axis. `size`, if given, must end in the shape of the other axes."""
    vectors = np.asarray(vectors, float)
    shape, matrix = rows_of(size, vectors.shape)
    return stacked(kernel, shape, stream, vectors.reshape(matrix))


@overload(by_row, strict=False)
def _by_row(kernel: Any, size: Any, stream: Any, vectors: Any) -> Any:
    rank = _as_array(vectors).ndim - 1
    rows = [f"vectors.shape[{axis}]" for axis in range(rank)]
    lines = _array_lines(["vectors"], [vectors])
    if not isinstance(size, _NONE):
        asked = "size" if isinstance(size, types.BaseTuple) else "(size,)"
        lines += [f"if {asked}[-{rank}:] != vectors.shape[:-1]: raise ValueError(message)"] if rank else []
    shape = "size" if not isinstance(size, _NONE) else ", ".join(rows) or "None"
    flat = f"np.ascontiguousarray(vectors).reshape({' * '.join(rows)}, vectors.shape[-1])"
    matrix = ["vectors[None, :]", "vectors", flat][min(rank, 2)]
    lines.append(f"return stacked(kernel, ({shape}), stream, {matrix})")
    return define("kernel, size, stream, vectors", lines, stacked=stacked, message=_ROWS)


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
