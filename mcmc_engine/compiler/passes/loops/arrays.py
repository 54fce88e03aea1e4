"""Frees a loop from reading the arrays that it fills, so that they can be filled all at once afterwards.

What a pass reads either was there before the loop, or was written a fixed number of passes earlier. The second kind is
handed on in a small carry of its own, like a shift register.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import assemble, combine, pack
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import TAKE, take
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, known, placeholder, positions
from mcmc_engine.compiler.graph.node import Node, make, ordered
from mcmc_engine.compiler.graph.offsets import Pattern, is_distinct, pattern_of
from mcmc_engine.compiler.graph.updates import UPDATE, last_places, read, update, versions
from mcmc_engine.compiler.passes.batching import Unbatchable, batched
from mcmc_engine.compiler.passes.loops.recorded import Carry, RecordedLoop, increment

_MOST_PAIRS = 10**6  # Of a place that a pass reads and one that it writes.
_LONGEST_REGISTER = 1024
_NOWHERE = -1


def _links(carry: Carry) -> list[Node]:
    """The updates that make the carry's next value of its slot, if that is all that happens to it."""
    start, *links = versions(carry.following)
    return links if start is carry.slot else []


def _readers(loop: RecordedLoop, carry: Carry) -> list[Node]:
    """The nodes that read the array at any stage of a pass."""
    stages = set(versions(carry.following))
    others = [root for root in loop.roots if root is not carry.following]
    readers = [
        node for node in ordered(loop.roots) if not stages.isdisjoint(node.args[1:] if node in stages else node.args)
    ]
    return readers + [root for root in others if root in stages]


def is_only_filled(loop: RecordedLoop, carry: Carry) -> bool:
    links = _links(carry)
    return len({link.attr for link in links}) == 1 and not _readers(loop, carry)


def _as_additions(loop: RecordedLoop, carry: Carry) -> RecordedLoop:
    """With `x[k] += v` as an update that adds, and reads nothing."""
    links = set(_links(carry))

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node not in links or node.attr or not is_distinct(args[1]):
            return None
        added = increment(args[2], read(args[0], args[1]))
        return added and update(args[0], args[1], added, adds=True)

    return loop.rewritten(rule)


def _as_assignments(loop: RecordedLoop, carry: Carry) -> RecordedLoop:
    links = set(_links(carry))

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node in links and node.attr and is_distinct(args[1]):
            return update(args[0], args[1], read(args[0], args[1]) + args[2])
        return read(*args) if node.primitive is TAKE and args[0].primitive is UPDATE else None

    return loop.rewritten(rule)


class _Sources(NamedTuple):
    """For each place that a pass reads: how many passes ago it was last written, or 0, and by which of the writes."""

    lags: np.ndarray
    writes: np.ndarray


def _sources(wanted: np.ndarray, written: np.ndarray, stride: int, count: int) -> _Sources:
    """All the places move on by `stride` in each pass."""
    if not stride:
        writes = last_places(wanted, written)
        return _Sources((writes >= 0).astype(int), writes)
    if wanted.size * written.size > _MOST_PAIRS:
        raise Unbatchable
    lags, remainders = np.divmod(written - wanted[:, None], stride)
    lags = np.where((remainders == 0) & (lags > 0) & (lags < count), lags, count)
    writes = written.size - 1 - lags[:, ::-1].argmin(axis=1)
    return _Sources(lags.min(axis=1) % count, writes)


def _with_register(loop: RecordedLoop, carry: Carry, reads: list[Node], patterns: Sequence[Pattern]) -> RecordedLoop:
    """`patterns` are those of the reads and then of the updates, and differ in their places alone."""
    places = [pattern.places.ravel() for pattern in patterns]
    wanted, written = np.concatenate(places[: len(reads)]), np.concatenate(places[len(reads) :])
    terms = dict(patterns[0].terms)
    stride = terms.pop(loop.counter, 0)
    sources = _sources(wanted, written, stride, int(loop.length.value))
    depths = np.zeros(written.size, int)
    np.maximum.at(depths, sources.writes, sources.lags)
    if depths.sum() > _LONGEST_REGISTER:
        raise Unbatchable
    # Entry `starts[w] + lag - 1` of the register holds what write `w` wrote `lag` passes ago.
    starts, register = np.cumsum(depths) - depths, placeholder((int(depths.sum()),), carry.slot.kind)
    replacements, ends = {}, np.cumsum([node.size for node in reads])
    for node, lags, writes in zip(reads, np.split(sources.lags, ends), np.split(sources.writes, ends), strict=False):
        codes = np.where(lags > 0, node.size + starts[writes] + lags - 1, np.arange(node.size)).reshape(node.shape)
        replacements[node] = assemble([read(carry.first, node.args[1]), register], [0, node.size], codes)
    if register.size:
        writes = np.repeat(np.arange(written.size), depths)
        lags = 1 + np.arange(register.size) - starts[writes]
        first = read(carry.first, Pattern(terms, written).offset + (written[writes] - stride * lags))
        values = pack([link.args[2] for link in _links(carry)])
        codes = np.where(lags == 1, writes, values.size + np.arange(register.size) - 1)
        loop = loop._replace(
            carries=[*loop.carries, Carry(first, register, assemble([values, register], [0, values.size], codes))]
        )
    return loop.substituted(replacements)


def _in_every_pass(loop: RecordedLoop, nodes: Sequence[Node]) -> list[Node]:
    count = int(loop.length.value)
    return batched(nodes, {loop.counter: as_node(np.arange(count))}, count)


