"""What a traced function that calls solvers is compared with.

Two solvers differ by their tolerances, which is far more than traced code may differ from Python. So in a copy of the
function each call runs both SciPy's solver and ours, on the callback in Python. It returns our answer if SciPy's bears
that out, and otherwise SciPy's, with which the traced code will then disagree.
"""

import builtins
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend.array import Function, Value, unwrap
from mcmc_engine.compiler.functions.probing import Probe, Select, parts_of, with_fresh_rng
from mcmc_engine.compiler.functions.references import Rebuilder, code_objects
from mcmc_engine.compiler.functions.request import Arguments, as_passed, disagreement
from mcmc_engine.compiler.graph.delegated import Alarm
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.solvers.call import PYTHON_FLOAT, Call, InScipy, Unsupported, Variable, shape_of
from mcmc_engine.compiler.solvers.callbacks import Callback, PythonCallback, views
from mcmc_engine.compiler.solvers.problem import TIGHTER, Problem
from mcmc_engine.compiler.solvers.translations import PACKAGES, TRANSLATIONS, translation_of
from mcmc_engine.threads import cached_property
from mcmc_kernels.solvers.failure import EXPLANATIONS, Cause, SolverFailure
from mcmc_kernels.struct import own, zeros

_TOLERANCES = 30  # The error of a whole solution may be many times that allowed in one step,
_ERRORS_OF_SCIPY = 10  # or a few times SciPy's own.
_UNSTABLE = 300  # In tolerances, an error of SciPy's own that shows that the problem has no answer to compare.
_NEARBY_FACTORS = (0.5, 1.5, 2.0, 3.0)
_ENOUGH_PROBES, _MOST_EXAMPLES, _ENOUGH_SECONDS, _MOST_SECONDS = 3, 50, 0.2, 5.0
_NUDGE, _STEADY = 1 + 2.0**-46, 1e-9


def _answer(in_scipy: InScipy, factor: float) -> np.ndarray | None:
    """None if SciPy has failed, which it may show by raising."""
    try:
        with warnings.catch_warnings(action="ignore"):
            answer = in_scipy(factor)
    except (ArithmeticError, ValueError, RuntimeError, SolverFailure):
        return None
    return None if answer is None or not np.isfinite(answer).all() else np.array(answer, float).ravel()


def _verdict(problem: Problem, ours: np.ndarray, in_scipy: InScipy) -> np.ndarray:
    theirs = _answer(in_scipy, 1.0)
    if theirs is None or (np.abs(ours - theirs) <= _TOLERANCES * problem.tolerance(theirs)).all():
        return ours
    closer = _answer(in_scipy, TIGHTER)
    if closer is None:
        return ours

    def error(answer: np.ndarray | None) -> float:
        return math.inf if answer is None else float(np.max(np.abs(answer - closer) / problem.tolerance(closer)))

    # SciPy's own error may be small by luck, which a slightly different tolerance then shows.
    for their_error in map(error, chain([theirs], (_answer(in_scipy, factor) for factor in _NEARBY_FACTORS))):
        if their_error > _UNSTABLE or error(ours) <= _TOLERANCES + _ERRORS_OF_SCIPY * their_error:
            return ours
    return theirs


def _real(value: object, shape: Shape) -> np.ndarray:
    """Python makes a complex number of `(-1.0) ** 0.5`, where compiled code makes NaN."""
    array = np.asarray(unwrap(value))
    if array.dtype.kind == "c":
        if isinstance(value, np.ndarray | np.generic):
            raise Unsupported("complex values")
        array = np.where(array.imag == 0, array.real, np.nan)
    return array.ravel() if array.size == math.prod(shape) else np.broadcast_to(array, shape).ravel()


class CheckedCall(Call):
    @cached_property
    def _result(self) -> Value:
        return self.in_scipy()

    def callback(self, function: Function, variables: Sequence[Variable], shape: Shape, count: int = 1) -> Callback:
        shapes = list(map(shape_of, variables))

        def on_vectors(point: np.ndarray) -> np.ndarray:
            pairs = zip(variables, views(point, shapes), strict=True)
            results = function(*(float(value) if kind == PYTHON_FLOAT else value[()] for kind, value in pairs))
            return np.concatenate([_real(result, shape) for result in results])

        return PythonCallback(on_vectors, sum(map(math.prod, shapes)), count * math.prod(shape))

    def solve(self, problem: Problem, operands: Sequence[Value], in_scipy: InScipy) -> Value:
        inputs = own(np.concatenate([np.asarray(operand).ravel() for operand in operands]))
        outputs, alarm = zeros(problem.output_size), Alarm()
        try:
            problem.bind(inputs, outputs, alarm)()
        except SolverFailure:
            if alarm.failures[0]:  # Or else it is that of a solver in the callback.
                raise SolverFailure(EXPLANATIONS[Cause(alarm.failures[0])]) from None
            raise
        return _verdict(problem, outputs.copy(), in_scipy)

    def untranslated(self, description: str, pick: Callable[[Value], Value]) -> Value:
        return pick(self._result)

    def steps_ending_in(self, final: Value) -> Value:
        earlier = _answer(lambda _: self._result.y[:, :-1], 1.0)
        return final[:, None] if earlier is None else np.column_stack([earlier.reshape(len(final), -1), final])

    def interpolate(self, times: Value, outside: Value, translated: Callable[[], Value]) -> Value:
        return self._result.sol(times) if np.any(outside) else translated()


