"""Normal conditionals: of independent elements, of a linear block, and of either once logistic terms are augmented."""

from functools import partial

import numpy as np

from mcmc_engine.compiler.graph.elementwise import multiply, square
from mcmc_engine.compiler.graph.leaves import inputs_of, known
from mcmc_engine.compiler.graph.maths import softplus
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.passes.linear_parts import Part, linear_parts
from mcmc_engine.compiler.passes.quadratics import AffineForms, NotAffine, Quadratic, ScaledColumns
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
from mcmc_engine.threads import cached_property
from mcmc_kernels.derived.normal import NormalBlock, NormalElements
from mcmc_kernels.derived.polya_gamma import Augmentation
from mcmc_kernels.derived.selection import SelectedBlock
from mcmc_kernels.derived.truncation import Bounds
from mcmc_kernels.derived.update import Update
from mcmc_kernels.struct import Routine, fixed

LARGEST_BLOCK, LARGEST_SELECTION = 500, 4000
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
        self._selection = self._selected_columns(subject)
        is_too_large = self.size > (LARGEST_SELECTION if self._selection else LARGEST_BLOCK)
        is_too_large |= not self._selection and quadratic.largest_array > _LARGEST_ARRAY
        if (is_too_large and not self.is_diagonal) or not quadratic.has_products:
            raise Underivable
        self.is_linear_in_size = self.is_diagonal or bool(self._selection)  # Whether its work is.
        self.name = "Pólya-Gamma" if self._logistic else "normal" if self.is_diagonal else "normal block"
        given = "Pólya-Gamma variates for its logistic terms" if self._logistic else "the rest"
        self.reason = f"Given {given}, {'each element is' if self.is_diagonal else 'the elements are jointly'} normal."
        self.can_relax = self.size == 1 and not new_bounds(subject.space, names, -np.inf, np.inf).truncates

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

    def _selected_columns(self, subject: Subject) -> ScaledColumns | None:
        """If the block is a regression's coefficients, each of which is used times something that integers set."""
        if self.is_diagonal or len(self.names) > 1 or new_bounds(subject.space, self.names, -np.inf, np.inf).truncates:
            return None
        found = self._quadratic.scaled_columns()
        return found if found and any(node.kind == "i" for node in inputs_of([found.scales]).values()) else None

    @cached_property
    def _program(self) -> Program:
        quadratic, selection = self._quadratic, self._selection
        if selection:
            return Program([quadratic.diagonal(), quadratic.vector(), selection.scales, selection.weights])
        return Program([quadratic.diagonal() if self.is_diagonal else quadratic.matrix(), quadratic.vector()])

    @cached_property
    def _odds(self) -> Program:
        return Program([node for trials, log_odds, _ in self._logistic for node in (trials, log_odds)])

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of a selection, and their products if all the rows have one weight. Every chain shares them."""
        assert self._selection
        columns = fixed(self._selection.columns)
        return columns, fixed(columns @ columns.T if self._selection.weights.size == 1 else np.zeros((0, 0)))

    def bind(self, state: State) -> BoundStep:
        arguments, odds_routines, augmentations = dict(arguments_of(state)), list[Routine](), list[Augmentation]()
        if self._logistic:
            odds = self._odds.bind(arguments)
            odds_routines, rows = odds.routines, [array.reshape(-1) for array in odds.outputs]
            for (_, _, variates), trials, log_odds in zip(self._logistic, rows[::2], rows[1::2], strict=True):
                arguments[variates.attr] = drawn = scratch(variates.size)
                augmentations.append(
                    Augmentation(stream=state.point.stream, trials=trials, log_odds=log_odds, variates=drawn)
                )
        bound = self._program.bind(arguments)
        update = new_update(state, self.names, [*odds_routines, *augmentations, *bound.routines])
        routine, (quadratic, linear, *of_selection) = self._routine(state, update, bound.outputs), bound.outputs

        def log_density(elements: np.ndarray) -> float:
            x = block_values(state, self.names)
            found = x @ ((quadratic * x if quadratic.size == x.size else quadratic.reshape(x.size, -1) @ x) + linear)
            if of_selection:
                scales, weights = of_selection
                found += np.sum(weights * ((scales * x) @ self._columns[0]) ** 2)
            for item in odds_routines:
                item()
            return found + sum(map(_without_variates, augmentations))

        return BoundStep(routine, update, log_density, partial(relaxed, routine, update, 0, bound.outputs))

    def _routine(self, state: State, update: Update, outputs: list[np.ndarray]) -> Routine:
        (quadratic, linear, *of_selection), size = outputs, self.size
        bounds = new_bounds(state.model.space, self.names, -np.inf, np.inf)
        if self.is_diagonal:
            return NormalElements(update=update, bounds=bounds, quadratic=quadratic, linear=linear, drawn=scratch(size))
        if not of_selection:
            return _new_block(update, bounds, quadratic.reshape(size, size), linear)
        (scales, weights), (columns, products) = of_selection, self._columns
        return SelectedBlock(
            update=update,
            diagonal=quadratic,
            linear=linear,
            scales=scales,
            columns=columns,
            weights=weights,
            products=products,
            block=_new_block(new_update(state, self.names, []), bounds, scratch((size, size)), scratch(size)),
        )


def _new_block(update: Update, bounds: Bounds, quadratic: np.ndarray, linear: np.ndarray) -> NormalBlock:
    return NormalBlock(
        update=update,
        size=linear.size,
        slots=fixed(update.slots, np.int64),
        bounds=bounds,
        quadratic=quadratic,
        linear=linear,
        factor=scratch(quadratic.shape),
        whitened=scratch(linear.size),
        drawn=scratch(linear.size),
    )


def _without_variates(part: Augmentation) -> float:
    """What takes the density given the variates to that with them integrated out."""
    half = 0.5 * part.log_odds
    return float(2 * part.variates @ half**2 - part.trials @ np.logaddexp(half, -half))
