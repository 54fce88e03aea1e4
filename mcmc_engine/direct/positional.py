"""Compiles functions that take their arguments by position, and keeps the code for the next call that can use it."""

import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from mcmc_engine.compiler.backend.broadcast import define
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.fingerprint import digest
from mcmc_engine.compiler.functions.probing import with_fresh_rng
from mcmc_engine.compiler.functions.request import as_passed
from mcmc_engine.errors import ModelError
from mcmc_kernels.struct import Routine

_REMEMBERED = 64
_recent: dict[tuple[Any, ...], Compiled] = {}
_lock = threading.Lock()


def _by_name(function: Callable[..., Any], label: str, count: int) -> tuple[Callable[..., Any], list[str]]:
    """The function and the names of its first arguments, or a wrapper that has names."""
    try:
        first = list(inspect.signature(getattr(function, "py_func", function)).parameters.values())
    except ValueError:  # Some built-in functions do not tell.
        first = []
    named = [item for item in first if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY)]
    if len(named) == len(first) and (missing := [item.name for item in named[count:] if item.default is item.empty]):
        raise ModelError(f"{label} gets {count} argument(s), so `{missing[0]}` has no value. Bind it in a lambda.")
    if len(named) == len(first) >= count:
        return function, [item.name for item in first[:count]]
    names = [f"a{i}" for i in range(count)]
    return define(", ".join(names), [f"return function({', '.join(names)})"], function=function), names


def _still_right(function: Callable[..., Any], names: list[str], compiled: Compiled) -> bool:
    """Whether Python gives what it gave before. This catches a change that a digest cannot see, as in a class."""
    probe = compiled.probes[0]
    arguments = with_fresh_rng(probe.arguments).values()
    with np.errstate(all="ignore"):
        result = function(**{name: as_passed(value) for name, value in zip(names, arguments, strict=True)})
    return np.array_equal(result, probe.parts[()], equal_nan=True)


def compile_positional(
    function: Callable[..., Any],
    label: str,
    examples: Sequence[Sequence[Any]],
    *,
    dtype: type | None = float,
    route: Literal["any", "traced", "python"] = "any",
) -> Compiled:
    """`Compiled`, from examples that are tuples of arguments, each an array or an `Rng`. Python is the last resort.

    "traced" is for code that is NumPy calls already: Numba can take many seconds over those, and may run them slower.
    """
    named, names = _by_name(function, label, len(examples[0]))
    arguments = [dict(zip(names, example, strict=True)) for example in examples]
    if route == "python":
        return Compiled(named, label, arguments, dtype=dtype, jit=False)
    kinds = tuple((value.shape, value.dtype) for value in examples[0] if isinstance(value, np.ndarray))
    known = _recent.get(key := (digest(function), dtype, route, kinds))
    if known and not known.compiled:  # Another attempt would fail too, and slowly.
        called = Compiled(named, label, arguments, dtype=dtype, jit=False)
        called.obstacles = known.obstacles
        return called
    if known and _still_right(named, names, known):
        return known
    compiled = Compiled(named, label, arguments, dtype=dtype, numba=route == "any")
    with _lock:
        _recent[key] = compiled
        if len(_recent) > _REMEMBERED:
            del _recent[next(iter(_recent))]
    return compiled


def bind_positional(compiled: Compiled, arguments: Sequence[Any]) -> tuple[Routine, np.ndarray]:
    """A routine that reads these arguments, and the array that it writes."""
    outputs = compiled.new_outputs()
    return compiled.bind(dict(zip(compiled.names, arguments, strict=True)), outputs), outputs[0]
