"""`scatter`, the adjoint of `take`, and the arrays that it puts together from pieces."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.graph.elementwise import add, cast, where
from mcmc_engine.compiler.graph.indexing import batched_index, reshape, take
from mcmc_engine.compiler.graph.kinds import DTYPES, Shape
from mcmc_engine.compiler.graph.leaves import (
    as_node,
    broadcast,
    core,
    finish,
    is_number,
    known,
    positions,
    stored,
    widest,
)
from mcmc_engine.compiler.graph.node import Node, Primitive, Reading, ReversePass, Share
from mcmc_engine.compiler.graph.ranges import Range
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.graph.strides import LONG_INDEX, fixed_positions, is_in_order
from mcmc_engine.compiler.graph.uses import Use

T = TypeVar("T")

_FEW_CHANGES = 8  # One element in so many.


def pieces_of(args: Sequence[T]) -> list[tuple[T, T]]:
    """The arguments of a scatter, as pairs of values and their index."""
    return list(zip(args[::2], args[1::2], strict=True))


class Scatter(Primitive):
    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        result = np.zeros(node.size, DTYPES[node.kind])
        for value, index in pieces_of(values):
            np.add.at(result, index, np.broadcast_to(value, index.shape))
        return result.reshape(node.shape)

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return scatter(node.shape, pieces_of(args))

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        return [Share(value, take(adjoint, index), use) for value, index in pieces_of(node.args)]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        pieces = [(value, batched_index(index, length)) for value, index in pieces_of(args)]
        return scatter((*node.shape, length), pieces)

    def readings(self, node: Node) -> Iterator[Reading]:
        for value, index in pieces_of(node.args):
            if index.is_constant:
                yield Reading(value, index.value.ravel(), np.broadcast_to(positions(value.shape), index.shape).ravel())
            else:
                yield from (Reading(value), Reading(index))

    def bounds(self, node: Node, arguments: Sequence[Range]) -> Range:
        pairs = zip(pieces_of(arguments), pieces_of(node.args), strict=True)
        most = sum(values.most * index.size for (values, _), (_, index) in pairs)
        return Range(-most, most)


SCATTER = Scatter("scatter")


def scatter(shape: Shape, pieces: Iterable[tuple[Node, Node | ArrayLike]]) -> Node:
    """Zeros, with each piece's values added at its flat index. The values broadcast to the index."""
    pairs = [(core(value), index if isinstance(index, Node) else stored(index)) for value, index in pieces]
    kind = widest(value for value, _ in pairs)
    if kind == "b":
        return cast(scatter(shape, [(cast(value, "i"), index) for value, index in pairs]), "b")
    pairs = [(cast(value, kind), index) for value, index in pairs if index.size and not is_number(value, 0)]
    if math.prod(shape) == 1 and pairs:
        totals = [total(broadcast(value, index.shape)) for value, index in pairs]
        return broadcast(reduce(add, totals), shape)
    if len(pairs) == 1:
        ((value, index),) = pairs
        places = known(index)
        if places is not None and places.size == math.prod(shape) and is_in_order(places):
            return reshape(broadcast(value, index.shape), shape)
    return finish(SCATTER, [item for pair in pairs for item in pair], shape, kind)


def _patched(sources: Sequence[Node], starts: Sequence[int], codes: np.ndarray) -> Node | None:
    """The first source with a few elements replaced, as after `K[diagonal] += noise`, if that is what the codes say."""
    original = sources[0]
    if original.shape != codes.shape or known(original) is not None:
        return None
    is_changed = codes != fixed_positions(codes.shape)
    places = np.flatnonzero(is_changed)
    if not 0 < len(places) * _FEW_CHANGES <= codes.size:
        return None
    return where(is_changed, scatter(codes.shape, [(assemble(sources, starts, codes.flat[places]), places)]), original)


def assemble(sources: Sequence[Node], starts: Sequence[int], codes: np.ndarray) -> Node:
    """Pick elements from several nodes. Element `k` of a source has the code `start + k`, and the starts ascend."""
    if codes.size == 0:
        return stored(np.zeros(codes.shape, DTYPES[widest(sources)]))
    if codes.size >= LONG_INDEX and (patched := _patched(sources, starts, codes)):
        return patched
    owners = np.searchsorted(starts, codes.ravel(), "right") - 1
    order = np.argsort(owners, kind="stable")
    used, cuts = np.unique(owners[order], return_index=True)
    if len(used) == 1:
        return take(sources[used[0]], codes - starts[used[0]])
    background, pieces = np.zeros(codes.size, DTYPES[widest(sources)]), []
    for owner, places in zip(used, np.split(order, cuts[1:]), strict=True):
        piece = take(sources[owner], codes.ravel()[places] - starts[owner])
        if known(piece) is None:
            pieces.append((piece, places))
        else:
            background[places] = known(piece)
    rest = as_node(background.reshape(codes.shape))
    return scatter(codes.shape, pieces) + rest if pieces else rest


def combine(nodes: Sequence[Node], how: Callable[[list[np.ndarray]], ArrayLike]) -> Node:
    """Apply a NumPy function that moves the elements of several arrays into one, and fills any gaps with zeros."""
    kind = widest(nodes)
    sources = [cast(node, kind) for node in (as_node(False), *nodes)]
    starts = list(accumulate((node.size for node in sources[:-1]), initial=0))
    codes = [positions(node.shape) + start for node, start in zip(nodes, starts[1:], strict=True)]
    return assemble(sources, starts, np.asarray(how(codes)))


def pack(nodes: Sequence[Node]) -> Node:
    """Their elements, end to end in one vector."""
    return combine(nodes, lambda codes: np.concatenate([code.ravel() for code in codes]))


def unpack(vector: Node, like: Iterable[Node]) -> Iterator[Node]:
    """Undo `pack`, into the shapes and kinds of these nodes."""
    start = 0
    for node in like:
        yield cast(take(vector, start + positions(node.shape)), node.kind)
        start += node.size
