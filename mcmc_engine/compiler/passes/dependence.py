"""Which rows of a value read which elements of an input.

The answer comes from the graph's structure and its fixed indices. It may name an element that makes no difference, as
one that is multiplied by 0, and never leaves out one that does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.leaves import INPUT
from mcmc_engine.compiler.graph.node import Node, Reading, depending, ordered

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ENTRIES_AN_ELEMENT = 4  # Of the largest node. Beyond that a table is not kept, so memory grows as the graph's does.
_SMALL_TABLE = 10**5


class Dependence(NamedTuple):
    """A row is an element of the value, and both rows and the input's elements are counted flat."""

    shared: np.ndarray  # The elements that every row may read, in order.
    by_row: csr_array | None  # True where a row reads an element besides those.

    def of_row(self, row: int) -> np.ndarray:
        return self.shared if self.by_row is None else np.union1d(self.shared, self.by_row[[row]].indices)

    def of_any_row(self) -> np.ndarray:
        return self.shared if self.by_row is None else np.union1d(self.shared, self.by_row.indices)

    def most_in_a_row(self) -> int:
        if self.by_row is None:
            return len(self.shared)
        others = np.ones(self.by_row.shape[1], int)
        others[self.shared] = 0
        return len(self.shared) + int((self.by_row @ others).max())


_NONE = Dependence(np.zeros(0, int), None)


def _marks(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _through(reading: Reading, node: Node, inner: Dependence, most_entries: int) -> Dependence:
    """What a node reads by way of one argument, whose own dependence is `inner`."""
    argument, readers, places = reading
    if inner.by_row is None or readers is None or places is None:
        return Dependence(inner.of_any_row(), None)
    is_in_step = len(readers) == node.size == argument.size and np.array_equal(readers, places)
    if is_in_step and np.array_equal(readers, np.arange(node.size)):
        return inner
    is_read_by_all = argument.size == 1 and len(readers) >= node.size
    if is_read_by_all or np.diff(inner.by_row.indptr)[places].sum() > most_entries:
        return Dependence(np.union1d(inner.shared, inner.by_row[np.unique(places)].indices), None)
    return Dependence(inner.shared, _marks(readers, places, (node.size, argument.size)) @ inner.by_row)


def _union(a: Dependence, b: Dependence) -> Dependence:
    if a.by_row is None or b.by_row is None:
        by_row = b.by_row if a.by_row is None else a.by_row
    else:
        by_row = a.by_row + b.by_row
    return Dependence(np.union1d(a.shared, b.shared), by_row)


def dependence(roots: Sequence[Node], source: Node) -> list[Dependence]:
    """That of each root on this input."""
    nodes, elements = ordered(roots), np.arange(source.size)
    affected = depending(nodes, [source])
    most_entries = max(_ENTRIES_AN_ELEMENT * max(node.size for node in affected), _SMALL_TABLE)
    found = {source: Dependence(_NONE.shared, _marks(elements, elements, (source.size, source.size)))}
    for node in nodes:
        if node in affected and node is not source:
            found[node] = _NONE
            for reading in node.primitive.readings(node):
                if reading.argument in affected:
                    found[node] = _union(found[node], _through(reading, node, found[reading.argument], most_entries))
    return [found.get(root, _NONE) for root in roots]


def inputs_read(roots: Sequence[Node]) -> list[frozenset[str]]:
    """The names of the inputs on which each root depends."""
    names: dict[Node, frozenset[str]] = {}
    for node in ordered(roots):
        own = frozenset([node.attr] if node.primitive is INPUT else [])
        names[node] = own.union(*(names[argument] for argument in node.args))
    return [names[root] for root in roots]
