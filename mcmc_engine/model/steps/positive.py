"""Gamma, inverse gamma, beta and Dirichlet conditionals: those whose log-density has only logs and one power."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.elementwise import add_up, where
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, core, inputs_of, is_number
from mcmc_engine.compiler.graph.maths import log, log1p, power
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.graph.special import gammaln
from mcmc_engine.compiler.passes.indexed_sums import product_summed_by
from mcmc_engine.compiler.passes.linear_parts import linear_parts
from mcmc_engine.compiler.passes.monomials import Monomials, NotMonomial
from mcmc_engine.distributions.textbook import textbook_form
from mcmc_engine.model.state import State, scratch
from mcmc_engine.model.steps.base import (
    BoundStep,
    DerivedStep,
    block_values,
    has_plain_bounds,
    new_bounds,
    new_update,
    relaxed,
)
from mcmc_engine.model.steps.program import Program, Underivable
from mcmc_engine.model.steps.subject import Subject, arguments_of
from mcmc_kernels import transforms
from mcmc_kernels.derived.positive import BetaElements, DirichletRows, GammaElements
from mcmc_kernels.struct import Routine


class _Statistic(NamedTuple):
    exponent: float  # 0 for the log.
    is_complement: bool = False

    def of(self, x: np.ndarray) -> np.ndarray:
        if self.exponent:
            return x**self.exponent
        return np.log1p(-x) if self.is_complement else np.log(x)


_LOG, _LOG_COMPLEMENT = _Statistic(0), _Statistic(0, is_complement=True)


def _coefficients(subject: Subject, whole: Node, source: Node) -> dict[_Statistic, Node]:
    monomials, sums = Monomials(source, subject.intervals), defaultdict(list)

    def opening(node: Node) -> Node | None:
        form = textbook_form(node)
        return form and subject.intervals.decided([form])[0]

    for value, weight in linear_parts(whole, monomials.readers, opening).parts:
        is_log = value.primitive in (log, log1p)
        inner = 1 + value.args[0] if value.primitive is log1p else value.args[0] if is_log else value
        for case in monomials[inner]:
            if not (case.exponent and case.elements):
                continue
            factors = [weight, as_node(case.exponent) if is_log else case.coefficient]
            if not is_number(core(case.condition), True):
                factors = [where(case.condition, factors[0] * factors[1], 0.0)]
            statistic = _Statistic(0 if is_log else case.exponent, case.is_complement)
            sums[statistic].append(product_summed_by(factors, broadcast(case.elements, value.shape), source.size))
    return {statistic: add_up(items) for statistic, items in sums.items()}


class PositiveStep(DerivedStep):
    def __init__(self, subject: Subject, name: str) -> None:
        support, whole, source = subject.space.params[name], subject.total([name]), subject.input(name)
        is_simplex = support.kind == transforms.SIMPLEX and name not in subject.space.named_bounds.names
        if whole is None or support.low.min() < 0 or not (is_simplex or has_plain_bounds(subject.space, name)):
            raise Underivable
        try:
            coefficients = _coefficients(subject, whole, source)
        except NotMonomial:
            raise Underivable from None
        others = coefficients.keys() - {_LOG}
        other = next(iter(others), _LOG_COMPLEMENT if support.high.max() <= 1 else _Statistic(1))
        if not coefficients or len(others) > (0 if is_simplex else 1):
            raise Underivable
        if other.is_complement and (other.exponent or support.high.max() > 1):
            raise Underivable
        self.names, self._support = (name,), support
        self._statistics = [_LOG] if is_simplex else [_LOG, other]
        self._coefficients = [
            broadcast(coefficients.get(item, as_node(0.0)), (source.size,)) for item in self._statistics
        ]
        self._program, self._source = Program(self._coefficients), reshape(source, (source.size,))
        self.neighbours = inputs_of(self._coefficients).keys()
        is_gamma = source.size == 1 and not other.is_complement and not is_simplex
        self.can_relax = is_gamma and not new_bounds(subject.space, self.names, 0.0, np.inf).truncates
        if is_simplex:
            self.name, self.reason = "Dirichlet", "Given the rest, it has a Dirichlet distribution."
        else:
            self.name = "beta" if other.is_complement else "gamma" if other.exponent > 0 else "inverse gamma"
            raised = f", to the power {abs(other.exponent):g}," if abs(other.exponent) not in (0, 1) else ""
            self.reason = f"Given the rest, each element{raised} is {self.name}."

    @property
    def shape(self) -> Node:
        """That of a gamma conditional."""
        return (self._coefficients[0] + 1) / self._statistics[-1].exponent

    @property
    def log_conditional(self) -> Node:
        """The log-density of a gamma conditional with no truncation, but for what depends on nothing else."""
        shape, rate, x = self.shape, -self._coefficients[1], self._source
        exponent = self._statistics[-1].exponent
        return total(shape * (log(rate) + exponent * log(x)) - gammaln(shape) - rate * power(x, exponent))

    def bind(self, state: State) -> BoundStep:
        bound, space, last = self._program.bind(arguments_of(state)), state.model.space, self._statistics[-1]
        update, of_log, of_last = new_update(state, self.names, bound.routines), bound.outputs[0], bound.outputs[-1]
        routine: Routine
        if last == _LOG:
            routine = DirichletRows(update=update, of_log=of_log, alpha=scratch(self._support.shape[-1]))
        elif last == _LOG_COMPLEMENT:
            bounds = new_bounds(space, self.names, 0.0, 1.0)
            routine = BetaElements(update=update, bounds=bounds, of_log=of_log, of_log_complement=of_last)
        else:
            bounds = new_bounds(space, self.names, 0.0, np.inf)
            routine = GammaElements(
                update=update, bounds=bounds, exponent=last.exponent, of_log=of_log, of_power=of_last
            )

        def log_density(elements: np.ndarray) -> float:
            x = block_values(state, self.names)
            return sum(own @ item.of(x) for own, item in zip(bound.outputs, self._statistics, strict=True))

        return BoundStep(routine, update, log_density, partial(relaxed, routine, update, last.exponent, bound.outputs))
