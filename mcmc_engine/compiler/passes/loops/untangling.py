"""Chooses the form of a loop.

If its passes are independent, it becomes array operations over all of them. If they share a small state, that alone
goes through a scan, and the rest is array operations still. Any other loop runs pass by pass.
"""

from collections.abc import Mapping

import numpy as np

from mcmc_engine.compiler.graph.assembly import SCATTER, pack, pieces_of, unpack
from mcmc_engine.compiler.graph.elementwise import add, add_up, cast, multiply, negative, subtract, where
from mcmc_engine.compiler.graph.indexing import is_reshape, rearrange, reshape, take
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, known, placeholder
from mcmc_engine.compiler.graph.node import Node, depending, ordered
from mcmc_engine.compiler.graph.reductions import sum_along, total
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph.updates import SMALL, UPDATE, update, versions
from mcmc_engine.compiler.passes import recurrence
from mcmc_engine.compiler.passes.batching import Unbatchable, batched
from mcmc_engine.compiler.passes.loops import arrays
from mcmc_engine.compiler.passes.loops.cases import Cases
from mcmc_engine.compiler.passes.loops.foresight import with_foresight
from mcmc_engine.compiler.passes.loops.primitive import LOOP, pass_by_pass
from mcmc_engine.compiler.passes.loops.recorded import Carry, RecordedLoop

# Elements of one array over all the passes. Beyond these, a pass has work enough of its own to fill vectors.
_MOST_BATCHED, _MOST_SCANNED = 2**24, 2**22
_DEEPEST_SUM = 8


def results_of(loop: RecordedLoop, cases: Cases) -> list[Node]:
    """The last value of each carry. `cases` are those inside the loop."""
    unchanged = {carry.slot: carry.first for carry in loop.carries if carry.following is carry.slot}
    changing = loop._replace(carries=[carry for carry in loop.carries if carry.slot not in unchanged])
    changing = with_foresight(changing.substituted(unchanged), cases)
    try:
        results = _all_at_once(changing)
    except Unbatchable:
        results = _one_by_one(changing)
    found = unchanged | dict(zip(changing.slots, results, strict=False))
    return [found[slot] for slot in loop.slots]


def _one_by_one(loop: RecordedLoop) -> list[Node]:
    """A sum starts from 0, so that a loop around this one sees that it is a sum."""
    if not loop.carries:
        return []
    sums = {slot for slot in loop.increments() if slot.size <= SMALL}
    carries = [
        carry._replace(first=broadcast(cast(as_node(0), carry.slot.kind), carry.slot.shape))
        if carry.slot in sums
        else carry
        for carry in loop.carries
    ]
    results = zip(loop.carries, pass_by_pass(loop._replace(carries=carries)), strict=True)
    return [carry.first + result if carry.slot in sums else result for carry, result in results]


def _sum_of_sums(node: Node, depth: int = _DEEPEST_SUM) -> Node | None:
    """The total of an array whose elements are sums, as one sum over their terms, which can then be folded."""
    primitive = node.primitive if depth else None
    if primitive is SCATTER:
        return add_up(total(broadcast(values, index.shape)) for values, index in pieces_of(node.args))
    if primitive is sum_along:
        return _sum_of_sums(node.args[0], depth - 1) or total(node.args[0])
    if primitive and is_reshape(node):
        return _sum_of_sums(node.args[0], depth - 1)
    if primitive not in (add, subtract, negative, multiply):
        return None
    if primitive is multiply and all(item.size > 1 for item in node.args):
        return None
    is_factor = [primitive is multiply and item.size == 1 for item in node.args]
    parts = [_sum_of_sums(item, depth - 1) if item.shape == node.shape else None for item in node.args]
    if not any(parts):
        return None
    totals = (
        part or (take(item, 0) if as_it_is else total(broadcast(item, node.shape)))
        for item, part, as_it_is in zip(node.args, parts, is_factor, strict=True)
    )
    return primitive(*totals)


