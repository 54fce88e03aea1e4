"""Broadcasts the parameters of a draw that takes or gives vectors or matrices, in Python, in a trace and in Numba."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.broadcast import define
from mcmc_engine.compiler.frontend.array import unwrap
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.distributions.forms import as_floats
from mcmc_engine.distributions.rng_calls import (
    ABSENT,
    RecordingStream,
    array_lines,
    as_array_type,
    rank_of,
    shape_of,
    stacked,
    types_after_stream,
)
from mcmc_engine.distributions.values import Array, Draws, Size
from mcmc_kernels.native.codegen import Type
from mcmc_kernels.native.dispatchers import Dispatcher
from mcmc_kernels.random.batches import broadcast_shapes
from mcmc_kernels.random.stream import Stream

_NO_TABLE = np.ones((1, 1), np.int64)  # A kernel does not read the table for a stack of one value.


@cache
def _own_axes(kernel: Dispatcher) -> dict[str, int]:
    """For each parameter that the kernel takes as a stack, the axes of one value."""
    *parameters, _shapes, _count = types_after_stream(kernel).items()
    return {name: rank_of(kind) - 1 for name, kind in parameters if rank_of(kind)}


def _has_enough_axes(kernel: Dispatcher, given: int, own: int) -> bool:
    """A single number stands for a whole vector, if another parameter can say how long that is."""
    return given >= own or (own == 1 and sum(map(bool, _own_axes(kernel).values())) > 1)


def _as_stack(array: Array, own: int) -> tuple[Array, Shape]:
    """The values along one axis, and the shape in which they lay. An axis that NumPy has broadcast counts once."""
    if isinstance(array, np.ndarray) and array.size and 0 in array.strides:
        array = array[tuple(slice(None if stride else 1) for stride in array.strides[: array.ndim - own])]
    shape = (1,) * (own - array.ndim) + array.shape
    leading = shape[: len(shape) - own]
    return array.reshape((math.prod(leading), *shape[len(leading) :])), leading


def _shape_of_draws(size: Size, leading: dict[str, Shape]) -> Shape:
    asked = shape_of(unwrap(size))
    try:
        shape = np.broadcast_shapes(asked, *leading.values()) if any(leading.values()) else asked
    except ValueError:
        shape = None
    if shape is None or (size is not None and shape != asked):
        goal = "together" if size is None else f"to the size {asked}"
        raise ValueError(f"the parameters could not be broadcast {goal}: their leading axes are {leading}")
    return shape


def batched(kernel: Dispatcher, size: Size, stream: Stream | RecordingStream, *parameters: ArrayLike) -> Draws:
    """One draw for each element of the parameters' broadcast leading axes, or of `size`.

    The kernel takes a stream, a stack for each parameter that broadcasts, any settings that do not, a table of shapes
    and a count, as `mcmc_kernels.random.batches` describes.
    """
    own_axes, leading = _own_axes(kernel), dict[str, Shape]()
    stacks: list[Any] = []
    stack_shapes: list[Shape] = []
    for (name, own), value in zip(own_axes.items(), parameters, strict=False):
        array = as_floats(value)
        if not _has_enough_axes(kernel, array.ndim, own):
            raise ValueError(f"{name} must be {'a vector' if own == 1 else 'a matrix'}; got shape {array.shape}")
        leading[name] = array.shape[: max(array.ndim - own, 0)]
        stack, stack_shape = _as_stack(array, own)
        stacks.append(stack)
        stack_shapes.append(stack_shape)
    shape = _shape_of_draws(size, leading)
    rows = [shape, *((1,) * (len(shape) - len(item)) + item for item in stack_shapes)]
    table = np.array(rows, np.int64) if any(stack_shapes) else _NO_TABLE
    return stacked(kernel, shape, stream, *stacks, *parameters[len(stacks) :], table)


def _stack_source(name: str, kind: Type, own: int) -> str:
    """The expression that makes a stack of this variable."""
    leading = rank_of(kind) - own
    if not rank_of(kind):
        number = f"np.float64({name}[()])" if isinstance(kind, types.Array) else f"np.float64({name})"
        return f"(({number},),)" if own else f"({number},)"
    if leading < 2:
        return name if leading else f"{name}[None{', :' * own}]"
    length = " * ".join(f"{name}.shape[{axis}]" for axis in range(leading))
    return f"np.ascontiguousarray({name}).reshape(({length},) + {name}.shape[{leading}:])"


@overload(batched, strict=False)
def _batched(kernel: Type, size: Type, stream: Type, *parameters: Type) -> Callable[..., Draws] | None:
    names = [f"a{i}" for i in range(len(parameters))]
    lines = [f"{', '.join(names)}, = parameters", *array_lines(names, parameters)]
    stacks, leading = [], []
    for name, kind, own in zip(
        names, map(as_array_type, parameters), _own_axes(kernel.dispatcher).values(), strict=False
    ):
        if not _has_enough_axes(kernel.dispatcher, rank_of(kind), own):
            return None
        stacks.append(_stack_source(name, kind, own))
        leading.append(max(rank_of(kind) - own, 0))
    shape, table = "size", "no_table"
    if any(leading):
        is_sized = not isinstance(size, ABSENT)
        asked = [f"size[{axis}]" for axis in range(len(size))] if isinstance(size, types.BaseTuple) else ["size"]
        rank = len(asked) if is_sized else max(leading)
        if rank < max(leading):
            return None
        rows = [asked if is_sized else []]
        rows += [[f"{name}.shape[{axis}]" for axis in range(axes)] for name, axes in zip(names, leading, strict=False)]
        lines.append(f"table = np.empty(({len(rows)}, {rank}), np.int64)")
        for row, lengths in enumerate(rows):
            padded = ["1"] * (rank - len(lengths)) + lengths
            lines += [f"table[{row}, {axis}] = {length}" for axis, length in enumerate(padded)]
        lines.append(f"broadcast_shapes(table, {is_sized})")
        shape, table = f"({', '.join(f'table[0, {axis}]' for axis in range(rank))})", "table"
    lines.append(f"return stacked(kernel, {shape}, stream, {', '.join([*stacks, *names[len(stacks) :], table])})")
    helpers = {"stacked": stacked, "broadcast_shapes": broadcast_shapes, "no_table": _NO_TABLE}
    return define("kernel, size, stream, *parameters", lines, **helpers)
