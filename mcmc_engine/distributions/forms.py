"""Derives the NumPy, Numba and graph forms of a log-density from its one formula."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_engine.compiler.backend.broadcast import elementwise
from mcmc_engine.compiler.backend.overloads import OPTIONS
from mcmc_engine.compiler.frontend.array import Traced
from mcmc_kernels.jit import inline, user_code

F = TypeVar("F", bound=Callable[..., Any])


def as_floats(value: Any) -> Any:
    """A list, a column or an array of any real type as float64."""
    if isinstance(value, Traced):
        return value.astype(float, copy=False)
    nested = (Traced, list, tuple, np.ma.MaskedArray)  # NumPy would drop the mask of an array inside a list.
    if isinstance(value, list | tuple) and any(isinstance(item, nested) for item in value):
        return np.stack([as_floats(item) for item in value])
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan)
    return None if value is None else np.asarray(value, float)[()]


@overload(as_floats, jit_options=OPTIONS, strict=False)
def _as_floats(value: Any) -> Any:
    if isinstance(value, types.Number | types.Boolean):
        return lambda value: np.float64(value)
    if isinstance(value, types.Array):
        return (lambda value: value) if value.dtype == types.float64 else (lambda value: value.astype(np.float64))
    if isinstance(value, types.List | types.BaseTuple):
        return lambda value: np.array(value, np.float64)
    return lambda value: value


def as_operand(value: Any) -> Any:
    """An argument as the graph can hold it. A traced array or a number is kept: it knows its place in the data."""
    return value if isinstance(value, Traced | np.number) else as_floats(value)


def _in_python(formula: F, record: Any) -> F:
    @functools.wraps(formula)
    def function(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            value = formula(*map(as_floats, arguments), **{name: as_floats(item) for name, item in keywords.items()})
        return record(value, arguments, keywords) if record else value

    return cast(F, function)


def _in_numba(function: Any, formula: Any, jit: Callable[[Any], Any], call: str) -> None:
    """Numba wants the very signature of the function, keywords included, so the forwarding call is generated."""

    @functools.cache
    def forward() -> Any:
        names = list(inspect.signature(formula).parameters)
        namespace = {"formula": jit(formula), "elementwise": elementwise, "as_floats": as_floats, "np": np}
        body = call.format(", ".join(f"as_floats({name})" for name in names))
        made = eval(compile(f"lambda {', '.join(names)}: {body}", "<engine>", "eval"), namespace)
        made.__defaults__ = formula.__defaults__
        return made

    overload(function, jit_options=OPTIONS, strict=False)(functools.wraps(formula)(lambda *_, **__: forward()))


def scalar_formula(formula: F, record: Any = None) -> F:
    """Make a formula for single numbers broadcast. It selects with `where`, and branches only on tests in `large`."""
    function = _in_python(formula, record)
    # Merged into the loop, so that work on a parameter that all rows share moves out of it.
    _in_numba(function, formula, inline, "elementwise(formula, np.float64, None, {})")
    return function


def array_formula(formula: F, record: Any = None) -> F:
    """A formula over the last axes of its arguments, built from scalar formulas and `vectors`."""
    function = _in_python(formula, record)
    _in_numba(function, formula, user_code, "formula({})")
    return function