def checked(solver: Function, /, *arguments: object, **keywords: object) -> Value:
    """Raises `SolverFailure` where our solver fails."""
    translation = translation_of(solver)
    assert translation
    try:
        return translation(CheckedCall(solver, arguments, keywords))
    except Unsupported:
        return solver(*arguments, **keywords)


class _Package:
    """A package of SciPy's, in which the solvers are checked."""

    def __init__(self, original: ModuleType) -> None:
        self._original = original

    def __getattr__(self, name: str) -> object:
        return _substitute(getattr(self._original, name))


def _substitute(value: Any) -> object:
    if isinstance(value, ModuleType) and value.__name__ in ("scipy", *PACKAGES):
        return _Package(value)
    return partial(checked, value) if translation_of(value) else value


def _import(*arguments: Any) -> object:
    return _substitute(builtins.__import__(*arguments))


class _Copier(Rebuilder):
    """The function is frozen already, so the copy shares its arrays."""

    def __init__(self) -> None:
        super().__init__(self._note_names, self._note_value, vars(builtins) | {"__import__": _import})
        self.may_call_a_solver = False

    def __call__(self, value: Any, names: frozenset[str] = frozenset()) -> Any:
        if isinstance(value, np.ndarray) or hasattr(type(value), "to_numpy"):
            return value
        return super().__call__(value, names)

    def _note_names(self, function: FunctionType) -> FunctionType:
        names = (name for code in code_objects(function.__code__) for name in code.co_names)
        self.may_call_a_solver |= not TRANSLATIONS.keys().isdisjoint(names)
        return function

    def _note_value(self, value: object) -> object:
        self.may_call_a_solver |= translation_of(value) is not None
        return _substitute(value)


def reference_copy(frozen: Function) -> Function | None:
    """None unless the function may call a solver. It has been run in Python, and so has imported what it needs."""
    if not any(package in sys.modules for package in PACKAGES):
        return None
    copier = _Copier()
    copy = copier(frozen)
    return copy if copier.may_call_a_solver else None


def _probe_at(reference: Function, arguments: Arguments, select: Select) -> Probe:
    with np.errstate(all="ignore"):
        result = reference(**{name: as_passed(value) for name, value in with_fresh_rng(arguments).items()})
    return Probe(arguments, parts_of(result, select))


def _is_steady(reference: Function, item: Probe, constant: frozenset[str], select: Select) -> bool:
    """Whether the result is finite, and rounding errors are not so magnified that two copies of our solver differ."""
    varying = {name for name, value in item.arguments.items() if getattr(value, "dtype", None) == np.float64} - constant
    nudged = _probe_at(
        reference, {**item.arguments, **{name: item.arguments[name] * _NUDGE for name in varying}}, select
    )
    before, after = list(item.parts.values()), list(nudged.parts.values())
    return all(np.isfinite(part).all() for part in before) and not disagreement(after, before, _STEADY)


def probe_reference(
    reference: Function, examples: Iterable[Arguments], constant: frozenset[str], select: Select
) -> tuple[list[Probe], SolverFailure | None]:
    """A few calls that worked, steady ones if there are any, and the last failure of a solver."""
    steady: list[Probe] = []
    others: list[Probe] = []
    failure, began = None, time.monotonic()
    for arguments in islice(examples, _MOST_EXAMPLES):
        try:
            item = _probe_at(reference, arguments, select)
            (steady if _is_steady(reference, item, constant, select) else others).append(item)
        except SolverFailure as error:
            failure = error.with_traceback(None)
        except Exception:  # The function is not defined at every example.
            continue
        if len(steady) == _ENOUGH_PROBES or time.monotonic() - began > (_ENOUGH_SECONDS if steady else _MOST_SECONDS):
            break
    return steady or others[:_ENOUGH_PROBES], failure
