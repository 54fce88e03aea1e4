"""A function that runs in Python inside traced code, with a pullback that the user gives."""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend import paths, registry
from mcmc_engine.compiler.frontend.array import Function, Standin, Traced, Value, depends, like, node_of, unwrap, wrap
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.functions.annotations import signature
from mcmc_engine.compiler.functions.fingerprint import digest
from mcmc_engine.compiler.functions.references import Rebuilder
from mcmc_engine.compiler.functions.request import as_passed, first_line
from mcmc_engine.compiler.graph.delegated import Alarm, Delegated
from mcmc_engine.compiler.graph.elementwise import masked
from mcmc_engine.compiler.graph.indexing import move_axis, reshape, take
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, positions
from mcmc_engine.compiler.graph.node import MissingRule, Node, ReversePass, Share
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.uses import UNUSED, Use
from mcmc_engine.compiler.solvers.callbacks import python_routine, views
from mcmc_engine.errors import ModelError
from mcmc_kernels.struct import Routine

_MOST_EXAMPLES = 64
_PLAIN = (bool, int, float, complex, str, bytes, slice, range, np.generic, np.ndarray, np.dtype, type(None))

# A trace has no values to call a black box with, so it borrows those of a call that was made in Python.
_EXAMPLES: weakref.WeakKeyDictionary["BlackBox", dict[object, Sequence[object]]] = weakref.WeakKeyDictionary()
# While this is set, it gets the operands of the latest call of each pullback, however deep in a graph that is made.
PULLBACK_CALLS: ContextVar[dict["PullbackInvocation", np.ndarray] | None] = ContextVar("pullback calls", default=None)


def _layout(arguments: Sequence[object]) -> object:
    """What calls in Python and in a trace have in common."""
    return tuple(len(item) if isinstance(item, list | tuple) else getattr(item, "shape", ()) for item in arguments)


