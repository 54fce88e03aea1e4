"""A loop as it is recorded: one pass, on placeholders."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mcmc_engine.compiler.graph.elementwise import add, subtract, where
from mcmc_engine.compiler.graph.leaves import BROADCAST, as_node, broadcast, is_number
from mcmc_engine.compiler.graph.node import Node, depending, ordered
from mcmc_engine.compiler.graph.rewriting import rewrite

ENDLESS = 2**62  # The length of a loop that ends only by its test.


class Carry(NamedTuple):
    """A value that one pass hands to the next."""

    first: Node
    slot: Node  # The placeholder for it at the start of a pass.
    following: Node  # Its value at the end of that pass.


class RecordedLoop(NamedTuple):
    """It makes `length` passes, unless `stop` holds at the end of an earlier one. `counter` runs from 0."""

    counter: Node
    length: Node
    carries: list[Carry]
    stop: Node
    is_endless: bool = False  # Whether its length is `ENDLESS`, wherever it is not 0.

    @property
    def slots(self) -> list[Node]:
        return [carry.slot for carry in self.carries]

    @property
    def roots(self) -> list[Node]:
        return [*(carry.following for carry in self.carries), self.stop]

    @property
    def can_stop(self) -> bool:
        return not is_number(self.stop, False)

    def with_roots(self, roots: Sequence[Node]) -> "RecordedLoop":
        *following, stop = roots
        carries = [carry._replace(following=node) for carry, node in zip(self.carries, following, strict=True)]
        return self._replace(carries=carries, stop=stop)

    def rewritten(self, rule: Callable[[Node, list[Node]], Node | None]) -> "RecordedLoop":
        return self.with_roots(rewrite(self.roots, rule))

    def substituted(self, replacements: Mapping[Node, Node]) -> "RecordedLoop":
        return self.rewritten(lambda node, _: replacements.get(node))

    def varying(self) -> set[Node]:
        """The nodes that may differ from pass to pass."""
        return depending(ordered(self.roots), [self.counter, *self.slots])

    def needed_by(self, roots: Sequence[Node]) -> list[Carry]:
        """The carries that these nodes read, in this pass or through earlier ones."""
        following = {carry.slot: [carry.following] for carry in self.carries}
        reached, pending = set(), list(roots)
        while pending:
            node = pending.pop()
            if node not in reached:
                reached.add(node)
                pending += following.get(node, node.args)
        return [carry for carry in self.carries if carry.slot in reached]

    def increments(self) -> dict[Node, Node]:
        """The slots of plain sums, which nothing else reads, with what a pass adds to each."""
        reached = [set(ordered([root])) for root in self.roots]
        found = {}
        for carry in self.carries:
            is_private = sum(carry.slot in nodes for nodes in reached) == 1
            if is_private and (added := increment(carry.following, carry.slot)):
                found[carry.slot] = added
        return found


def increment(result: Node, start: Node) -> Node | None:
    """What is added to `start` to give `result`, if nothing else is done with it."""
    nodes = ordered([result], lambda node: () if node is start else node.args)
    affected, added = depending(nodes, [start]), {start: as_node(0)}
    for node in nodes:
        if node is start or node not in affected:
            continue
        reads = [argument in affected for argument in node.args]
        if node.primitive is add and reads.count(True) == 1:
            running, term = node.args if reads[0] else node.args[::-1]
            added[node] = added[running] + term
        elif node.primitive is subtract and reads == [True, False]:
            added[node] = added[node.args[0]] - node.args[1]
        elif node.primitive is where and reads == [False, True, True]:
            added[node] = where(node.args[0], added[node.args[1]], added[node.args[2]])
        elif node.primitive is BROADCAST:
            added[node] = added[node.args[0]]
        else:
            return None
    is_sum = result in added and result.shape == start.shape and result.kind != "b"
    return broadcast(added[result], result.shape) if is_sum else None
