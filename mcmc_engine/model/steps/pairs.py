"""The tables of rows that read two labels, where those tie each label to at most one later label."""

from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import SCATTER
from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.elementwise import add_up, is_elementwise, where
from mcmc_engine.compiler.graph.indexing import TAKE, is_fixed_take, reshape, take
from mcmc_engine.compiler.graph.leaves import BROADCAST, broadcast, core, placeholder, positions, stored
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.rewriting import rewrite, substitute
from mcmc_engine.compiler.passes.selections import as_selections
from mcmc_engine.model.steps.latents import Latent, Rows, at_each, elements_read, ends_of_rows, gathered, without_nans
from mcmc_engine.model.steps.program import Underivable


class Pairs(NamedTuple):
    tables: Node  # A row has the log-weight of each value of a label, and then of its successor.
    successors: np.ndarray  # Each label's, or -1.
    rows: np.ndarray  # The row of `tables` that ties each label to its successor.
    singles: list[Node]  # Tables of the rows among them that read one label.


def _sliced_first(root: Node, latent: Latent) -> Node:
    """The same values, with slices taken of the labels themselves: `mu[z][1:]` becomes `mu[z[1:]]`."""
    found: dict[tuple[Node, Node], Node] = {}

    def at(node: Node, places: np.ndarray) -> Node:
        if (key := (node, stored(places))) not in found:
            found[key] = broadcast(moved(node, places), places.shape)
        return found[key]

    def moved(node: Node, places: np.ndarray) -> Node:
        if node not in latent.readers:
            return take(node, places)
        if is_elementwise(node) or node.primitive is BROADCAST:
            args = [at(item, np.broadcast_to(positions(item.shape), node.shape).take(places)) for item in node.args]
            return node.primitive.rebuild(node, args) if is_elementwise(node) else args[0]
        if is_fixed_take(node):
            return at(node.args[0], node.args[1].value.take(places))
        if node.primitive is TAKE and node.args[0] not in latent.readers:
            return take(node.args[0], at(node.args[1], places))
        if node.primitive is SCATTER and (selections := as_selections(node)):
            return at(selections, places)
        return take(node, places)

    def rule(node: Node, args: list[Node]) -> Node | None:
        return at(args[0], node.args[1].value) if is_fixed_take(node) and node in latent.readers else None

    return rewrite(with_formulas([root]), rule)[0]


def _by_pair_of_values(latent: Latent, rows: Rows) -> Node:
    """The rows at each value of their earlier label and then of their later one, along a new last axis.

    Each slice of the labels gets one value throughout, so a matrix of transitions is computed once for all the rows.
    """
    earlier, later = ends_of_rows(rows.reads)
    graph, source = _sliced_first(rows.part.rows(), latent), latent.source
    slices = [node for node in ordered([graph]) if node is source or (is_fixed_take(node) and node.args[0] is source)]
    slots = {node: placeholder(node.shape, "i") for node in slices}
    (graph,) = substitute([graph], slots)
    assert rows.reads is not None
    is_used, values = np.diff(rows.reads.indptr) > 0, {}
    for node, slot in slots.items():
        reads = elements_read(graph, slot, is_used)
        if reads is None:
            raise Underivable
        elements = (positions(source.shape) if node is source else node.args[1].value).take(reads.indices)
        readers = np.repeat(np.arange(graph.size), np.diff(reads.indptr))
        if (elements == earlier[readers]).all():
            values[slot] = np.repeat(latent.values, latent.value_count)
        elif (elements == later[readers]).all():
            values[slot] = np.tile(latent.values, latent.value_count)
        else:
            raise Underivable
    return at_each(graph, values)


def pairs_of(latent: Latent, double: list[Rows]) -> Pairs:
    count, square = latent.value_count, latent.value_count**2
    if not latent.can_try(square):
        raise Underivable
    ends, successors = [ends_of_rows(rows.reads) for rows in double], np.full(latent.size, -1)
    for earlier, later in ends:
        successors[earlier[earlier < later]] = later[earlier < later]
    if not all(((earlier == later) | (successors[earlier] == later)).all() for earlier, later in ends):
        raise Underivable
    cases, tied = [_by_pair_of_values(latent, rows) for rows in double], np.flatnonzero(successors >= 0)
    is_uniform = all(core(node).size <= square and core(node).shape[-1:] == (core(node).size,) for node in cases)
    if is_uniform and all(
        np.array_equal(np.sort(earlier), tied) and (earlier < later).all() for earlier, later in ends
    ):
        table = broadcast(add_up(reshape(core(node), (1, square)) for node in cases), (1, square))
        return Pairs(without_nans(table), successors, np.zeros(latent.size, int), [])
    tables, singles = [], []
    for node, (earlier, later) in zip(cases, ends, strict=True):
        is_pair = (earlier < later).reshape(*node.shape[:-1], 1)
        tables.append(gathered(where(is_pair, node, 0.0), earlier, latent.size))
        if not is_pair.all():
            diagonal = take(node, positions(node.shape)[..., :: count + 1])
            singles.append(gathered(where(is_pair, 0.0, diagonal), earlier, latent.size))
    table = broadcast(add_up(tables), (latent.size, square))
    return Pairs(without_nans(table), successors, np.arange(latent.size), singles)
