"""A model: functions, the parameters that they take, and data."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self, TypedDict

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine import blas
from mcmc_engine.compiler import cache, policy
from mcmc_engine.compiler.backend.lookout import cycles_go_on
from mcmc_engine.compiler.compiled import Compiled, warn_if_slow
from mcmc_engine.compiler.functions.bound import Bound, unbound
from mcmc_engine.compiler.functions.probing import Select
from mcmc_engine.compiler.graph_function import as_function
from mcmc_engine.compiler.policy import ROUTES
from mcmc_engine.errors import ModelError, warn
from mcmc_engine.model.binding import Function
from mcmc_engine.model.code_checks import indicator_notices
from mcmc_engine.model.compilation import CompiledParts
from mcmc_engine.model.data import Data
from mcmc_engine.model.default import DefaultChoice, choose_default
from mcmc_engine.model.explanation import explain
from mcmc_engine.model.jumps import staircases
from mcmc_engine.model.slips import repeated_prior_notices
from mcmc_engine.model.space import Space
from mcmc_engine.model.state import State
from mcmc_engine.model.steps.base import DerivedStep
from mcmc_engine.model.steps.derivation import Derivation, Summation
from mcmc_engine.model.supports import Support
from mcmc_engine.model.variables import STARTS_AS_EXAMPLES


class Verdicts(TypedDict):
    """What runs have found wrong with a model's code, in plain values."""

    routes: dict[str, list[str]]  # For each function that was moved, its route and the reason.
    gradient: str | None  # Why it was withdrawn.


