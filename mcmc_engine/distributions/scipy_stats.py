"""Recognises the distributions of `scipy.stats` that the families name, frozen or not, and reads their parameters."""

import inspect
import sys
from collections.abc import Mapping
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.compiler.frontend.densities import as_density
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.distributions import families  # noqa: F401 (the families register their names)
from mcmc_engine.distributions.distribution_functions import tails_of
from mcmc_engine.distributions.family import SCIPY_NAMES, Distribution, Family, ScipyName, ScipyRule
from mcmc_engine.distributions.forms import traced_floats
from mcmc_engine.distributions.values import Draws, Numbers, Parameters
from mcmc_engine.threads import cached_property

_STANDARD = {"loc": 0.0, "scale": 1.0}


class Univariate(Distribution):
    """A family with SciPy's parameters: its shapes, `loc` and, if it is continuous, `scale`.

    A call is recorded as a density of the family itself where it is one, and otherwise with this as its primitive.
    `support` is that of the standard form, whose `loc` is 0 and whose `scale` is 1.
    """

    def __init__(self, base: Family, declared: ScipyName) -> None:
        super().__init__(f"scipy.stats.{declared.name}", f"scipy.stats.{declared.name}")
        self.base, self.declared, self.support = base, declared, base.support
        self.is_discrete = base.support.kind == "integer"
        self._converted = tuple(inspect.signature(declared.convert).parameters)
        self._own_tails, self._tails_of_base = tails_of(self), tails_of(base)

    @cached_property
    def shape_names(self) -> list[str]:
        from scipy import stats

        return (getattr(stats, self.declared.name).shapes or "").replace(",", " ").split()

    @cached_property
    def _signature(self) -> inspect.Signature:
        """That of SciPy's `logpdf` or `logpmf`."""
        plain = inspect.Parameter.POSITIONAL_OR_KEYWORD
        variate, optional = ("k", ["loc"]) if self.is_discrete else ("x", ["loc", "scale"])
        parameters = [inspect.Parameter(name, plain) for name in (variate, *self.shape_names)]
        parameters += [inspect.Parameter(name, plain, default=_STANDARD[name]) for name in optional]
        return inspect.Signature(parameters)

    def bind(self, /, *arguments: object, **keywords: object) -> tuple[object, dict[str, object]]:
        """The variate, and every parameter by name, from the arguments of SciPy's method."""
        bound = self._signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        (_, variate), *parameters = bound.arguments.items()
        return variate, dict(parameters)

    def shapes(self, parameters: Parameters) -> list[Numbers]:
        return [parameters[name] for name in self.shape_names]

    def is_valid(self, parameters: Parameters) -> Numbers:
        """Where SciPy accepts these parameters."""
        shapes, valid = self.shapes(parameters), self.declared.valid
        tests = [valid(*shapes)] if valid else [shape > 0 for shape in shapes]
        if not self.is_discrete:
            tests.append(parameters["scale"] > 0)
        return reduce(np.logical_and, tests)

    def _convert(self, parameters: Parameters) -> Parameters:
        return self.declared.convert(**{name: parameters[name] for name in self._converted})

    def standard_parameters(self, parameters: Parameters) -> Parameters:
        """The family's own parameters for the standard form with these shapes."""
        return self._convert({**parameters, **_STANDARD})

    def log_density(self, x: Numbers, parameters: Parameters) -> Numbers:
        """By the family's formula, which gives -inf for invalid parameters."""
        shifted = x - parameters["loc"]
        if self.is_discrete or ("scale" in self._converted and not self.declared.standardises):
            return self.base.formula(shifted, **self._convert({**parameters, "loc": 0.0}))
        scale = parameters["scale"]
        return self.base.formula(shifted / scale, **self.standard_parameters(parameters)) - np.log(scale)

    def logpdf(self, /, *arguments: object, **keywords: object) -> Numbers:
        """What SciPy's `logpdf` or `logpmf` gives, in a trace."""
        variate, given = self.bind(*arguments, **keywords)
        parameters = {name: traced_floats(value) for name, value in given.items()}
        # SciPy gives NaN for invalid parameters. As a term of its own, this hinders no folding.
        invalid = np.where(self.is_valid(parameters), 0.0, np.nan)
        value = self.log_density(traced_floats(variate), parameters) + invalid
        if self._is_in_base(parameters):
            return as_density(self.base, value, variate, self._convert(parameters))
        return as_density(self, value, variate, parameters)

    def tail(self, side: int, in_logs: bool, /, *arguments: object, **keywords: object) -> Numbers:
        """What SciPy's `cdf` (side 0) or `sf` (side 1) gives in a trace, or `logcdf` or `logsf`."""
        variate, given = self.bind(*arguments, **keywords)
        parameters = {name: traced_floats(value) for name, value in given.items()}
        shifted = traced_floats(variate) - parameters["loc"]
        score = shifted if self.is_discrete else shifted / parameters["scale"]
        tails = self.base.log_tails if in_logs else self.base.tails
        value = tails(score, self.standard_parameters(parameters))[side]
        value = value + np.where(self.is_valid(parameters), 0.0, np.nan)
        if not in_logs:
            return value
        if self._is_in_base(parameters):
            return as_density(self._tails_of_base[side], value, variate, self._convert(parameters))
        return as_density(self._own_tails[side], value, variate, parameters)

    def _is_in_base(self, parameters: Parameters) -> bool:
        """Whether it is a member of a family of `logpdf`: it is shifted and scaled only as that family can be."""
        left_over = {name: value for name, value in parameters.items() if name not in self._converted}
        is_standard = all(isinstance(value, float) and value == _STANDARD[name] for name, value in left_over.items())
        return self.base.is_public and is_standard

    def _from_standard(self, standard: Numbers, parameters: Parameters) -> Numbers:
        return parameters["loc"] + (standard if self.is_discrete else parameters["scale"] * standard)

    def variate_bounds(self, parameters: Parameters) -> tuple[Numbers, Numbers]:
        low, high = self.base.variate_bounds(self.standard_parameters(parameters))
        return self._from_standard(low, parameters), self._from_standard(high, parameters)

    def draw_variate(self, rng: Generator, shape: Shape, parameters: Parameters) -> Draws:
        standard = self.base.draw_variate(rng, shape, self.standard_parameters(parameters))
        return self._from_standard(standard, parameters)


