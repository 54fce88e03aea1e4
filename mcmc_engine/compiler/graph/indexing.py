"""`take`, which stands for every slice, reshape, transpose and gather."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine import large
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import (
    BROADCAST,
    as_node,
    broadcast,
    compacted,
    core,
    finish,
    in_step,
    known,
    stored,
)
from mcmc_engine.compiler.graph.node import Node, Primitive, Reading, ReversePass, Share
from mcmc_engine.compiler.graph.ranges import Range
from mcmc_engine.compiler.graph.strides import fixed_positions, inverse_of_transposition, is_in_order, picked
from mcmc_engine.compiler.graph.uses import UNUSED, Exposure, Use


class Take(Primitive):
    """Its arguments are an array and flat indices into it."""

    is_linear = True

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        source, index = values
        return picked(source, index)

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return take(*args)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        source, index = node.args
        if (
            index.is_constant
            and index.size == source.size
            and (inverse := inverse_of_transposition(index.value)) is not None
        ):
            return [Share(source, take(adjoint, inverse.reshape(source.shape)), use)]
        is_whole = use.exposure != Exposure.UNUSED and _takes_every_element(source, index)
        return [Share(source, adjoint, use if is_whole else UNUSED, index)]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        source, index = args
        return take(source, batched_index(index, length) if source.shape[-1] == length else index)

    def readings(self, node: Node) -> Iterable[Reading]:
        source, index = node.args
        if index.is_constant:
            return [Reading(source, np.arange(node.size), index.value.ravel())]
        return [Reading(source), in_step(node, index)]

    def row_arguments(self, node: Node) -> list[Node]:
        source = node.args[0]
        return [source] if source.shape[:1] == node.shape[:1] and is_reshape(node) else []

    def on_rows(self, node: Node, args: Sequence[Node], shape: Shape) -> Node:
        return reshape(args[0], shape)

    def bounds(self, node: Node, arguments: Sequence[Range]) -> Range:
        return arguments[0]


TAKE = Take("take")


def _takes_every_element(source: Node, index: Node) -> bool:
    return (
        index.is_constant
        and index.size >= source.size
        and bool(np.bincount(index.value.ravel(), minlength=source.size).all())
    )


def batched_index(index: Node, length: int) -> Node:
    """The flat index of the same elements, in an array that has gained a last axis of this length."""
    return index * length + np.arange(length)


def take(node: Node, index: Node | ArrayLike) -> Node:
    """`node.flat[index]`, for an index that is known to be in range."""
    if isinstance(index, Node):
        fixed = known(index)
        return _take_varying(node, index) if fixed is None else _take_fixed(node, fixed)
    return _take_fixed(node, np.asarray(index))


def _take_varying(node: Node, index: Node) -> Node:
    if core(node).size == 1:
        return broadcast(take(core(node), 0), index.shape)
    return broadcast(finish(TAKE, [node, core(index)], core(index).shape, node.kind), index.shape)


def _take_fixed(node: Node, index: np.ndarray) -> Node:
    if core(node).ndim == 0:
        return broadcast(core(node), index.shape)
    if node.primitive is BROADCAST:
        return take(core(node), np.broadcast_to(fixed_positions(core(node).shape), node.shape).flat[index])
    if is_fixed_take(node):
        return take(node.args[0], picked(node.args[1].value, index))
    if index.shape == node.shape and is_in_order(index):
        return node
    small = compacted(index)
    return broadcast(finish(TAKE, [node, stored(small)], small.shape, node.kind), index.shape)


def rearrange(node: Node, how: Callable[[np.ndarray], ArrayLike]) -> Node:
    """Apply a NumPy function that only moves elements."""
    if _is_large_constant(node):
        return as_node(how(node.value))
    return take(node, how(fixed_positions(node.shape)))


def reshape(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    if _is_large_constant(node) and math.prod(shape) == node.size:
        return as_node(node.value.reshape(shape))
    return take(node, fixed_positions(shape))


def _is_large_constant(node: Node) -> bool:
    """An index into it would take as much memory again."""
    return node.is_constant and large.is_held(node.value)


def is_fixed_take(node: Node) -> bool:
    return node.primitive is TAKE and node.args[1].is_constant


def is_reshape(node: Node) -> bool:
    return is_fixed_take(node) and node.size == node.args[0].size and is_in_order(node.args[1].value)


def move_axis(node: Node, source: int, destination: int) -> Node:
    return rearrange(node, lambda index: np.moveaxis(index, source, destination))


def transpose(node: Node) -> Node:
    """Of each matrix in the last two axes."""
    return move_axis(node, -1, -2)
