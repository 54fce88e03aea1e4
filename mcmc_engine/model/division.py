"""Divides a density among its variables: which factors each has, and whether those are all that the density says of it.

A factor is easy to find. What is hard is a plain term beside it, which may be a prior that was written by hand, or may
belong to the likelihood, as the normaliser of a truncation does. Where a graph gives a sign of that, there is a doubt.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mcmc_engine.compiler.graph.densities import is_density, parts_of
from mcmc_engine.compiler.graph.elementwise import is_elementwise
from mcmc_engine.compiler.graph.leaves import INPUT, core
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.passes.dependence import inputs_read
from mcmc_engine.compiler.passes.factors import Factor, remainder, unguarded
from mcmc_engine.distributions.family import Distribution
from mcmc_engine.threads import cached_property


def family_of(factor: Factor) -> Distribution:
    assert isinstance(factor.density, Distribution)
    return factor.density


def coverage(factors: Sequence[Factor], size: int) -> np.ndarray:
    """How many of these factors each element of their variable is in."""
    return np.bincount(np.concatenate([np.arange(0), *(item.elements.ravel() for item in factors)]), minlength=size)


class Division:
    """`terms` has the total of each traced term, by its label. The others than `base` are likelihoods."""

    def __init__(
        self,
        terms: Mapping[str, Node],
        base: str,
        factors: Sequence[Factor],
        params: Collection[str],
        data: Mapping[str, np.ndarray],
    ) -> None:
        self.terms, self.base, self.factors, self._params, self._data = terms, base, factors, params, data
        self._by_variable: dict[str, list[Factor]] = defaultdict(list)
        for factor in factors:
            self._by_variable[factor.variable].append(factor)
        self.outcomes = [name for name in data if name in self._by_variable]
        self._remainders: dict[str, Node] = {}
        self._doubts: dict[str, str | None] = {}

    def of(self, variable: str) -> list[Factor]:
        return self._by_variable.get(variable, [])

    def in_term(self, label: str) -> list[Factor]:
        return [factor for factor in self.factors if factor.node in self._nodes.get(label, ())]

    def remainder(self, label: str) -> Node:
        """The plain terms of one function, its guards included."""
        if label not in self._remainders:
            self._remainders[label] = remainder(self.terms[label], self.in_term(label))
        return self._remainders[label]

    def parameters_in(self, node: Node) -> list[str]:
        (names,) = inputs_read([node])
        return [name for name in self._params if name in names]

    def doubt(self, outcome: str) -> str | None:
        """Why its factors may not be its whole likelihood, as a clause."""
        if outcome not in self._doubts:
            self._doubts[outcome] = self._find_doubt(outcome)
        return self._doubts[outcome]

    @cached_property
    def _nodes(self) -> dict[str, set[Node]]:
        return {label: set(ordered([term])) for label, term in self.terms.items()}

    def _find_doubt(self, outcome: str) -> str | None:
        values = self._data[outcome].ravel()
        counts = coverage(self.of(outcome), values.size)
        if not counts.any():
            return "it has no factor"
        if counts.max() > 1:
            return "it has two factors"
        for label in self.terms:
            own = [factor for factor in self.in_term(label) if factor.variable == outcome]
            plain = unguarded(self.remainder(label)) if own else None
            if plain is None or not (names := self.parameters_in(plain)):
                continue
            is_covered = (counts[~np.isnan(values)] == 1).all()
            if label != self.base or not is_covered or _shares_work(plain, own) or self._adds_by_row(label, own):
                return f"{label} adds terms in {', '.join(names)} to its factor"
        return None

    def _adds_by_row(self, label: str, factors: Sequence[Factor]) -> bool:
        """Whether plain terms join the rows of these factors before they are summed."""
        joined = {factor.node for factor in factors if factor.node.size > 1}
        last = set[Node]()
        for node in ordered([self.terms[label]]):
            if is_elementwise(node) and not joined.isdisjoint(node.args):
                joined.add(node)
                last = last.difference(node.args) | {node}
        return any(self.parameters_in(unguarded(remainder(total(node), self.in_term(label)))) for node in last)


def _shares_work(plain: Node, factors: Sequence[Factor]) -> bool:
    """Whether plain terms hold another density of the same data or parameters, or read a factor's linear predictor."""
    parameters = {core(node) for factor in factors for node in factor.parameters.values() if not core(node).is_constant}
    for node in ordered([plain]):
        if node in parameters and node.size > 1 and node.primitive is not INPUT:
            return True
        if is_density(node):
            own = set(map(core, parts_of(node).parameters.values()))
            is_of_data = core(parts_of(node).variate).is_constant
            if node.attr.data == factors[0].variable or (is_of_data and not own.isdisjoint(parameters)):
                return True
    return False
