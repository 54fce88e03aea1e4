"""Sorting and searching. Both give integers, so a gradient passes through the `take` that uses them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import move_axis
from mcmc_engine.compiler.graph.leaves import Opaque, as_node, broadcast, core, finish, in_step, positions
from mcmc_engine.compiler.graph.maths import modulo
from mcmc_engine.compiler.graph.node import Node, Reading, ordered
from mcmc_engine.compiler.graph.ranges import Range


class Bisection(NamedTuple):
    """The attribute of a search."""

    length: int  # Of each row of the table.
    after_ties: bool


class Search(Opaque):
    """Its arguments are a table of ascending rows, the flat index at which each value's row starts, and the values."""

    is_discontinuous = True

    def __call__(self, table: Node, starts: Node, values: Node, bisection: Bisection) -> Node:
        shape = np.broadcast_shapes(starts.shape, values.shape)
        args = [cast(table, "f"), core(starts), core(cast(values, "f"))]
        own_shape = np.broadcast_shapes(args[1].shape, args[2].shape)
        return broadcast(finish(self, args, own_shape, "i", bisection), shape)

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        table, (starts, sought) = values[0].ravel(), np.broadcast_arrays(*values[1:])
        length, after_ties = node.attr
        counts = np.empty(node.shape, np.int64)
        order = np.argsort(starts, axis=None)
        distinct, cuts = np.unique(starts.flat[order], return_index=True)
        for start, places in zip(distinct, np.split(order, cuts[1:]), strict=True):
            row = table[start : start + length]
            counts.flat[places] = np.searchsorted(row, sought.flat[places], "right" if after_ties else "left")
        return counts

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        table, starts, values = args
        if table.shape[-1:] == (length,):
            table, starts = move_axis(table, -1, 0), starts + node.args[0].size * np.arange(length)
        return self(table, starts, values, node.attr)

    def readings(self, node: Node) -> Iterable[Reading]:
        table, starts, values = node.args
        return [Reading(table), in_step(node, starts), in_step(node, values)]

    def bounds(self, node: Node, arguments: Sequence[Range]) -> Range:
        return Range(0, node.attr.length)


class SortingOrder(Opaque):
    """The flat indices that sort an array along its last axis. Ties keep their order."""

    is_discontinuous = True

    def __call__(self, values: Node) -> Node:
        if values.shape[-1] < 2:
            return as_node(positions(values.shape))
        return finish(self, [cast(values, "f")], values.shape, "i")

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return np.argsort(values[0], kind="stable") + positions(node.shape)[..., :1]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        order = self(move_axis(broadcast(args[0], (*node.shape, length)), -1, 0))
        return move_axis(modulo(order, node.size), 0, -1)

    def bounds(self, node: Node, arguments: Sequence[Range]) -> Range:
        return Range(0, node.size)


_search, sorting_order = Search("search"), SortingOrder("sorting_order")


def longest_sort(roots: Sequence[Node]) -> int:
    return max((node.shape[-1] for node in ordered(roots) if node.primitive is sorting_order), default=0)


def count_before(table: Node, values: Node, *, after_ties: bool) -> Node:
    """Where each value belongs in an ascending vector, as in `np.searchsorted`."""
    if not table.size:
        return broadcast(as_node(0), values.shape)
    return _search(table, as_node(0), values, Bisection(table.size, after_ties))
