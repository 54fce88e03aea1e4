"""Compares a run's compiled code with the user's Python functions, where its chains went and where they could not.

It works on a state of its own, so it changes no draw.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.sightings import Kind, Sighting, relabelled
from mcmc_engine.chains.view import View, telling_draws
from mcmc_engine.compiler.audit import Allowance, Comparison, Mismatch
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.judge import Judge, Outcome
from mcmc_engine.compiler.functions.request import Arguments, first_line
from mcmc_engine.compiler.solvers.inspection import PULLBACK_TOLERANCE
from mcmc_engine.compiler.solvers.problem import tightened
from mcmc_engine.errors import show
from mcmc_engine.model.gradient_check import GradientCheck, random_signs
from mcmc_engine.model.state import State
from mcmc_engine.model.targets import rescaled_target
from mcmc_engine.threads import cached_property
from mcmc_kernels.point import STEEP_FALL, Term
from mcmc_kernels.target import Target
from mcmc_kernels.transforms import Transform, set_values

# The points that are compared however slow Python is. Code that has passed a run needs fewer, and no gradient but at
# an `init`: a wrong one slows a chain, and does not bias it.
_FIRST_RUN = {Kind.INIT: 8, Kind.START: 4, Kind.END_OF_WARMUP: 4, Kind.DRAW: 3, Kind.ZERO_DENSITY: 2, Kind.PLUNGE: 2}
_LATER_RUN = {Kind.INIT: 8, Kind.DRAW: 1, Kind.ZERO_DENSITY: 1}
_MOST_WAITING, _MOST_WAITING_VALUES = 96, 1_000_000  # Of each kind.
_RECORDED_DRAWS = 24
_MOST_RELABELLED, _FEW_RELABELLED, _RELABELLING_WORK = 256, 8, 1e6
_REFUSED = (Kind.ZERO_DENSITY, Kind.PLUNGE)
_STARTS = (Kind.INIT, Kind.START)
_IN_POSTERIOR = (Kind.END_OF_WARMUP, Kind.DRAW)
_ABSURD = 1e100
_GRADIENT_TOLERANCE = 1e-3
_NEGLIGIBLE_TERM, _NEGLIGIBLE_DENSITY = 700.0, 25.0  # Below the lowest that the posterior has shown.


def _run(term: Term) -> Outcome:
    try:
        term.call.routine()
    except Exception as error:
        return error
    return [term.value.reshape(()).copy()]


def _in_turn(sources: Iterable[Iterable[Sighting]]) -> Iterator[Sighting]:
    return (item for turn in zip_longest(*sources) for item in turn if item is not None)


def _telling_draws(view: View) -> Iterator[tuple[int, int]]:
    model = view.job.model
    readers = [(support.size, partial(view.read, name, slice(None))) for name, support in model.params.items()]
    log_densities = [(1, lambda _: view.statistic("lp"))] if model.terms else []
    return telling_draws([*log_densities, *readers], len(view.chains), len(view.draws))


class Auditor:
    """Each method may raise `Mismatch`, `ModelError` for the user's own gradient, or what Python raises at a point."""

    def __init__(self, chain: Chain) -> None:
        self._model = model = chain.job.model
        self._functions = chain.state.functions
        self._new = new = not all(function.audited for function in self._functions)
        self._allowance, self._required = Allowance(newly_compiled=new), dict(_FIRST_RUN if new else _LATER_RUN)
        with self._allowance.spending():
            self._state = State(model, np.random.SeedSequence(0))
            self._forms = self._state.terms_like(chain.state)
        self._blocks = list(chain.state.gradient_blocks)
        self._latents = list(chain.step.menders)
        self._marginal = chain.job.plan.marginal[0] if chain.job.plan.marginal else None
        self._terms = [Comparison(term, model.data, log_density=True) for term in model.terms]
        others = [item for item in self._functions if item.compiled and item not in model.terms]
        self._steps = [Comparison(item, model.data) for item in others if item is not model.derived]
        self._derived = [Comparison(item, model.data) for item in others if item is model.derived]
        longest = max(min(_MOST_WAITING, _MOST_WAITING_VALUES // model.space.size), 8)
        self._waiting = {kind: deque[Sighting](maxlen=longest) for kind in Kind}
        self._started = False  # Whether any chain has found a start.
        self._inits: set[bytes] = set()
        self._typical: deque[np.ndarray] = deque(maxlen=8)  # Points of the posterior,
        self._lowest = [np.inf] * len(model.terms)  # and each term's least value at any.
        self._rng = np.random.default_rng(0)

    def note(self, sightings: Iterable[Sighting]) -> None:
        """From any thread."""
        for sighting in sightings:
            self._started |= sighting.kind in (*_STARTS, Kind.IN_WARMUP)
            if sighting.kind is Kind.INIT:
                content = sighting.values.tobytes()
                if content in self._inits:
                    continue
                self._inits.add(content)
            self._waiting[sighting.kind].append(sighting)

    def review(self) -> None:
        """While the chains run, so that a long run does not learn only at its end that it must start again."""
        kinds: list[Kind] = [
            *_STARTS,
            *_IN_POSTERIOR,
            Kind.IN_WARMUP,
            *(_REFUSED if self._typical else ()),
        ]
        self._compare({kind: self._taken(kind) for kind in kinds}, at_least=False)
        if self._typical:
            self._require_gradients()

    def conclude(self, view: View) -> None:
        """Once the chains have stopped."""
        self._note_refused_labels()
        sources = {kind: self._taken(kind) for kind in Kind}
        del sources[Kind.FAILURE], sources[Kind.NO_GRADIENT]
        if not view.draws:  # Then nothing shows which of the refused points matter.
            del sources[Kind.ZERO_DENSITY], sources[Kind.PLUNGE]
        elif view.has_points:
            sources[Kind.DRAW] = _in_turn([self._draws(view), sources[Kind.DRAW]])
        self._compare(sources, at_least=True)
        self._require_gradients()
        for function in self._functions:
            function.audited = True

    def inquire(self) -> None:
        """After an exception, which wrong code may have caused."""
        self._required = _FIRST_RUN | {Kind.FAILURE: 4, Kind.IN_WARMUP: 2}
        self._compare({kind: self._taken(kind) for kind in self._required}, at_least=True)
        self._require_gradients()

    def foreign_draw(self, view: View) -> str | None:
        """A draw whose recorded log-density is not this model's. A worker or an earlier release may have made it."""
        if not (self._model.terms and view.has_points):
            return None
        recorded = view.statistic("lp")
        # Draws that were made in Python have SciPy's own solvers in their log-density.
        judge, as_written = (
            Judge(partial(self._total_by, run), self._model.params, log_density=True)
            for run in (Compiled.in_python, Compiled.as_written)
        )
        for count, (chain, row) in enumerate(islice(_telling_draws(view), _RECORDED_DRAWS)):
            if count >= _FIRST_RUN[Kind.DRAW] and not self._allowance.remains:
                break
            with self._allowance.spending():
                self._state.move_to(view.point(chain, row))
                log_density = np.array(recorded[chain, row, 0])
                wrong = self._total() != log_density and judge.difference(self._state.values, [log_density])
                if wrong and as_written.difference(self._state.values, [log_density]):
                    return f"its log-density {wrong}, at {show(self._state.values)}"
        return None

    def _note_refused_labels(self) -> None:
        """A derived step passes over an unlikely value without calling the density, so no chain has reported one."""
        draws = [*(sighting.values for sighting in self._waiting[Kind.DRAW]), *self._typical]
        if not (self._latents and draws):
            return
        with self._allowance.spending():
            self._state.move_to(draws[0])
            floor, space = self._total() - STEEP_FALL, self._model.space
            affordable = max(int(_RELABELLING_WORK / self._model.structure.value_work), 2)
            count = min(_MOST_RELABELLED if self._new else _FEW_RELABELLED, affordable)
            for values in relabelled(space, self._latents, draws[0], count, self._rng):
                self._state.move_to(values)
                if not (total := self._total()) > floor:
                    self.note([Sighting(Kind.PLUNGE if total > -np.inf else Kind.ZERO_DENSITY, values)])

    def _total(self) -> float:
        outcomes = [_run(forms[-1]) for forms in self._forms]
        return sum(np.nan if isinstance(found, Exception) else float(found[0]) for found in outcomes)

    def _total_by(self, run: Callable[[Compiled, Arguments], list[np.ndarray]], values: Arguments) -> list[np.ndarray]:
        return [np.array(sum(run(term, {**values, **self._model.data})[0] for term in self._model.terms))]

    def _taken(self, kind: Kind) -> Iterator[Sighting]:
        while self._waiting[kind]:
            yield self._waiting[kind].pop()

    def _draws(self, view: View) -> Iterator[Sighting]:
        return (Sighting(Kind.DRAW, view.point(*place)) for place in _telling_draws(view))

    @np.errstate(all="ignore")
    def _compare(self, sources: dict[Kind, Iterator[Sighting]], at_least: bool) -> None:
        """The points that are required, if `at_least`, and then one of each kind in turn while the allowance lasts."""
        if at_least:
            for kind, source in sources.items():
                for sighting in islice(source, max(self._required.get(kind, 0), 0)):
                    with self._allowance.spending():
                        self._check(sighting, gradients=self._new or kind is Kind.INIT)
        sources = dict(sorted(sources.items(), key=lambda item: item[0] is not Kind.DRAW))
        while sources:
            for kind, source in list(sources.items()):
                if not self._allowance.remains:
                    return
                with self._allowance.spending():
                    found = next(source, None)
                    if found is None:
                        del sources[kind]
                    else:
                        self._check(found)

    def _check(self, sighting: Sighting, gradients: bool = True) -> None:
        kind, state = sighting.kind, self._state
        state.move_to(sighting.values)
        if kind in _REFUSED and self._is_absurd():
            return
        if kind is not Kind.DRAW:  # The extremes are required too, and they are known only at the end.
            self._required[kind] = self._required.get(kind, 0) - 1
        incidental = kind not in (Kind.INIT, *_IN_POSTERIOR)
        if not self._check_terms(kind, incidental) or kind in _REFUSED:
            return
        for comparison in self._steps:
            comparison.check(state.values, incidental=incidental)
        if kind in (Kind.DRAW, Kind.FAILURE):
            for comparison in self._derived:
                comparison.check(state.values, incidental=incidental)
        if kind in _IN_POSTERIOR:
            self._typical.append(sighting.values)
        if gradients and kind in (*_STARTS, *_IN_POSTERIOR):
            for names, check in self._gradient_checks.items():
                self._check_gradient(names, check, sighting.values)

    def _is_absurd(self) -> bool:
        continuous = (self._state.values[name] for name in self._model.space.continuous)
        return not all((np.abs(value) < _ABSURD).all() for value in continuous)

    def _check_terms(self, kind: Kind, incidental: bool) -> bool:
        """Whether the density is above zero. As in a chain, the terms after one that is not are never called."""
        for k, (term, forms, comparison) in enumerate(zip(self._model.terms, self._forms, self._terms, strict=True)):
            if not term.compiled and not any(later.compiled for later in self._model.terms[k:]):
                break
            negligible = self._lowest[k] - _NEGLIGIBLE_TERM if kind in _REFUSED and self._typical else -np.inf
            compared: list[Outcome] = []
            for found in map(_run, forms):
                if term.compiled and found not in compared:
                    comparison.check(self._state.values, found, incidental=incidental, negligible=negligible)
                compared.append(found)
            found = compared[0]
            if isinstance(found, Exception) or not found[0] > -np.inf:
                return False
            if kind in _IN_POSTERIOR:
                self._lowest[k] = min(self._lowest[k], float(found[0]))
        return True

    @cached_property
    def _explored(self) -> State:
        """The one whose gradient the chains follow."""
        return State(self._marginal, self._state, is_nested=True) if self._marginal else self._state

    @cached_property
    def _gradient_checks(self) -> dict[tuple[str, ...], GradientCheck]:
        return {names: GradientCheck(self._explored, names) for names in self._blocks}

    def _check_gradient(self, names: tuple[str, ...], check: GradientCheck, values: np.ndarray) -> None:
        if not check.move_to(values):
            return
        if not np.isfinite(check.gradient).all():
            self.note([Sighting(Kind.NO_GRADIENT, values)])
        elif self._model.given_gradient:
            check.refuse_if_wrong(check.each_parameter(self._rng), tolerance=0.01)
        elif wrong := self._error_in_gradient(names, check, values):
            place = show(self._model.space.views(values))
            raise self._withdrawal(f"The compiled gradient in {', '.join(names)} is wrong at {place}: {wrong}.")

    def _error_in_gradient(self, names: tuple[str, ...], check: GradientCheck, values: np.ndarray) -> str | None:
        """How a traced gradient is wrong. If the user's pullback is at fault, it raises."""
        terms, signs = self._model.terms, random_signs(self._rng, check.gradient.size)
        tolerance = PULLBACK_TOLERANCE if any(term.black_boxes for term in terms) else _GRADIENT_TOLERANCE
        wrong = check.error(signs, tolerance)
        if wrong and any(term.calls_solvers for term in terms):  # It may be as wrong as their tolerances allow.
            tight = self._tight_gradient_checks[names]
            wrong = tight.error(signs, tolerance) if tight.move_to(values) else None
        if wrong:
            for term in terms:
                term.check_pullbacks({**self._model.space.views(values), **self._model.data})
        return wrong

    @cached_property
    def _tight_gradient_checks(self) -> dict[tuple[str, ...], GradientCheck]:
        with tightened():
            state = State(self._model, np.random.SeedSequence(0))
            return {names: GradientCheck(state, names) for names in self._blocks}

    def _withdrawal(self, reason: str) -> Mismatch:
        def step_down() -> str:
            self._model.withdrawn_gradient = reason
            return "Starting again without it."

        return Mismatch(reason, step_down)

    @np.errstate(all="ignore")
    def _require_gradients(self) -> None:
        """Where the density is finite and its gradient is not, NUTS cannot go. That must not cut off any mass."""
        if not self._waiting[Kind.NO_GRADIENT] or (self._started and not self._typical):
            return  # Warm-up tries absurd points, and until it has ended nothing shows which they are.
        floor = min(map(self._log_density, self._typical), default=-np.inf) - _NEGLIGIBLE_DENSITY
        for _, values in self._taken(Kind.NO_GRADIENT):
            if not self._log_density(values) > floor:
                continue
            for names, check in self._gradient_checks.items():
                # A single point, such as a cusp that `init` lies on, has no mass.
                if all(_lacks_gradient(check, point) for point in (values, self._nudged(values))):
                    self._state.move_to(values)
                    where = f"{show(self._state.values)}, where the density is finite"
                    raise self._withdrawal(f"The gradient is not finite at {where}, from {self._blame(names)}.")

    def _transform(self, values: np.ndarray) -> Transform:
        space = self._model.space
        block = space.block(space.continuous)
        return Transform(domain=space.domain(block), values=values.copy(), position=np.zeros(block.size))()

    def _log_density(self, values: np.ndarray) -> float:
        """On the unconstrained scale, with hierarchies non-centred: the neck of a funnel is high, but holds no mass."""
        self._state.move_to(values)
        total = self._explored.evaluate(gradient=True)[0] if self._marginal else self._total()
        for target in self._targets:
            target.trial[:], target.with_density = target.transform().position, False
            total += target().trial_log_jacobian
        return total

    @cached_property
    def _targets(self) -> list[Target]:
        return [rescaled_target(self._explored, names) for names in self._blocks]

    def _nudged(self, values: np.ndarray) -> np.ndarray:
        transform = self._transform(values)
        sizes = np.where(transform.position == 0, 1.0, np.abs(transform.position))
        transform.position += 1e-9 * sizes * random_signs(self._rng, sizes.size)
        set_values(transform)
        return transform.values

    def _blame(self, names: Sequence[str]) -> str:
        if self._marginal:
            return f"the sum over {', '.join(self._model.space.integers)}"
        if given := self._model.given_gradient:
            return f"the function `gradient`, in {first_line(given.function)}"
        for term, forms in zip(self._model.terms, self._forms, strict=True):
            if any(not isinstance(_run(form), Exception) and not np.isfinite(form.gradient).all() for form in forms):
                taken = [name for name in names if name in term.names]
                return f"{term.label}, in {term.line_of_bad_slope(taken, self._state.arguments)}"
        return f"the transform of {', '.join(names)}, beyond the range of floating point"


def _lacks_gradient(check: GradientCheck, values: np.ndarray) -> bool:
    try:
        return check.move_to(values) and not np.isfinite(check.gradient).all()
    except Exception:  # Only a point that no chain tried can raise.
        return False
