"""Turns a user's function into routines, by the first route that takes it."""

import copy
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np

from mcmc_engine.compiler.backend.numba_route.code import NumbaCode
from mcmc_engine.compiler.backend.python_route import PythonCode
from mcmc_engine.compiler.blame import line_of_bad_slope
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.functions.probing import (
    Probe,
    Select,
    Undefined,
    argument_names,
    gives_again,
    parts_of,
    probe,
    with_fresh_rng,
)
from mcmc_engine.compiler.functions.references import Rebuilder
from mcmc_engine.compiler.functions.request import (
    WRONG_SHAPE,
    Arguments,
    Code,
    Keys,
    Obstacle,
    Output,
    Request,
    as_passed,
    disagreement,
)
from mcmc_engine.compiler.passes.hierarchy import has_hierarchy
from mcmc_engine.compiler.policy import ANY_ROUTE, NUMBA, PYTHON, TRACED, Attempt, Policy, Route
from mcmc_engine.compiler.solvers.black_box import Invocation
from mcmc_engine.compiler.solvers.inspection import check_pullbacks, tasks_in
from mcmc_engine.compiler.solvers.reference import probe_reference, reference_copy
from mcmc_engine.compiler.traced_route import TracedFunction
from mcmc_engine.errors import ModelError, PerformanceWarning, warn
from mcmc_kernels.solvers.failure import SolverFailure
from mcmc_kernels.struct import Routine, zeros

_DTYPES = {"b": np.dtype(bool), "i": np.dtype(np.int64), "u": np.dtype(np.int64), "f": np.dtype(float)}


def whole(result: object) -> list[Keys]:
    """Select the result itself, whatever its shape."""
    return [()]


def freeze(function: Callable[..., Any]) -> Callable[..., Any]:
    """A plain Python copy of a function, which later changes to its globals, closures and helpers do not reach."""
    return Rebuilder()(function)


