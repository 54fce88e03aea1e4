"""Normal conditionals: of independent elements, of a linear block, and of either once logistic terms are augmented."""

from functools import partial

import numpy as np

from mcmc_engine.compiler.graph.elementwise import multiply, square
from mcmc_engine.compiler.graph.leaves import inputs_of, known
from mcmc_engine.compiler.graph.maths import softplus
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.passes.linear_parts import Part, linear_parts
from mcmc_engine.compiler.passes.quadratics import AffineForms, NotAffine, Quadratic
from mcmc_engine.distributions.textbook import textbook_form
from mcmc_engine.model.conditionals import new_input
from mcmc_engine.model.state import State, scratch
from mcmc_engine.model.steps.base import (
    BoundStep,
    DerivedStep,
    Names,
    block_values,
    has_plain_bounds,
    new_bounds,
    new_update,
    relaxed,
)
from mcmc_engine.model.steps.logistic import as_softplus
from mcmc_engine.model.steps.program import Program, Underivable
from mcmc_engine.model.steps.subject import Subject, arguments_of
from mcmc_kernels.derived.normal import NormalBlock, NormalElements
from mcmc_kernels.derived.polya_gamma import Augmentation
from mcmc_kernels.struct import Routine

LARGEST_BLOCK = 500
_LARGEST_ARRAY = 5 * 10**7
_MOST_TRIALS = 100  # A row, on average. A Pólya-Gamma variate takes time in proportion to them.


class NormalStep(DerivedStep):
    def __init__(self, subject: Subject, names: Names) -> None:
        whole = subject.total(names)
        if whole is None or not all(has_plain_bounds(subject.space, name) for name in names):
            raise Underivable
        self.names, self._intervals = names, subject.intervals
        self._most_trials = _MOST_TRIALS * max(node.size for node in ordered([whole]))
        forms = AffineForms(list(map(subject.input, names)))
        self._quadratic = quadratic = Quadratic(forms)
        self._logistic: list[tuple[Node, Node, Node]] = []  # The trials, log-odds and variates of each such part.

        def opening(node: Node) -> Node | None:
            form = textbook_form(node)
            return subject.intervals.decided([form])[0] if form else as_softplus(node, forms.readers, subject.intervals)

        parts = linear_parts(whole, forms.readers, opening).parts
        self.neighbours = inputs_of([part.value for part in parts]).keys()
        try:
            for part in parts:
                self._add(part)
        except NotAffine:
            raise Underivable from None
        self.size, self.is_diagonal = quadratic.size, quadratic.is_diagonal and len(names) == 1
        is_too_large = not self.is_diagonal and (self.size > LARGEST_BLOCK or quadratic.largest_array > _LARGEST_ARRAY)
        if is_too_large or not quadratic.has_products:
            raise Underivable
        self.name = "Pólya-Gamma" if self._logistic else "normal" if self.is_diagonal else "normal block"
        given = "Pólya-Gamma variates for its logistic terms" if self._logistic else "the rest"
        self.reason = f"Given {given}, {'each element is' if self.is_diagonal else 'the elements are jointly'} normal."
        self.can_relax = self.size == 1 and not new_bounds(subject.space, names, -np.inf, np.inf).truncates
        self._programs: tuple[Program, Program | None] | None = None

    def _add(self, part: Part) -> None:
        value, weight = part
        if value.primitive in (square, multiply):
            self._quadratic.add_product(weight, value.args[0], value.args[-1])
        elif value.primitive is softplus:
            trials, (log_odds,) = -weight, value.args
            bounds, counts = self._intervals[trials], known(trials)
            if bounds.low < 0 or (bounds.high * trials.size if counts is None else counts.sum()) > self._most_trials:
                raise Underivable
            variates = new_input("variates", str(len(self._logistic)), value.shape)
            self._logistic.append((trials, log_odds, variates))
            self._quadratic.add_linear(0.5 * weight, log_odds)
            self._quadratic.add_product(-0.5 * variates, log_odds, log_odds)
        else:
            self._quadratic.add_linear(weight, value)

    def bind(self, state: State) -> BoundStep:
        if self._programs is None:
            matrix = self._quadratic.diagonal() if self.is_diagonal else self._quadratic.matrix()
            odds = [node for trials, log_odds, _ in self._logistic for node in (trials, log_odds)]
            self._programs = Program([matrix, self._quadratic.vector()]), Program(odds) if odds else None
        (program, of_odds), arguments, size = self._programs, dict(arguments_of(state)), self.size
        odds_routines, augmentations = list[Routine](), list[Augmentation]()
        if of_odds:
            bound = of_odds.bind(arguments)
            odds_routines, rows = bound.routines, [array.reshape(-1) for array in bound.outputs]
            for (_, _, variates), trials, log_odds in zip(self._logistic, rows[::2], rows[1::2], strict=True):
                arguments[variates.attr] = drawn = scratch(variates.size)
                augmentations.append(
                    Augmentation(stream=state.point.stream, trials=trials, log_odds=log_odds, variates=drawn)
                )
        bound = program.bind(arguments)
        quadratic, linear = bound.outputs
        update = new_update(state, self.names, [*odds_routines, *augmentations, *bound.routines])
        bounds = new_bounds(state.model.space, self.names, -np.inf, np.inf)
        routine: Routine
        if self.is_diagonal:
            routine = NormalElements(
                update=update, bounds=bounds, quadratic=quadratic, linear=linear, drawn=scratch(size)
            )
        else:
            quadratic = quadratic.reshape(size, size)
            routine = NormalBlock(
                update=update,
                bounds=bounds,
                quadratic=quadratic,
                linear=linear,
                factor=scratch((size, size)),
                whitened=scratch(size),
                drawn=scratch(size),
            )

        def log_density(elements: np.ndarray) -> float:
            x = block_values(state, self.names)
            for item in odds_routines:
                item()
            found = x @ ((quadratic * x if self.is_diagonal else quadratic @ x) + linear)
            return found + sum(map(_without_variates, augmentations))

        return BoundStep(routine, update, log_density, partial(relaxed, routine, update, 0, bound.outputs))


def _without_variates(part: Augmentation) -> float:
    """What takes the density given the variates to that with them integrated out."""
    half = 0.5 * part.log_odds
    return float(2 * part.variates @ half**2 - part.trials @ np.logaddexp(half, -half))
