"""The Python side of a point: binds a model's functions to it, and explains their failures."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.request import Arguments
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError, show
from mcmc_engine.model.modes import Survey
from mcmc_engine.model.parts import ModelParts
from mcmc_kernels.faults import Fault, InfiniteDensity, WrongShape
from mcmc_kernels.obstructions import KINDS, Obstructions
from mcmc_kernels.point import Clock, Density, LabelledCall, Point, Term
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.samplers.ladder import Reference
from mcmc_kernels.struct import Routine, fixed, own, zeros
from mcmc_kernels.target import PlainTarget, Target
from mcmc_kernels.transforms import REAL, Transform

_NO_GRADIENT = fixed([])
_NO_SURVEY = Survey()
_RESERVOIR_ROWS, _RESERVOIR_VALUES = 24, 100_000


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that snapshots leave out. Kernels can still write through it."""
    view = array.view()
    view.flags.writeable = False
    return view


def scratch(shape: int | tuple[int, ...]) -> np.ndarray:
    """An array for a kernel to work in, which carries nothing from one step to the next."""
    return read_only(zeros(shape))


def _new_obstructions(size: int) -> Obstructions:
    rows = KINDS * max(min(_RESERVOIR_ROWS, _RESERVOIR_VALUES // size), 2)
    return Obstructions(rows=read_only(np.empty((rows, size))), offered=read_only(zeros(KINDS, np.int64)))


class State:
    """The point's terms are the model's, then one for a given gradient and one for a reference."""

    def __init__(
        self,
        model: ModelParts,
        seed: "np.random.SeedSequence | State",
        warmup: int = 0,
        survey: Survey = _NO_SURVEY,
        *,
        is_nested: bool = False,
    ) -> None:
        """A seed starts a chain of its own. Another state shares its stream, clock and survey with this one.

        If this one `is_nested` they share their values too, which it sees through a density of its own.
        """
        self.survey: Survey = seed.survey if isinstance(seed, State) else survey
        self.model, space, count = model, model.space, len(model.terms)
        self.gradient_index, self.reference_index = count, count + 1
        outer = seed if isinstance(seed, State) and is_nested else None
        values = outer.point.values if outer else zeros(space.size)
        self.relatives: list[State] = []  # Those that share one stream, this one included.
        if isinstance(seed, State):
            stream, clock, obstructions = seed.point.stream, seed.point.clock, seed.point.obstructions
            self.relatives = seed.relatives
        else:
            stream, clock, obstructions = Stream.seeded(seed), Clock(warmup=warmup), _new_obstructions(space.size)
        self.relatives.append(self)
        self.point: Point = Point(
            values=values,
            integers=read_only(values.view(np.int64)),
            log_densities=own([*[np.nan] * count, 0.0, 0.0]),
            trial_log_densities=scratch(count + 2),
            weights=own([1.0] * (count + 1) + [0.0]),
            stream=stream,
            clock=clock,
            nan_example=outer.point.nan_example if outer else zeros(space.size),
            obstructions=obstructions,
        )
        self.values = space.views(values)
        self._own_data = {name: own(model.data[name], model.data[name].dtype) for name in model.settled}
        self.arguments: Arguments = {
            **self.values,
            **model.data,
            **self._own_data,
            "rng": Rng(stream=self.point.stream),
        }
        self.reference: Term | None = None
        # Those that steps move along a gradient, in order.
        self.gradient_blocks: dict[tuple[str, ...], None] = outer.gradient_blocks if outer else {}
        self._calls: list[tuple[Compiled, Mapping[str, np.ndarray]]] = []
        if outer and outer.model is model:
            self._calls = outer._calls
        self._terms: dict[tuple[int, tuple[str, ...]], Term] = {}

    @property
    def functions(self) -> list[Compiled]:
        """Those of the user's functions that are bound to the point."""
        return list(dict.fromkeys(function for function, _ in self._calls))

    def take_over(self, model: ModelParts, seed: np.random.SeedSequence, survey: Survey) -> None:
        """For another run, of a model with the same code."""
        self.model, self.survey = model, survey
        self.reseed(seed)
        for name, array in self._own_data.items():
            array[...] = model.data[name]

    def reseed(self, seed: np.random.SeedSequence) -> None:
        fresh, stream = Stream.seeded(seed), self.point.stream
        for name in Stream.layout:
            setattr(stream, name, getattr(fresh, name))

    def terms_like(self, other: "State") -> list[list[Term]]:
        """For each of the model's terms, the forms in which another state evaluates it: alone, or with a gradient."""
        return [[self._term(*key) for key in other._terms if key[0] == k] for k in range(len(self.model.terms))]

    def attach_reference(self, centre: np.ndarray, precision: np.ndarray) -> None:
        """Add a term for a normal on the natural scale. Its weight is 0 until it is set."""
        space, value, gradient = self.model.space, scratch(1), scratch(self.model.space.size)
        whole = fixed(np.isin(np.arange(space.size), space.block(space.integers).slots), np.int64)
        routine = Reference(
            point=self.point, whole=whole, centre=centre, precision=precision, value=value, gradient=gradient
        )
        self.reference = Term(
            call=LabelledCall(routine=routine, label=-1), index=self.reference_index, value=value, gradient=gradient
        )

    def move_to(self, values: np.ndarray) -> None:
        """Put the point at these values, where none of the model's terms has been evaluated."""
        self.point.values[:], self.point.log_densities[: len(self.model.terms)] = values, np.nan

    def call(
        self, function: Compiled, outputs: Sequence[np.ndarray], shown: Mapping[str, np.ndarray] | None = None
    ) -> LabelledCall:
        """Bind a function. `shown` holds those of its outputs that a message about it should quote."""
        return self.labelled(function, function.bind(self.arguments, outputs), shown)

    def density(self, names: Sequence[str] | None = None, *, gradient: bool = False) -> Density:
        """The terms that depend on these parameters, or all the terms."""
        block = self.model.space.continuous if names is None else tuple(names)
        traced = block if gradient and not self.model.given_gradient else ()
        terms = [self._term(index, traced) for index in self.affected(names)]
        if gradient and self.model.given_gradient:
            terms.append(self._given_gradient(self.model.given_gradient))
        return Density(point=self.point, terms=[*terms, self.reference] if self.reference else terms)

    def affected(self, names: Sequence[str] | None) -> list[int]:
        return [k for k, term in enumerate(self.model.terms) if names is None or not set(names).isdisjoint(term.names)]

    def outdated_by(self, names: Sequence[str]) -> np.ndarray:
        """The point's log-densities that a move of these parameters changes."""
        return fixed([*self.affected(names), *([self.reference_index] if self.reference else [])], np.int64)

    def target(self, names: Sequence[str], *, gradient: bool = False, density: Density | None = None) -> Target:
        block = self.model.space.block(names)
        if gradient:
            self.gradient_blocks[block.names] = None
        position, domain = zeros(block.size), self.model.space.domain(block)
        segment = domain.segments[0]
        plain = len(domain.segments) == 1 and segment.kind == REAL
        target_class = PlainTarget if plain else Target
        return target_class(
            plain=plain,
            point=self.point,
            density=density or self.density(names, gradient=gradient),
            transform=Transform(domain=domain, values=self.point.values, position=position),
            slots=block.slots,
            accepted_values=position if plain else zeros(block.slots.size),
            periods=block.periods,
            position=position,
            trial=self.point.values[segment.value_start : segment.value_stop] if plain else zeros(block.size),
            trial_gradient=scratch(block.size if gradient else 0),
            value_gradient=scratch(self.model.space.size if gradient else 0),
        )

    def first_scales(self, names: Sequence[str]) -> np.ndarray:
        """What tuning begins from: the sd of each coordinate of a block given the others, as the survey shows it."""
        space, scales = self.model.space, self.survey.scales
        if not (scales.size and self.point.clock.warmup):
            return np.ones(space.block(names).size)
        return np.concatenate([scales[space.block(space.continuous).coordinates[name]] for name in names])

    def evaluate(self, gradient: bool) -> tuple[float, np.ndarray]:
        """The density at the values as its functions give it, NaN and all, and its gradient if that is asked for."""
        total, total_gradient = 0.0, np.zeros(self.model.space.size)
        if self.model.space.named_bounds.without_room(self.point.values, self.values):
            return -np.inf, np.full_like(total_gradient, np.nan)
        for term in self.density(gradient=gradient).terms:
            term.call.routine()
            total += term.value[0]
            if total == -np.inf:
                return total, np.full_like(total_gradient, np.nan)
            if term.gradient.size:
                total_gradient += term.gradient
        return float(total), total_gradient

    def terms_at(self, density: Density, values: np.ndarray) -> np.ndarray:
        """Each of the model's terms at these values, or -inf where it is NaN, raises or is not reached."""
        self.move_to(values)
        with suppress(Exception):
            density()
        return np.fmax(self.point.log_densities[: len(self.model.terms)], -np.inf)

    def interrupted(self) -> "State":
        """The relative on which a function has raised, or else this state."""
        return next((state for state in self.relatives if state.point.running >= 0), self)

    def explain_error(self, error: Exception, chain: int | None) -> Exception:
        """The exception to give the user for one that a kernel raised: it says which function, chain and point."""
        state = self.interrupted()
        if state.point.running < 0:
            return error
        function, shown = state._calls[state.point.running]
        given = {name: value for name, value in state.values.items() if name in function.names}
        place = "at a proposed point" if chain is None else f"in chain {chain}"
        if given:
            place += f", given {show(given)}"
        if isinstance(error, Fault):
            message = f"{function.label} {error} {place}."
            if shown and not isinstance(error, WrongShape):
                message += f" It returned {show(shown)}."
            if isinstance(error, InfiniteDensity):
                message += " A density must be finite: leave that point out of the support."
            return ModelError(message)
        error.add_note(f"Raised by {function.label} {place}.")
        return error

    def labelled(
        self, function: Compiled, routine: Routine, shown: Mapping[str, np.ndarray] | None = None
    ) -> LabelledCall:
        self._calls.append((function, shown or {}))
        return LabelledCall(routine=routine, label=len(self._calls) - 1)

    def _term(self, index: int, block: tuple[str, ...]) -> Term:
        function = self.model.terms[index]
        names = tuple(name for name in block if name in function.names)
        if (index, names) not in self._terms:
            value = zeros(1)
            gradient = zeros(self.model.space.size) if names else _NO_GRADIENT
            if names:
                gradients = self.model.space.views(gradient)
                outputs = [value.reshape(()), *(gradients[name] for name in names)]
                call = self.labelled(function, function.bind_gradient(names, self.arguments, outputs))
            else:
                call = self.call(function, [value.reshape(())])
            self._terms[index, names] = Term(
                call=call, index=index, value=read_only(value), gradient=read_only(gradient)
            )
        return self._terms[index, names]

    def _given_gradient(self, function: Compiled) -> Term:
        """A term that is zero, but writes the gradient of all the others."""
        key = (self.gradient_index, ())
        if key not in self._terms:
            gradient = zeros(self.model.space.size)
            call = self.call(function, [self.model.space.views(gradient)[name] for name in self.model.space.continuous])
            self._terms[key] = Term(
                call=call, index=self.gradient_index, value=fixed([0.0]), gradient=read_only(gradient)
            )
        return self._terms[key]