def _within_passes(loop: RecordedLoop, carry: Carry, reads: list[Node]) -> RecordedLoop:
    """For any places, such as `x[order[i]]`, if no pass reads what an earlier one wrote."""
    links, count = _links(carry), int(loop.length.value)
    indices = [node.args[1] for node in (*links, *reads)]
    if not set(loop.slots).isdisjoint(ordered(indices)):
        raise Unbatchable
    patterns = _in_step(_in_every_pass(loop, indices))
    if not patterns:
        raise Unbatchable
    by_pass = [pattern.places.reshape(-1, count).T for pattern in patterns]
    written = np.hstack(by_pass[: len(links)])
    # Writes are numbered in order of time, and sorted by place and then by that number.
    lowest, width = min(places.min() for places in by_pass), written.shape[1]
    history = np.sort((written.ravel() - lowest) * written.size + np.arange(written.size))
    stages = versions(carry.following)
    values_of: dict[Node, Node] = {}

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node in links:
            values_of[node] = args[2]
        if node not in reads:
            return None
        earlier = links[: stages.index(node.args[0])]
        done, wanted = sum(link.args[1].size for link in earlier), by_pass[len(links) + reads.index(node)] - lowest
        start = np.arange(count)[:, None] * width
        position = np.searchsorted(history, wanted * written.size + start + done) - 1
        place, number = np.divmod(history[position], written.size)
        is_written = (position >= 0) & (place == wanted)
        if (is_written & (number < start)).any():
            raise Unbatchable
        before = read(carry.first, args[1])
        if not is_written.any():
            return before
        own = loop.counter * node.size + positions(node.shape)
        values = pack([values_of[link] for link in earlier])
        new = take(values, take(as_node(np.where(is_written, number - start, 0)), own))
        return where(take(as_node(is_written), own), new, before)

    return loop.rewritten(rule)


def _in_step(indices: Sequence[Node]) -> list[Pattern] | None:
    """Their patterns, if they all have the same offset."""
    patterns = [pattern for index in indices if (pattern := pattern_of(index))]
    has_one_offset = len(patterns) == len(indices) and all(item.terms == patterns[0].terms for item in patterns)
    return patterns if has_one_offset else None


def _changes(value: Node, old: Node) -> Node:
    """Whether a value is any other than the old one, as far as its branches say."""
    if value.primitive is where and value.args[0].size == 1:
        test, chosen, otherwise = value.args
        return where(take(test, 0), _changes(chosen, old), _changes(otherwise, old))
    return as_node(value is not old)


def _without_idle_writes(loop: RecordedLoop, carry: Carry) -> RecordedLoop:
    """Where data say that a write puts back what was there, its index becomes `_NOWHERE`."""
    array = carry.slot
    for link in _links(carry):
        earlier, index, values = link.args
        old = read(earlier, index)
        index = where(_changes(values, old), index, _NOWHERE)
        if (
            link.attr
            or not set(loop.slots).isdisjoint(ordered([index]))
            or known(*_in_every_pass(loop, [index])) is None
        ):
            return loop
        array = make(
            UPDATE, [array, index, broadcast(_changed(values, old), index.shape)], array.shape, array.kind, False
        )
    return loop._replace(carries=[item._replace(following=array) if item is carry else item for item in loop.carries])


def _changed(value: Node, old: Node) -> Node:
    """The value, on the branches on which it is not the old one."""
    if value.primitive is not where or value.args[0].size > 1:
        return value
    test, chosen, otherwise = value.args[0], _changed(value.args[1], old), _changed(value.args[2], old)
    return otherwise if chosen is old else chosen if otherwise is old else where(test, chosen, otherwise)


def _without_reads_of(loop: RecordedLoop, position: int) -> RecordedLoop:
    for simplify in (lambda loop, carry: loop, _as_additions, _without_idle_writes):
        simpler = simplify(loop, loop.carries[position])
        if is_only_filled(simpler, simpler.carries[position]):
            return simpler
    loop = _as_assignments(loop, loop.carries[position])
    carry = loop.carries[position]
    links, reads = _links(carry), _readers(loop, carry)
    if not links or is_only_filled(loop, carry):
        return loop
    stages = versions(carry.following)
    if any(link.attr for link in links) or any(node.primitive is not TAKE or node.args[1] in stages for node in reads):
        raise Unbatchable
    patterns = _in_step([node.args[1] for node in (*reads, *links)])
    is_regular = patterns and loop.varying().isdisjoint(patterns[0].terms.keys() - {loop.counter})
    if patterns and is_regular and all(node.args[0] is carry.slot for node in reads):
        return _with_register(loop, carry, reads, patterns)
    return _within_passes(loop, carry, reads)


def without_reads(loop: RecordedLoop) -> RecordedLoop:
    """The loop, perhaps with further carries, in which each large array that is updated `is_only_filled`.

    Its length is a constant. Raises `Unbatchable`.
    """
    for position, carry in enumerate(list(loop.carries)):
        if not _links(loop.carries[position]):
            continue
        try:
            loop = _without_reads_of(loop, position)
        except Unbatchable:
            if carry.slot.size > _LONGEST_REGISTER // 16:  # A smaller one can be a part of a scan's state.
                raise
    return loop


def filled(first: Node, indices: Sequence[Node], values: Sequence[Node], adds: bool) -> Node:
    """The array after all the passes, which lie along the last axis of each update's index and values."""

    def in_order(codes: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([code.reshape(-1, code.shape[-1]) for code in codes]).T

    new = combine(values, in_order)
    if not (patterns := _in_step(indices)):
        return update(first, combine(indices, in_order), new, adds)
    places = in_order([pattern.places for pattern in patterns])
    if not patterns[0].terms and not (is_written := places != _NOWHERE).all():
        places, new = places[is_written], take(new, np.flatnonzero(is_written))
    return update(first, patterns[0].offset + places, new, adds)
