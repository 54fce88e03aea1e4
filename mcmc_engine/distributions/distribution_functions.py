"""The logs of a family's distribution function and survival function: `logcdf` and `logsf`, and their nodes."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.distributions.calls import bind, recorded, signature_of
from mcmc_engine.distributions.families import FAMILIES
from mcmc_engine.distributions.family import Distribution, Family
from mcmc_engine.distributions.graph_forms import NumbaCall
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.validity import guarded
from mcmc_engine.distributions.values import Draws, Numbers, Parameters
from mcmc_kernels.native.codegen import Type

LOWER, UPPER = 0, 1  # The sides, as places in a pair of tails.

_MODULES = ("logcdf", "logsf")
_CENSORING = ("left-censored", "right-censored")
_PROBABILITIES = ("at most", "above")


class Tail(Distribution):
    """The probability that a variate of `base` lies on one side of a value. A draw is one of `base`, on any side."""

    is_tail = True

    def __init__(self, base: Distribution, side: int) -> None:
        name, family = f"{_MODULES[side]}.{base.family}", f"{_CENSORING[side]} {base.family}"
        super().__init__(name, family, base.variate_axes, base.parameter_axes)
        self.base, self.side, self.support = base, side, base.support

    def variate_bounds(self, parameters: Parameters) -> tuple[Numbers, Numbers]:
        return self.base.variate_bounds(parameters)

    def draw_variate(self, rng: Generator, shape: Shape, parameters: Parameters) -> Draws:
        return self.base.draw_variate(rng, shape, parameters)


@cache
def tails_of(base: Distribution) -> tuple[Tail, Tail]:
    return Tail(base, LOWER), Tail(base, UPPER)


def _log_tail(family: Family, side: int, x: Numbers, parameters: Parameters) -> Numbers:
    value = family.log_tails(x, parameters)[side]
    if family.support.kind == "circle":  # Beyond the turn around its centre, a tail has left the range from 0 to 1.
        probability = family.tails(where(np.isinf(x), np.sign(x) * 1e300, x), parameters)[side]
        value = where(value <= 0, value, where(probability > 0, 0.0, -np.inf))
    return guarded(value, family, parameters, x)


def _public_function(family: Family, side: int) -> Callable[..., Any]:
    tail, formula, variate = tails_of(family)[side], partial(_log_tail, family, side), family.variate_name

    def function(*arguments: object, **keywords: object) -> Numbers:
        return recorded(tail, formula, *bind(family, arguments, keywords))

    @overload(function, jit_options=OPTIONS, strict=False)
    def in_numba(*kinds: Type, **keywords: Type) -> Callable[..., object]:
        call = NumbaCall(family, [variate, *family.parameter_names], kinds, keywords)
        return call.implementation([f"return {call.each(formula, variate)}"])

    # Pickle finds it by its module and qualified name. A model's digest sees the plain name, so that says the side.
    function.__module__, function.__qualname__ = f"{__package__}.{_MODULES[side]}", family.family
    function.__name__ = f"{family.family}_{_MODULES[side]}"
    function.__doc__ = f"The log-probability that a variate of `{family.name}` is {_PROBABILITIES[side]} `{variate}`."
    vars(function)["__signature__"] = signature_of(family)
    return function


def public_functions(side: int) -> dict[str, Callable[..., Any]]:
    return {name: _public_function(family, side) for name, family in FAMILIES.items() if family.has_tails}


def refuse_attribute(side: int, name: str) -> NoReturn:
    module = _MODULES[side]
    if name not in FAMILIES:
        raise AttributeError(f"module '{module}' has no attribute '{name}'")
    offered = ", ".join(sorted(other for other, family in FAMILIES.items() if family.has_tails))
    raise AttributeError(
        f"`logpdf.{name}` has no distribution function, so there is no `{module}.{name}`: use {offered}"
    )
