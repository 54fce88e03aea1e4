"""A model: functions, the parameters that they take, and data."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, Self, TypedDict

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine import blas
from mcmc_engine.compiler import cache, policy
from mcmc_engine.compiler.backend.lookout import cycles_go_on
from mcmc_engine.compiler.compiled import Compiled, warn_if_slow
from mcmc_engine.compiler.functions.bound import unbound
from mcmc_engine.compiler.functions.probing import Select
from mcmc_engine.compiler.policy import ROUTES
from mcmc_engine.errors import ModelError, warn
from mcmc_engine.model import results
from mcmc_engine.model.code_checks import check_labelled_outcomes
from mcmc_engine.model.composition import composed
from mcmc_engine.model.data import Data, check_names, is_frame, stored_type
from mcmc_engine.model.default import DefaultChoice, choose_default
from mcmc_engine.model.division import Division
from mcmc_engine.model.explanation import explain
from mcmc_engine.model.gaps import Gaps, with_stand_ins
from mcmc_engine.model.gradient_check import check_gradient
from mcmc_engine.model.jumps import staircases
from mcmc_engine.model.labels import Labels
from mcmc_engine.model.missing import find_gaps
from mcmc_engine.model.omission import omitting
from mcmc_engine.model.parts import STARTS_AS_EXAMPLES, ModelParts
from mcmc_engine.model.state import State
from mcmc_engine.model.structure import Structure
from mcmc_engine.model.supports import Support

Function = Callable[..., Any]

UNNAMED_OBSERVATIONS = "observations"
_BASES = ("log_density", "log_prior")


class Verdicts(TypedDict):
    """What runs have found wrong with a model's code, in plain values."""

    routes: dict[str, list[str]]  # For each function that was moved, its route and the reason.
    gradient: str | None  # Why it was withdrawn.


