"""Labels that meet only in sums, as the indicators of a regression do in `X @ (included * beta)`."""

import math
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import pack
from mcmc_engine.compiler.graph.elementwise import add_up, cast
from mcmc_engine.compiler.graph.indexing import reshape, take
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, core, known, positions
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.reductions import sum_along, total
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.passes.squares import factors_of
from mcmc_engine.model.conditionals import new_input
from mcmc_engine.model.state import State, scratch
from mcmc_engine.model.steps.base import BoundStep, DerivedStep, block_values, new_update
from mcmc_engine.model.steps.latents import Latent, at_each, elements_read, ends_of_rows
from mcmc_engine.model.steps.program import Program, Underivable
from mcmc_engine.model.steps.subject import arguments_of
from mcmc_kernels.derived.predictors import Predictor, PredictorSweep
from mcmc_kernels.struct import fixed

_MOST_SEPARATE = 32


class _Sum(NamedTuple):
    """A flat node that is `multiples @ matrix`, where each of the multiples reads one label."""

    node: Node
    matrix: Node
    multiples: Node  # At each value of their labels.
    labels: np.ndarray  # That of each column.


def _as_sum(node: Node, factors: list[Node], columns: int, latent: Latent) -> _Sum:
    """The factors are laid out by columns and rows."""
    matrix, multiples = as_node(1.0), as_node(1.0)
    for factor in map(core, factors):
        if factor.size == 1 or factor.shape[-1] == 1:
            multiples *= factor
        else:
            matrix *= factor
    multiples = reshape(broadcast(multiples, (columns, 1)), (columns,))
    reads = elements_read(multiples, latent.source)
    if matrix in latent.readers or reads is None or np.diff(reads.indptr).max() > 1:
        raise Underivable
    by_value = at_each(multiples, {latent.source: latent.values})
    return _Sum(node, broadcast(matrix, (columns, node.size)), by_value, ends_of_rows(reads)[0])


def _as_sums(node: Node, latent: Latent) -> list[_Sum]:
    """One for the whole node, or else one for each of its elements, as for the size of each cluster."""
    (terms,), axes = node.args, node.attr
    places = np.moveaxis(positions(terms.shape), axes, range(len(axes))).reshape(-1, node.size)

    def of_rows(rows: slice) -> _Sum:
        factors = [take(broadcast(factor, terms.shape), places[:, rows]) for factor in factors_of(terms)]
        return _as_sum(take(node, np.arange(node.size)[rows]), factors, len(places), latent)

    try:
        return [of_rows(slice(None))]
    except Underivable:
        if node.size > _MOST_SEPARATE:
            raise
        return [of_rows(slice(row, row + 1)) for row in range(node.size)]


def _first_sums(root: Node, latent: Latent) -> list[Node]:
    """Those that add up several labels, with no such sum below them."""
    found, above = [], set[Node]()
    for node in ordered([root]):
        if not above.isdisjoint(node.args):
            above.add(node)
        elif node.primitive is sum_along and node in latent.readers:
            reads = elements_read(node, latent.source)
            if reads is None or np.diff(reads.indptr).max() > 1:
                found.append(node)
                above.add(node)
    return found


class PredictorStep(DerivedStep):
    is_latent, name = True, "incremental"
    reason = "The elements meet only in sums, so each is drawn exactly by changing those by its own share."

    def __init__(self, latent: Latent) -> None:
        own_terms = latent.table([rows for rows in latent.rows if rows.width <= 1])
        shared = [rows.part.rows() for rows in latent.rows if rows.width > 1]
        self._sums, self._trials, in_their_places = list[_Sum](), list[Node](), dict[Node, Node]()
        for node in dict.fromkeys(node for rows in shared for node in _first_sums(rows, latent)):
            sums = _as_sums(node, latent)
            trials = [new_input("trial", str(k), item.node.shape) for k, item in enumerate(sums, len(self._sums))]
            in_their_places[node] = cast(reshape(pack(trials), node.shape), node.kind)
            self._sums, self._trials = self._sums + sums, self._trials + trials
        rest = add_up(map(total, substitute(shared, in_their_places)))
        if not self._sums or rest in latent.readers:
            raise Underivable
        self.names, self._low = (latent.name,), latent.low
        # A matrix of data is shared by every chain.
        self._matrices = [None if (data := known(item.matrix)) is None else fixed(data) for item in self._sums]
        results = [own_terms]
        for item, data in zip(self._sums, self._matrices, strict=True):
            results += [cast(item.node, "f"), item.multiples, *([item.matrix] if data is None else [])]
        self._setup, self._rest = Program(results), Program([reshape(rest, (1,))], changing=self._trials)
        self.evaluations = math.sqrt(latent.size) * (latent.value_count - 1)

    def bind(self, state: State) -> BoundStep:
        arguments = dict(arguments_of(state))
        setup, predictors = self._setup.bind(arguments), []
        own_terms, outputs = setup.outputs[0], iter(setup.outputs[1:])
        for item, data, trial in zip(self._sums, self._matrices, self._trials, strict=True):
            arguments[trial.attr] = scratch(trial.size)
            predictor = Predictor(
                current=next(outputs).reshape(-1),
                multiples=next(outputs),
                matrix=next(outputs) if data is None else data,
                columns=fixed(np.argsort(item.labels, kind="stable"), np.int64),
                column_starts=fixed(
                    np.append(0, np.cumsum(np.bincount(item.labels, minlength=len(own_terms)))), np.int64
                ),
                trial=arguments[trial.attr],
            )
            predictors.append(predictor)
        rest = self._rest.bind(arguments)
        update = new_update(state, self.names, [*setup.routines, *rest.setup])
        routine = PredictorSweep(
            update=update,
            low=self._low,
            own_terms=own_terms,
            predictors=predictors,
            evaluation=rest.routine,
            shared_terms=rest.outputs[0],
            at_values=scratch((2, own_terms.shape[1])),
        )

        def log_density(elements: np.ndarray) -> float:
            labels, given = block_values(state, self.names) - self._low, dict(arguments)
            for item, predictor, trial in zip(self._sums, predictors, self._trials, strict=True):
                given[trial.attr] = (
                    predictor.multiples[np.arange(item.labels.size), labels[item.labels]] @ predictor.matrix
                )
            again = self._rest.bind(given)
            for code in again.routines:
                code()
            return again.outputs[0][0] + own_terms[np.arange(labels.size), labels].sum()

        return BoundStep(routine, update, log_density)
