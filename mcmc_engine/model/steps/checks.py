"""Compares what a derived step takes to be its conditional with differences of the whole density."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.evaluation import evaluate
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.model.state import State
from mcmc_engine.model.steps.base import BoundStep, DerivedStep
from mcmc_engine.model.steps.local import LocalDensity, LocalState
from mcmc_engine.model.steps.mending import mend
from mcmc_engine.model.steps.subject import Heat, Subject, arguments_of
from mcmc_kernels.derived.update import Update
from mcmc_kernels.random.stream import restart
from mcmc_kernels.struct import Routine, own
from mcmc_kernels.target import NO_DENSITY

_POINTS, _ATTEMPTS = 3, 100
_SETTLING_STEPS = 2
_MOST_SETS = 4
_RELATIVE_TOLERANCE, _TOLERANCE = 1e-9, 1e-6
_UNDERFLOW = -600.0  # No chain falls so far, and beyond it a table of chances has lost its digits.
_ABSURD = 1e100


class Checker:
    """Each check starts its streams afresh, so that a worker, which makes other checks first, has the same verdict."""

    def __init__(self, subject: Subject, latent_steps: Iterable[DerivedStep]) -> None:
        """The latent steps need not be right. They only help to find points at which the density is finite."""
        self._model, self._rng = subject.model, np.random.default_rng(0)
        self._state = state = State(subject.model, np.random.SeedSequence(0))
        if subject.heat is Heat.FROM_REFERENCE:
            state.attach_reference(*(own(self._rng.uniform(0.1, 1, subject.space.size)) for _ in range(2)))
        if subject.heat is not Heat.NONE:
            state.point.weights[:] = self._rng.uniform(0.3, 1, state.point.weights.size)
        self._density = state.density()
        menders = [step.bind(state).routine for step in latent_steps]
        self._start_afresh()
        # The model's own points begin with any that a run was started from.
        self.points = self._valid_points(self._scattered, menders) or self._valid_points(self._model.points(), menders)

    def _start_afresh(self) -> None:
        self._rng = np.random.default_rng(1)
        self._scattered = self._model.space.scatter(self._rng)
        restart(self._state.point.stream, np.random.SFC64(0).random_raw(4))

    def _valid_points(self, candidates: Iterator[np.ndarray], menders: Sequence[Routine]) -> list[np.ndarray]:
        found = []
        for attempt, values in enumerate(islice(candidates, _ATTEMPTS), 1):
            self._state.move_to(values)
            if self._model.space.contains(values) and mend(menders, lambda: self._whole() > -np.inf, attempt):
                found.append(self._state.point.values.copy())
            if len(found) == _POINTS:
                break
        return found

    def _whole(self) -> float:
        """NaN if a function raises."""
        self._state.point.log_densities[:] = np.nan
        try:
            found = self._density().log_density
        except Exception:
            return np.nan
        return found if found > NO_DENSITY else -np.inf

    def _is_fair(self) -> bool:
        """Whether the point is inside the supports, and not so far out that arithmetic fails."""
        space, values = self._model.space, self._state.point.values
        sizes = np.abs(values[space.block(space.continuous).slots])
        return bool(np.all((sizes < _ABSURD) & ((sizes > 1 / _ABSURD) | (sizes == 0)))) and space.contains(values)

    @np.errstate(all="ignore")
    def passes(self, step: DerivedStep) -> bool:
        self._start_afresh()
        bound = step.bind(self._state)
        sets = step.sets(bound.update.slots.size)[:_MOST_SETS]
        verdicts = []
        for point in self.points:
            start = self._settled(bound, point)
            for other in self._candidates(bound, start, step.is_latent):
                verdicts += [self._agrees(bound.update, bound.log_density, start, other, elements) for elements in sets]
        return True in verdicts and False not in verdicts

    @np.errstate(all="ignore")
    def is_whole(self, local: LocalDensity) -> bool:
        """Whether nothing else in the density depends on its block."""
        self._start_afresh()
        inner = LocalState(self._state, local)
        left_out = with_formulas([local.integrated.log_conditional] if local.integrated else [])

        def log_density(elements: np.ndarray) -> float:
            inner.term.call.routine()
            return inner.term.value[0] + sum(evaluate(left_out, arguments_of(self._state)))

        elements = np.arange(inner.update.slots.size)
        pairs = [(start, other) for start in self.points for other in [*self.points, next(self._scattered)]]
        verdicts = [
            self._agrees(inner.update, log_density, *pair, elements) for pair in pairs if pair[0] is not pair[1]
        ]
        return True in verdicts and False not in verdicts

    @np.errstate(all="ignore")
    def is_marginal(self, summed: Node, draws: Sequence[DerivedStep]) -> bool:
        """Whether the whole density is this one times the chances of the draws, which are made in this order."""
        steps, formula = [step.bind(self._state) for step in draws], with_formulas([summed])
        for point in self.points:
            self._state.move_to(point)
            expected = float(evaluate(formula, self._state.arguments)[0])
            for step in steps:
                step.routine()
                expected += step.log_density(np.arange(0))
            if not abs(self._whole() - expected) <= _TOLERANCE + _RELATIVE_TOLERANCE * abs(expected):
                return False
        return bool(self.points)

    def _settled(self, bound: BoundStep, point: np.ndarray) -> np.ndarray:
        """The point once the block has moved to where its mass is, unless that is beyond floating point."""
        self._state.move_to(point)
        for _ in range(_SETTLING_STEPS):
            bound.routine()
        return self._state.point.values.copy() if self._is_fair() and self._whole() > -np.inf else point

    def _candidates(self, bound: BoundStep, start: np.ndarray, is_integer: bool) -> Iterator[np.ndarray]:
        self._state.move_to(start)
        bound.routine()
        drawn, scattered, slots = self._state.point.values.copy(), next(self._scattered), bound.update.slots
        yield drawn
        if is_integer:
            yield scattered
            for count in (1, 2, 4):
                yield np.where(np.isin(np.arange(start.size), self._rng.choice(slots, count)), scattered, start)
        else:
            yield from (start + 3 * (drawn - start), start + 1e-3 * (scattered - start))

    def _agrees(
        self,
        update: Update,
        log_density: Callable[[np.ndarray], float],
        start: np.ndarray,
        other: np.ndarray,
        elements: np.ndarray,
    ) -> bool | None:
        """On the change as these elements of the block move from one point to the other. None if that shows nothing."""
        self._state.move_to(start)
        for routine in update.setup:
            routine()
        before, claimed_before = self._whole(), log_density(elements)
        slots = update.slots[elements]
        self._state.point.values[slots] = other[slots]
        if not self._is_fair():
            return None
        after, claimed_after = self._whole(), log_density(elements)
        change, claimed = after - before, np.fmax(claimed_after, -np.inf) - claimed_before
        scale = max(abs(value) for value in (before, after, claimed_before, claimed_after) if np.isfinite(value))
        if abs(change - claimed) <= _TOLERANCE + _RELATIVE_TOLERANCE * scale:
            return True
        return None if change < _UNDERFLOW and claimed < _UNDERFLOW else False
