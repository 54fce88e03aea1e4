"""A call of a log-density, which stays one node until folding, so that the passes can see whose density it is."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.indexing import move_axis
from mcmc_engine.compiler.graph.leaves import broadcast, in_step, known, positions
from mcmc_engine.compiler.graph.node import Node, Primitive, Reading, ReversePass, Share, make, ordered
from mcmc_engine.compiler.graph.rewriting import rewrite
from mcmc_engine.compiler.graph.uses import Use


class Site(NamedTuple):
    """The attribute of a density."""

    names: tuple[str, ...]  # Of the parameters that the call gave.
    data: str | None  # The name of the data that the variate is, or is a part of.


class Parts(NamedTuple):
    """The arguments of a density."""

    formula: Node  # Its value, in other operations.
    variate: Node
    parameters: dict[str, Node]
    elements: Node | None  # Where the variate lies in the data, as flat indices, unless it is all of them.


class FamilyDensity(Primitive):
    """The log-density of one family.

    A variate takes up the last `variate_axes` axes of its array, and `parameter_axes` says the same of each parameter
    that is not a single number. The axes before those broadcast.
    """

    is_tail = False  # Whether it is the probability of one side of the variate, as a censored value has.

    def __init__(
        self, name: str, family: str, variate_axes: int = 0, parameter_axes: Mapping[str, int] | None = None
    ) -> None:
        super().__init__(name)
        self.family, self.variate_axes, self.parameter_axes = family, variate_axes, parameter_axes or {}

    def __call__(self, parts: Parts, data: str | None) -> Node:
        formula, variate, parameters, elements = parts
        if known(formula) is not None:
            return formula
        args = [formula, variate, *parameters.values(), *([elements] if elements else [])]
        return make(self, args, formula.shape, formula.kind, Site(tuple(parameters), data))

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return values[0]

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(parts_of(node, args), node.attr.data)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        return [Share(node.args[0], adjoint, use)]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        def before_own_axes(argument: Node, axes: int) -> Node:
            return move_axis(argument, -1, max(argument.ndim - 1 - axes, 0)) if argument.ndim else argument

        formula, variate, parameters, elements = parts_of(node, args)
        parts = Parts(
            broadcast(formula, (*node.shape, length)),
            before_own_axes(variate, self.variate_axes),
            {name: before_own_axes(item, self.parameter_axes.get(name, 0)) for name, item in parameters.items()},
            elements and before_own_axes(elements, self.variate_axes),
        )
        return self(parts, node.attr.data)

    def readings(self, node: Node) -> Iterable[Reading]:
        """The formula of a vector's density may hide its rows in linear algebra, so they are read off its arguments."""
        formula, variate, parameters, _ = parts_of(node)
        if not self.variate_axes:
            return [in_step(node, formula)]
        own_axes = [(variate, self.variate_axes)]
        own_axes += [(item, self.parameter_axes.get(name, 0)) for name, item in parameters.items()]
        return [_by_rows(node, argument, min(axes, argument.ndim)) for argument, axes in own_axes]


def _by_rows(node: Node, argument: Node, own_axes: int) -> Reading:
    rows = argument.shape[: argument.ndim - own_axes]
    if math.prod(rows) == 1:
        return Reading(argument)
    length = argument.size // math.prod(rows)
    places = np.broadcast_to(positions((*rows, length)), (*node.shape, length))
    return Reading(argument, np.repeat(np.arange(node.size), length), places.ravel())


def parts_of(node: Node, args: Sequence[Node] | None = None) -> Parts:
    """Name the arguments of a density, or others that stand in their places."""
    formula, variate, *rest = node.args if args is None else args
    names = node.attr.names
    return Parts(formula, variate, dict(zip(names, rest, strict=False)), rest[-1] if len(rest) > len(names) else None)


def is_density(node: Node) -> bool:
    return isinstance(node.primitive, FamilyDensity)


def with_formulas(roots: Sequence[Node]) -> list[Node]:
    """The graph with each density replaced by its formula."""
    if not any(map(is_density, ordered(roots))):
        return list(roots)
    return rewrite(roots, lambda node, args: args[0] if is_density(node) else None)
