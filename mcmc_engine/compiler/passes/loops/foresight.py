"""Works out in advance what a loop does with data alone: counters of its own, and when it ends."""

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.evaluation import run_nodes
from mcmc_engine.compiler.graph.indexing import TAKE, take
from mcmc_engine.compiler.graph.leaves import Opaque, as_node, known, positions
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.rewriting import rebuild
from mcmc_engine.compiler.graph.updates import SMALL, read
from mcmc_engine.compiler.passes.loops.cases import Cases
from mcmc_engine.compiler.passes.loops.recorded import Carry, RecordedLoop, increment

_MOST_PASSES = 10**6  # That are followed in NumPy.


def _is_foreseeable(loop: RecordedLoop, root: Node) -> bool:
    needed = loop.needed_by([root])
    if any(known(carry.first) is None or carry.slot.size > SMALL for carry in needed):
        return False
    own = {loop.counter, *(carry.slot for carry in needed)}
    nodes = ordered([root, *(carry.following for carry in needed)])
    return all(
        node in own or node.is_constant or (node.args and not isinstance(node.primitive, Opaque)) for node in nodes
    )


def _history(loop: RecordedLoop, carries: list[Carry], stop: Node, most: int) -> list[list[np.ndarray]]:
    """The values of these carries before the first pass, and after each."""
    nodes, slots = ordered([stop, *(carry.following for carry in carries)]), [carry.slot for carry in carries]
    history = [[np.asarray(known(carry.first)) for carry in carries]]
    with np.errstate(all="ignore"):
        for number in range(most):
            found = run_nodes(nodes, {loop.counter: np.asarray(number), **dict(zip(slots, history[-1], strict=True))})
            history.append([found[carry.following] for carry in carries])
            if found[stop]:
                break
    return history


def foreseen_count(loop: RecordedLoop) -> int | None:
    """The number of passes, if data alone decide when the loop stops."""
    if not loop.length.is_constant or not _is_foreseeable(loop, loop.stop):
        return None
    passes = len(_history(loop, loop.needed_by([loop.stop]), loop.stop, min(int(loop.length.value), _MOST_PASSES))) - 1
    return passes if passes < _MOST_PASSES else None


def _counters(loop: RecordedLoop) -> dict[Node, Node]:
    """Each integer that goes up by the same amount in every pass, as a function of the loop's counter."""
    varying, found = loop.varying(), {}
    for first, slot, following in loop.carries:
        step = increment(following, slot) if slot.kind == "i" and slot.size == 1 else None
        if step and varying.isdisjoint(ordered([step])):
            found[slot] = first + cast(step, "i") * loop.counter
    return found


def _tables(loop: RecordedLoop) -> dict[Node, Node]:
    """Each carry that depends on data alone and that others read, as a table over the loop's counter."""
    if not loop.length.is_constant or loop.length.value > _MOST_PASSES:
        return {}
    others = [carry.following for carry in loop.carries if not _is_foreseeable(loop, carry.slot)]
    carries = [carry for carry in loop.needed_by([*others, loop.stop]) if _is_foreseeable(loop, carry.slot)]
    if not carries:
        return {}
    history = _history(loop, carries, as_node(False), int(loop.length.value))
    return {
        slot: take(as_node(np.array(values)), loop.counter * slot.size + positions(slot.shape))
        for (_, slot, _), values in zip(carries, zip(*history, strict=True), strict=True)
    }


def with_foresight(loop: RecordedLoop, cases: Cases) -> RecordedLoop:
    """The same loop, which no longer reads such carries. Tests that they settle, as of an index's range, are gone."""

    def simplified(node: Node, args: list[Node]) -> Node | None:
        if node.primitive is TAKE:
            return read(*args)
        return cases.settled(rebuild(node, args)) if node.kind == "b" and node.args else None

    for foresee in (_counters, _tables):
        if replacements := foresee(loop):
            loop = loop.substituted(replacements).rewritten(simplified)
    return loop