class _Passes:
    """Some passes of a loop. `values` holds what its placeholders are in each, along a last axis."""

    def __init__(self, values: Mapping[Node, Node], count: int) -> None:
        self._values, self._count = values, count

    def of(self, nodes: list[Node]) -> list[Node]:
        return batched(nodes, self._values, self._count)

    def sum_of(self, term: Node) -> Node:
        """A branch that data choose is computed only in the passes that take it."""
        if term.primitive is where and term.args[0].size == 1:
            test, *branches = term.args
            if (taken := known(self.of([test])[0])) is not None:
                pairs = zip(branches, (taken.ravel(), ~taken.ravel()), strict=True)
                sums = [self._among(mask).sum_of(broadcast(branch, term.shape)) for branch, mask in pairs if mask.any()]
                return sum(sums[1:], sums[0])
        (terms,) = self.of([term])
        if term.size == 1 and term.kind == "f":
            return broadcast(_sum_of_sums(terms) or total(terms), term.shape)
        return reshape(sum_along(terms, [term.ndim]), term.shape)

    def last_of(self, node: Node) -> Node:
        last = {slot: rearrange(values, lambda index: index[..., -1]) for slot, values in self._values.items()}
        return substitute([node], last)[0]

    def _among(self, mask: np.ndarray) -> "_Passes":
        chosen = {slot: rearrange(values, lambda index: index[..., mask]) for slot, values in self._values.items()}
        return _Passes(chosen, int(mask.sum()))


def _require_room(loop: RecordedLoop, states: list[Carry], filled: list[Carry], count: int) -> None:
    nodes, in_place = ordered(loop.roots), {stage for carry in filled for stage in versions(carry.following)}
    in_scan = depending(ordered(carry.following for carry in states), [carry.slot for carry in states])
    if any(node.primitive is LOOP for node in in_scan):
        raise Unbatchable
    widest_batched = max((node.size for node in depending(nodes, [loop.counter, *loop.slots]) - in_place), default=1)
    widest_scanned = max((item.size for node in in_scan for item in (node, *node.args)), default=1)
    for width, most in ((widest_batched, _MOST_BATCHED), (widest_scanned, _MOST_SCANNED)):
        if width > SMALL and width * count > most:
            raise Unbatchable


def _all_at_once(loop: RecordedLoop) -> list[Node]:
    if loop.can_stop or not loop.length.is_constant:
        raise Unbatchable
    count, loop = int(loop.length.value), arrays.without_reads(loop)
    filled = [carry for carry in loop.carries if arrays.is_only_filled(loop, carry)]
    increments, is_read = loop.increments(), set(ordered(loop.roots))
    states = [carry for carry in loop.carries if carry.slot in is_read - increments.keys() and carry not in filled]
    _require_room(loop, states, filled, count)
    values = {loop.counter: as_node(np.arange(count))}
    results: dict[Node, Node] = {}
    if states:
        slots = [carry.slot for carry in states]
        first = pack([cast(carry.first, "f") for carry in states])
        state = placeholder(first.shape)
        unpacked = dict(zip(slots, unpack(state, slots), strict=True))
        following = pack([cast(node, "f") for node in substitute([carry.following for carry in states], unpacked)])
        history = recurrence.scan(first, state, following, values, count, reverse=False)
        results |= zip(slots, unpack(rearrange(history, lambda index: index[:, -1]), slots), strict=True)
        before = batched(list(unpacked.values()), {state: recurrence.states_before(history, reverse=False)}, count)
        values |= zip(slots, before, strict=True)
    passes = _Passes(values, count)
    for carry in loop.carries:
        if carry in filled:
            results[carry.slot] = _filled(carry, passes, loop.varying())
        elif carry.slot in increments:
            results[carry.slot] = carry.first + passes.sum_of(increments[carry.slot])
        elif carry.slot not in results:
            results[carry.slot] = passes.last_of(carry.following)
    return [results[slot] for slot in loop.slots]


def _filled(carry: Carry, passes: _Passes, varying: set[Node]) -> Node:
    links = [link for link in versions(carry.following) if link.primitive is UPDATE]
    adds, array = links[0].attr, carry.first
    indices, values = [link.args[1] for link in links], [link.args[2] for link in links]
    if not varying.isdisjoint(indices):
        return arrays.filled(array, passes.of(indices), passes.of(values), adds)
    for index, new in zip(indices, values, strict=True):
        array = update(array, index, passes.sum_of(new) if adds else passes.last_of(new), adds)
    return array
