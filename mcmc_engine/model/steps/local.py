"""The part of a density that one block touches, for a step that needs nothing but its value."""

from collections.abc import Sequence

from mcmc_engine.compiler.graph.elementwise import add_up
from mcmc_engine.compiler.graph.indexing import reshape
from mcmc_engine.compiler.graph.reductions import total
from mcmc_engine.compiler.passes.linear_parts import Readers, linear_parts
from mcmc_engine.compiler.passes.work import work
from mcmc_engine.model.state import State
from mcmc_engine.model.steps.base import Names, new_update
from mcmc_engine.model.steps.positive import PositiveStep
from mcmc_engine.model.steps.program import Program, Underivable
from mcmc_engine.model.steps.subject import Subject, arguments_of
from mcmc_kernels.point import Density, Term
from mcmc_kernels.struct import fixed

_MOST_WORK = 0.8  # As a share of that of the block's whole terms. With more it is not worth compiling.


class LocalDensity:
    """With a parameter `integrated` out, that must be drawn by its step after each move of the block."""

    def __init__(self, subject: Subject, names: Names, integrated: PositiveStep | None = None) -> None:
        whole, sources = subject.total(names), list(map(subject.input, names))
        if whole is None:
            raise Underivable
        self.names, self.integrated = names, integrated
        local = add_up(total(part.rows()) for part in linear_parts(whole, Readers(sources), into_products=False).parts)
        # The joint density over the conditional is the marginal, at whatever value the parameter has.
        self.program = Program([reshape(local - integrated.log_conditional if integrated else local, (1,))], sources)
        terms = [term.traced for term in subject.model.terms if not set(names).isdisjoint(term.names)]
        if not integrated and self.program.work > _MOST_WORK * sum(work(term.results) for term in terms if term):
            raise Underivable


class LocalState(State):
    """One that is nested in another, and whose only term is a local density. Its `update` must begin each step."""

    def __init__(self, outer: State, local: LocalDensity) -> None:
        super().__init__(outer.model, outer, is_nested=True)
        bound = local.program.bind(arguments_of(outer))
        self.update = new_update(outer, local.names, bound.setup)
        call = self.labelled(self.model.terms[outer.affected(local.names)[0]], bound.routine)
        self.term = Term(call=call, index=0, value=bound.outputs[0], gradient=fixed([]))

    def density(self, names: Sequence[str] | None = None, *, gradient: bool = False) -> Density:
        assert not gradient
        return Density(point=self.point, terms=[self.term])