ScipyForm = Univariate | ScipyRule

FORMS: dict[str, ScipyForm] = {
    name: Univariate(family, declared) if isinstance(declared, ScipyName) else declared
    for name, (family, declared) in SCIPY_NAMES.items()
}


@cache
def _forms_by_class() -> dict[type, list[tuple[object, ScipyForm]]]:
    from scipy import stats

    table: dict[type, list[tuple[object, ScipyForm]]] = {}
    for name, form in FORMS.items():
        original = getattr(stats, name)
        table.setdefault(type(original), []).append((original, form))
    return table


def form_of(distribution: object) -> ScipyForm | None:
    """What stands for an object such as `stats.norm`, or for the copy of it that a frozen distribution holds."""
    if "scipy.stats" not in sys.modules:
        return None
    for original, form in _forms_by_class().get(type(distribution), ()):
        # Some classes serve two distributions, which differ in their bounds.
        if all(getattr(distribution, name, None) == getattr(original, name, None) for name in ("name", "a", "b")):
            return form
    return None


class Frozen(NamedTuple):
    """A distribution that SciPy has frozen, as our form of it and every parameter by SciPy's name."""

    form: ScipyForm
    parameters: Mapping[str, Any]  # As the user gave them.


def read_frozen(value: Any) -> Frozen | None:
    """None for anything but a frozen distribution that a family names. A subclass may be another distribution."""
    kind = type(value)
    if not kind.__module__.startswith("scipy.stats."):
        return None
    if kind.__name__ in ("rv_continuous_frozen", "rv_discrete_frozen"):
        form = form_of(value.dist)
        if isinstance(form, Univariate):
            _, parameters = form.bind(None, *value.args, **value.kwds)
            return Frozen(form, parameters)
    elif kind.__name__.endswith("_frozen"):
        form = FORMS.get(kind.__name__.removesuffix("_frozen"))
        if isinstance(form, ScipyRule):
            return Frozen(form, {name: getattr(value, name) for name in form.frozen_attributes})
    return None
