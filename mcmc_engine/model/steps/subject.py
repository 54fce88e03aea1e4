"""The density that steps are derived from: the terms that a block touches, with any weights from tempering."""

from collections.abc import Collection
from enum import Enum, auto

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.compiler.graph.elementwise import add_up, square, where
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import INPUT, is_number, positions
from mcmc_engine.compiler.graph.node import Node, make
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.passes.intervals import Interval, Intervals
from mcmc_engine.model.conditionals import input_key, new_input
from mcmc_engine.model.parts import ModelParts
from mcmc_engine.model.state import State
from mcmc_engine.model.structure import with_outer_names
from mcmc_engine.model.supports import Support
from mcmc_kernels import transforms

_TEMPERING = "tempering"


class Heat(Enum):
    NONE = auto()
    FROM_PRIOR = auto()  # Each term has a weight.
    FROM_REFERENCE = auto()  # And there is one more, for a broad normal.


def _interval(support: Support) -> Interval:
    low, high = float(support.low.min()), 1.0 if support.kind == transforms.SIMPLEX else float(support.high.max())
    if support.kind in (transforms.INTEGER, transforms.PERIODIC):
        return Interval(low, high)
    return Interval(np.nextafter(low, high), np.nextafter(high, low))


def arguments_of(state: State) -> Arguments:
    """What the inputs of a subject's graphs stand for."""
    arguments = {**state.arguments, input_key(_TEMPERING, "weights"): state.point.weights}
    for name in ("centre", "precision"):  # A pilot has no reference, and gives it no weight.
        given = getattr(state.reference.call.routine, name) if state.reference else np.zeros(state.model.space.size)
        arguments[input_key(_TEMPERING, name)] = given
    return arguments


class Subject:
    def __init__(self, model: ModelParts, heat: Heat) -> None:
        self.model, self.space, self.heat = model, model.space, heat
        bounds = {name: _interval(support) for name, support in model.params.items()}
        self.intervals = Intervals(bounds | {input_key(_TEMPERING, "weights"): Interval(0, 1)})
        self._terms: dict[str, Node | None] = {}

    def input(self, name: str) -> Node:
        return make(INPUT, (), self.space.params[name].shape, "i" if name in self.space.integers else "f", name)

    def total(self, names: Collection[str]) -> Node | None:
        """The sum of the terms that take any of these parameters, if all of those have graphs."""
        terms = {
            k: self._term(term) for k, term in enumerate(self.model.terms) if not set(names).isdisjoint(term.names)
        }
        if not terms or None in terms.values():
            return None
        summands = [self._weighted(k, term) for k, term in terms.items() if term]
        if self.heat is Heat.FROM_REFERENCE:
            summands += [self._weighted(-1, self._reference(name)) for name in names]
        return add_up(summands)

    def _term(self, term: Compiled) -> Node | None:
        """None unless its graph stands for it all over the supports. A step cannot leave a call to Python."""
        if term.traced and term.label not in self._terms:
            roots = [self.model.structure.totals[term.label], *with_outer_names(term, [term.traced.fault])]
            whole, fault = self.intervals.decided(roots)
            self._terms[term.label] = whole if is_number(fault, False) else None
        return self._terms.get(term.label)

    def _weighted(self, index: int, term: Node) -> Node:
        if self.heat is Heat.NONE:
            return term
        count = len(self.model.terms) + 2  # As a point has.
        weight = take(new_input(_TEMPERING, "weights", (count,)), index % count)
        return where(weight > 0, weight * term, 0.0)

    def _reference(self, name: str) -> Node:
        slots = self.space.places[name].start + positions(self.space.params[name].shape)
        centre, precision = (
            take(new_input(_TEMPERING, role, (self.space.size,)), slots) for role in ("centre", "precision")
        )
        return -0.5 * total(precision * square(self.input(name) - centre))
