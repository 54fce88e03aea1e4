"""Sparse matrices whose pattern is fixed. They are gathers and scatters, so their cost is linear in their entries."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import scatter
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import reshape, take
from mcmc_engine.compiler.graph.leaves import broadcast, positions
from mcmc_engine.compiler.graph.node import Node


class Sparse(NamedTuple):
    """Its entries are in order of rows and then of columns, and no place has two."""

    shape: tuple[int, int]
    rows: np.ndarray
    columns: np.ndarray
    values: Node

    @property
    def places(self) -> np.ndarray:
        """Flat, in the dense matrix."""
        return self.rows * self.shape[1] + self.columns

    def with_values(self, values: Node) -> Sparse:
        return self._replace(values=values)

    def transposed(self) -> Sparse:
        return from_entries(self.shape[::-1], [(self.values, self.columns * self.shape[0] + self.rows)])

    def dense(self) -> Node:
        return scatter(self.shape, [(self.values, self.places)])

    def diagonal(self, offset: int) -> Node:
        chosen = np.flatnonzero(self.columns - self.rows == offset)
        length = max(min(self.shape[0] + min(offset, 0), self.shape[1] - max(offset, 0)), 0)
        return scatter((length,), [(take(self.values, chosen), np.minimum(self.rows, self.columns)[chosen])])

    def sums(self, axis: int) -> Node:
        values = cast(self.values, "i") if self.values.kind == "b" else self.values
        return scatter((self.shape[1 - axis],), [(values, self.rows if axis else self.columns)])

    def plus(self, other: Sparse) -> Sparse:
        _require(self.shape == other.shape, self.shape, other.shape)
        return from_entries(self.shape, [(self.values, self.places), (other.values, other.places)])

    def times_elements(self, other: Sparse | Node) -> Sparse:
        """A dense factor may broadcast."""
        if isinstance(other, Node):
            index = np.broadcast_to(positions(other.shape), self.shape)[self.rows, self.columns]
            return self.with_values(self.values * take(other, index))
        _require(self.shape == other.shape, self.shape, other.shape)
        _, mine, theirs = np.intersect1d(self.places, other.places, assume_unique=True, return_indices=True)
        values = take(self.values, mine) * take(other.values, theirs)
        return Sparse(self.shape, self.rows[mine], self.columns[mine], values)

    def times_dense(self, other: Node) -> Node:
        """The product with a vector or a matrix."""
        _require(other.ndim in (1, 2) and other.shape[0] == self.shape[1], self.shape, other.shape)
        shape = (self.shape[0], *other.shape[1:])
        values = reshape(self.values, (len(self.rows), 1)) if other.ndim == 2 else self.values
        return scatter(
            shape, [(values * take(other, positions(other.shape)[self.columns]), positions(shape)[self.rows])]
        )

    def times_sparse(self, other: Sparse) -> Sparse:
        """Each entry meets every entry in the row of `other` that its column names."""
        _require(self.shape[1] == other.shape[0], self.shape, other.shape)
        starts = np.searchsorted(other.rows, self.columns)
        counts = np.searchsorted(other.rows, self.columns, "right") - starts
        mine = np.repeat(np.arange(len(counts)), counts)
        theirs = starts[mine] + np.arange(len(mine)) - (np.cumsum(counts) - counts)[mine]
        places = self.rows[mine] * other.shape[1] + other.columns[theirs]
        return from_entries(
            (self.shape[0], other.shape[1]), [(take(self.values, mine) * take(other.values, theirs), places)]
        )


def _require(are_aligned: bool, first: tuple[int, ...], second: tuple[int, ...]) -> None:
    if not are_aligned:
        raise ValueError(f"shapes {first} and {second} are not aligned")


def from_entries(shape: tuple[int, int], pieces: list[tuple[Node, np.ndarray]]) -> Sparse:
    """Each piece is a vector of values and their flat places. Values in one place are added."""
    places, first, slots = np.unique(np.concatenate([own for _, own in pieces]), return_index=True, return_inverse=True)
    if len(pieces) == 1 and len(places) == len(slots):
        values = take(broadcast(pieces[0][0], slots.shape), first)
    else:
        by_piece = np.split(slots, np.cumsum([len(own) for _, own in pieces])[:-1])
        values = scatter(places.shape, zip((node for node, _ in pieces), by_piece, strict=True))
    rows, columns = np.divmod(places, shape[1])
    return Sparse(shape, rows, columns, values)
