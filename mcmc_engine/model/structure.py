"""What the graphs of a model's traced terms show, taken together. Each part is worked out when it is first needed."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.graph.densities import FamilyDensity, parts_of
from mcmc_engine.compiler.graph.elementwise import add_up, cast
from mcmc_engine.compiler.graph.leaves import INPUT, inputs_of
from mcmc_engine.compiler.graph.node import Node, make
from mcmc_engine.compiler.graph.rewriting import rewrite
from mcmc_engine.compiler.passes.factors import Factor, find_factors
from mcmc_engine.model.division import Division
from mcmc_engine.model.effects import Effect, find_effects
from mcmc_engine.model.priors import PriorQuantiles, prior_quantiles
from mcmc_engine.model.rescaling import Rescaling
from mcmc_engine.model.space import Space
from mcmc_engine.model.sparsity import Sparsity, hessian_sparsity
from mcmc_engine.threads import cached_property

# In the units of `work`, where no graph shows it.
_CALL, _NUMBA_ELEMENT, _PYTHON_CALL = 20.0, 5.0, 20_000.0
_GRADIENT = 2.5  # Its work, over that of the value alone.


def with_outer_names(term: Compiled, roots: Sequence[Node]) -> list[Node]:
    """Nodes of its trace, with the model's names for its inputs and for the data that are variates."""
    if all(term.own_name(name) == name for name in term.names):
        return list(roots)

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.primitive is INPUT:
            return make(INPUT, (), node.shape, node.kind, term.outer_name(node.attr))
        if isinstance(node.primitive, FamilyDensity) and node.attr.data:
            return node.primitive(parts_of(node, args), term.outer_name(node.attr.data))
        return None

    return rewrite(roots, rule)


def total_with_outer_names(term: Compiled) -> Node:
    assert term.traced
    return cast(with_outer_names(term, term.traced.with_densities[:1])[0], "f")


def call_work(term: Compiled) -> float:
    """That of one call of a function, in about nanoseconds."""
    if term.traced:
        return _CALL + term.traced.work
    elements = sum(np.size(value) for value in term.example.values())
    return (_CALL if term.compiled else _PYTHON_CALL) + _NUMBA_ELEMENT * elements


class Structure:
    def __init__(
        self, space: Space, terms: Sequence[Compiled], data: Mapping[str, np.ndarray], base: str | None = None
    ) -> None:
        """`base` is the label of the log-density or the prior, if that may not be the first of these terms."""
        self._space, self._terms, self._data = space, terms, data
        self._base = base or (terms[0].label if terms else "")
        self.routes = [(term, term.route) for term in terms]
        self.seconds = 0.0  # Spent on compiling.
        self._effects: dict[tuple[str, ...], list[Effect]] = {}
        self._rescalings: dict[tuple[str, ...], Rescaling] = {}
        self._sparsities: dict[tuple[str, ...], Sparsity] = {}
        self.kept_for_steps: dict[object, Any] = {}

    @cached_property
    def value_work(self) -> float:
        """That of one evaluation of the log-density, in about nanoseconds."""
        return sum(map(call_work, self._terms))

    @property
    def gradient_work(self) -> float:
        return _GRADIENT * self.value_work

    @cached_property
    def prior_quantiles(self) -> PriorQuantiles:
        return prior_quantiles(self._space, self.factors)

    def effects(self, names: Sequence[str]) -> list[Effect]:
        """Those among a block of continuous parameters that can be rescaled."""
        if (key := tuple(names)) not in self._effects:
            block = {name: self._space.params[name] for name in names}
            self._effects[key] = find_effects(self._total, self.factors, self._inputs, block)
        return self._effects[key]

    def rescaling(self, names: Sequence[str]) -> Rescaling | None:
        if (key := tuple(names)) not in self._rescalings:
            if not (effects := self.effects(names)):
                return None
            start = time.perf_counter()
            self._rescalings[key] = Rescaling(self._space, names, effects, self._inputs)
            self.seconds += time.perf_counter() - start
        return self._rescalings[key]

    def sparsity(self, names: Sequence[str]) -> Sparsity:
        if (key := tuple(names)) not in self._sparsities:
            self._sparsities[key] = hessian_sparsity(self._space, names, self._total, self._inputs)
        return self._sparsities[key]

    @cached_property
    def division(self) -> Division:
        return Division(self.totals, self._base, self.factors, self._space.params, self._data)

    @cached_property
    def totals(self) -> dict[str, Node]:
        """Those of the traced terms, by label."""
        return {term.label: total_with_outer_names(term) for term in self._terms if term.traced}

    @cached_property
    def _total(self) -> Node:
        return add_up(self.totals.values())

    @cached_property
    def _inputs(self) -> dict[str, Node]:
        return inputs_of([self._total])

    @cached_property
    def factors(self) -> list[Factor]:
        return find_factors(self._total, self._data)
