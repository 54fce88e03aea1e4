"""How a method of `Rng` reaches its kernel: `each` and `stacked` work in Python, in a trace and in Numba.

All three routes run the same machine code, in the same order, which is why they give the same bits.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.broadcast import define, elementwise
from mcmc_engine.compiler.backend.kernels import as_annotated, parameter_types
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.distributions.values import Draws, Size
from mcmc_kernels.jit import user_code
from mcmc_kernels.native.codegen import Type
from mcmc_kernels.native.dispatchers import Dispatcher, address_of, callable_from_python, specialise
from mcmc_kernels.native.linkage import Callee, draw_vector, link
from mcmc_kernels.random.stream import Stream

SEQUENCES = types.BaseTuple | types.List

_DTYPES: dict[Type, type] = {types.float64: np.float64, types.int64: np.int64, types.boolean: np.bool_}
_SCALARS = (float, int, np.floating, np.integer)
ABSENT = types.NoneType | types.Omitted


class RecordingStream(Protocol):
    """Takes the place of a stream in a trace, where a draw becomes a node."""

    def each(self, kernel: Dispatcher, size: Size, *parameters: object) -> Draws: ...

    def stacked(self, kernel: Dispatcher, size: Size, *parameters: object) -> Draws: ...


@cache
def types_after_stream(kernel: Dispatcher) -> dict[str, Type]:
    _, *parameters = parameter_types(kernel).items()
    return dict(parameters)


def result_type(kernel: Dispatcher) -> Type:
    return as_annotated(kernel).signature.return_type


def dtype_of(kind: Type) -> type:
    """NumPy's type for a number of this Numba type, or for the elements of such an array."""
    return _DTYPES[kind.dtype if isinstance(kind, types.Array) else kind]


def rank_of(kind: Type) -> int:
    return kind.ndim if isinstance(kind, types.Array) else 0


def shape_of(size: Any) -> Shape:
    """The shape that a user's `size` asks for."""
    if size is None:
        return ()
    shape = tuple(map(operator.index, size if np.iterable(size) else [size]))
    if min(shape, default=0) < 0:
        raise ValueError("size cannot be negative")
    return shape


def first_given(*values: ArrayLike | None) -> Any:
    """The first that is not None. Numba would give a conditional expression the types of both its sides."""
    return next(value for value in values if value is not None)


@overload(first_given, strict=False)
def _first_given(*values: Type) -> Callable[..., object]:
    position = next(i for i, kind in enumerate(values) if not isinstance(kind, ABSENT))
    return lambda *values: values[position]


def _run(kernel: Dispatcher, *arguments: object) -> Draws:
    """In compiled code, `kernel(*arguments)` by its address."""


@link(_run)
def _link_run(kernel: Type, *arguments: Type) -> Callee:
    return Callee(as_annotated(kernel.dispatcher), dropped=1)


def _vector(element: Type) -> Type:
    return types.Array(element, 1, "A", readonly=True)


def _loop_over(kernel: Dispatcher, size: Type, parameters: Sequence[Type]) -> Callee:
    """The loop that applies a scalar kernel to scalars and vectors. Few kinds of loop exist, and all are cached."""
    scalar = as_annotated(kernel)
    stream, takes = scalar.signature.args[:2]
    kinds = [_vector(kind.dtype) if isinstance(kind, types.Array) else takes for kind in parameters]
    size = types.none if isinstance(size, ABSENT) else types.int64
    loop = specialise(draw_vector, (types.int64, takes, result_type(kernel), size, stream, types.StarArgTuple(kinds)))
    return Callee(loop, dropped=1, constants=(address_of(scalar), 0, 0))


@cache
def _loop_over_vectors(kernel: Dispatcher) -> tuple[Callee, type]:
    """The loop for calls from Python, and the type of its parameters' elements."""
    kinds = list(types_after_stream(kernel).values())
    return _loop_over(kernel, types.int64, [_vector(kind) for kind in kinds]), dtype_of(kinds[0])


def _flattened(array: np.ndarray, shape: Shape) -> np.ndarray:
    """A vector with an element for each draw, or with one for all."""
    if array.ndim and array.shape != shape:
        array = np.broadcast_to(array, shape)
    return array.reshape(-1)