class Model(CompiledParts):
    """A log-density written in NumPy, compiled for sampling.

    Each function takes any of the parameters and data as arguments, by name.

    Parameters
    ----------
    log_density
        Returns one number. Give this, or `log_prior` with `log_likelihood`.
    params
        The support of each parameter, such as `{"mu": Real(), "sigma": Positive()}`.
    data
        A pandas or polars frame, or a dict of numbers, arrays and other objects, which are copied. Or a tuple of them,
        like emcee's `args`, for the arguments that follow the parameters. A column of labels reaches functions as codes
        from 0. NaN marks a missing value of anything that has a density.
    log_prior
        Returns one number.
    log_likelihood
        Returns a term for each observation. A dict of such functions is keyed by the names of the observed data.
    derived
        Returns a dict of further quantities to record with each draw. The density's functions may take them by name.
    gradient
        Returns a dict with the whole log-density's gradient in each continuous parameter. Only a function that cannot
        be traced needs one. It is checked against finite differences.
    dims, coords
        ArviZ's names for the axes of variables, and labels along those axes.
    jit
        True refuses a function that would have to run in Python, and False runs them all there.
    """

    _staircases: tuple[str, ...] | None
    _has_hierarchy: bool | None

    def __init__(
        self,
        log_density: Function | None = None,
        *,
        params: Mapping[str, Support],
        data: Data = None,
        log_prior: Function | None = None,
        log_likelihood: Function | Mapping[str, Function] | None = None,
        derived: Function | None = None,
        gradient: Function | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, ArrayLike] | None = None,
        jit: bool | None = None,
    ) -> None:
        self._build(log_density, params, data, log_prior, log_likelihood, derived, gradient, dims, coords, jit)
        self._warn_if_slow(self.functions)
        self._report_gaps()
        for notice in (*indicator_notices(self.indicators, self.labels.coding), *repeated_prior_notices(self)):
            warn(notice)

    @property
    def source(self) -> str | None:
        """The Python source generated for the functions that were traced, or None if none was."""
        sources = {item.label: item.source for item in self.functions}
        return "\n\n".join(f"# {label}\n{source}" for label, source in sources.items() if source) or None

    @property
    def compile_time(self) -> float:
        """Seconds spent so far on compiling this model's functions."""
        return sum(item.seconds for item in self._all_compiled()) + self.structure.seconds

    def log_density(self, /, **values: ArrayLike) -> float:
        """The compiled log-density at natural values: -inf outside the supports, and with no Jacobian."""
        return self._evaluate(values, gradient=False)[0]

    def gradient(self, /, **values: ArrayLike) -> dict[str, np.ndarray]:
        """The gradient of `log_density` in each continuous parameter, on the natural scale."""
        gradients = self.space.views(self._evaluate(values, gradient=True)[1])
        return {name: gradients[name][()] for name in self.space.continuous}

    def explain(self) -> str:
        """Each variable's family and parents, each function's route, what was folded, the default method and why, and
        the steps of `Gibbs()`.

        The text is for people to read, and its wording may change.
        """
        marginal = None if any(item.undefined for item in self.functions) else self.marginal()
        return explain(self, self.default_choice, marginal.model if marginal else self)

    def with_data(self, /, *items: Any, **named: Any) -> Self:
        """A new model with some of the data replaced, by arrays of any length or objects. It reuses the compiled code.

        Give them by name, or as one dict or data frame. The density must still fit together, so replace every array
        that shares a length, the observed ones too: for rows with no outcome, use `predict` with `data=`. Labels keep
        their codes, and a new one adds an element to each parameter along its axis. If `data` was a tuple, its items
        have the names of the function's arguments, or can all be given in order.
        """
        given = self.changes_in(items, named)
        try:
            other = self.changed(given)
        except ModelError as error:
            if kept := [name for name in self.outcomes if name not in given]:
                error.add_note(f"`{kept[0]}` was not replaced. To predict it at new rows, use mc.predict with data=.")
            raise
        other._warn_if_slow([new for old, new in zip(self.functions, other.functions, strict=True) if old.compiled])
        other._report_gaps()
        return other

    def start_from(self, starts: Sequence[Mapping[str, np.ndarray]]) -> None:
        """Take these values of some parameters as the first examples, and compile what had none that worked."""
        self._starts = [start for start in starts[:STARTS_AS_EXAMPLES] if start] or self._starts
        if waiting := [item for item in self.functions if item.undefined]:
            were_undefined = [item in waiting for item in self.functions]
            self._compile_again(waiting)
            for item in self.functions:
                if item.undefined:
                    advice = "If it is defined only in some range, declare that in params, or pass `init` inside it."
                    raise ModelError(f"{item.undefined}\n{advice}") from item.undefined.__cause__
            self._warn_if_slow(compress(self.functions, were_undefined))

    def compile_step(self, function: Function, label: str, select: Select) -> Compiled:
        """Compile a function that draws new values. The code is kept for as long as nothing that it reads changes."""

        def build() -> Compiled:
            examples, allowed = self.examples(rng=True), policy.for_jit(self.jit)
            bound = self._with_imputations(self.bound(function, label, ["rng"]), label)
            compiled = Compiled(bound, label, examples, select, constant=self.constant, dtype=float, policy=allowed)
            warn_if_slow([compiled])
            return compiled

        return self._steps.shared(function, label, build)

    def verdicts(self) -> Verdicts:
        """What runs have found wrong, in plain values, for a store or a worker to `impose`."""
        demoted = [item for item in self._all_compiled() if item.demoted]
        routes = {item.label: [item.route, str(item.obstacles[0])] for item in demoted}
        return {"routes": routes, "gradient": self.withdrawn_gradient}

    def impose(self, verdicts: Verdicts) -> None:
        self.withdrawn_gradient = self.withdrawn_gradient or verdicts["gradient"]
        for item in self._all_compiled():
            route, reason = verdicts["routes"].get(item.label, (item.route, ""))
            while ROUTES.index(item.route) < ROUTES.index(route):
                item.demote(reason)

    def pointwise(self, name: str) -> Compiled:
        """A likelihood without its sum."""
        if name not in self._pointwise:
            self._pointwise[name] = self.likelihoods[name].variant(self.examples(), total=False)
        return self._pointwise[name]

    def default_choice(self) -> DefaultChoice:
        """The method that `sample` would use for each block of parameters if it were given none, and why."""
        if marginal := self.marginal():
            return marginal.model.default_choice()._replace(summed=marginal.draws)
        return choose_default(self, self.staircases)

    def marginal(self) -> "Marginal | None":
        """That of the continuous parameters alone, if the integers can be summed out and that leaves a gradient."""
        if not (self.space.integers and self.space.continuous) or self.withdrawn_gradient or self.given_gradient:
            return None
        summation, kept = Derivation.of(self).summation, self.structure.kept_for_steps
        if summation and Marginal not in kept:
            kept[Marginal] = self._with_integers_hidden(summation)
        return kept.get(Marginal)

    def staircases(self) -> tuple[str, ...]:
        """The parameters in which a density that has a gradient nonetheless moves in jumps."""
        if self._staircases is None:
            self._staircases = staircases(self)
        return self._staircases

    def has_hierarchy(self) -> bool:
        if self._has_hierarchy is None:
            self._has_hierarchy = any(term.has_hierarchy for term in self.terms)
        return self._has_hierarchy

    def arguments(self) -> dict[str, Any]:
        """What would build this model again, with its functions as they were when it was built."""

        def function(item: Compiled | None) -> Function | None:
            return None if item is None else unbound(item.python_function)

        return {
            "log_prior" if self.has_prior else "log_density": function(self.base),
            "log_likelihood": {name: function(item) for name, item in self.likelihoods.items()} or None,
            "derived": function(self.derived),
            "gradient": function(self.given_gradient),
            "params": self.declared,
            "data": self.given_data({}),
            "jit": self.jit,
            "dims": self.labels.dims,
            "coords": self.labels.coords,
        }

    def __repr__(self) -> str:
        text = f"Model(params={self.params}, data=[{', '.join(self.data_names)}])"
        if in_python := [item.label for item in self.functions if not item.compiled and not item.undefined]:
            text += f", which runs {', '.join(in_python)} in Python"
        return text

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes], dict[str, object]]:
        # The copy of a copy has another digest, though it stands for the same object.
        return (
            _rebuild,
            (cloudpickle.dumps(self.arguments() | {"held_out": self.held_out}),),
            {"object_digests": self.object_digests},
        )

    def _with_integers_hidden(self, summation: Summation) -> "Marginal | None":
        results, continuous = (
            as_function([summation.total]),
            {name: self.params[name] for name in self.space.continuous},
        )
        function = Bound(lambda **arrays: results(**arrays)[0], results.spelling, {})
        other = rebuilt({"log_density": function, "params": continuous})
        other.space, other._structure = Space(self.params, hidden=self.space.integers), None
        other.start_from(self._starts)
        other.terms[0].label = f"The density with {', '.join(self.space.integers)} summed out"
        self.structure.seconds += other.compile_time
        return None if other.gradient_obstacle(self.space.continuous) else Marginal(other, summation.draws)

    def _all_compiled(self) -> list[Compiled]:
        return [*self.functions, *self._steps, *self._pointwise.values()]

    def _forget(self) -> None:
        super()._forget()
        self._steps = cache.for_model()
        self._pointwise: dict[str, Compiled] = {}
        self._staircases = self._has_hierarchy = None
        self._local = threading.local()
        self.kept_for_analysis: dict[str, Any] = {}
        self.kept_for_runs: dict[object, Any] = {}

    def _report_gaps(self) -> None:
        if self.gaps.elements:
            warn(self.gaps.notice())

    def _warn_if_slow(self, functions: Iterable[Compiled]) -> None:
        continuous = set() if self.given_gradient else set(self.space.continuous)
        needing_gradient = [term for term in self.terms if continuous.intersection(term.names)]
        sampler = ""
        if not all(term.compiled for term in needing_gradient):
            sampler = self.default_choice().blocks[0].name  # The continuous parameters come first.
        warn_if_slow(functions, needing_gradient, sampler)

    def _evaluate(self, values: Mapping[str, ArrayLike], gradient: bool) -> tuple[float, np.ndarray]:
        if not self.terms:
            raise ModelError("The model has no density: give it log_density, or log_prior with log_likelihood.")
        given = {name: self.space.conform(name, value, "The call") for name, value in values.items()}
        if missing := [name for name in self.params if name not in given]:
            raise ModelError(f"The call needs a value for {', '.join(missing)}.")
        inside = {name: self.space.admitted(name, value) for name, value in given.items()}
        point = {name: value for name, value in inside.items() if value is not None}
        if any(item.undefined for item in self.functions):
            self.start_from([point])
        if gradient and (obstacle := self._why_no_gradient(self.space.continuous)):
            raise ModelError(f"The model has no gradient. {obstacle}")
        if len(point) < len(given):
            return -np.inf, np.full(self.space.size, np.nan)
        routes = [item.route for item in self.functions]
        if getattr(self._local, "routes", None) != routes:  # A run may have moved a function to another route.
            self._local.state, self._local.routes = State(self, np.random.SeedSequence(0)), routes
        for name, value in point.items():
            self._local.state.values[name][...] = value
        with blas.one_thread(), cycles_go_on():
            return self._local.state.evaluate(gradient)


class Marginal(NamedTuple):
    model: Model  # Its values are laid out as the whole model's are.
    draws: tuple[DerivedStep, ...]  # They restore the integers.


def rebuilt(arguments: Mapping[str, Any]) -> Model:
    """From what `Model.arguments` gives, with no second notice of anything."""
    model = object.__new__(Model)
    model._build(**arguments)
    return model


def _rebuild(arguments: bytes) -> Model:
    return rebuilt(cloudpickle.loads(arguments))
