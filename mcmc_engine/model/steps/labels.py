"""Labels that can be drawn all at once, and summed out: those that are independent, and those that form chains."""

import math

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast, detached, where
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.leaves import as_node, broadcast
from mcmc_engine.compiler.graph.markov import forward_recursion
from mcmc_engine.compiler.graph.maths import exp, log
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import max_along, sum_along, total
from mcmc_engine.compiler.passes import rows as table_rows
from mcmc_engine.model.state import State
from mcmc_engine.model.steps.base import BoundStep, DerivedStep, block_values, new_update
from mcmc_engine.model.steps.latents import Latent
from mcmc_engine.model.steps.pairs import pairs_of
from mcmc_engine.model.steps.program import Program, Underivable
from mcmc_engine.model.steps.subject import arguments_of
from mcmc_kernels.derived.labels import LabelDraw
from mcmc_kernels.struct import fixed


def _shifted(table: Node) -> tuple[Node, Node]:
    """The weights over the largest of their row, and the log of that."""
    largest = detached(max_along(table, [1]))
    shift = where(largest > -math.inf, largest, 0.0)
    return exp(table - shift), shift


def _distinct_rows(table: Node) -> tuple[Node, np.ndarray]:
    """Labels with the same data share a row."""
    count, keys = table.shape[0], table_rows.keys([table])
    groups = keys and table_rows.group([*keys.indices, *keys.data], count, count // 2)
    return (table_rows.pick(table, groups.first), groups.labels) if groups else (table, np.arange(count))


class LabelStep(DerivedStep):
    """`summed` is the total with the labels summed out."""

    is_latent, evaluations = True, 1.0

    def __init__(self, latent: Latent) -> None:
        if latent.width > 2:
            raise Underivable
        self.names, self.latent, count = (latent.name,), latent, latent.value_count
        single, double = (
            [rows for rows in latent.rows if (rows.width == 2) == is_double] for is_double in (False, True)
        )
        if double:
            pairs = pairs_of(latent, double)
            log_total, chances = forward_recursion(latent.table(single, pairs.singles), *pairs[:3])
            self._rows, self._successors, alternatives = count * np.arange(latent.size), pairs.successors, as_node(1.0)
            self.name = "forward-backward"
            self.reason = "The labels form chains, which get the forward recursion and backward sampling."
        else:
            table = latent.table(single)
            weights, shift = _shifted(table)
            log_total = total(log(sum_along(weights, [1])) + shift)
            distinct, self._rows = _distinct_rows(table)
            chances, self._successors = broadcast(_shifted(distinct)[0], distinct.shape), np.arange(0)
            alternatives = total(cast(distinct > -math.inf, "f")) - distinct.shape[0]
            self.name, self.reason = "table", "Each row reads one element, so one table has the chance of every value."
        self.summed = latent.remainder + log_total
        self._program = Program([chances, reshape(alternatives, (1,))])

    def bind(self, state: State) -> BoundStep:
        bound, low, count = self._program.bind(arguments_of(state)), self.latent.low, self.latent.value_count
        (chances, alternatives), update = bound.outputs, new_update(state, self.names, bound.routines)
        routine = LabelDraw(
            update=update,
            low=low,
            values=count,
            chances=chances.reshape(-1),
            rows=fixed(self._rows, np.int64),
            successors=fixed(self._successors, np.int64),
            alternatives=alternatives,
        )

        def log_density(elements: np.ndarray) -> float:
            """It is normalised."""
            labels, successors = block_values(state, self.names) - low, self._successors
            rows = self._rows + (np.where(successors >= 0, labels[successors], 0) if successors.size else 0)
            own = chances.reshape(-1, count)[rows]
            return np.log(own[np.arange(labels.size), labels] / np.maximum(own.sum(axis=1), 1e-300)).sum()

        return BoundStep(routine, update, log_density)
