"""Compiles a model's functions: first as they were written, and then without the rows that are missing or held out."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler import policy
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.bound import Bound, unbound
from mcmc_engine.compiler.functions.probing import Select
from mcmc_engine.compiler.functions.request import as_passed
from mcmc_engine.errors import ModelError
from mcmc_engine.model import results
from mcmc_engine.model.binding import Function
from mcmc_engine.model.code_checks import check_labelled_outcomes
from mcmc_engine.model.composition import composed
from mcmc_engine.model.data import Data, check_names, stored_type
from mcmc_engine.model.division import Division
from mcmc_engine.model.gaps import Gaps, with_whole_stand_ins
from mcmc_engine.model.gradient_check import check_gradient
from mcmc_engine.model.labels import Labels
from mcmc_engine.model.missing import find_gaps
from mcmc_engine.model.omission import omitting
from mcmc_engine.model.parts import ModelParts
from mcmc_engine.model.variables import BASES

UNNAMED_OBSERVATIONS = "observations"

Shapes = Mapping[str, tuple[tuple[int, ...], np.dtype]]

_COMPARISONS = 30  # The most points that are tried, for one at which a function is finite.


class CompiledParts(ModelParts):
    """`written` has the functions as the user wrote them, by label. With complete data those are the ones that run."""

    _shapes: tuple[object, object, Shapes] | None = None  # After the space and the outputs that they are of.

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
        return [name for name in self.data if name not in self.settled]

    @property
    def division(self) -> Division:
        """That of the terms as the user wrote them, with no row left out."""
        return self._written_division or self.structure.division

    @property
    def outcomes(self) -> list[str]:
        """The data that name a likelihood or have a factor."""
        return [name for name in self.data if name in self.likelihoods or self.division.of(name)]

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

    def derived_names(self) -> list[str]:
        derived = self.written.get("derived")
        return [str(output.path[0]) for output in derived.outputs] if derived and not derived.undefined else []

    def term_for(self, label: str) -> Function:
        """One of the terms as the user wrote it, bound to this model's objects."""
        functions = self.users_functions()
        return self.with_derived(functions[label], label, functions.get("derived"), self.derived_names())

    def shapes(self) -> Shapes:
        """The shape and stored type of each variable in a draw: the parameters, then what `derived` gives."""
        outputs = self.derived.outputs if self.derived else ()
        if not self._shapes or self._shapes[0] is not self.space or self._shapes[1] is not outputs:
            shapes = {name: (support.shape, support.dtype) for name, support in self.params.items()}
            shapes |= {str(output.path[0]): (output.shape, stored_type(output.dtype)) for output in outputs}
            self._shapes = self.space, outputs, shapes
        return self._shapes[2]

    def observation_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: item.probes[0].parts[()].shape for name, item in self.likelihoods.items()}

    def _forget(self) -> None:
        """Drop all that was worked out from the data."""
        self.gaps = Gaps()
        self._structure = self.withdrawn_gradient = None
        self._written_division: Division | None = None

    def _compile_all(self, functions: Mapping[str, Function]) -> None:
        """From the user's functions, by label. `derived` comes first, since a term may take what it returns."""
        self.written: dict[str, Compiled] = {}
        for label in sorted(functions, key=lambda label: (label != "derived", label not in BASES)):
            if label in ("derived", "gradient"):
                function = self.bound(functions[label], label)
            else:
                function = self.with_derived(functions[label], label, functions.get("derived"), self.derived_names())
            self.check_codes(function, label, next(self.examples()))
            self.written[label] = self._compile(function, label)
        self._complete()

    def _policy(self, is_density: bool) -> policy.Policy:
        return policy.for_model(self.jit, is_density=is_density)

    def _compile(self, function: Function, label: str) -> Compiled:
        select: Select = results.scalar if label in BASES else results.pointwise
        if label in ("derived", "gradient"):
            select = results.named if label == "derived" else results.block_values(self.space, self.space.continuous)
        allowed = self._policy(is_density=select in (results.scalar, results.pointwise))
        total, dtype = select is results.pointwise, None if label == "derived" else float
        return Compiled(
            function,
            label,
            self.examples(),
            select,
            constant=self.constant,
            settled=self.settled,
            total=total,
            dtype=dtype,
            policy=allowed,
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
            self.indicators |= check_labelled_outcomes(self.structure.factors, self.labels.coding)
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

    def _with_imputations(self, function: Function, label: str) -> Function:
        if not self.gaps.imputations:
            return function
        bound = self.as_bound(function, label, ["rng"])
        is_needed = not self.gaps.imputations.keys().isdisjoint(bound.spelling)
        return composed(bound, imputations=self.gaps.imputations) if is_needed else function

    def _adapted(self, written: Compiled) -> Compiled:
        label, imputed = written.label, self.gaps.imputations.keys()
        function = self._with_imputations(written.python_function, label)
        gaps = {
            name: mask for name, mask in self.gaps.elements.items() if name not in imputed and name in written.names
        }
        stand_ins = {name: with_whole_stand_ins(self.data[name]) for name in gaps}
        key = next((key for key, own in self._likelihood_labels.items() if own == label), "")
        if masks := [
            mask for mask in (self.gaps.unobserved_rows(key, imputed), self.held_out.get(key)) if mask is not None
        ]:
            without_rows = partial(composed, self.as_bound(function, label), left_out=np.logical_or.reduce(masks))
            function = without_rows()
            if gaps:
                function = self._without_nan_if_alike(function, without_rows(stand_ins=stand_ins))
        term = written if function is written.python_function else self._compile(function, label)
        held_out = {} if self.likelihoods else self.held_out
        elements = gaps | {name: mask | gaps.get(name, False) for name, mask in held_out.items()}
        if label not in BASES or not term.traced or not elements:
            return term
        if not gaps:
            return self._compile(omitting(term, term, self, elements), label)
        complete = term.variant(example | stand_ins for example in self.examples())
        forms = (omitting(own, complete, self, elements) for own in (term, complete if complete.traced else term))
        return self._compile(self._without_nan_if_alike(*forms), label)

    def _without_nan_if_alike(self, with_nan: Bound, with_stand_ins: Bound) -> Bound:
        """A NaN in a row that is left out can still reach the gradient, through a matrix that the rows share.

        Stand-ins prevent that. But a function that skips NaN, as `np.nanmean` does, would count them.
        """
        for example in islice(self.examples(), _COMPARISONS):
            with np.errstate(all="ignore"), suppress(Exception):  # It may not be defined there.
                first, second = (
                    form(**{own: as_passed(example[name]) for name, own in form.spelling.items()})
                    for form in (with_nan, with_stand_ins)
                )
                if np.isfinite(first).all():
                    return with_stand_ins if np.allclose(first, second, rtol=1e-12, atol=0) else with_nan
        return with_nan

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
