"""What a model is made of. States, checks and the default choice read this, and `Model` builds on them all."""

from collections.abc import Collection, Mapping, Sequence

from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.bound import Bound
from mcmc_engine.compiler.functions.probing import argument_names
from mcmc_engine.compiler.functions.request import Arguments, Obstacle
from mcmc_engine.model.binding import Function, bind_by_name, bind_by_position
from mcmc_engine.model.code_checks import check_use_of_codes
from mcmc_engine.model.composition import composed
from mcmc_engine.model.data import Data
from mcmc_engine.model.labels import Labels
from mcmc_engine.model.structure import Structure
from mcmc_engine.model.supports import Support
from mcmc_engine.model.variables import ModelVariables


class ModelParts(ModelVariables):
    """The parameters, the data and the compiled functions."""

    settled: Collection[str] = ()  # The data that its code takes as inputs, so that it serves other data sets too.

    def __init__(
        self, params: Mapping[str, Support], data: Data, functions: Mapping[str, Function], labels: Labels
    ) -> None:
        super().__init__(params, data, functions, labels)
        self.indicators = frozenset[str]()  # The columns of labels whose codes its functions use as numbers.
        self.base: Compiled | None = None  # The log-density, or the prior.
        self.likelihoods: dict[str, Compiled] = {}
        self.derived: Compiled | None = None
        self.given_gradient: Compiled | None = None
        # Why no sampler may use the gradient, once a run has found it wrong or not finite.
        self.withdrawn_gradient: str | None = None
        self._structure: Structure | None = None

    @property
    def terms(self) -> list[Compiled]:
        """The functions whose sum is the log-density."""
        return [self.base, *self.likelihoods.values()] if self.base else []

    @property
    def functions(self) -> list[Compiled]:
        return [*self.terms, *(item for item in (self.derived, self.given_gradient) if item)]

    @property
    def structure(self) -> Structure:
        """That of the terms on their present routes."""
        if self._structure is None or self._structure.routes != [(term, term.route) for term in self.terms]:
            self._structure = Structure(self.space, self.terms, self.data)
        return self._structure

    @property
    def lost_gradient(self) -> bool:
        """Whether a run has found fault with code that gave a gradient."""
        return bool(self.withdrawn_gradient) or any(term.demoted for term in self.terms)

    def bound(self, function: Function, label: str, others: Collection[str] = ()) -> Function:
        """The function, ready to be called with arrays by name. It may take parameters, data and these `others`."""
        variables = list(dict.fromkeys(name for name in [*self.params, *others] if name not in self.data_names))
        if self.is_positional:
            return bind_by_position(function, label, tuple(self.declared), variables, self.data_names, self.objects)
        return bind_by_name(function, label, [*variables, *self.data_names], self.objects)

    def as_bound(self, function: Function, label: str, others: Collection[str] = ()) -> Bound:
        """A result of `bound`, in the one form that can be wrapped."""
        if isinstance(function, Bound):
            return function
        return Bound(function, argument_names(function, label, [*self.params, *others, *self.data]), {})

    def with_derived(self, function: Function, label: str, derived: Function | None, names: Sequence[str]) -> Function:
        """`bound`, for a term. It may take the values of these names from the function `derived`."""
        names = [name for name in names if name not in self.data_names and name not in self.params]
        bound = self.bound(function, label, names)
        taken = self.as_bound(bound, label, names)
        if derived is None or not (wanted := [name for name in names if name in taken.spelling]):
            return bound
        return composed(taken, derived=self.as_bound(self.bound(derived, "derived"), "derived"), derived_names=wanted)

    def check_codes(self, function: Function, label: str, example: Arguments) -> None:
        """For a result of `bound`."""
        if self.labels.coding.axis_of:
            spelling = self.as_bound(function, label, example).spelling
            if not self.labels.coding.axis_of.keys().isdisjoint(spelling):
                arguments = {own: example[name] for name, own in spelling.items()}
                self.indicators |= check_use_of_codes(function, label, arguments, self.data, self.labels.coding)

    def gradient_obstacle(self, names: Sequence[str]) -> Obstacle | None:
        """What stands in the way of a gradient in these parameters, if anything does."""
        return Obstacle(self.withdrawn_gradient) if self.withdrawn_gradient else self._why_no_gradient(names)

    def _why_no_gradient(self, names: Sequence[str]) -> Obstacle | None:
        if self.given_gradient:
            return None
        for term in self.terms:
            taken = [name for name in names if name in term.names]
            if taken and (obstacle := term.gradient_obstacle(taken)):
                return Obstacle(f"{term.label}: {obstacle}")
        return None