class BlackBox:
    """What `with_pullback` returns."""

    # A digest leaves out slots whose names begin so. It reads a copy in their place, which no call changes.
    __slots__ = ("__pullback", "__weakref__", "__wrapped__", "_as_given")

    def __init__(self, function: Function, pullback: Function) -> None:
        self.__wrapped__, self.__pullback = function, pullback
        self._as_given = Rebuilder()((function, pullback))

    def __reduce__(self) -> tuple[object, ...]:
        return object.__new__, (BlackBox,), (self.__wrapped__, self.__pullback)

    def __setstate__(self, functions: tuple[Function, Function]) -> None:
        BlackBox.__init__(self, *functions)

    @property
    def pullback(self) -> Function:
        return self.__pullback

    def outside_trace(self, *arguments: object, **keywords: object) -> object:
        """Call the function while a model is being traced, of which it must see nothing."""
        return Context().run(np.errstate(all="ignore")(self.__wrapped__), *arguments, **keywords)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        result, examples = self.__wrapped__(*arguments, **keywords), _EXAMPLES.setdefault(self, {})
        if len(examples) < _MOST_EXAMPLES:
            arguments, _ = self.by_position(arguments, keywords)
            examples.setdefault(_layout(arguments), arguments)
        return result

    def by_position(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The same call, with as few keywords as it can have."""
        if not keywords:
            return arguments, keywords
        bound = signature(self.__wrapped__).bind(*arguments, **keywords)
        return bound.args, bound.kwargs

    @property
    def name(self) -> str:
        return f"`{getattr(self.__wrapped__, '__name__', type(self.__wrapped__).__name__)}`"


def with_pullback(function: Callable[..., Any], pullback: Callable[..., Any]) -> Callable[..., Any]:
    """Give a function that cannot be traced its own derivative, so that the model around it keeps its gradient.

    Parameters
    ----------
    function
        Returns a number, an array or a tuple of them, whose shapes do not depend on the parameters. It always runs in
        Python, so it may do anything. All that depends on a parameter must reach it as an argument.
    pullback
        `pullback(adjoint, result, *arguments)` returns the gradient of `sum(adjoint * result)` in each argument, as a
        tuple. Give None for an argument that is data, or leave those at the end out. One gradient needs no tuple.

    Returns
    -------
    Callable
        It is called as `function` is.

    Examples
    --------
    >>> from scipy.special import dawsn
    >>> dawson = with_pullback(dawsn, lambda adjoint, y, x: adjoint * (1 - 2 * x * y))
    >>> float(dawson(0.0))
    0.0
    """
    for name, value in (("function", function), ("pullback", pullback)):
        if not callable(value):
            raise TypeError(f"with_pullback needs a callable as `{name}`; got {type(value).__name__}.")
    if paths.is_tracing():
        refuse("`with_pullback` must be called outside the model's functions")
    return BlackBox(function, pullback)


@dataclass(frozen=True)
class Operand:
    """An argument that depends on a parameter."""

    position: int
    shape: Shape
    dtype: np.dtype
    container: type | None  # A list or a tuple, if it is passed as one.

    def passed(self, values: np.ndarray) -> object:
        array = as_passed(values.astype(self.dtype))
        return self.container(array) if self.container else array


@dataclass(frozen=True)
class Invocation:
    """A task that calls a black box. Its outputs are the parts of the result, end to end."""

    box: BlackBox
    operands: tuple[Operand, ...]
    shapes: tuple[Shape, ...]  # Of the parts of the result.
    data_digest: str
    arguments: Sequence[object] = field(compare=False)  # With None for each operand.
    keywords: dict[str, object] = field(compare=False)
    example: object = field(compare=False)  # A result.

    work = 5000.0

    @property
    def output_size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def _arguments(self, inputs: np.ndarray) -> list[object]:
        arguments = list(self.arguments)
        for operand, values in zip(self.operands, views(inputs, [item.shape for item in self.operands]), strict=True):
            arguments[operand.position] = operand.passed(values)
        return arguments

    def as_result(self, parts: Iterable[object]) -> Value:
        return like(self.example, parts) if isinstance(self.example, tuple) else next(iter(parts))

    def values(self, inputs: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            parts = _parts(self.box.__wrapped__(*self._arguments(inputs), **self.keywords))
        if (shapes := tuple(part.shape for part in parts)) != self.shapes:
            raise ModelError(
                f"{self.box.name} returned the shapes {shapes} where it had returned {self.shapes}. The result of a "
                "function with a pullback must keep its shape."
            )
        return np.concatenate([part.ravel() for part in parts])

    def adjoints(
        self, adjoint: np.ndarray, result: np.ndarray, inputs: np.ndarray, flags: Sequence[bool]
    ) -> np.ndarray:
        """Those of the flagged operands, end to end."""
        given = [self.as_result(part.copy()[()] for part in views(item, self.shapes)) for item in (adjoint, result)]
        with np.errstate(all="ignore"):
            returned = self.box.pullback(*given, *self._arguments(inputs), **self.keywords)
        by_position, found = dict(enumerate(returned if isinstance(returned, tuple) else [returned])), []
        for operand in compress(self.operands, flags):
            share = by_position.get(operand.position)
            if share is None or np.shape(share) != operand.shape:
                gives = "nothing" if share is None else f"the shape {np.shape(share)}"
                raise ModelError(
                    f"{self.blame} gives {gives} for argument {operand.position + 1}, which depends on a parameter and "
                    f"has the shape {operand.shape}. It must return a tuple, with a gradient for each argument in turn."
                )
            found.append(np.ravel(share))
        return np.concatenate(found)

    @property
    def blame(self) -> str:
        return f"The pullback of {self.box.name} ({first_line(self.box.pullback)})"

    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine:
        def call() -> None:
            outputs[:] = self.values(inputs)

        return python_routine(call)


@dataclass(frozen=True)
class PullbackInvocation:
    """A task whose operands are the adjoint, the result and then those of the invocation."""

    invocation: Invocation
    flags: tuple[bool, ...]  # The operands whose adjoints are its outputs.

    work = Invocation.work

    @property
    def output_size(self) -> int:
        return sum(math.prod(operand.shape) for operand in compress(self.invocation.operands, self.flags))

    def bind(self, inputs: np.ndarray, outputs: np.ndarray, alarm: Alarm) -> Routine:
        size = self.invocation.output_size
        adjoint, result, operands = np.split(inputs, [size, 2 * size])

        def call() -> None:
            if not adjoint.any():  # What has no effect has derivative 0.
                outputs[:] = 0.0
                return
            if (calls := PULLBACK_CALLS.get()) is not None:
                calls[self] = operands.copy()
            outputs[:] = self.invocation.adjoints(adjoint, result, operands, self.flags)

        return python_routine(call)


def _parts(result: object) -> list[np.ndarray]:
    return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]


class CallInPython(Delegated):
    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        wanted, *operands = node.args
        flags = tuple(operand in chain.active for operand in operands)
        adjoints = pull_back_in_python(PullbackInvocation(node.attr, flags), wanted, [adjoint, node, *operands])
        start = 0
        for operand in compress(operands, flags):
            stop = start + operand.size // wanted.size
            yield Share(
                operand, take(adjoints, positions(adjoints.shape)[..., start:stop].reshape(operand.shape)), UNUSED
            )
            start = stop


class PullBackInPython(Delegated):
    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        """A solver differentiates it in its seed alone. It is linear in that, so unit seeds give its matrix."""
        wanted, seed, *others = node.args
        if any(other in chain.active for other in others):
            raise MissingRule(self, "a second derivative")
        size = seed.shape[-1]
        units = broadcast(as_node(np.eye(size).reshape(size, *[1] * wanted.ndim, size)), (size, *seed.shape))
        each_wanted, *repeated = (broadcast(item, (size, *item.shape)) for item in (wanted, *others))
        rows = self(node.attr, each_wanted, [units, *repeated])
        summed = reshape(sum_along(masked(adjoint, rows), [rows.ndim - 1]), rows.shape[:-1])
        return [Share(seed, move_axis(summed, 0, -1), UNUSED)]


call_in_python, pull_back_in_python = CallInPython("call in Python"), PullBackInPython("pull back in Python")


def _data(value: Value, box: BlackBox) -> object:
    """What an argument that is no operand was, outside the trace."""
    if isinstance(value, dict):
        return {key: _data(item, box) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_data(item, box) for item in value]
        return items if isinstance(value, list) else like(value, items)
    if depends(value):
        refuse(f"a parameter reaches {box.name} in a dict or by keyword, and not as an argument of its own")
    if not isinstance(value, (Traced, Standin, *_PLAIN)) and not hasattr(type(value), "to_numpy"):
        refuse(f"{box.name} is passed an object other than numbers, arrays and text (let it read that from outside)")
    return unwrap(value)


class _TracedBox(Standin):
    def __init__(self, original: BlackBox) -> None:
        self.original = original

    def __call__(self, *arguments: Value, **keywords: Value) -> Value:
        paths.spend()
        box = self.original
        arguments, keywords = box.by_position(arguments, keywords)
        keywords = {name: _data(item, box) for name, item in keywords.items()}
        data = [None if depends(item) else _data(item, box) for item in arguments]
        nodes = {k: node_of(item) for k, item in enumerate(arguments) if depends(item)}
        if not nodes:
            return wrap(box.outside_trace(*data, **keywords))
        operands = tuple(_operand(k, arguments[k], node) for k, node in nodes.items())
        example = self._example_result(operands, data, keywords, _layout(arguments))
        parts = _parts(example)
        if any(part.dtype.kind not in "biuf" or part.dtype in (np.float32, np.float16) for part in parts):
            refuse(f"{box.name} returns something other than float64, integers, arrays of them or a tuple of those")
        shapes = tuple(part.shape for part in parts)
        task = Invocation(box, operands, shapes, digest([data, keywords]), data, keywords, example)
        outputs = call_in_python(task, paths.condition(), list(nodes.values()))
        return task.as_result(wrap(take(outputs, index)) for index in views(positions(outputs.shape), shapes))

    def _example_result(
        self, operands: Sequence[Operand], data: Sequence[object], keywords: dict[str, object], layout: object
    ) -> object:
        seen, arguments = _EXAMPLES.get(self.original, {}).get(layout), list(data)
        for operand in operands:
            values = np.full(operand.shape, 0.5) if seen is None else np.array(seen[operand.position])
            arguments[operand.position] = operand.passed(values)
        return self.original.outside_trace(*arguments, **keywords)


def _operand(position: int, value: Value, node: Node) -> Operand:
    container = list if isinstance(value, list) else tuple if isinstance(value, tuple) else None
    return Operand(position, node.shape, wrap(node).dtype if container else value.dtype, container)


registry.ADAPTERS.append(lambda value: _TracedBox(value) if isinstance(value, BlackBox) else None)
