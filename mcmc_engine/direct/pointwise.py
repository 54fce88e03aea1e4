"""Applies a user's function of one point to many points, in the quickest way that gives the same values."""

import contextlib
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.audit import Mismatch, step_down
from mcmc_engine.compiler.backend.broadcast import define
from mcmc_engine.compiler.compiled import Compiled
from mcmc_engine.compiler.functions.judge import Judge, Outcome, outcome_of
from mcmc_engine.compiler.functions.request import Arguments, as_passed
from mcmc_engine.compiler.policy import IN_PYTHON, WORTH_A_WARNING, Policy, for_loop_over_points
from mcmc_engine.compiler.positional import ThreadBinding, compile_positional
from mcmc_engine.compiler.recorder import CaseRecorder, Cases, Relevance
from mcmc_engine.compiler.scan import scan
from mcmc_engine.compiler.spot_checks import Checks, forgiving, rounding_floor
from mcmc_engine.direct.pieces import BLOCK
from mcmc_engine.direct.rows import run_rows
from mcmc_engine.errors import ModelError, PerformanceWarning, show, warn
from mcmc_engine.inputs import nan_where_masked
from mcmc_engine.threads import cached_property, spans
from mcmc_kernels.direct.blocks import apply_in_runs
from mcmc_kernels.faults import Fault

PointFunction = Callable[[Any], ArrayLike]  # A user's. It gets a number or an array, whichever a point is.
OnPoints = Callable[[np.ndarray], np.ndarray]
FunctionKind = Literal["log-density", "cdf", "other"]
Difference = Callable[[np.ndarray, Outcome], str | None]  # How what was found at a point differs from Python's value.

_LOOP = 256  # Points in one run of a compiled loop.
_NEGLIGIBLE = 300.0  # Log-densities this far below the highest may differ, as they do when only one form underflows.

# A search looks at every scale, so most of its points lie where the distribution has no mass.
_WHERE_THE_MASS_IS: dict[FunctionKind, Relevance] = {
    "log-density": lambda values: values[:, 0] > values[np.isfinite(values)].max() - 25,
    "cdf": lambda values: (np.abs(values[:, 0]) > 1e-10) & (np.abs(values[:, 0] - 1) > 1e-10),
}


class Form(Enum):
    """A fast way to apply the function, and what a message calls it."""

    LOOP = "compiled into a loop"
    ARRAY = "called on an array of points"
    SINGLE = "compiled"


def _ignore(row: int, error: Exception) -> None:
    pass


def _raise(row: int, error: Exception) -> None:
    raise error


