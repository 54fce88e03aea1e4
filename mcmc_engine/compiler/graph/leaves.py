"""Constants, inputs and placeholders, and the broadcast that lets each be held at its smallest shape."""

from __future__ import annotations

import hashlib
import math
import weakref
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine import large
from mcmc_engine.compiler.graph.kinds import DTYPES, Kind, Shape, kind_of, widest_kind
from mcmc_engine.compiler.graph.node import Node, Primitive, Reading, ReversePass, Share, make, ordered
from mcmc_engine.compiler.graph.ranges import Range
from mcmc_engine.compiler.graph.strides import LONG_INDEX, index_of, steps_of
from mcmc_engine.compiler.graph.uses import Use

# A view of a large array is known by its place in memory. These are the large copies, which are known by content too.
_HELD: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()


class GraphLeaf(Primitive):
    """It has no arguments. Unless it is a constant, whoever evaluates a graph gives its values."""


CONSTANT = GraphLeaf("constant")
INPUT = GraphLeaf("input")  # An array that the function takes. Its attribute is the name.
STREAM = GraphLeaf("stream")  # That of a generator that the function takes. Its attribute is the name.
SLOT = GraphLeaf("slot")  # An argument of a graph inside a node, such as the body of a scan.


class Broadcast(Primitive):
    """Constructors move it outward, so that work is done at the smallest shape."""

    is_linear = True

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return np.broadcast_to(values[0], node.shape)

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return broadcast(args[0], node.shape)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        return [Share(node.args[0], adjoint, use)]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        return args[0]

    def readings(self, node: Node) -> Iterable[Reading]:
        return [in_step(node, node.args[0])]

    def row_arguments(self, node: Node) -> list[Node]:
        return with_the_same_rows(node)

    def on_rows(self, node: Node, args: Sequence[Node], shape: Shape) -> Node:
        return broadcast(args[0], shape)

    def bounds(self, node: Node, arguments: Sequence[Range]) -> Range:
        return arguments[0]


BROADCAST = Broadcast("broadcast")


def inputs_of(roots: Sequence[Node]) -> dict[str, Node]:
    return {node.attr: node for node in ordered(roots) if node.primitive is INPUT}


def positions(shape: Shape) -> np.ndarray:
    """The flat index of each element."""
    return np.arange(math.prod(shape)).reshape(shape)


def in_step(node: Node, argument: Node) -> Reading:
    """The reading of an argument that broadcasts to the node's shape."""
    return Reading(argument, np.arange(node.size), np.broadcast_to(positions(argument.shape), node.shape).ravel())


def with_the_same_rows(node: Node) -> list[Node]:
    return [item for item in node.args if item.ndim == node.ndim and item.shape[0] == node.shape[0]]


def placeholder(shape: Shape, kind: Kind = "f") -> Node:
    """A slot that is like no other."""
    return make(SLOT, (), shape, kind, object())


def stored(values: ArrayLike) -> Node:
    """A constant that holds exactly these values, in an array that nothing can change."""
    array = np.asarray(values)
    kind = kind_of(array.dtype)
    array = array.astype(DTYPES[kind], copy=False)
    if steps := steps_of(array):
        return make(CONSTANT, (), array.shape, kind, steps, index_of(steps, array.shape))
    if array.size >= LONG_INDEX and not array.flags.writeable and large.is_held(array):
        place = _place(array)
        return _HELD.get(place) or make(CONSTANT, (), array.shape, kind, place, array)
    array = np.array(array, order="C")
    array.flags.writeable = False
    digest = array.tobytes() if array.size < 8 else hashlib.sha256(array.data).digest()
    node = make(CONSTANT, (), array.shape, kind, digest, large.held(array))
    if large.is_held(node.value):
        _HELD[_place(node.value)] = node
    return node


def _place(array: np.ndarray) -> Hashable:
    return array.ctypes.data, array.shape, array.strides, array.dtype


def compacted(array: np.ndarray) -> np.ndarray:
    """The smallest array that broadcasts to this one."""
    for axis in range(array.ndim if array.size else 0):
        before = (slice(None),) * axis
        first, last = array[*before, :1], array[*before, -1:]
        if (first == last).all() and (first == array).all():
            array = first
    return array.reshape(()) if array.size == 1 else array


def as_node(value: Node | ArrayLike) -> Node:
    if isinstance(value, Node):
        return value
    array = np.asarray(float(value) if type(value) is int and not -(2**63) <= value < 2**63 else value)
    if array.dtype == np.uint64 and (array >= 2**63).any():
        array = array.astype(float)
    return broadcast(stored(compacted(array)), array.shape) if array.ndim else stored(array)


def core(node: Node) -> Node:
    """The node without its broadcast."""
    return node.args[0] if node.primitive is BROADCAST else node


def broadcast(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    if np.broadcast_shapes(node.shape, shape) != shape:
        raise ValueError(f"could not broadcast shape {node.shape} to {shape}")
    if 0 in shape:
        return stored(np.zeros(shape, DTYPES[node.kind]))
    return make(BROADCAST, [core(node)], shape, node.kind)


def known(node: Node) -> np.ndarray | None:
    """The node's values if they depend on data alone."""
    if node.primitive is BROADCAST and node.args[0].is_constant:
        return np.broadcast_to(node.args[0].value, node.shape)
    return node.value


def is_number(node: Node, number: float) -> bool:
    return node.primitive is CONSTANT and node.size == 1 and node.value.item() == number


def is_finite_constant(node: Node) -> bool:
    return node.is_constant and large.is_finite(node.value)


def widest(nodes: Iterable[Node]) -> Kind:
    return widest_kind(node.kind for node in nodes)


def finish(primitive: Primitive, args: Sequence[Node], shape: Shape, kind: Kind, attr: Hashable = None) -> Node:
    """A node, or its values if they are known."""
    node = make(primitive, args, shape, kind, attr)
    if node.size == 0:
        return stored(np.zeros(shape, DTYPES[kind]))
    values = []
    for argument in args:
        if (value := known(argument)) is None:
            return node
        values.append(value)
    with np.errstate(all="ignore"):
        return as_node(primitive.evaluate(node, values))


class Opaque(Primitive):
    """An operation that is never simplified, and of which any element may read all of its arguments."""

    is_costly = True

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return finish(self, args, node.shape, node.kind, node.attr)

    def readings(self, node: Node) -> Iterable[Reading]:
        return [Reading(argument) for argument in node.args]
