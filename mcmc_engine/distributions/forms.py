"""Derives the NumPy, Numba and graph forms of a log-density from its one formula."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_engine.compiler.backend.broadcast import define, elementwise
from mcmc_engine.compiler.backend.overloads import OPTIONS
from mcmc_engine.compiler.frontend.array import StackedList, Traced, node_of, wrap
from mcmc_engine.distributions.values import Array, Formula
from mcmc_kernels.jit import inline, user_code
from mcmc_kernels.native.codegen import Type
from mcmc_kernels.native.dispatchers import Dispatcher, specialise
from mcmc_kernels.native.linkage import Callee, link

F = TypeVar("F", bound=Callable[..., object])


def as_floats(value: object) -> Any:
    """A list, a column or an array of any real type as float64. None stays None, and a traced array stays traced."""
    if isinstance(value, Traced):
        return value.astype(float, copy=False)
    if isinstance(value, StackedList) and value.is_stacked:
        return as_floats(value.as_array())
    nested = (Traced, list, tuple, np.ma.MaskedArray)  # NumPy would drop the mask of an array inside a list.
    if isinstance(value, list | tuple) and any(isinstance(item, nested) for item in value):
        return np.stack([as_floats(item) for item in value])
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan)
    return None if value is None else np.asarray(value, float)[()]


@overload(as_floats, jit_options=OPTIONS, strict=False)
def _as_floats(value: Type) -> Callable[..., object]:
    if isinstance(value, types.Number | types.Boolean):
        return lambda value: np.float64(value)
    if isinstance(value, types.Array) and value.dtype != types.float64:
        return lambda value: value.astype(np.float64)
    if isinstance(value, types.List | types.BaseTuple):
        return lambda value: np.array(value, np.float64)
    return lambda value: value


def traced_floats(value: object) -> Array:
    """In a trace, an argument of one of SciPy's methods as floats. SciPy ignores a mask, so a masked array refuses."""
    return wrap(node_of(value)).astype(float)


def as_operand(value: object) -> object:
    """An argument as the graph can hold it. A traced array or a number is kept: it knows its place in the data."""
    return value if isinstance(value, Traced | np.number) else as_floats(value)


def in_python(formula: F) -> F:
    """The formula for NumPy and for a trace, on arguments of any real type, with no warnings."""

    @functools.wraps(formula)
    def function(*arguments: object, **keywords: object) -> object:
        with np.errstate(all="ignore"):
            return formula(*map(as_floats, arguments), **{name: as_floats(item) for name, item in keywords.items()})

    return cast(F, function)


def _by_address(function: Dispatcher, *arguments: object) -> Any:
    """In compiled code, `function(*arguments)`. A call by name would optimise all of its code again in each caller."""


@link(_by_address)
def _link_by_address(function: Type, *arguments: Type) -> Callee:
    return Callee(specialise(function.dispatcher, arguments), dropped=1)


def register_in_numba(function: Formula, formula: Formula, *, broadcasts: bool, is_apart: bool) -> None:
    """Have Numba run `formula` for each call of `function`: on each element if it `broadcasts`, or else once.

    One that `is_apart` is compiled by itself, which saves time where formulas for arrays are built from many others.
    """

    @functools.cache
    def forwarding() -> Callable[..., object]:
        """Numba wants the very signature of the function, keywords included, so this is generated."""
        names = list(inspect.signature(formula).parameters)
        plain, floats = ", ".join(names), ", ".join(f"as_floats({name})" for name in names)
        made = formula
        if broadcasts:  # Merged into the loop, so that work on a parameter that all rows share moves out of it.
            line = f"return elementwise(formula, np.float64, None, {floats})"
            made = define(plain, [line], formula=inline(formula), elementwise=elementwise, as_floats=as_floats)
        if is_apart:
            line = f"return by_address(formula, {plain if broadcasts else floats})"
            made = define(plain, [line], formula=user_code(made), by_address=_by_address, as_floats=as_floats)
        made.__defaults__ = formula.__defaults__
        return made

    overload(function, jit_options=OPTIONS, strict=False)(functools.wraps(formula)(lambda *_, **__: forwarding()))


def scalar_formula(formula: Formula) -> Callable[..., Array]:
    """Make a formula for single numbers broadcast, as a part of a formula for vectors."""
    function = in_python(formula)
    register_in_numba(function, formula, broadcasts=True, is_apart=True)
    return cast(Callable[..., Array], function)
