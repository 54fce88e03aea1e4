"""Puts the rows of some factors in an order in which each is drawn after all that it reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.elementwise import add_up, cast
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.leaves import broadcast, inputs_of
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.passes.dependence import dependence
from mcmc_engine.compiler.passes.factors import Factor

if TYPE_CHECKING:
    from scipy.sparse import csc_array


class NoOrder(Exception):
    """Drawing in order would not be exact. It has the variable's name, and the reason as a clause."""


class Step(NamedTuple):
    factor: Factor
    rows: np.ndarray  # Places in the factor's list of rows.
    is_assumed: bool = False  # Whether the graph cannot show that they read only what comes before them.


def parents_of(factor: Factor) -> set[str]:
    return set(inputs_of(list(factor.parameters.values())))


def is_circular(factor: Factor, factors: Sequence[Factor], through: Collection[str]) -> bool:
    """Whether it reads one of the variables in `through` that descends from its own."""
    descendants, count = {factor.variable}, 0
    while count < len(descendants):
        count = len(descendants)
        descendants |= {item.variable for item in factors if not descendants.isdisjoint(parents_of(item))}
    return bool(parents_of(factor) & descendants & set(through))


def in_order(factors: Sequence[Factor], unknown: Mapping[str, np.ndarray]) -> Iterator[Step]:
    """Steps that draw the elements in these masks, which the factors cover once."""
    steps = (Step(item, item.rows_meeting(unknown[item.variable])) for item in factors if item.variable in unknown)
    pending = [(step, parents_of(step.factor)) for step in steps if step.rows.size]
    while pending:
        undrawn = {step.factor.variable for step, _ in pending}
        ready = [step for step, parents in pending if undrawn.isdisjoint(parents)]
        if not ready:
            yield from _by_rows([step for step, _ in pending], unknown)
            return
        yield from ready
        pending = [(step, parents) for step, parents in pending if not undrawn.isdisjoint(parents)]


def _all_read_by_row(factor: Factor) -> Node:
    """A value for each row of the density, which reads all that the row's parameters do."""
    parts = []
    for name, node in factor.parameters.items():
        leading = max(node.ndim - factor.density.parameter_axes.get(name, 0), 0)
        parts.append(reshape(sum_along(cast(node, "f"), range(leading, node.ndim)), node.shape[:leading]))
    return broadcast(add_up(parts), factor.node.shape)


def _readers(steps: Sequence[Step], unknown: Mapping[str, np.ndarray]) -> dict[str, "csc_array"]:
    """For each variable, which of its undrawn elements are read by each row, and then by every row of each step."""
    from scipy.sparse import csr_array, vstack

    roots, readers = [_all_read_by_row(step.factor) for step in steps], {}
    undrawn = {step.factor.variable: np.zeros(unknown[step.factor.variable].size, int) for step in steps}
    for step in steps:
        undrawn[step.factor.variable][step.factor.elements[step.rows]] = 1
    for name, source in inputs_of(roots).items():
        if name in undrawn:
            found, size = list(zip(steps, dependence(roots, source), strict=True)), source.size
            by_row = [
                csr_array((len(step.rows), size)) if own.by_row is None else own.by_row[step.factor.rows[step.rows]]
                for step, own in found
            ]
            shared = [
                csr_array((np.ones(len(own.shared)), own.shared, [0, len(own.shared)]), (1, size)) for _, own in found
            ]
            readers[name] = (vstack(by_row + shared).astype(bool).astype(int) * undrawn[name]).tocsc()
            readers[name].eliminate_zeros()
    return readers


def _by_rows(steps: Sequence[Step], unknown: Mapping[str, np.ndarray]) -> Iterator[Step]:
    """For factors that read their own variable, as a random walk does."""
    readers, owner = _readers(steps, unknown), np.repeat(np.arange(len(steps)), [len(step.rows) for step in steps])
    rows, is_pending = np.concatenate([step.rows for step in steps]), np.ones(len(owner), bool)
    waiting = {name: matrix.sum(axis=1) for name, matrix in readers.items()}

    def free(names: Collection[str]) -> np.ndarray:
        counts = sum((waiting[name] for name in names), np.zeros(len(owner) + len(steps), int))
        return is_pending & (counts[: len(owner)] == 0) & (counts[len(owner) :][owner] == 0)

    def first_in_its_series() -> np.ndarray:
        """A loop that carries a value hides which elements it has read. They are most likely the earlier ones."""
        for index in np.unique(owner[is_pending]):
            candidates = free(readers.keys() - {steps[index].factor.variable}) & (owner == index)
            if candidates.any():
                return np.flatnonzero(candidates)[:1]
        raise NoOrder(steps[owner[is_pending][0]].factor.variable, "its factor is in a circle with another")

    while is_pending.any():
        ready = np.flatnonzero(free(readers))
        is_assumed = not ready.size
        ready = first_in_its_series() if is_assumed else ready
        is_pending[ready] = False
        for index in np.unique(owner[ready]):
            factor, own = steps[index].factor, rows[ready[owner[ready] == index]]
            yield Step(factor, own, is_assumed)
            if (matrix := readers.get(factor.variable)) is not None:
                for element in factor.elements[own].ravel():
                    waiting[factor.variable][matrix.indices[matrix.indptr[element] : matrix.indptr[element + 1]]] -= 1
