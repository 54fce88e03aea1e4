"""Compiles and binds functions that take their arguments by position, as those of `direct` and `resampling` do."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler import cache
from mcmc_engine.compiler.backend.broadcast import define
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.annotations import signature
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.functions.request import Code
from mcmc_engine.compiler.policy import ANY_ROUTE, Policy
from mcmc_engine.errors import ModelError
from mcmc_kernels.struct import Routine, zeros


def _by_name(function: Callable[..., object], label: str, count: int) -> tuple[Callable[..., object], list[str]]:
    """The function and the names of its first `count` arguments, or a wrapper that has names."""
    try:
        parameters = list(signature(getattr(function, "py_func", function)).parameters.values())
    except ValueError:  # Some built-in functions do not tell.
        parameters = []
    if all(item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY) for item in parameters):
        if missing := [item.name for item in parameters[count:] if item.default is item.empty]:
            raise ModelError(f"{label} gets {count} argument(s), so `{missing[0]}` has no value. Bind it in a lambda.")
        if len(parameters) >= count:
            return function, [item.name for item in parameters[:count]]
    names = [f"a{i}" for i in range(count)]
    return define(", ".join(names), [f"return function({', '.join(names)})"], function=function), names


def compile_positional(
    function: Callable[..., object],
    label: str,
    examples: Sequence[Sequence[np.ndarray | Generator]],
    *,
    dtype: type | None = float,
    policy: Policy = ANY_ROUTE,
) -> Compiled:
    """`Compiled`, from examples that are tuples of arguments. Code from an earlier call is used if it still fits."""
    named, names = _by_name(function, label, len(examples[0]))
    arguments = [dict(zip(names, example, strict=True)) for example in examples]
    kinds = tuple((item.shape, item.dtype) if isinstance(item, np.ndarray) else None for item in examples[0])

    def build(allowed: Policy) -> Compiled:
        return Compiled(named, label, arguments, dtype=dtype, policy=allowed)

    return cache.BETWEEN_CALLS.private(named, label, (dtype, kinds), policy, build)


class Binding(NamedTuple):
    """A routine, with the arguments that it reads and the array that it writes."""

    routine: Routine
    arrays: list[np.ndarray]
    generators: list[Generator]
    result: np.ndarray


def bind_positional(compiled: Compiled) -> Binding:
    """Bind the function to new arguments like its examples, for the caller to fill."""
    arrays, generators = {}, {}
    for name, example in compiled.example.items():
        if isinstance(example, Generator):
            generators[name] = example.seeded(0)
        else:
            arrays[name] = zeros(example.shape, example.dtype)
    outputs = compiled.new_outputs()
    routine = compiled.bind({**arrays, **generators}, outputs)
    return Binding(routine, list(arrays.values()), list(generators.values()), outputs[0])


class ThreadBinding(threading.local):
    """Gives each thread a binding of its own, and a new one once the function has changed route."""

    _code: Code | None = None

    def to(self, compiled: Compiled) -> Binding:
        if self._code is not compiled.code:
            self._binding = bind_positional(compiled)
            self._code = compiled.code
        return self._binding
