"""An array with some of its elements changed. In a loop, a chain of these is carried out in place."""

from collections.abc import Iterable, Sequence

import numpy as np

from mcmc_engine.compiler.graph.assembly import assemble, scatter
from mcmc_engine.compiler.graph.elementwise import cast, equal, where
from mcmc_engine.compiler.graph.indexing import batched_index, reshape, take
from mcmc_engine.compiler.graph.leaves import SLOT, Opaque, as_node, broadcast, known, positions
from mcmc_engine.compiler.graph.node import Node, ReversePass, Share, make
from mcmc_engine.compiler.graph.offsets import pattern_of
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.uses import UNUSED, Use

SMALL = 16  # Elements, up to which an array is as cheap to make anew as to change.
_FEW_PLACES = 32


class Update(Opaque):
    """Its arguments are an array, flat indices and a value for each. Its attribute says whether they are added.

    Of several values that are put in one place, the last stays.
    """

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        array, index, new = values
        result = np.array(array, order="C")
        if node.attr:
            np.add.at(result.reshape(-1), index, new)
        else:
            result.put(index, new)
        return result

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        array, index, values = args
        return update(array, index, values, adds=node.attr)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        array, index, values = node.args
        of_array = adjoint if node.attr else update(adjoint, index, as_node(0.0))
        return [Share(array, of_array, UNUSED), Share(values, adjoint_of_values(adjoint, index, node.attr), UNUSED)]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        array, index, values = args
        return update(broadcast(array, (*node.shape, length)), batched_index(index, length), values, adds=node.attr)


UPDATE = Update("update")


def update(array: Node, index: Node, values: Node, adds: bool = False) -> Node:
    """The index is known to be in range, and the values broadcast to it."""
    if not index.size:
        return array
    values = broadcast(cast(values, array.kind), index.shape)
    places = np.zeros(index.shape, int) if array.size == 1 else known(index)
    may_be_carried = array.primitive is SLOT or isinstance(array.primitive, Opaque)
    stays_in_place = may_be_carried and array.size > max(SMALL, 0 if places is None else 2 * index.size)
    if adds and not stays_in_place:
        return array + scatter(array.shape, [(values, index if places is None else places)])
    if places is not None and not stays_in_place:
        codes = positions(array.shape).copy()
        codes.put(places, array.size + positions(index.shape))
        return assemble([array, values], [0, array.size], codes)
    if not adds and array.primitive is UPDATE and array.args[1] is index:
        array = array.args[0]
    return make(UPDATE, [array, index, values], array.shape, array.kind, adds)


def adjoint_of_values(adjoint: Node, index: Node, adds: bool) -> Node:
    """That of an update's values, from that of its result."""
    return take(adjoint, index) if adds else where(_stays(index, adjoint.size), take(adjoint, index), 0.0)


def _stays(index: Node, size: int) -> Node:
    """Whether each element of an index is the last to name its place, in an array of this size."""
    order = positions(index.shape)
    if pattern := pattern_of(index):
        return as_node(last_places(pattern.places, pattern.places) == order)
    if index.size > _FEW_PLACES:
        return equal(take(update(as_node(np.zeros(size, int)), index, as_node(order)), index), order)
    row, order = reshape(index, (index.size,)), order.ravel()
    repeats = equal(reshape(index, (index.size, 1)), row) & (order[:, None] < order)
    return reshape(equal(sum_along(repeats, [1]), 0), index.shape)


def last_places(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The last flat position at which each wanted number is found among others, or -1."""
    numbers, from_the_end = np.unique(among.ravel()[::-1], return_index=True)
    nearest = np.minimum(np.searchsorted(numbers, wanted), len(numbers) - 1)
    return np.where(numbers[nearest] == wanted, among.size - 1 - from_the_end[nearest], -1)


def read(array: Node, index: Node) -> Node:
    """`take`, which passes over updates to other places and picks up values that were just put, where it can tell."""
    wanted = pattern_of(index) if array.primitive is UPDATE and index.size < array.size else None
    while wanted and array.primitive is UPDATE:
        earlier, changed_index, values = array.args
        changed = pattern_of(changed_index)
        if not changed or changed.terms != wanted.terms:
            break
        found = last_places(wanted.places, changed.places)
        if (found < 0).all():
            array = earlier
            continue
        new = take(values, np.maximum(found, 0))
        if not array.attr:
            return new if (found >= 0).all() else where(found >= 0, new, read(earlier, index))
        if not changed.is_distinct:
            break
        return read(earlier, index) + where(found >= 0, new, 0)
    return take(array, index)


def versions(array: Node) -> list[Node]:
    """The array before all its updates, and after each."""
    found = [array]
    while found[-1].primitive is UPDATE:
        found.append(found[-1].args[0])
    return found[::-1]


def either(test: Node, chosen: Node, otherwise: Node) -> Node:
    """`where` for a scalar test. Two chains of updates to one array become one chain, and not a copy of the array."""
    first, second = versions(chosen), versions(otherwise)
    if first[0] is not second[0]:
        return where(test, chosen, otherwise)
    result, first, second = first[0], first[1:], second[1:]
    while first and second and (first[0].args[1], first[0].attr) == (second[0].args[1], second[0].attr):
        one, other = first.pop(0), second.pop(0)
        result = update(result, one.args[1], where(test, one.args[2], other.args[2]), adds=one.attr)
    for condition, links in ((test, first), (~test, second)):
        for link in links:
            _, index, values = link.args
            unchanged = as_node(0) if link.attr else read(result, index)
            result = update(result, index, where(condition, values, unchanged), adds=link.attr)
    return result