class Compiled:
    """A user's function, checked in Python and then compiled.

    Parameters
    ----------
    function
        Takes any of the examples' arguments by name.
    label
        What messages call it.
    examples
        Sets of arguments (arrays, 0-d for scalars, and a `Generator`), tried in turn until a few have worked.
    select
        Checks a result and names the parts of it that become outputs.
    constant
        The arguments that are data, the same in every example and every `bind`.
    settled
        Those that are data too, but of which each `bind` has its own. What they alone decide is worked out there.
    total
        Whether to sum each part to a scalar.
    dtype
        The type of every output. By default each keeps its own: bool, int64 or float64.
    policy
        The routes that it may take, and what to do if it raises at the examples.
    """

    code: Code
    request: Request
    outputs: tuple[Output, ...]
    _trace: TracedFunction | None
    undefined: Undefined | None  # Why there is no code yet. A `variant` on other examples may have some.

    def __init__(
        self,
        function: Callable[..., object],
        label: str,
        examples: Iterable[Arguments],
        select: Select = whole,
        *,
        constant: Collection[str] = (),
        settled: Collection[str] = (),
        total: bool = False,
        dtype: type | None = None,
        policy: Policy = ANY_ROUTE,
    ) -> None:
        self.function, self.label, self.policy = function, label, policy
        self.frozen = freeze(function) if policy.compiles else function
        self._select, self._constant, self._total, self._dtype = select, constant, total, dtype
        self._settled = settled
        self.on_change_of_route: Callable[[Compiled], None] | None = None
        self.range_error: type[Exception] | None = None
        self._numba: NumbaCode | None = None
        self._compile(iter(examples))

    def variant(self, examples: Iterable[Arguments], *, total: bool | None = None) -> Self:
        """The function as it was when frozen, on other data or without its sum. Code that still fits is reused."""
        other = copy.copy(self)
        if total is not None and total != self._total:
            other._total, other._numba = total, None
        other._compile(iter(examples))
        return other

    def copy_for(self, function: Callable[..., object], label: str) -> Self:
        """The same compiled code, for a function that it `stands_for`. Each copy changes route on its own."""
        other = copy.copy(self)
        other.function, other.label, other.obstacles = function, label, list(self.obstacles)
        other.on_change_of_route = None
        return other

    def stands_for(self, function: Callable[..., object]) -> bool:
        """Whether a function with the same digest still gives what this one gave. A digest cannot see every change."""
        if not (self.compiled or self.demoted):  # Then it is called as it is.
            return function is self.function
        return gives_again(function, self.probes[0])

    @property
    def example_bytes(self) -> int:
        """The size of the arguments and results that it keeps from its checks in Python."""
        values = (value for item in self.probes for value in (*item.arguments.values(), *item.parts.values()))
        return sum(value.nbytes for value in values if isinstance(value, np.ndarray))

    def bind(self, arguments: Arguments, outputs: Sequence[np.ndarray]) -> Routine:
        """A routine that reads `arguments` each time it runs, and writes to `outputs`. Each thread needs its own."""
        arguments = self._spelt(arguments)
        for name, example in self.request.example.items():
            if isinstance(example, np.ndarray):
                _require_like(arguments[name], example)
        for array, output in zip(outputs, self.outputs, strict=True):
            _require_like(array, output)
        try:
            return self.code.bind(arguments, outputs)
        except Obstacle as obstacle:  # Traced code is compiled, and checked, when it is first bound.
            self.obstacles.append(obstacle.detached())
            self._leave_route()
            return self.code.bind(arguments, outputs)

    def in_python(self, arguments: Arguments) -> list[np.ndarray]:
        """What the outputs should be, from the function itself, with any solvers as its route runs them."""
        if not (self._trace and self._reference):
            return self.as_written(arguments)
        try:
            return self._outputs_of(self._reference, arguments)
        except SolverFailure:
            return [np.full(output.shape, np.nan if output.dtype == float else 0) for output in self.outputs]

    def as_written(self, arguments: Arguments) -> list[np.ndarray]:
        """What the function gives, whichever route it has taken."""
        return self._outputs_of(self.python_function, arguments)

    def _outputs_of(self, function: Callable[..., object], arguments: Arguments) -> list[np.ndarray]:
        result = function(**{own: as_passed(arguments[name]) for name, own in self._spelling.items()})
        parts = parts_of(result, lambda _: [output.path for output in self.outputs]).values()
        values = [np.asarray(part.sum()) if self._total and part.ndim else part for part in parts]
        for value, output in zip(values, self.outputs, strict=True):
            if value.shape != output.shape:
                raise ModelError(f"{self.label} {WRONG_SHAPE}: {value.shape}, not {output.shape}.")
        return values

    def demote(self, reason: str, passes: Callable[[], bool] = lambda: True) -> None:
        """Give up the present route, whose code is wrong, for the next whose code `passes`."""
        self.obstacles.insert(0, Obstacle(reason))
        self.demoted, self.audited = True, False
        self._leave_route(passes)

    def gradient(self, names: Sequence[str]) -> Code:
        """Code whose outputs are the scalar result, then its gradient in each named argument.

        Raises `Obstacle`. The code is compiled when it is first bound, which raises `ModelError` if it fails its check.
        """
        if not self._trace:
            raise self._why_untraced()
        return self._trace.gradient([self._spelling[name] for name in names])

    def bind_gradient(self, names: Sequence[str], arguments: Arguments, outputs: Sequence[np.ndarray]) -> Routine:
        return self.gradient(names).bind(self._spelt(arguments), outputs)

    def gradient_obstacle(self, names: Sequence[str]) -> Obstacle | None:
        """What `gradient` would raise. Compiles nothing."""
        if not self._trace:
            return self._why_untraced()
        return self._trace.gradient_obstacle([self._spelling.get(name, name) for name in names])

    def _why_untraced(self) -> Obstacle:
        return Obstacle(str(self.obstacles[0]) if self.obstacles else "jit=False runs it in Python")

    @property
    def source(self) -> str | None:
        """A listing of the loops that were generated for the function, if it was traced."""
        return self._trace.source if self._trace else None

    @property
    def seconds(self) -> float:
        """The time spent on checking and compiling so far. It grows when traced code is first bound."""
        return self._seconds + (self._trace.seconds if self._trace else 0.0)

    def new_outputs(self) -> list[np.ndarray]:
        return [zeros(output.shape, output.dtype) for output in self.outputs]

    @property
    def compiled(self) -> bool:
        return not self.undefined and not isinstance(self.code, PythonCode)

    @property
    def route(self) -> Route:
        if self._trace:
            return TRACED
        return NUMBA if self.compiled else PYTHON

    @property
    def python_function(self) -> Callable[..., Any]:
        """The function that the code stands for. One that could not be compiled is called as it is, never frozen."""
        return self.frozen if self.compiled or self.demoted else self.function

    @property
    def traced(self) -> TracedFunction | None:
        """Its graph, if that is its route. The names there are the function's own: see `outer_name`."""
        return self._trace

    def outer_name(self, own: str) -> str:
        """What the examples call an argument of the function, which takes `lambda` as `lambda_`."""
        return next(name for name, spelt in self._spelling.items() if spelt == own)

    def own_name(self, name: str) -> str:
        return self._spelling[name]

    @property
    def has_hierarchy(self) -> bool:
        """Whether one parameter is seen to set the spread of another. Only a traced function can show it."""
        return self._trace is not None and has_hierarchy(self._trace.unfolded)

    @property
    def calls_solvers(self) -> bool:
        """Whether traced code stands for any of SciPy's solvers."""
        return self._trace is not None and self._reference is not None

    @property
    def black_boxes(self) -> list[str]:
        """The names of the functions that its traced code calls in Python."""
        tasks = self._tasks if self._trace else []
        return list(dict.fromkeys(task.box.name for task in tasks if isinstance(task, Invocation)))

    def check_pullbacks(self, arguments: Arguments) -> None:
        """Raise `ModelError` if the pullback of one of those is wrong at this point."""
        if self._trace and self.black_boxes:
            check_pullbacks(self._trace.results[0], self._spelt(arguments))

    def line_of_bad_slope(self, names: Sequence[str], arguments: Arguments) -> str:
        """The user's line that makes the traced gradient in these arguments NaN or infinite at this point."""
        spelt = [self._spelling[name] for name in names]
        return line_of_bad_slope(self.request, self._traced_probes, spelt, self._spelt(arguments))

    def _compile(self, examples: Iterator[Arguments]) -> None:
        start, first = time.perf_counter(), next(examples)
        self._spelling = argument_names(self.function, self.label, first.keys())
        self.names = list(self._spelling)
        self.obstacles: list[Obstacle] = []
        self.demoted = False  # Whether code that passed its first checks was later found wrong.
        self.audited = False  # Whether it has been compared with Python over a whole run.
        self.undefined, self._trace, self._seconds = None, None, 0.0
        try:
            self.probes, range_error = probe(
                self.frozen, self.label, map(self._spelt, chain([first], examples)), self._select
            )
        except Undefined as error:
            if not self.policy.may_wait:
                raise
            self.undefined, range_error = error, error.range_error
        if self.policy.nan_out_of_range and range_error:
            self.range_error, self.policy = range_error, self.policy.without(NUMBA)
        if self.undefined:
            return
        self.example = {name: self.probes[0].arguments[own] for name, own in self._spelling.items()}
        constant, settled = (
            frozenset(own for name, own in self._spelling.items() if name in names)
            for names in (self._constant, self._settled)
        )
        self.request = Request(
            self.frozen, self.probes[0].arguments, constant, self._describe(), self._total, self.range_error, settled
        )
        draws = any(isinstance(value, Generator) for value in self.example.values())
        self._prepare_reference(examples)
        self._take_first(self.policy.attempts(draws, self.obstacles))
        self._seconds = time.perf_counter() - start

    def _prepare_reference(self, examples: Iterator[Arguments]) -> None:
        """Find what a trace must reproduce, which differs from the probes if the function calls solvers."""
        self._reference = reference_copy(self.frozen) if TRACED in self.policy.routes else None
        self._traced_probes, self._solver_failure = self.probes, ""
        if self._reference:
            points = chain((item.arguments for item in self.probes), map(self._spelt, examples))
            probes, failure = probe_reference(self._reference, points, self.request.constant, self._select)
            if probes:
                self._traced_probes = probes
            elif failure:
                self._solver_failure = f"; at every point that was tried, {failure}"

    def _spelt(self, arguments: Arguments) -> Arguments:
        return {own: arguments[name] for name, own in self._spelling.items()}

    def _adopt(self, code: Code) -> None:
        self.code = code
        # A route may widen a type; the shapes are those of these data, whichever data the code was compiled on.
        pairs = zip(self.request.outputs, self.code.outputs, strict=True)
        self.outputs = tuple(asked._replace(dtype=made.dtype) for asked, made in pairs)

    def _describe(self) -> tuple[Output, ...]:
        outputs = []
        for path, value in self.probes[0].parts.items():
            kind = np.result_type(*(item.parts.get(path, value) for item in self.probes)).kind
            dtype = np.dtype(self._dtype) if self._dtype else _DTYPES[kind]
            outputs.append(Output(path, () if self._total else value.shape, dtype))
        return tuple(outputs)

    def _take_first(self, attempts: Iterable[Attempt], passes: Callable[[], bool] = lambda: True) -> None:
        """Adopt the code of the first attempt that works and `passes`, or else go to Python."""
        for route, brief in attempts:
            code = self._by_tracing(brief) if route == TRACED else self._by_numba()
            if code:
                self._adopt(code)
                if passes():
                    return
        self._adopt(self._in_python())

    def _leave_route(self, passes: Callable[[], bool] = lambda: True) -> None:
        attempts, self._trace = self.policy.attempts_after(self.route), None
        self.request = replace(self.request, outputs=self.outputs)  # With any type that the route has widened.
        self._take_first(attempts, passes)
        if self.on_change_of_route:
            self.on_change_of_route(self)

    def _by_tracing(self, brief: bool) -> Code | None:
        try:
            self._trace = TracedFunction(self.request, self._traced_probes, brief=brief)
        except Obstacle as obstacle:
            self.obstacles.insert(0, type(obstacle)(f"{obstacle}{self._solver_failure}"))
            return None
        self._tasks = list(tasks_in(self._trace.results))
        if self.black_boxes and not self._trace.gradient_obstacle([]):
            for item in self._traced_probes:
                check_pullbacks(self._trace.results[0], item.arguments)
        return self._trace.value

    def _by_numba(self) -> Code | None:
        try:
            if not (self._numba and self._numba.serves(self.request)):
                self._numba = NumbaCode(self.request)
            for item in self.probes:
                self._verify(self._numba, item)
            return self._numba
        except Obstacle as obstacle:
            self.obstacles.append(obstacle.detached())
            return None

    def _in_python(self) -> Code:
        if PYTHON not in self.policy.routes:
            cause = self.obstacles[0 if self.demoted else -1]
            raise ModelError(f"{self.label} cannot be compiled, and jit=True forbids Python: {cause}")
        return PythonCode(self.frozen if self.demoted else self.function, self.request)

    def _verify(self, code: Code, item: Probe) -> None:
        """Compiled code is used only if it gives what Python gave."""
        expected = [value.sum() if self._total else value for value in item.parts.values()]
        if [value.shape for value in expected] != [output.shape for output in self.request.outputs]:
            return  # The run reports a result whose shape varies, with the values that caused it.
        outputs = [np.zeros(value.shape, made.dtype) for value, made in zip(expected, code.outputs, strict=True)]
        try:
            code.bind(with_fresh_rng(item.arguments), outputs)()
        except Exception as error:
            raise Obstacle(f"compiled, it raises {type(error).__name__}: {error}") from None
        if wrong := disagreement(outputs, expected):
            raise Obstacle(f"compiled, {wrong}")


def _require_like(array: np.ndarray, model: np.ndarray | Output) -> None:
    if (array.shape, array.dtype) != (model.shape, model.dtype):
        raise TypeError(f"compiled for {model.dtype} {model.shape}, but bound to {array.dtype} {array.shape}")


def warn_if_slow(functions: Iterable[Compiled], needing_gradient: Collection[Compiled] = (), sampler: str = "") -> None:
    """One warning for all the functions that fell back to Python without being asked to.

    For those that need a gradient it names what kept them from being traced, and the `sampler` that replaces NUTS.
    """
    slow = [item for item in functions if item.obstacles and not item.compiled]
    if slow:
        lines = [f"{item.label}: {item.obstacles[0 if item in needing_gradient else -1]}" for item in slow]
        lines.append("It runs in Python, which is far slower. Rewrite that line, or pass jit=False to accept this.")
        if any(item in needing_gradient for item in slow):
            lines.append(f"It has no gradient either, so by default {sampler} samples it, and not NUTS.")
        warn("\n".join(lines), PerformanceWarning)
