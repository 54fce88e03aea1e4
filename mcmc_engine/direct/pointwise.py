"""Applies a user's function of one point to many points, in the quickest way that gives the same values."""

import contextlib
import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_engine.direct.pieces import BLOCK, checkpoint, spans
from mcmc_engine.direct.positional import bind_positional, compile_positional
from mcmc_engine.errors import ModelError, PerformanceWarning, warn
from mcmc_engine.model.broadcast import define
from mcmc_engine.model.compiler import Compiled
from mcmc_engine.model.references import python_function
from mcmc_engine.model.routes import as_passed
from mcmc_engine.model.scan import scan
from mcmc_kernels.direct.blocks import apply_to_rows
from mcmc_kernels.faults import Fault
from mcmc_kernels.struct import Routine, zeros

OnPoints = Callable[[np.ndarray], np.ndarray]

_LOOP = 256  # Points in one run of a compiled loop.
_WORTH_A_LOOP = 2**20  # Evaluations. For fewer, NumPy or single calls are done before the compiler would be.
_WORTH_A_WARNING = 2**17
_SLICE_SECONDS = 0.05


def run_rows(routine: Routine, argument: np.ndarray, result: np.ndarray, rows: np.ndarray, lenient: bool) -> np.ndarray:
    """The result for each row, in slices short enough for Ctrl-C. If `lenient`, an exception gives NaN."""
    out = np.empty((len(rows), *result.shape), result.dtype)
    flat = rows.reshape(len(rows), argument.size), out.reshape(len(rows), result.size)
    at, length = np.zeros(1, np.int64), 64
    while (first := int(at[0])) < len(rows):
        checkpoint()
        start = time.perf_counter()
        try:
            apply_to_rows(routine, argument.reshape(-1), result.reshape(-1), *flat, at, min(first + length, len(rows)))
        except Exception as error:
            if not lenient:
                error.add_note(f"The point was {rows[at[0]]}." if argument.size else "This was in a proposal's draw.")
                raise
            out[at[0]], at[0] = np.nan, at[0] + 1
        length = min(1 + int((at[0] - first) * _SLICE_SECONDS / (time.perf_counter() - start + 1e-7)), len(rows))
    return out


class Pointwise:
    """A function of one point, which is called here on an array of points along a first axis.

    A function that gives the same values for a whole array of the examples as for each one is called on arrays. So the
    examples should include extremes, which expose a function that looks at all its points together. Any other function
    is compiled. For much work, either kind is compiled into a loop over points.
    """

    def __init__(self, function: Any, label: str, examples: np.ndarray, *, scalar: bool = True) -> None:
        if not callable(function):
            raise ModelError(f"{label} must be a function of one point; got {type(function).__name__}.")
        self._function, self._label = function, label
        self._examples = [(np.array(point, order="C"),) for point in examples]
        self._regular, values = self._try(examples)
        if not values:  # Compiling explains what is wrong, in the user's terms.
            compile_positional(function, label, self._examples, route="python")
        shape = values[0].shape
        if scalar and np.prod(shape) != 1:
            raise ModelError(f"{label} must return one number for one point, not shape {shape}. Add them with np.sum.")
        self.shape = () if scalar else shape
        self._local = threading.local()
        self._vectorises = self._agrees_on_arrays(values)

    def __call__(self, points: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        """The values. If `lenient`, a point where the function raises gives NaN."""
        if not len(points):
            return np.empty((0, *self.shape))
        if len(points) > BLOCK:
            return np.concatenate([self(points[span], lenient=lenient) for span in spans(0, len(points), BLOCK)])
        values = self._on_array(points) if self._vectorises else None
        return self._on_each(points, lenient) if values is None else values

    @property
    def takes_arrays(self) -> bool:
        return self._vectorises

    @property
    def in_python(self) -> bool:
        """Whether each point costs a call in Python."""
        return not self._vectorises and not self._compiled.compiled

    def for_work(self, evaluations: float) -> OnPoints:
        """The quickest form for about this many evaluations. It may differ from another form by rounding."""
        if evaluations >= _WORTH_A_WARNING and self.in_python:
            advice = "It runs in Python, a point at a time. Rewrite that line, or make the function work on arrays."
            warn(f"{self._label}: {self._compiled.obstacles[-1]}\n{advice}", PerformanceWarning)
        # A loop gains little over single calls unless it is traced, which fuses and vectorises it.
        promising = python_function(self._function) and (self._vectorises or self._compiled.source)
        return self._in_loops if evaluations >= _WORTH_A_LOOP and promising and self._loop.compiled else self

    @cached_property
    def _compiled(self) -> Compiled:
        return compile_positional(self._function, self._label, self._examples)

    @cached_property
    def _loop(self) -> Compiled:
        body = ["return scan(lambda carry, x: (carry, function(x)), 0.0, points)[1]"]
        loop = define("points", body, scan=scan, function=self._function)
        example = np.resize(self._regular, (_LOOP, *self._regular.shape[1:]))
        return compile_positional(loop, self._label, [(example,)], route="traced")

    def _try(self, examples: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The examples at which the function gives numbers, and those numbers."""
        points, values = [], []
        for point in examples:
            # The function need not be defined at every example.
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                value = np.array(self._function(as_passed(np.asarray(point))))
                if value.dtype.kind in "biuf":
                    points.append(point)
                    values.append(value)
        return np.array(points), values

    def _agrees_on_arrays(self, values: list[np.ndarray]) -> bool:
        if len(values) < 3 or any(value.shape != values[0].shape for value in values):
            return False
        expected = np.array(values, float).reshape(-1, *self.shape)
        # Two lengths, since one might happen to broadcast against the function's own data.
        for part in (slice(None), slice(1, None)):
            found = self._on_array(self._regular[part])
            if found is None or not np.allclose(found, expected[part], rtol=1e-10, atol=1e-12, equal_nan=True):
                return False
        return True

    def _on_array(self, points: np.ndarray) -> np.ndarray | None:
        try:
            with np.errstate(all="ignore"):
                values = np.require(self._function(as_passed(points)), float, ["C", "W", "E"])
        except Exception:  # Point by point, it either works or fails at a point that can be named.
            return None
        return values if values.shape == (len(points), *self.shape) else None

    def _bound(self, name: str, compiled: Compiled) -> tuple[Routine, np.ndarray, np.ndarray]:
        """This thread's routine, with its argument and result."""
        if not hasattr(self._local, name):
            (example,) = compiled.request.example.values()
            argument = zeros(example.shape, example.dtype)
            routine, result = bind_positional(compiled, [argument])
            setattr(self._local, name, (routine, argument, result))
        return getattr(self._local, name)

    def _on_each(self, points: np.ndarray, lenient: bool = False) -> np.ndarray:
        rows = np.require(points, self._examples[0][0].dtype, ["C", "W"])
        try:
            return run_rows(*self._bound("each", self._compiled), rows, lenient).reshape(len(rows), *self.shape)
        except Fault as fault:
            raise ModelError(f"{self._label} {fault}. {fault.__notes__[-1]}") from None

    def _in_loops(self, points: np.ndarray) -> np.ndarray:
        spare = -len(points) % _LOOP
        rows = np.concatenate([points, points[[0] * spare]]) if spare else points
        try:
            values = run_rows(*self._bound("loop", self._loop), rows.reshape(len(rows) // _LOOP, -1), lenient=False)
        except Exception:  # As in `_on_array`.
            return self(points)
        return values.reshape(len(rows), *self.shape)[: len(points)]
