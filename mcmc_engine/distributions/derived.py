"""What censoring, truncation and mixtures share: each makes a new distribution of any family of single numbers."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Generic, TypeVar

from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS
from mcmc_engine.distributions.calls import bind, recorded
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.family import Distribution, Family
from mcmc_engine.distributions.graph_forms import NumbaCall
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Numbers, Parameters
from mcmc_kernels.native.codegen import Type


class Derived(Distribution):
    """Its parameters are those of `base`, by the same names, and any of its own that the call gave."""

    function_name: ClassVar[str]  # In `logpdf`.
    own_names: ClassVar[tuple[str, ...]]
    prefix: ClassVar[str]  # What `explain` puts before the family's name.

    def __init__(self, base: Family) -> None:
        super().__init__(
            f"logpdf.{self.function_name}.{base.family}", f"{self.prefix} {base.family}", 0, base.parameter_axes
        )
        self.base = base
        self.support = VariateSupport(
            base.support.kind,
            lambda parameters: self.variate_bounds(parameters)[0],
            lambda parameters: self.variate_bounds(parameters)[1],
        )

    @classmethod
    def objection(cls, family: Family) -> str | None:
        """Why it cannot be made of this family, with the remedy."""
        if family.variate_axes:
            return "is multivariate. Give a family of single numbers, or write the density out"
        if shared := sorted({*family.parameter_names} & {*cls.own_names}):
            return f"has a parameter `{shared[0]}` of its own. Write the density out"
        return None

    @abstractmethod
    def formula(self, x: Numbers, parameters: Parameters) -> Numbers:
        """The log-density."""

    def of_base(self, parameters: Parameters) -> Parameters:
        return {name: value for name, value in parameters.items() if name not in self.own_names}

    def bind(
        self, x: object, arguments: Sequence[object], keywords: Mapping[str, object], **own: object
    ) -> dict[str, object]:
        """The parameters that a call gave, by name."""
        _, parameters = bind(self.base, [x, *arguments], keywords)
        return parameters | {name: value for name, value in own.items() if value is not None}

    def logpdf(self, x: object, parameters: Mapping[str, object]) -> Numbers:
        return recorded(self, self.formula, x, parameters)

    def in_numba(self, kinds: Sequence[Type], keywords: Mapping[str, Type]) -> Callable[..., object]:
        """What Numba compiles for a call of the public function with these types."""
        call = NumbaCall(self.base, ["family", "x", *self.base.parameter_names, *self.own_names], kinds, keywords)
        return call.implementation([f"return {call.each(self.formula, 'x')}"])


D = TypeVar("D", bound=Derived)


class Derivations(Generic[D]):
    """One kind of derived distribution, for every family that allows it. It gives `function` its Numba form."""

    def __init__(self, kind: type[D], function: Callable[..., object]) -> None:
        self._kind = kind
        self._made = {name: kind(family) for name, family in FAMILIES.items() if not kind.objection(family)}
        overload(function, jit_options=OPTIONS, strict=False)(self._in_numba)

    def of(self, function: object) -> D:
        """The one for the family that a user names by its function in `logpdf`."""
        caller = f"logpdf.{self._kind.function_name}"
        family = next((family for family in FAMILIES.values() if family.logpdf is function), None)
        if family is None:
            raise TypeError(f"{caller} takes a family first: a function such as `logpdf.gamma`, without calling it")
        if objection := self._kind.objection(family):
            raise TypeError(f"{caller} cannot take `{family.name}`, which {objection}")
        return self._made[family.family]

    def _in_numba(self, *kinds: Type, **keywords: Type) -> Callable[..., object]:
        function = kinds[0] if kinds else keywords["family"]
        return self.of(getattr(function, "typing_key", None)).in_numba(kinds, keywords)
