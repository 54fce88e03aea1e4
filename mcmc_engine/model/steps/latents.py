"""The rows of a density that read an integer parameter, and which of its elements each one reads."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.elementwise import add_up, equal, where
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, known
from mcmc_engine.compiler.graph.node import MissingRule, Node
from mcmc_engine.compiler.passes.batching import Unbatchable, batched
from mcmc_engine.compiler.passes.dependence import dependence
from mcmc_engine.compiler.passes.indexed_sums import summed_by
from mcmc_engine.compiler.passes.linear_parts import Part, Readers, linear_parts
from mcmc_engine.compiler.passes.zeros import without_zeros
from mcmc_engine.model.steps.program import Underivable
from mcmc_engine.model.steps.subject import Subject

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_WIDEST_ROW = 64  # In elements that it reads.
_FEW_VALUES = 128  # So many are always tried in turn. More are if the table is small.
_SMALL_TABLE, _LARGEST_TABLE = 200_000, 10**7


def elements_read(node: Node, source: Node, is_used: np.ndarray | None = None) -> csr_array | None:
    """True where a row of the node reads an element of the source. It is None if some row reads very many."""
    from scipy.sparse import csr_array

    (found,) = dependence([node], source)
    if found.most_in_a_row() > _WIDEST_ROW:
        return None
    shape, count = (node.size, source.size), len(found.shared)
    places = np.repeat(np.arange(node.size), count), np.tile(found.shared, node.size)
    marks = csr_array((np.ones(node.size * count, bool), places), shape)
    if found.by_row is not None:
        marks = marks + found.by_row
    if is_used is not None and not is_used.all():
        marks = csr_array(marks.multiply(is_used.reshape(-1, 1)))
    marks.eliminate_zeros()
    marks.sort_indices()
    return marks


def ends_of_rows(reads: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last element that each row reads. They are 0 for a row that reads none."""
    elements, is_empty = np.append(reads.indices, 0).astype(int), np.diff(reads.indptr) == 0
    return np.where(is_empty, 0, elements[reads.indptr[:-1]]), np.where(is_empty, 0, elements[reads.indptr[1:] - 1])


class Rows(NamedTuple):
    part: Part
    reads: csr_array | None

    @property
    def width(self) -> float:
        """The most elements that one row reads."""
        return math.inf if self.reads is None else int(np.diff(self.reads.indptr).max())


def without_nans(node: Node) -> Node:
    return where(equal(node, node), node, -math.inf)


def at_each(node: Node, values: Mapping[Node, np.ndarray]) -> Node:
    """The node in several cases, along a new last axis. In each, every element of a source has one of its values."""
    (length,) = set(map(len, values.values()))
    cases = {source: broadcast(as_node(own), (*source.shape, length)) for source, own in values.items()}
    try:
        return batched(with_formulas([node]), cases, length)[0]
    except (Unbatchable, MissingRule):
        raise Underivable from None


def gathered(cases: Node, places: np.ndarray, count: int) -> Node:
    """Add up the rows of a result of `at_each`, each in its place among so many."""
    length = cases.shape[-1]
    index = as_node(places.reshape(*cases.shape[:-1], 1)) * length + np.arange(length)
    return summed_by(cases, index, (count, length))


class Latent:
    """An integer parameter in a total."""

    def __init__(self, subject: Subject, name: str, whole: Node) -> None:
        self.name, self.support, self.source = name, subject.space.params[name], subject.input(name)
        self.readers = Readers([self.source])
        whole = without_zeros(whole, self.readers)
        self.rows, self.remainder = self._split(whole, into_products=False)
        if self.width > 2:  # A product may hold sums, as `counts @ np.log(weights)` does.
            finer, remainder = self._split(whole, into_products=True)
            if max(rows.width for rows in finer) < self.width:
                self.rows, self.remainder = finer, remainder
        self.size, self.low = self.source.size, int(self.support.low.min())
        self.value_count = int(self.support.high.max()) - self.low + 1  # Over all the elements.

    def _split(self, whole: Node, into_products: bool) -> tuple[list[Rows], Node]:
        parts, remainder = linear_parts(whole, self.readers, into_products=into_products)
        return [Rows(part, self._reads(part)) for part in parts], remainder

    @property
    def width(self) -> float:
        return max((rows.width for rows in self.rows), default=0)

    def _reads(self, part: Part) -> csr_array | None:
        weights = known(part.weight)
        return elements_read(part.value, self.source, None if weights is None else weights != 0)

    @property
    def values(self) -> np.ndarray:
        return self.low + np.arange(self.value_count)

    def can_try(self, cases: int) -> bool:
        """Whether every row can be evaluated in so many cases."""
        cells = cases * max([self.size, *(rows.part.value.size for rows in self.rows)])
        return cells <= (_LARGEST_TABLE if self.value_count <= _FEW_VALUES else _SMALL_TABLE)

    def table(self, single: Sequence[Rows], others: Sequence[Node] = ()) -> Node:
        """For each element and value, the sum of these rows, which read one element each, and of other such tables."""
        if self.value_count < 2 or not self.can_try(self.value_count):
            raise Underivable
        tables = list(others)
        for part, reads in single:
            cases = at_each(part.rows(), {self.source: self.values})
            tables.append(gathered(cases, ends_of_rows(reads)[0], self.size))
        low, high = self.support.low.reshape(-1, 1), self.support.high.reshape(-1, 1)
        table = where((low <= self.values) & (self.values <= high), without_nans(add_up(tables)), -math.inf)
        return broadcast(table, (self.size, self.value_count))
