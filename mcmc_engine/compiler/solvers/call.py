"""One call of a SciPy solver. The same translation serves a trace, and the check of that trace in Python."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from mcmc_engine.compiler.frontend.array import Function, Value, depends, node_of, unwrap, wrap
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.solvers.callbacks import Callback
from mcmc_engine.compiler.solvers.problem import Problem

MOST_UNKNOWNS = 500
PYTHON_FLOAT: Literal["float"] = "float"
Variable = Shape | Literal["float"]  # What SciPy passes to a callback: an array, one of NumPy's numbers, or Python's.
# SciPy's answer, as a problem's outputs, at this multiple of the tolerances. It is None if SciPy reports a failure.
InScipy = Callable[[float], Value | None]


class Unsupported(Exception):
    """Names the use of a solver that has no translation."""


def floats(value: object) -> Value:
    """An array of floats, which is traced only if it depends on a parameter."""
    if depends(value):
        return wrap(cast(node_of(value), "f"))
    array = np.asarray(unwrap(value))
    if array.dtype.kind not in "biuf":
        raise Unsupported(f"values of type {array.dtype}")
    return array.astype(float)


def require_few(unknowns: int) -> None:
    """For work that holds a full matrix of derivatives."""
    if unknowns > MOST_UNKNOWNS:
        raise Unsupported(f"more than {MOST_UNKNOWNS} unknowns")


def shape_of(variable: Variable) -> Shape:
    return () if variable == PYTHON_FLOAT else variable


class Call(ABC):
    """`given` holds the arguments by name, with those that the solver takes as `**options` among them."""

    def __init__(self, solver: Function, arguments: Sequence[object], keywords: Mapping[str, object]) -> None:
        signature = inspect.signature(solver)
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        self.solver, self.name = solver, solver.__name__
        self.given: dict[str, Any] = {**dict(zip(signature.parameters, bound.args, strict=False)), **bound.kwargs}
        self._defaults = {name: item.default for name, item in signature.parameters.items()}

    def refuse_all_but(self, known: str) -> None:
        """Any argument that is not named must have its default."""
        for name in self.given.keys() - known.split():
            value, default = self.given[name], self._defaults.get(name)
            if value is not default and not (isinstance(value, int | float) and value == default):
                raise Unsupported(f"`{name}`")

    def setting(self, name: str, default: object) -> Value:
        """An argument that may not depend on a parameter."""
        value = self.given.get(name)
        if depends(value):
            raise Unsupported(f"a `{name}` that depends on a parameter")
        return default if value is None else unwrap(value)

    @property
    def extra(self) -> tuple[object, ...]:
        """The `args` of the callback. A single one need not be in a tuple."""
        args = self.given["args"]
        return args if isinstance(args, tuple) else (args,)

    def in_scipy(self, **changes: object) -> Value:
        return self.solver(**self.given | changes)

    @abstractmethod
    def callback(self, function: Function, variables: Sequence[Variable], shape: Shape, count: int = 1) -> Callback:
        """`function` takes the variables, and gives a sequence of `count` results that fit this shape."""

    @abstractmethod
    def solve(self, problem: Problem, operands: Sequence[Value], in_scipy: InScipy) -> Value:
        """The outputs of a problem on the last callback, given its own operands."""

    @abstractmethod
    def untranslated(self, description: str, pick: Callable[[Value], Value]) -> Value:
        """A part of SciPy's own result. A trace refuses it."""

    @abstractmethod
    def steps_ending_in(self, final: Value) -> Value:
        """The solution of an ODE at each of the solver's own steps, of which only the last is translated."""

    @abstractmethod
    def interpolate(self, times: Value, outside: Value, translated: Callable[[], Value]) -> Value:
        """The dense output of an ODE. It is `translated` unless any of the times is `outside` the span."""


class Result:
    """Stands for an object or a dict that a solver returns, or that is item `position` of the tuple that it returns."""

    def __init__(self, call: Call, position: int | None = None, **fields: object) -> None:
        self._call, self._position = call, position
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(name)
        position = self._position
        return self._call.untranslated(name, lambda result: (result if position is None else result[position])[name])

    def __getitem__(self, name: str) -> Value:
        return getattr(self, name)
