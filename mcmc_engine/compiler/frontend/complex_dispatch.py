"""Decides what a call does in a trace if it has a complex operand or asks for a complex type."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mcmc_engine.compiler.frontend import concrete, paths, registry
from mcmc_engine.compiler.frontend.array import Function, Standin, Traced, Value, like
from mcmc_engine.compiler.frontend.complex_array import Complex, is_complex, of_array, varies
from mcmc_engine.compiler.frontend.dispatch import call_into
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.registry import Rule

COMPLEX_RULES: dict[object, Rule] = {}
# These give a view of a complex array or change one, so their rules apply to data too.
SHARE_MEMORY: set[object] = set()

_USUAL_TYPES = frozenset({Traced, float, int, bool, np.float64, np.int64, type(None)})
_NAMES_OF_TYPES = frozenset({"complex", "complex64", "complex128", "cdouble", "c8", "c16"})


@dataclass(frozen=True)
class TakesComplex:
    """An ordinary rule that also takes complex operands, as that of a function whose result is always complex does."""

    rule: Rule

    def __call__(self, *arguments: object, **keywords: object) -> Value:
        return self.rule(*arguments, **keywords)


def is_complex_type(value: object) -> bool:
    kind = vars(value).get("original") if isinstance(value, Standin) else value
    if isinstance(kind, type):
        return issubclass(kind, complex | np.complexfloating)
    return kind.kind == "c" if isinstance(kind, np.dtype) else isinstance(kind, str) and kind in _NAMES_OF_TYPES


def _has_complex(operands: Sequence[object]) -> bool:
    for item in operands:
        if type(item) in _USUAL_TYPES:
            continue
        if _has_complex(item) if isinstance(item, list | tuple) else is_complex(item) or is_complex_type(item):
            return True
    return False


def _intercept(function: Value, operands: Sequence[object]) -> Rule | None:
    return partial(_call, function) if _has_complex(operands) else None


def _adapt(value: object) -> Complex | None:
    if type(value) is np.ndarray and value.dtype.kind == "c":
        return of_array(value, writeable=value.flags.writeable and paths.is_tracing())
    return None


def _call(function: Function, /, *arguments: Value, **keywords: Value) -> Value:
    if isinstance(function, np.ufunc) and len(arguments) > function.nin:
        arguments, keywords["out"] = arguments[: function.nin], arguments[function.nin :]
    if (out := keywords.pop("out", None)) is not None:
        return call_into(out, function, arguments, keywords)
    shares_memory = function in SHARE_MEMORY and arguments and isinstance(arguments[0], Complex)
    if not shares_memory and not varies([*arguments, *keywords.values()]):
        return _adapted(concrete.run(function, _plain(arguments), {name: _plain(keywords[name]) for name in keywords}))
    name, ordinary = getattr(function, "__name__", type(function).__name__), registry.rule_for(function)
    rule = ordinary if isinstance(ordinary, TakesComplex) else COMPLEX_RULES.get(function)
    if rule is None:
        refuse(f"`{name}` of a complex value that depends on a parameter cannot be traced")
    try:
        return rule(*arguments, **keywords)
    except TypeError:
        refuse(f"`{name}` with these complex arguments cannot be traced")


def _plain(value: Value) -> Value:
    """What a library gets for an argument that depends on data alone."""
    if isinstance(value, list | tuple):
        return like(value, map(_plain, value))
    return np.asarray(value) if isinstance(value, Complex) else value


def _adapted(result: Value) -> Value:
    if isinstance(result, list | tuple):
        return like(result, map(_adapted, result))
    standin = _adapt(result)
    return result if standin is None else standin


registry.INTERCEPTORS.append(_intercept)
registry.ADAPTERS.append(_adapt)