class Model(ModelParts):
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

    def _build(
        self,
        log_density: Function | None = None,
        params: Any = None,
        data: Data = None,
        log_prior: Function | None = None,
        log_likelihood: Function | Mapping[str, Function] | None = None,
        derived: Function | None = None,
        gradient: Function | None = None,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, ArrayLike] | None = None,
        jit: bool | None = None,
        held_out: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        if log_density is not None and (log_prior is not None or log_likelihood is not None):
            raise ModelError("Give either log_density, or log_prior with log_likelihood, but not both.")
        if log_likelihood is not None and log_prior is None:
            raise ModelError("log_likelihood needs a log_prior. For a flat one, pass log_prior=lambda: 0.0.")
        if log_likelihood is None or isinstance(log_likelihood, Mapping):
            check_names(log_likelihood or (), "log_likelihood")
            self._likelihood_labels = {name: f"log_likelihood[{name!r}]" for name in log_likelihood or ()}
            functions = {self._likelihood_labels[name]: item for name, item in (log_likelihood or {}).items()}
        else:
            self._likelihood_labels = {UNNAMED_OBSERVATIONS: "log_likelihood"}
            functions = {"log_likelihood": log_likelihood}
        others = {"log_density": log_density, "log_prior": log_prior, "derived": derived, "gradient": gradient}
        functions |= {label: function for label, function in others.items() if function is not None}
        super().__init__(params, data, functions, Labels(dims, coords))
        self.jit, self.has_prior, self.held_out = jit, log_prior is not None, held_out or {}
        self._forget()
        self._compile_all(functions)

    @property
    def constant(self) -> Collection[str]:
        """The arguments that compilers may treat as fixed."""
        return tuple(self.data)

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
        """Each variable's family and parents, each function's route, what was folded, and the default method and why.

        The text is for people to read, and its wording may change.
        """
        return explain(self, self.default_choice)

    def with_data(self, /, *items: Any, **named: Any) -> Self:
        """A new model with some of the data replaced, by arrays of any length or objects. It reuses the compiled code.

        Give them by name, or as one dict or data frame. The density must still fit together, so replace every array
        that shares a length, the observed ones too. Labels keep their codes, and a new one adds an element to each
        parameter along its axis. If `data` was a tuple, its items have the names of the function's arguments, or can
        all be given in order.
        """
        table = items[0] if len(items) == 1 and not self.is_positional else None
        if is_frame(table) or isinstance(table, Mapping):
            items, named = (), self.named_changes(table) | named
        if items and (named or not self.is_positional or len(items) != len(self.data_names)):
            other_way = ", or all of them in order" if self.is_positional else ", or a data frame"
            raise ModelError(f"with_data takes any of {', '.join(self.data_names)} by name{other_way}.")
        other = self.changed(dict(zip(self.data_names, items, strict=True)) if items else named)
        other._warn_if_slow([new for old, new in zip(self.functions, other.functions, strict=True) if old.compiled])
        other._report_gaps()
        return other

    def changed(self, given: Mapping[str, Any], held_out: Mapping[str, np.ndarray] | None = None) -> Self:
        """`with_data`, in silence.

        `held_out` has masks for what the density is to leave out: the rows of a likelihood, by its name, or else the
        elements of data whose factors are in a single log-density.
        """
        other = self.with_other_data(given)
        other.held_out = held_out or {}
        other._forget()
        if given.keys() <= self.data.keys() & other.data.keys() and not other._has_other_shapes(self):
            other._compile_again(self.written.values())
        else:  # An object is a part of each function that takes it.
            other._compile_all(self.users_functions())
        return other

    def users_functions(self) -> dict[str, Function]:
        """By label, as they were when the model was built."""
        return {label: unbound(item.python_function) for label, item in self.written.items()}

    def term_for(self, label: str) -> Function:
        """One of the terms as the user wrote it, bound to this model's objects."""
        functions = self.users_functions()
        return self.with_derived(functions[label], label, functions.get("derived"), self.derived_names())

    @property
    def division(self) -> Division:
        """That of the terms as the user wrote them, with no row left out."""
        return self._written_division or self.structure.division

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

    @property
    def outcomes(self) -> list[str]:
        """The data that name a likelihood or have a factor."""
        return [name for name in self.data if name in self.likelihoods or self.division.of(name)]

    def pointwise(self, name: str) -> Compiled:
        """A likelihood without its sum."""
        if name not in self._pointwise:
            self._pointwise[name] = self.likelihoods[name].variant(self.examples(), total=False)
        return self._pointwise[name]

    def default_choice(self) -> DefaultChoice:
        """The method that `sample` would use for each block of parameters if it were given none, and why."""
        return choose_default(self, self.staircases)

    def staircases(self) -> tuple[str, ...]:
        """The parameters in which a density that has a gradient nonetheless moves in jumps."""
        if self._staircases is None:
            self._staircases = staircases(self)
        return self._staircases

    def has_hierarchy(self) -> bool:
        if self._has_hierarchy is None:
            self._has_hierarchy = any(term.has_hierarchy for term in self.terms)
        return self._has_hierarchy

    def shapes(self) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """The shape and stored type of each variable in a draw: the parameters, then what `derived` gives."""
        shapes = {name: (support.shape, support.dtype) for name, support in self.params.items()}
        outputs = self.derived.outputs if self.derived else ()
        return shapes | {str(output.path[0]): (output.shape, stored_type(output.dtype)) for output in outputs}

    def observation_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: item.probes[0].parts[()].shape for name, item in self.likelihoods.items()}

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

    def _all_compiled(self) -> list[Compiled]:
        return [*self.functions, *self._steps, *self._pointwise.values()]

    def _forget(self) -> None:
        self._steps = cache.for_model()
        self._pointwise: dict[str, Compiled] = {}
        self._structure = self._staircases = self._has_hierarchy = self.withdrawn_gradient = None
        self._local = threading.local()
        self.gaps = Gaps()
        self._written_division: Division | None = None
        self.kept_for_analysis: dict[str, Any] = {}

    def derived_names(self) -> list[str]:
        derived = self.written.get("derived")
        return [str(output.path[0]) for output in derived.outputs] if derived and not derived.undefined else []

    def _compile_all(self, functions: Mapping[str, Function]) -> None:
        """From the user's functions, by label. `derived` comes first, since a term may take what it returns."""
        self.written: dict[str, Compiled] = {}
        for label in sorted(functions, key=lambda label: (label != "derived", label not in _BASES)):
            if label in ("derived", "gradient"):
                function = self.bound(functions[label], label)
            else:
                function = self.with_derived(functions[label], label, functions.get("derived"), self.derived_names())
            self.check_codes(function, label, next(self.examples()))
            self.written[label] = self._compile(function, label)
        self._complete()

    def _compile(self, function: Function, label: str) -> Compiled:
        select: Select = results.scalar if label in _BASES else results.pointwise
        if label in ("derived", "gradient"):
            select = results.named if label == "derived" else results.block_values(self.space, self.space.continuous)
        allowed = policy.for_model(self.jit, is_density=select in (results.scalar, results.pointwise))
        total, dtype = select is results.pointwise, None if label == "derived" else float
        return Compiled(
            function, label, self.examples(), select, constant=self.constant, total=total, dtype=dtype, policy=allowed
        )

    def _compile_again(self, functions: Collection[Compiled]) -> None:
        self._lay_out({})
        for label, item in self.written.items():
            self.check_codes(item.python_function, label, next(self.examples()))
        self.written = {
            label: item.variant(self.examples()) if item in functions else item for label, item in self.written.items()
        }
        self._complete()

    def _install(self, functions: Mapping[str, Compiled]) -> None:
        self.base = functions.get("log_density") or functions.get("log_prior")
        self.likelihoods = {name: functions[label] for name, label in self._likelihood_labels.items()}
        self.derived, self.given_gradient = functions.get("derived"), functions.get("gradient")

    def _complete(self) -> None:
        """From the functions as they were written, make those that deal with missing and held-out data."""
        self._install(self.written)
        if not self.taken.isdisjoint(self.labels.coding.axis_of):
            check_labelled_outcomes(self.structure.factors, self.labels.coding)
        self.gaps = find_gaps(self)
        if unusable := (self.masked & self.taken) - self.gaps.elements.keys():
            raise ModelError(
                f"data[{unusable.pop()!r}] has masked entries, but no factor to say how they are distributed. Drop or "
                "fill them, or give it a density."
            )
        if self.gaps.elements or self.held_out:
            self._written_division = self.gaps.division or self.structure.division
            self._lay_out(self.gaps.supports)
            self._install({label: self._adapted(item) for label, item in self.written.items()})
        self._check()

    def _with_imputations(self, function: Function, label: str, left_out: np.ndarray | None = None) -> Function:
        if left_out is None and not self.gaps.imputations:
            return function
        bound = self.as_bound(function, label, ["rng"])
        if left_out is None and self.gaps.imputations.keys().isdisjoint(bound.spelling):
            return function
        return composed(bound, imputations=self.gaps.imputations, left_out=left_out)

    def _adapted(self, written: Compiled) -> Compiled:
        label, imputed = written.label, self.gaps.imputations.keys()
        key = next((key for key, own in self._likelihood_labels.items() if own == label), "")
        masks = [mask for mask in (self.gaps.unobserved_rows(key, imputed), self.held_out.get(key)) if mask is not None]
        function = self._with_imputations(
            written.python_function, label, np.logical_or.reduce(masks) if masks else None
        )
        term = written if function is written.python_function else self._compile(function, label)
        if label not in _BASES or not term.traced:
            return term
        gaps = {name: mask for name, mask in self.gaps.elements.items() if name not in imputed and name in term.names}
        held_out = {} if self.likelihoods else self.held_out
        if not (elements := gaps | {name: mask | gaps.get(name, False) for name, mask in held_out.items()}):
            return term
        stand_ins = {name: with_stand_ins(self.data[name]) for name in gaps}
        complete = term.variant(example | stand_ins for example in self.examples()) if gaps else term
        factors = Structure(self.space, [term], self.data).factors
        return self._compile(omitting(term, complete, factors, elements), label)

    def _report_gaps(self) -> None:
        if self.gaps.elements:
            warn(self.gaps.notice())

    def _warn_if_slow(self, functions: Iterable[Compiled]) -> None:
        continuous = set() if self.given_gradient else set(self.space.continuous)
        needing_gradient = [term for term in self.terms if continuous.intersection(term.names)]
        sampler = ""
        if not all(term.compiled for term in needing_gradient):
            sampler = self.default_choice().blocks[0].method.value  # The continuous parameters come first.
        warn_if_slow(functions, needing_gradient, sampler)

    def _check(self) -> None:
        if any(item.undefined for item in self.functions):
            return  # Until `start_from` has values at which they work.
        outputs = self.derived.outputs if self.derived else ()
        for output in outputs:
            if output.path[0] in self.params:
                raise ModelError(f"derived returns `{output.path[0]}`, which is already a parameter. Rename it.")
        for name, shape in self.observation_shapes().items():
            if name in self.data and np.prod(shape) > self.data[name].size:
                raise ModelError(
                    f"{self.likelihoods[name].label} returned shape {shape} for data of shape {self.data[name].shape}, "
                    "so observations would count more than once. Look for a column broadcast against a row."
                )
        shapes = {name: shape for name, (shape, _) in self.shapes().items()}
        self.labels.check(shapes, self.data)
        if self.given_gradient:
            check_gradient(self)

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


def rebuilt(arguments: Mapping[str, Any], kind: type[Model] = Model) -> Model:
    """From what `Model.arguments` gives, with no second notice of anything."""
    model = object.__new__(kind)
    model._build(**arguments)
    return model


def _rebuild(arguments: bytes) -> Model:
    return rebuilt(cloudpickle.loads(arguments))
