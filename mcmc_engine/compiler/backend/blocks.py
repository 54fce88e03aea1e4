"""Finds the sums over the rows of a table, and writes them for one block of rows.

Any one axis of an array may be that of the rows: it is known by its length.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine import large
from mcmc_engine.compiler.backend.memory import nesting, strides_in
from mcmc_engine.compiler.graph.assembly import SCATTER, pieces_of, scatter
from mcmc_engine.compiler.graph.elementwise import is_elementwise
from mcmc_engine.compiler.graph.indexing import TAKE, reshape, take
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import BROADCAST, INPUT, GraphLeaf, as_node, broadcast, core
from mcmc_engine.compiler.graph.node import Node, make, ordered
from mcmc_engine.compiler.graph.reductions import Reduction, sum_along
from mcmc_engine.compiler.graph.strides import steps_of
from mcmc_engine.compiler.passes.folding import LONG_RUN

BLOCK_OF_DATA = GraphLeaf("block_of_data")  # Some rows of a constant, whose address is given at run time.


class BlockOfData(NamedTuple):
    """The attribute of such a leaf."""

    name: str
    strides: Shape
    has_runs: bool  # Whether it is a vector of integers that repeat in long runs.


class _WithinRows(NamedTuple):
    """An index by which each row reads or writes its own row of an array: where, along the axes before and after."""

    before: Node
    after: Node
    stride: int  # Of the array's rows.
    axis: int  # That of the index's rows.


class Table:
    """The nodes of a graph that are worked out row by row, for rows of one `length`."""

    def __init__(self, nodes: Sequence[Node], length: int) -> None:
        """The nodes are ordered."""
        self.length = length
        self.by_row: set[Node] = set()
        self.sums: list[Node] = []  # Those that add up the rows of such nodes.
        self._indices: dict[tuple[Node, Shape], _WithinRows | None] = {}
        for node in nodes:
            if node.shape.count(length) == 1 and self._is_by_row(node):
                self.by_row.add(node)
            elif length not in node.shape and self._is_sum(node):
                self.sums.append(node)

    def within_rows(self, index: Node, shape: Shape) -> _WithinRows | None:
        """How a fixed index stays within the rows of an array of this shape, if it does."""
        if (index, shape) not in self._indices:
            has_rows = index.is_constant and index.shape.count(self.length) == shape.count(self.length) == 1
            self._indices[index, shape] = self._split(index.value, shape) if has_rows else None
        return self._indices[index, shape]

    def row_arguments(self, node: Node) -> list[Node]:
        """Those of which a block of the node, or of its terms, needs one block. It needs the others whole."""
        if node.primitive is TAKE:
            source, index = node.args
            return [source] if source in self.by_row and self.within_rows(index, source.shape) else [index]
        if node.primitive is SCATTER and node in self.by_row:
            return [value for value, _ in pieces_of(node.args) if value in self.by_row]
        return [argument for argument in node.args if argument in self.by_row]

    def _split(self, index: np.ndarray, shape: Shape) -> _WithinRows | None:
        axis, stride = index.shape.index(self.length), math.prod(shape[shape.index(self.length) + 1 :])
        if (steps := steps_of(index)) and steps.strides[axis] == stride:
            in_first_row = index[(slice(None),) * axis + (slice(1),)]
        else:
            in_first_row = index - stride * _along(self.length, axis, index.ndim)
        before, after = np.divmod(in_first_row, self.length * stride)
        if before.min() < 0 or after.max() >= stride:
            return None
        return _WithinRows(core(as_node(before)), core(as_node(after)), stride, axis)

    def _fits(self, argument: Node) -> bool:
        """Whether a block can have it. What is passed whole goes as floats, which do not hold every integer."""
        is_passed = self.length not in argument.shape and (argument.is_constant or argument.kind != "i")
        return is_passed or argument in self.by_row

    def _is_by_row(self, node: Node) -> bool:
        if node.is_constant:
            return True
        if node.primitive is TAKE:
            source, index = node.args
            return index in self.by_row and (source in self.by_row or source.is_constant or source.kind != "i")
        if node.primitive is SCATTER:
            pieces = pieces_of(node.args)
            return all(self._fits(value) and self.within_rows(index, node.shape) for value, index in pieces)
        keeps_rows = is_elementwise(node) or node.primitive is BROADCAST or isinstance(node.primitive, Reduction)
        return keeps_rows and all(map(self._fits, node.args))

    def _is_sum(self, node: Node) -> bool:
        if node.kind != "f":
            return False
        if node.primitive is SCATTER:
            return any(index in self.by_row and self._fits(value) for value, index in pieces_of(node.args))
        return node.primitive is sum_along and node.args[0] in self.by_row

    def pieces_by_row(self, node: Node) -> list[tuple[Node, Node]]:
        """Those of a scatter that is one of the sums. Its others are no part of any block."""
        return [(value, index) for value, index in pieces_of(node.args) if index in self.by_row and self._fits(value)]


def _along(length: int, axis: int, ndim: int) -> np.ndarray:
    return np.arange(length).reshape([-1 if k == axis else 1 for k in range(ndim)])


class Data(NamedTuple):
    """A constant as blocks read it."""

    values: np.ndarray
    axis: int  # That of the rows.
    leaf: BlockOfData


class Block:
    """Some of a table's sums, over a block of so many rows.

    Their graph has an input for each of the `operands`, which are nodes of the whole graph, and a leaf for each item
    of `data`. Blocks of several lengths may share those two.
    """

    def __init__(
        self, table: Table, sums: Sequence[Node], rows: int, operands: dict[Node, str], data: dict[Node, Data]
    ) -> None:
        self._table, self.rows, self.operands, self.data = table, rows, operands, data
        self._new: dict[Node, Node] = {}
        terms = [item for node in sums for item in self._terms(node)]
        for node in ordered(terms, table.row_arguments):
            self._new[node] = self._on_block(node)
        self.sums = [self._sum(node) for node in sums]

    def _terms(self, node: Node) -> list[Node]:
        if node.primitive is not SCATTER:
            return [node.args[0]]
        return [item for piece in self._table.pieces_by_row(node) for item in piece if item in self._table.by_row]

    def _sum(self, node: Node) -> Node:
        if node.primitive is SCATTER:
            pieces = self._table.pieces_by_row(node)
            return scatter(node.shape, [(self._argument(value), self._new[index]) for value, index in pieces])
        return reshape(sum_along(self._new[node.args[0]], node.attr), node.shape)

    def _shape(self, node: Node) -> Shape:
        return tuple(self.rows if length == self._table.length else length for length in node.shape)

    def _argument(self, node: Node) -> Node:
        return self._new[node] if node in self._table.by_row else self._whole(node)

    def _whole(self, node: Node) -> Node:
        if node.is_constant:
            return node
        if node.primitive is BROADCAST:
            return broadcast(self._whole(core(node)), node.shape)
        name = self.operands.setdefault(node, f"operand {len(self.operands)}")
        return make(INPUT, (), node.shape, node.kind, name) if node.kind == "f" else _as_truth(node.shape, name)

    def _of_constant(self, node: Node) -> Node:
        if self._table.length not in node.shape:
            return node
        if node not in self.data:
            self.data[node] = _laid_out(node.value, node.shape.index(self._table.length), f"data {len(self.data)}")
        return make(BLOCK_OF_DATA, (), self._shape(node), node.kind, self.data[node].leaf)

    def _index(self, index: Node, shape: Shape) -> Node:
        """For an index that stays within rows."""
        found = self._table.within_rows(index, shape)
        assert found
        of_row = found.stride * _along(self.rows, found.axis, index.ndim)
        before, after = self._of_constant(found.before), self._of_constant(found.after)
        return broadcast(before * (self.rows * found.stride) + of_row + after, self._shape(index))

    def _on_block(self, node: Node) -> Node:
        primitive, shape = node.primitive, self._shape(node)
        if node.is_constant:
            return self._of_constant(node)
        if primitive is TAKE:
            source, index = node.args
            if self._table.row_arguments(node) == [source]:
                return take(self._new[source], self._index(index, source.shape))
            return take(self._whole(source), self._new[index])
        if primitive is SCATTER:
            pieces = pieces_of(node.args)
            return scatter(shape, [(self._argument(value), self._index(index, node.shape)) for value, index in pieces])
        args = list(map(self._argument, node.args))
        if primitive is BROADCAST:
            return broadcast(args[0], shape)
        if isinstance(primitive, Reduction):
            return primitive(args[0], node.attr)
        return broadcast(primitive.rebuild(node, args), shape)


def _as_truth(shape: Shape, name: str) -> Node:
    return make(INPUT, (), shape, "f", name) > 0


def _laid_out(values: np.ndarray, axis: int, name: str) -> Data:
    """A large array is read where it lies. Another gets the order that suits the loops."""
    if not large.is_held(values):
        order = nesting(values.shape)
        values = np.ascontiguousarray(values.transpose(order)).transpose(np.argsort(order))
    is_index = values.ndim == 1 and values.dtype.kind == "i"
    has_runs = is_index and np.count_nonzero(values[1:] != values[:-1]) * LONG_RUN <= len(values)
    return Data(values, axis, BlockOfData(name, strides_in(values), bool(has_runs)))