class Pointwise:
    """A function of one point, which is called here on an array of points along a first axis.

    A function that gives the same values for a whole array of the examples as for each one is called on arrays. So the
    examples should include extremes, which expose a function that looks at all its points together. Any other function
    is compiled. For much work, either kind is compiled into a loop over points. Each of these forms has a recorder,
    and `checks` compares what that saw with the function of one point in Python.
    """

    def __init__(
        self,
        function: PointFunction,
        label: str,
        examples: np.ndarray,
        *,
        scalar: bool = True,
        kind: FunctionKind = "other",
    ) -> None:
        if not callable(function):
            raise ModelError(f"{label} must be a function of one point; got {type(function).__name__}.")
        self._function, self._label, self._kind = function, label, kind
        self._examples = [(np.array(point, order="C"),) for point in examples]
        self._regular, values = self._try(examples)
        if not values:  # Compiling explains what is wrong, in the user's terms.
            compile_positional(function, label, self._examples, policy=IN_PYTHON)
        shape = values[0].shape
        if scalar and np.prod(shape) != 1:
            raise ModelError(f"{label} must return one number for one point, not shape {shape}. Add them with np.sum.")
        self.shape = () if scalar else shape
        self._single_binding, self._loop_binding = ThreadBinding(), ThreadBinding()
        self._loop: Compiled | None = None
        self._recorders: dict[tuple[Form, bool], CaseRecorder] = {}  # By form, and by whether the calls were lenient.
        self._stepped_down = False
        self.takes_arrays = self._agrees_on_arrays(values)

    def __call__(self, points: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        """The values. If `lenient`, a point where the function raises gives NaN."""
        if not len(points):
            return np.empty((0, *self.shape))
        if len(points) > BLOCK:
            return np.concatenate([self(points[span], lenient=lenient) for span in spans(0, len(points), BLOCK)])
        values = self._on_array(points) if self.takes_arrays else None
        if values is not None:
            return self._recorded(Form.ARRAY, lenient, points, values)
        values = self._on_each(points, _ignore if lenient else partial(self._failed, points))
        return self._recorded(Form.SINGLE, lenient, points, values) if self._compiled.compiled else values

    @property
    def in_python(self) -> bool:
        """Whether each point costs a call in Python."""
        return not self.takes_arrays and not self._compiled.compiled

    def for_work(self, evaluations: float) -> OnPoints:
        """The quickest form for about this many evaluations. It may differ from another form by rounding."""
        if evaluations >= WORTH_A_WARNING and self.in_python and not self._stepped_down:
            advice = "It runs in Python, a point at a time. Rewrite that line, or make the function work on arrays."
            warn(f"{self._label}: {self._compiled.obstacles[-1]}\n{advice}", PerformanceWarning)
        single_route = None if self.takes_arrays else self._compiled.route
        policy = for_loop_over_points(self._function, evaluations, single_route)
        if not policy.compiles:
            return self
        self._loop = self._loop or self._compile_loop(policy)
        return partial(self._in_loops, self._loop) if self._loop.compiled else self

    @cached_property
    def _compiled(self) -> Compiled:
        return compile_positional(self._function, self._label, self._examples)

    def _compile_loop(self, policy: Policy) -> Compiled:
        body = ["return scan(lambda carry, x: (carry, function(x)), 0.0, points)[1]"]
        loop = define("points", body, scan=scan, function=self._function)
        example = np.resize(self._regular, (_LOOP, *self._regular.shape[1:]))
        return compile_positional(loop, self._label, [(example,)], policy=policy)

    def _try(self, examples: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The examples at which the function gives numbers, and those numbers."""
        points, values = [], []
        for point in examples:
            # The function need not be defined at every example.
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                value = np.array(nan_where_masked(self._function(as_passed(np.asarray(point)))))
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
                values = np.require(nan_where_masked(self._function(as_passed(points))), float, ["C", "W", "E"])
        except Exception:  # Point by point, it either works or fails at a point that can be named.
            return None
        return values if values.shape == (len(points), *self.shape) else None

    def _on_each(self, points: np.ndarray, failed: Callable[[int, Exception], None]) -> np.ndarray:
        rows = np.require(points, self._examples[0][0].dtype, ["C", "W"])
        routine, (argument,), _, result = self._single_binding.to(self._compiled)
        return run_rows(routine, argument, result, rows, failed).reshape(len(rows), *self.shape)

    def _failed(self, points: np.ndarray, row: int, error: Exception) -> None:
        if self._compiled.compiled:
            self._compare(Form.SINGLE, points[row], error, self._difference)
        place = f"The point was {points[row]}."
        if isinstance(error, Fault):
            raise ModelError(f"{self._label} {error}. {place}") from None
        error.add_note(place)
        raise error

    def _in_loops(self, loop: Compiled, points: np.ndarray) -> np.ndarray:
        if len(points) < _LOOP:
            return self(points)
        values = np.empty((len(points), *self.shape))
        try:
            routine, (argument,), _, result = self._loop_binding.to(loop)
            apply_in_runs(routine, argument.ravel(), result.ravel(), points.ravel(), values.ravel(), _LOOP)
        except Exception:  # As in `_on_array`.
            return self(points)
        return self._recorded(Form.LOOP, False, points, values)

    def _recorded(self, form: Form, lenient: bool, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        if (form, lenient) not in self._recorders:
            relevance = _WHERE_THE_MASS_IS.get(self._kind) if lenient else None
            self._recorders.setdefault((form, lenient), CaseRecorder(relevance))
        self._recorders[form, lenient].record(points, values)
        return values

    def checks(self) -> Iterator[Checks]:
        # Lenient calls last, so that an error in Python at a point of the run itself comes before any step down.
        for (form, lenient), recorder in sorted(self._recorders.items(), key=lambda item: item[0][1]):
            if recorded := recorder.take_cases():
                cases, essential = recorded
                top = cases.values[np.isfinite(cases.values)].max(initial=-np.inf)
                floor = rounding_floor(np.ones(1) if self._kind == "cdf" else cases.values)
                difference = partial(self._difference, lenient=lenient, top=top, floor=floor)
                yield Checks(partial(self._check, form, cases, difference), essential, len(cases.points))

    def _check(self, form: Form, cases: Cases, difference: Difference, case: int) -> None:
        self._compare(form, cases.points[case], [cases.values[case, ...]], difference)

    def _difference(
        self,
        point: np.ndarray,
        found: Outcome,
        *,
        lenient: bool = False,
        top: float = -np.inf,
        floor: np.ndarray | float = 0.0,
    ) -> str | None:
        """How `found` differs from Python's value. Unless `lenient`, an error in Python alone is raised."""
        log_density = self._kind == "log-density"

        def in_python(arguments: Arguments) -> list[np.ndarray]:
            expected = nan_where_masked(self._function(as_passed(arguments["x"]))).reshape(self.shape)
            if expected.dtype.kind == "c":
                return [np.full(self.shape, np.nan)]
            return [expected if log_density or isinstance(found, Exception) else forgiving(expected, found[0], floor)]

        negligible = top - _NEGLIGIBLE
        incidental = lenient and (not log_density or isinstance(found, Exception) or -np.inf < found[0] < negligible)
        try:
            return Judge(in_python, ["x"], log_density).difference(
                {"x": np.asarray(point)}, found, incidental=bool(incidental), negligible=negligible
            )
        except Exception as error:
            if not lenient:
                error.add_note(f"Raised by {self._label} in Python. The point was {point}.")
                raise
            harmless = isinstance(found, Exception) or not np.isfinite(found[0]).all()
            if harmless or (log_density and incidental):
                return None
            return f"gives {found[0]} where Python raises {type(error).__name__} ({error})"  # type: ignore[index]

    def _compare(self, form: Form, point: np.ndarray, found: Outcome, difference: Difference) -> None:
        if wrong := difference(point, found):
            reason = f"{form.value}, it {wrong}, at {show({'x': point})}"
            raise Mismatch(f"{self._label}: {reason}.", partial(self._step_down, form, reason, point, difference))

    def _step_down(self, form: Form, reason: str, point: np.ndarray, difference: Difference) -> str:
        """Give up this form, and each one after it that is wrong at the same point."""
        self._stepped_down = True

        def is_right(evaluate: Callable[[np.ndarray], Any]) -> bool:
            return not difference(point, outcome_of(lambda: [evaluate(np.array([point]))[0, ...]]))

        def is_right_on_each() -> bool:
            return not self._compiled.compiled or is_right(partial(self._on_each, failed=_raise))

        if form is Form.LOOP and self._loop:
            self._loop.demote(reason)
            if self.takes_arrays and is_right(self._on_array):
                return "Starting again, on arrays in Python."
        if form is not Form.SINGLE:
            self.takes_arrays = False
            if is_right_on_each():
                return "Starting again, a point at a time."
        return step_down(self._compiled, reason, is_right_on_each)
