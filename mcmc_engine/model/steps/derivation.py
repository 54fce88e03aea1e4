"""Finds the derived step for each parameter of a model, if it has one that passes its check."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np

from mcmc_engine import blas
from mcmc_engine.compiler.graph.delegated import Delegated
from mcmc_engine.compiler.graph.leaves import inputs_of
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.passes.factors import Factor
from mcmc_engine.model.parts import ModelParts
from mcmc_engine.model.state import State
from mcmc_engine.model.steps.base import DerivedStep, Names
from mcmc_engine.model.steps.checks import Checker
from mcmc_engine.model.steps.colours import ColouredStep
from mcmc_engine.model.steps.labels import LabelStep
from mcmc_engine.model.steps.latents import Latent
from mcmc_engine.model.steps.local import LocalDensity
from mcmc_engine.model.steps.normal import NormalStep
from mcmc_engine.model.steps.positive import PositiveStep
from mcmc_engine.model.steps.predictors import PredictorStep
from mcmc_engine.model.steps.program import Underivable
from mcmc_engine.model.steps.subject import Heat, Subject
from mcmc_engine.model.steps.wishart import WishartStep
from mcmc_engine.threads import cached_property
from mcmc_kernels import transforms

T = TypeVar("T")

MOST_PARAMETERS = 100  # Each takes a pass over the graph, and code of its own.
_ELEMENT, _FREE_WORK = 5.0, 300.0  # In the units of `work`.


class Summation(NamedTuple):
    total: Node  # The log-density with every integer summed out.
    draws: tuple[LabelStep, ...]  # In this order they draw the integers exactly, given the continuous parameters.


def _first(builders: Iterable[Callable[[], T]]) -> T | None:
    for build in builders:
        with suppress(Underivable):
            return build()
    return None


def _or_none(build: Callable[[], T]) -> T | None:
    return _first([build])


def _work(size: int, is_linear: bool) -> float:
    return _ELEMENT * size if is_linear else _ELEMENT * size + size**2 + size**3 / 20


def _choose_relaxed(steps: Sequence[DerivedStep]) -> None:
    """No two neighbours of one kind, which would swing together. A mean and a precision hardly affect each other."""
    for step in steps:
        rivals = (other for other in steps if other.relaxes and type(other) is type(step))
        step.relaxes = step.can_relax and not any(other.names[0] in step.neighbours for other in rivals)


class Derivation:
    def __init__(self, model: ModelParts, heat: Heat) -> None:
        self._model, self._subject = model, Subject(model, heat)
        self._state = State(model, np.random.SeedSequence(0))
        self._latent: dict[str, DerivedStep | None] = {}  # Before their checks.
        self._steps: dict[Names, list[DerivedStep]] = {}
        self._local: dict[tuple[Names, PositiveStep | None], LocalDensity | None] = {}
        self._first_point, self._lacks_points = next(model.points()).tobytes(), False
        self.refuted: set[str] = set()  # The parameters whose steps failed their checks.

    @classmethod
    def of(cls, model: ModelParts, heat: Heat = Heat.NONE) -> "Derivation":
        """One that found no point at which to check gives way to another, once a run's `init` may give one."""
        kept = model.structure.kept_for_steps
        if heat not in kept or (kept[heat]._lacks_points and kept[heat]._first_point != next(model.points()).tobytes()):
            kept[heat] = cls(model, heat)
        return kept[heat]

    def steps(self, names: Names) -> list[DerivedStep]:
        """For those of these parameters that have one. The integers' come last."""
        if names not in self._steps:
            with self._working():
                is_few = len(names) <= MOST_PARAMETERS
                continuous = [name for name in names if name in self._model.space.continuous and is_few]
                latent = [self._latent_step(name) for name in names if name in self._model.space.integers and is_few]
                self._steps[names] = list(filter(self._passes, [*self._conjugate(continuous), *filter(None, latent)]))
        return self._steps[names]

    def local_density(self, names: Names, integrated: PositiveStep | None = None) -> LocalDensity | None:
        if (key := (names, integrated)) not in self._local:
            with self._working():
                self._local[key] = _or_none(partial(self._checked_local_density, names, integrated))
        return self._local[key]

    def collapsed(self, names: Names, steps: Iterable[DerivedStep]) -> LocalDensity | None:
        """That of a block with a gamma rate or precision integrated out, if the block sets its shape."""
        gammas = (step for step in steps if isinstance(step, PositiveStep) and step.can_relax)
        step = next((step for step in gammas if not inputs_of([step.shape]).keys().isdisjoint(names)), None)
        return self.local_density(names, step) if step else None

    @cached_property
    def summation(self) -> Summation | None:
        with self._working():
            return _or_none(self._checked_summation)

    @contextmanager
    def _working(self) -> Iterator[None]:
        began = time.perf_counter()
        with blas.one_thread(), np.errstate(all="ignore"):
            yield
        self._model.structure.seconds += time.perf_counter() - began

    def _new_checker(self, latent_steps: Iterable[DerivedStep]) -> Checker:
        checker = Checker(self._subject, latent_steps)
        self._lacks_points |= not checker.points
        return checker

    @cached_property
    def _checker(self) -> Checker:
        return self._new_checker(filter(None, map(self._latent_step, self._model.space.integers[:MOST_PARAMETERS])))

    def _passes(self, step: DerivedStep) -> bool:
        with suppress(Underivable):
            if self._checker.passes(step):
                return True
            self.refuted.update(step.names)
        return False

    def _checked_local_density(self, names: Names, integrated: PositiveStep | None) -> LocalDensity | None:
        local = LocalDensity(self._subject, names, integrated)
        return local if self._checker.is_whole(local) else None

    def _checked_summation(self) -> Summation | None:
        found = self._sum_out()
        return found if self._new_checker(found.draws).is_marginal(*found) else None

    def _latent_step(self, name: str) -> DerivedStep | None:
        def compiled(kind: Callable[[Latent], DerivedStep], latent: Latent) -> DerivedStep:
            step = kind(latent)
            step.bind(self._state)
            return step

        if name not in self._latent:
            whole, kinds = self._subject.total([name]), (LabelStep, PredictorStep, ColouredStep)
            latent = Latent(self._subject, name, whole) if whole else None
            self._latent[name] = _first(partial(compiled, kind, latent) for kind in kinds) if latent else None
        return self._latent[name]

    def _conjugate(self, names: Sequence[str]) -> list[DerivedStep]:
        subject, steps = self._subject, list[DerivedStep]()
        for name in names:
            builders: list[Callable[[], DerivedStep]] = [partial(NormalStep, subject, (name,))]
            builders += [partial(kind, subject, name) for kind in (PositiveStep, WishartStep)]
            steps += filter(None, [_first(builders)])
        tried: set[Names] = set()
        while joint := self._joined([step for step in steps if isinstance(step, NormalStep)], tried):
            steps = [joint, *(step for step in steps if step.names[0] not in joint.names)]
        _choose_relaxed(steps)
        return sorted(steps, key=lambda step: min(map(names.index, step.names)))

    def _joined(self, steps: Sequence[NormalStep], tried: set[Names]) -> NormalStep | None:
        """Two that share a term as one, if that costs little more. Correlated parameters then move together."""
        params, most = self._model.params, _FREE_WORK + self._model.structure.value_work
        loose = [step for step in steps if params[step.names[0]].kind != transforms.ORDERED]
        for first, second in combinations(sorted(loose, key=lambda step: step.size), 2):
            names = tuple(name for name in params if name in first.names + second.names)
            apart = _work(first.size, first.is_linear_in_size) + _work(second.size, second.is_linear_in_size)
            is_cheap = _work(first.size + second.size, False) <= 2 * apart + most
            if is_cheap and names not in tried and any(name in first.neighbours for name in second.names):
                tried.add(names)
                with suppress(Underivable):
                    return NormalStep(self._subject, names)
        return None

    def _sum_out(self) -> Summation:
        """One parameter at a time. Each sum leaves a graph like any other, in which to look for the next."""
        space, draws = self._model.space, list[LabelStep]()
        whole = self._subject.total(space.params)
        left = sorted(space.integers, key=lambda name: -space.params[name].size)
        if whole is None or len(left) > MOST_PARAMETERS:
            raise Underivable
        has_solver = any(isinstance(node.primitive, Delegated) for node in ordered([whole]))
        if has_solver or any(map(self._is_mixed_prior, self._model.structure.factors)):
            raise Underivable
        while left:
            step = _first(partial(self._label_step, name, whole) for name in left)
            if step is None:
                raise Underivable
            whole, draws = step.summed, [step, *draws]
            left.remove(*step.names)
        return Summation(whole, tuple(draws))

    def _label_step(self, name: str, whole: Node) -> LabelStep:
        return LabelStep(Latent(self._subject, name, whole))

    def _is_mixed_prior(self, factor: Factor) -> bool:
        """Whether labels choose the prior of an array of parameters. Summed out, they could leave a mode for each."""
        space, parents = self._model.space, inputs_of(list(factor.parameters.values()))
        return (
            factor.variable in space.continuous
            and len(factor.rows) > 1
            and any(name in parents for name in space.integers)
        )
