"""Splits a total into factors, each the density of one variable, and a remainder of plain terms.

A density is a factor if its variate is an input or data, or distinct elements of one, and if it enters the total with
weight one. If only some of its rows do, those rows are the factor. A guard that returns -inf is a plain term.

A tail, such as `logsf`, is a factor only for the censored elements of data whose other elements have a density.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import SCATTER, pieces_of
from mcmc_engine.compiler.graph.densities import FamilyDensity, is_density, parts_of
from mcmc_engine.compiler.graph.elementwise import Elementwise, flat, to_float, where
from mcmc_engine.compiler.graph.indexing import is_fixed_take
from mcmc_engine.compiler.graph.leaves import BROADCAST, INPUT, as_node, known, placeholder, positions
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.rewriting import rewrite
from mcmc_engine.compiler.graph.uses import Exposure, Use
from mcmc_engine.compiler.passes.gradient import pull_back, split_guard

# For some variables, the flat index of the element that each element of a node is, or else `_ELSEWHERE`.
Sources = dict[str, np.ndarray]
_ELSEWHERE = -1


class Factor(NamedTuple):
    density: FamilyDensity
    variable: str
    is_observed: bool  # Whether the variable is data.
    node: Node  # The log-density of each row.
    rows: np.ndarray  # The flat indices of those that are in the factor.
    elements: np.ndarray  # For each of them, the flat indices of its variate in the variable.
    parameters: dict[str, Node]  # By the family's names. They broadcast to the rows.

    def rows_meeting(self, mask: np.ndarray) -> np.ndarray:
        """The places in `rows` of those with any element in this mask of the variable."""
        return np.flatnonzero(self._by_row(mask).any(axis=1))

    def rows_within(self, mask: np.ndarray) -> np.ndarray:
        """The same, of those with every element in it."""
        return np.flatnonzero(self._by_row(mask).all(axis=1))

    def _by_row(self, mask: np.ndarray) -> np.ndarray:
        return mask.ravel()[self.elements].reshape(len(self.rows), -1)


class Factorisation(NamedTuple):
    """The total is the sum of the factors' rows and the remainder."""

    factors: list[Factor]
    remainder: Node


def _past_guard(node: Node, args: list[Node]) -> Node | None:
    guard = split_guard(node)
    return args[node.args.index(guard[1])] if guard else None


def unguarded(total: Node) -> Node:
    """Its value where no guard returns -inf."""
    return rewrite([total], _past_guard)[0]


def _weights(total: Node) -> dict[Node, np.ndarray]:
    """For each density in which the total is linear, the weight of each row. That is a constant gradient."""
    slots = {node: placeholder(node.shape) for node in ordered([total]) if is_density(node)}
    (linear,) = rewrite([total], lambda node, args: _past_guard(node, args) or slots.get(node))
    adjoints = pull_back(linear, as_node(1.0), list(slots.values()), Use(Exposure.FINITE))
    weights = dict(zip(slots, map(known, adjoints), strict=True))
    return {node: weight for node, weight in weights.items() if weight is not None}


def _sources_of(node: Node) -> Sources:
    """The inputs whose elements this node only moves. It may have other elements too."""
    if node.primitive is INPUT:
        return {node.attr: positions(node.shape)}
    if node.primitive in (BROADCAST, to_float):
        return {name: np.broadcast_to(index, node.shape) for name, index in _sources_of(node.args[0]).items()}
    if is_fixed_take(node):
        return {name: index.take(node.args[1].value) for name, index in _sources_of(node.args[0]).items()}
    return _sources_of_pieces(node) if node.primitive is SCATTER else {}


def _sources_of_pieces(node: Node) -> Sources:
    """For an array that is put together, such as `np.array([sigma_a, sigma_b])`."""
    pieces = pieces_of(node.args)
    if not all(places.is_constant for _, places in pieces):
        return {}
    if np.bincount(np.concatenate([places.value.ravel() for _, places in pieces])).max() > 1:  # Some are added up.
        return {}
    sources: Sources = defaultdict(lambda: np.full(node.shape, _ELSEWHERE))
    for values, places in pieces:
        for name, index in _sources_of(values).items():
            np.put(sources[name], places.value, np.broadcast_to(index, places.shape))
    return sources


def _sources_of_variate(node: Node) -> Sources:
    arguments = parts_of(node)
    if node.attr.data is None:
        return _sources_of(arguments.variate)
    index = known(arguments.elements) if arguments.elements else positions(arguments.variate.shape)
    return {} if index is None else {node.attr.data: index}


def _factors_in(node: Node, weights: np.ndarray, data: Collection[str]) -> Iterator[Factor]:
    density = node.primitive
    assert isinstance(density, FamilyDensity)
    for name, index in _sources_of_variate(node).items():
        variate_shape = index.shape[index.ndim - density.variate_axes :]
        if index.size != node.size * math.prod(variate_shape):  # One variate meets several values of a parameter.
            return
        by_row = index.reshape(node.size, -1)
        rows = np.flatnonzero((weights.ravel() == 1) & (by_row != _ELSEWHERE).all(axis=1))
        elements = by_row[rows].reshape(len(rows), *variate_shape)
        if elements.size and len(np.unique(elements)) == elements.size:
            is_observed = node.attr.data is not None or name in data
            yield Factor(density, name, is_observed, node, rows, elements, parts_of(node).parameters)


def remainder(total: Node, factors: Sequence[Factor]) -> Node:
    """The total with zeros for the factors' rows, where they are added to it. Any other use of them stays."""
    weights = _weights(total)  # A row that is never selected must not make the remainder seem to read its parameters.
    factors = [factor for factor in factors if factor.node in weights]
    is_taken = {factor.node: np.array(weights[factor.node] == 0) for factor in factors}
    for factor in factors:
        np.put(is_taken[factor.node], factor.rows, True)

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node in is_taken:
            return where(is_taken[node], 0.0, node)
        is_flat = isinstance(node.primitive, Elementwise) and node.primitive.derivatives is flat
        return node if node.kind != "f" or is_flat or is_density(node) else None

    return rewrite([total], rule)[0]


def _is_censoring(tail: Factor, factors: list[Factor]) -> bool:
    same_data = (other for other in factors if other.is_observed and other.variable == tail.variable)
    exact = [other.elements.ravel() for other in same_data if not other.density.is_tail]
    return tail.is_observed and bool(exact) and not np.isin(tail.elements, np.concatenate(exact)).any()


def find_factors(total: Node, data: Collection[str] = ()) -> list[Factor]:
    """`total` is a scalar, in a graph that still holds its densities. `data` names any inputs that are observed."""
    found = [factor for node, weights in _weights(total).items() for factor in _factors_in(node, weights, data)]
    return [factor for factor in found if not factor.density.is_tail or _is_censoring(factor, found)]


def repeated_priors(total: Node, names: Collection[str], counts: Collection[int]) -> dict[str, int]:
    """Those of these inputs whose density, one number, has one of the `counts` as its weight."""
    return {
        name: int(weight.item())
        for node, weight in _weights(total).items()
        if weight.size == 1 and weight.item() in counts
        for name in _sources_of_variate(node)
        if name in names
    }


def factorise(total: Node) -> Factorisation:
    factors = find_factors(total)
    return Factorisation(factors, remainder(total, factors))