def each(kernel: Dispatcher, size: Size, stream: Stream | RecordingStream, *parameters: ArrayLike) -> Draws:
    """One draw from a scalar kernel for each element of the broadcast parameters, or of `size`.

    The kernel takes a stream and at least one parameter. All its parameters have the same type.
    """
    if not isinstance(stream, Stream):
        return stream.each(kernel, size, *parameters)
    if size is None and all(isinstance(value, _SCALARS) for value in parameters):
        return callable_from_python(as_annotated(kernel))(stream, *parameters)
    loop, dtype = _loop_over_vectors(kernel)
    arrays: list[np.ndarray] = [np.asarray(value, dtype) for value in parameters]
    shape = np.broadcast(*arrays).shape if size is None else shape_of(size)
    columns = tuple(_flattened(array, shape) for array in arrays)
    out = callable_from_python(loop.compiled)(*loop.constants, math.prod(shape), stream, columns)
    return out.reshape(shape) if shape else out.item()


def as_array_type(kind: Type) -> Type:
    """The type of `np.array` of a list or tuple. Any other type is returned as it is."""
    if not isinstance(kind, SEQUENCES):
        return kind
    inner = as_array_type(kind.dtype if isinstance(kind, types.List) else kind[0])
    return types.Array(getattr(inner, "dtype", inner), rank_of(inner) + 1, "C")


def array_lines(names: Sequence[str], kinds: Sequence[Type]) -> list[str]:
    """Source that turns the lists and tuples among these variables into arrays."""
    sequences = [name for name, kind in zip(names, kinds, strict=True) if isinstance(kind, SEQUENCES)]
    return [f"{name} = np.array({name})" for name in sequences]


@link(each)
@cache
def _link_each(kernel: Type, size: Type, stream: Type, *parameters: Type) -> Callee:
    arrays = [kind for kind in parameters if not isinstance(kind, types.Number | types.Boolean)]
    if isinstance(size, ABSENT) and not arrays:
        return Callee(as_annotated(kernel.dispatcher), dropped=2)
    if isinstance(size, ABSENT | types.Integer) and all(rank_of(kind) == 1 for kind in arrays):
        return _loop_over(kernel.dispatcher, size, parameters)
    names = [f"a{i}" for i in range(len(parameters))]
    call = f"return elementwise(run, dtype, size, kernel, stream, {', '.join(names)})"
    dtype = dtype_of(result_type(kernel.dispatcher))
    lines = [*array_lines(names, parameters), call]
    loop = define(f"kernel, size, stream, {', '.join(names)}", lines, elementwise=elementwise, run=_run, dtype=dtype)
    return Callee(specialise(user_code(loop), (kernel, size, stream, *parameters)))


def stacked(kernel: Dispatcher, size: Size, stream: Stream | RecordingStream, *parameters: ArrayLike) -> Draws:
    """Draws from a kernel that takes a count last, and returns that many along a first axis, which `size` replaces.

    Each axis of one draw is as long as the vectors or matrices in the kernel's last stack of them or, if it has none,
    as its first integer.
    """
    if not isinstance(stream, Stream):
        return stream.stacked(kernel, size, *parameters)
    shape, values = shape_of(size), []
    for value, (name, kind) in zip(parameters, types_after_stream(kernel).items(), strict=False):
        rank = rank_of(kind)
        if np.ndim(value) != rank:
            wanted = ("a number", "a vector", "a matrix")[rank]
            raise ValueError(f"{name} must be {wanted}; got shape {np.shape(value)}")
        values.append(np.asarray(value, dtype_of(kind)) if rank else value)
    out = callable_from_python(as_annotated(kernel))(stream, *values, math.prod(shape))
    return out.reshape(shape + out.shape[1:]) if shape else out[0]


@overload(stacked, strict=False)
def _stacked(kernel: Type, size: Type, stream: Type, *parameters: Type) -> Callable[..., Draws] | None:
    names = [f"a{i}" for i in range(len(parameters))]
    lines = [f"{', '.join(names)}, = parameters", *array_lines(names, parameters)]
    wanted = types_after_stream(kernel.dispatcher).values()
    for name, given, kind in zip(names, map(as_array_type, parameters), wanted, strict=False):
        if rank_of(given) != rank_of(kind):
            return None
        if isinstance(given, types.Array) and given.dtype != kind.dtype:
            lines.append(f"{name} = {name}.astype(np.float64)")
    if isinstance(size, types.BaseTuple) and len(size):
        count = " * ".join(f"size[{axis}]" for axis in range(len(size)))
        result = "out.reshape(size + out.shape[1:])"
    elif isinstance(size, types.Integer):
        count, result = "size", "out"
    else:
        count, result = "1", "out[0]"
    lines += [f"out = run(kernel, stream, {', '.join(names)}, {count})", f"return {result}"]
    return define("kernel, size, stream, *parameters", lines, run=_run)
