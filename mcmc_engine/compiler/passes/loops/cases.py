"""What is known in every pass of the loops that are open: whatever depends on their counters and on data alone."""

from collections.abc import Container, Iterator, Mapping

import numpy as np

from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import Opaque, as_node, known, stored
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.passes.batching import batched

MOST_ELEMENTS = 2**24  # Of a table over the cases.


def passes_within(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For loops of these lengths, end to end: the loop that each pass belongs to, and its number there."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


class Cases:
    """A case is one pass of the innermost loop, with the value of each counter there."""

    def __init__(self, counters: Mapping[Node, np.ndarray], count: int = 1, number: Node | None = None) -> None:
        """`number` says which of the cases a pass is."""
        self._counters, self.count, self.number = counters, count, number or as_node(0)
        self._found = {counter: stored(values) for counter, values in counters.items()}

    def inside(self, counter: Node, length: Node) -> "Cases":
        """The cases of a further loop. If its lengths are not known, nor is its counter."""
        lengths = self.values(length)
        if lengths is None or not 0 < lengths.sum(dtype=float) <= MOST_ELEMENTS:
            return self
        owners, passes = passes_within(lengths)
        counters = {outer: values[owners] for outer, values in self._counters.items()} | {counter: passes}
        return Cases(counters, len(passes), take(as_node(np.cumsum(lengths) - lengths), self.number) + counter)

    def values(self, node: Node) -> np.ndarray | None:
        """The node in each case, along a last axis."""
        if node not in self._found:
            if not self.can_tell(node, self.count):
                return None
            (self._found[node],) = batched([node], self._found, self.count)
        values = known(self._found[node])
        return values if values is None else np.broadcast_to(values, (*node.shape, self.count))

    def each(self, node: Node) -> Iterator[np.ndarray]:
        """The value in each case of a node that `can_tell`. It is worked out in batches, to bound the memory."""
        largest = max([1, *(item.size for item in self._unknown(node, self._counters))])
        batch = max(1, MOST_ELEMENTS // largest)
        for start in range(0, self.count, batch):
            counters = {counter: values[start : start + batch] for counter, values in self._counters.items()}
            values = Cases(counters, min(batch, self.count - start)).values(node)
            assert values is not None
            yield from np.moveaxis(values, -1, 0)

    def settled(self, node: Node) -> Node:
        """A constant in its place, if it is the same in every case."""
        values = self.values(node) if self._counters and not node.is_constant else None
        return as_node(values[..., 0]) if values is not None and (values == values[..., :1]).all() else node

    def can_tell(self, root: Node, at_once: int = 1) -> bool:
        """Whether it depends on the counters and on data alone, and fits in a table of so many cases."""
        if not self._counters:
            return known(root) is not None
        return all(
            node.args and not isinstance(node.primitive, Opaque) and node.size * at_once <= MOST_ELEMENTS
            for node in self._unknown(root, self._found)
        )

    def _unknown(self, root: Node, given: Container[Node]) -> list[Node]:
        nodes = ordered([root], lambda node: () if node in given else node.args)
        return [node for node in nodes if node not in given and known(node) is None]
