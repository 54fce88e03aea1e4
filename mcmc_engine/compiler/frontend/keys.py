"""Indexing with keys that vary, with the parameters or from pass to pass of a loop."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import reshape, take
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import as_node, positions
from mcmc_engine.compiler.graph.maths import quotient
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.offsets import pattern_of


class Within:
    """An index that is known to be in range, and not negative."""

    def __init__(self, node: Node) -> None:
        self.node = node


class Shifted(NamedTuple):
    """A key of integers and slices, as one that is `fixed` and how far it is moved along some axes."""

    fixed: tuple[Any, ...]
    shifts: dict[int, Node]

    def offset(self, strides: Sequence[int]) -> Node:
        return sum((shift * strides[axis] for axis, shift in self.shifts.items()), as_node(0))


class Uneven(NamedTuple):
    """A slice whose length varies, and its position in a key."""

    position: int
    start: Node
    step: int
    length: Node


def selected(mask: Node, shape: Shape) -> Node:
    """Which elements a mask selects, as truth values that broadcast to the shape."""
    if mask.shape != shape[: mask.ndim]:
        refuse("the mask does not have the shape of the array")
    return reshape(mask, mask.shape + (1,) * (len(shape) - mask.ndim))


def at_least(node: Node, least: int) -> Node:
    return where(paths.settled(node < least), least, node)


def steps_between(start: Node, stop: Node, step: int) -> Node:
    """The length of a range."""
    span = at_least(stop - start if step > 0 else start - stop, 0)
    return paths.settled(span if abs(step) == 1 else quotient(span + (abs(step) - 1), abs(step)))


def extent(item: slice, length: Node | int) -> tuple[Node, int, Node]:
    """The start, step and length of a slice, which is clipped to the axis as Python clips it."""
    step = 1 if item.step is None else operator.index(item.step)
    low, high = (0, length) if step > 0 else (-1, length - 1)
    ends = [None if end is None else as_node(end) for end in (item.start, item.stop)]
    if any(end and (end.kind != "i" or end.ndim) for end in ends):
        refuse("the ends of a slice must be integers")

    def clipped(end: Node | None, default: Node | int) -> Node:
        if end is None:
            return as_node(default)
        end = at_least(where(paths.settled(end < 0), end + length, end), low)
        return where(paths.settled(end > high), high, end)

    start, stop = ends
    span = pattern_of(stop - start) if start and stop and step > 0 else None
    if start and stop and span and not span.terms and paths.current().cases.values(start) is None:
        # A window, such as `x[k : k + 3]`, keeps its length unless it is clipped. Then Python takes the call.
        width = int(span.places)
        is_outside = (start < 0) | (stop > length)
        if isinstance(length, int) and 0 < width <= length:
            paths.leave_to_python(is_outside)
            return where(is_outside, 0, start), step, as_node(len(range(0, width, step)))
    start, stop = clipped(start, low if step > 0 else high), clipped(stop, high if step > 0 else low)
    return start, step, steps_between(start, stop, step)


def _is_basic(item: object) -> bool:
    if isinstance(item, Node):
        return item.kind == "i" and not item.ndim
    return item is None or item is ... or isinstance(item, slice | Within | np.integer) or type(item) is int


def _varies(item: slice) -> bool:
    return isinstance(item.start, Node) or isinstance(item.stop, Node)


def as_shifted(shape: Shape, items: Sequence[Any]) -> Shifted | Uneven | None:
    """None for a key that holds arrays. Its items are nodes, slices between nodes, and what NumPy takes."""
    if not all(map(_is_basic, items)):
        return None
    consumed = _axes_consumed([item if item is None or item is ... else 0 for item in items], len(shape))
    fixed, shifts = list(items), {}
    for position, item in enumerate(items):
        axis = sum(consumed[:position])
        if isinstance(item, Node | Within):
            fixed[position] = 0
            shifts[axis] = item.node if isinstance(item, Within) else paths.checked_index(item, shape[axis])
        elif isinstance(item, slice) and _varies(item):
            start, step, length = extent(item, shape[axis])
            if not length.is_constant:
                return Uneven(position, start, step, length)
            first = 0 if step > 0 else shape[axis] - 1
            stop = first + step * int(length.value)
            fixed[position], shifts[axis] = slice(first, stop if stop >= 0 else None, step), start - first
    return Shifted(tuple(fixed), shifts)


def _axes_consumed(key: Sequence[object], ndim: int) -> list[int]:
    """How many axes of the array each item of a key stands for."""

    def consumed(item: object) -> int:
        if item is None or item is ...:
            return 0
        array = np.asarray(item)
        return array.ndim if array.dtype == bool else 1

    counts = [consumed(item) for item in key]
    return [ndim - sum(counts) if item is ... else count for item, count in zip(key, counts, strict=True)]


def flat_index(shape: Shape, items: Sequence[Any]) -> Node:
    """The flat index that a key selects, where some of its items are nodes and the rest are what NumPy takes."""
    if any(isinstance(item, slice) and _varies(item) for item in items):
        refuse("a slice that varies cannot be traced beside an array of indices")
    items = [item.node if isinstance(item, Within) else item for item in items]
    key = [np.zeros(item.shape, int) if isinstance(item, Node) else item for item in items]
    consumed = _axes_consumed(key, len(shape))
    result = as_node(positions(shape)[tuple(key)])
    for k, index in enumerate(items):
        if not isinstance(index, Node):
            continue
        axis = sum(consumed[:k])
        # NumPy itself says which element of this index each element of the result uses.
        along = np.arange(index.size).reshape(-1, *(1,) * (len(shape) - axis - 1))
        spread = np.broadcast_to(along, (*shape[:axis], index.size, *shape[axis + 1 :]))
        which = spread[(*key[:k], positions(index.shape), *key[k + 1 :])]
        result += take(paths.checked_index(index, shape[axis]), which) * math.prod(shape[axis + 1 :])
    return result
