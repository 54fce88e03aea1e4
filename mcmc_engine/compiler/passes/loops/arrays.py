"""Frees a loop from reading the arrays that it fills, so that they can be filled all at once afterwards.

What a pass reads either was there before the loop, or was written a fixed number of passes earlier. The second kind is
handed on in a small carry of its own, like a shift register.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import assemble, combine, pack
from mcmc_engine.compiler.graph.indexing import TAKE
from mcmc_engine.compiler.graph.leaves import as_node, known, placeholder
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.offsets import Pattern, is_distinct, pattern_of
from mcmc_engine.compiler.graph.updates import UPDATE, last_places, read, update, versions
from mcmc_engine.compiler.passes.batching import Unbatchable, batched
from mcmc_engine.compiler.passes.loops.recorded import Carry, RecordedLoop, increment

_MOST_PAIRS = 10**6  # Of a place that a pass reads and one that it writes.
_LONGEST_REGISTER = 1024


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
    sources = _sources(wanted, written, stride, int(loop.count.value))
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


def _reads_only_what_was_there(loop: RecordedLoop, reads: list[Node], links: list[Node]) -> bool:
    """For places that data give, such as `x[order[i]]`."""
    count = int(loop.count.value)
    indices = batched([node.args[1] for node in (*reads, *links)], {loop.counter: as_node(np.arange(count))}, count)
    places = [values for index in indices if (values := known(index)) is not None]
    if len(places) < len(indices):
        return False
    first_written = np.full(links[0].size, count)
    for written in places[len(reads) :]:
        np.minimum.at(first_written, written, np.broadcast_to(np.arange(count), written.shape))
    return all((first_written[wanted] >= np.arange(count)).all() for wanted in places[: len(reads)])


def _without_reads_of(loop: RecordedLoop, position: int) -> RecordedLoop:
    if is_only_filled(loop, loop.carries[position]):
        return loop
    adding = _as_additions(loop, loop.carries[position])
    if is_only_filled(adding, adding.carries[position]):
        return adding
    loop = _as_assignments(loop, loop.carries[position])
    carry = loop.carries[position]
    links, reads = _links(carry), _readers(loop, carry)
    if not links or is_only_filled(loop, carry):
        return loop
    if any(link.attr for link in links) or any(
        node.primitive is not TAKE or node.args[0] is not carry.slot for node in reads
    ):
        raise Unbatchable
    patterns = [pattern for node in (*reads, *links) if (pattern := pattern_of(node.args[1]))]
    if len(patterns) == len(reads) + len(links) and all(item.terms == patterns[0].terms for item in patterns):
        if loop.varying().isdisjoint(patterns[0].terms.keys() - {loop.counter}):
            return _with_register(loop, carry, reads, patterns)
    if not _reads_only_what_was_there(loop, reads, links):
        raise Unbatchable
    return loop.rewritten(lambda node, args: read(carry.first, args[1]) if node in reads else None)


def without_reads(loop: RecordedLoop) -> RecordedLoop:
    """The loop, perhaps with further carries, in which each large array that is updated `is_only_filled`.

    Its count is a constant. Raises `Unbatchable`.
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

    patterns = [pattern for index in indices if (pattern := pattern_of(index))]
    if len(patterns) == len(indices) and all(pattern.terms == patterns[0].terms for pattern in patterns):
        index = patterns[0].offset + in_order([pattern.places for pattern in patterns])
    else:
        index = combine(indices, in_order)
    return update(first, index, combine(values, in_order), adds)
