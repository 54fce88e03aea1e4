"""Runs a user's function in Python before it is compiled, so that a mistake is reported in the user's own terms."""

import difflib
import dis
import inspect
import keyword
import random
import re
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.compiler.functions.annotations import signature
from mcmc_engine.compiler.functions.bound import Bound
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.functions.references import outside_randomness
from mcmc_engine.compiler.functions.request import Arguments, Keys, as_passed, line_that_raised, part
from mcmc_engine.errors import ModelError
from mcmc_engine.inputs import huge_as_float

Select = Callable[[Any], list[Keys]]  # Names the parts of a result to keep, or raises `BadResult`.

_ENOUGH_PROBES = 3
_ENOUGH_SECONDS = 0.2
_REPEATS = 5
_NEAR_ORIGIN = 20  # The first examples.
_MATH_DOMAIN = re.compile(r"math domain error|expected (a|an|argument) .*(got|input)|cannot convert float NaN")
_HINTS = {
    "out of bounds": "Indices count from 0: subtract 1 from labels that count from 1.",
    "read-only": "Arguments are read-only: work on a copy.",
    "broadcast": "Check the shapes given in params and data.",
    "only integers": "An index must be an integer: declare it with mc.Integer, or pass integer data.",
    "integer (or boolean) type": "An index must be an integer: convert the data with .astype(int).",
}


class BadResult(Exception):
    """What is wrong with a result, as a predicate of the function: "returned an array"."""


class NotReal(BadResult):
    """A result that is no real number, such as the complex one that Python makes of `(-1.0) ** 0.5`."""


class Undefined(ModelError):
    """A function raised at every example, but may work at other values."""

    range_error: type[Exception] | None


class Probe(NamedTuple):
    """One call that worked."""

    arguments: Arguments
    parts: dict[Keys, np.ndarray]


class Probing(NamedTuple):
    probes: list[Probe]  # Those with finite results come first.
    range_error: type[Exception] | None  # What the function raises all around the origin, as a check of its range.


def signature_of(function: object, label: str) -> inspect.Signature:
    if not callable(function):
        raise ModelError(f"{label} must be a function; got {type(function).__name__}.")
    return signature(getattr(function, "py_func", function))


def stands_for(argument: str, available: Collection[str]) -> str | None:
    """The name that an argument takes. One that Python reserves, such as `lambda`, has an underscore after it."""
    if argument in available:
        return argument
    bare = argument.removesuffix("_")
    return bare if keyword.iskeyword(bare) and bare in available else None


def argument_names(
    function: object, label: str, available: Collection[str], given: Collection[str] | None = None
) -> dict[str, str]:
    """The available names that the function takes, and what it calls each. Any other argument must have a default.

    If some arguments are passed by position, `given` names them. They are left out, and so is `*args`.
    """
    if isinstance(function, Bound):
        return dict(function.spelling)
    names: dict[str, str] = {}
    for name, parameter in signature_of(function, label).parameters.items():
        if given is not None and (name in given or parameter.kind is parameter.VAR_POSITIONAL):
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            others = [other for other in available if other not in [*names, *(given or ()), "rng"]]
            names |= {other: other for other in others}
        elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            if given is None or parameter.default is parameter.empty:
                raise ModelError(
                    f"{label} must take its arguments by name, but `{parameter}` is positional only. To pass data by "
                    "position, give the model a tuple, such as data=(x, y), or data=() if there are none."
                )
        elif outer := stands_for(name, available):
            names[outer] = name
        elif name == "rng" and parameter.default is parameter.empty:
            raise ModelError(f"{label} takes `rng`, but it must give the same value each time, so it gets none.")
        elif parameter.default is parameter.empty:
            close = difflib.get_close_matches(name, available, n=1)
            advice = f"Did you mean `{close[0]}`? " if close else ""
            if close and not close[0].isidentifier():
                advice = f"No argument can be called `{close[0]}`, so rename that to `{name}` in the data. "
            raise ModelError(
                f"{label} takes `{name}`, which is in neither params nor data. {advice}"
                f"It can take: {', '.join(available)}."
            )
    return names


def with_fresh_rng(arguments: Arguments) -> Arguments:
    """The same arguments with a stream at a fixed start, so that Python and compiled code draw the same values."""
    return {name: value.seeded(0) if isinstance(value, Generator) else value for name, value in arguments.items()}


def _global_random_state() -> tuple[object, ...]:
    _, key, *position = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), position


def _refuse_randomness(label: str, source: str) -> ModelError:
    return ModelError(
        f"{label} draws from {source}, which no seed of ours controls. A function that draws (a proposal, a "
        "conditional, a prediction) takes an argument `rng` and calls `rng.normal()` and the like. A density must "
        "not draw at all: pass fixed random numbers as data."
    )


def parts_of(result: object, select: Select) -> dict[Keys, np.ndarray]:
    if result is None:
        raise BadResult("returned None. Does every branch end in `return`?")
    parts = {}
    for path in select(result):
        value = part(result, path)
        parts[path] = huge_as_float(np.array(value if not isinstance(value, np.ma.MaskedArray) else None))
        if parts[path].dtype.kind not in "biuf":
            raise NotReal(f"returned a {type(value).__name__} where a real number or an array of them belongs.")
    return parts


def _call(function: Callable[..., object], arguments: Arguments) -> object:
    with np.errstate(all="ignore"):
        return function(**{name: as_passed(value) for name, value in with_fresh_rng(arguments).items()})


def gives_again(function: Callable[..., object], item: Probe) -> bool:
    """Whether the function gives exactly what a probe got."""
    try:
        parts = parts_of(_call(function, item.arguments), lambda _: list(item.parts))
    except Exception:  # It has changed, and probing it afresh says how.
        return False
    return all(np.array_equal(parts[path], value, equal_nan=True) for path, value in item.parts.items())


def _draws_globally(function: Callable[..., object], item: Probe, select: Select) -> bool:
    """Whether it is the function that moves a global generator, and not an import or another thread."""
    for _ in range(_REPEATS):
        before, start = _global_random_state(), time.perf_counter()
        parts = parts_of(_call(function, item.arguments), select)
        seconds, after = time.perf_counter() - start, _global_random_state()
        if after == before:
            return False
        if not all(np.array_equal(parts.get(path, ()), value, equal_nan=True) for path, value in item.parts.items()):
            return True
        time.sleep(2 * seconds + 0.01)
        if _global_random_state() != after:
            return False
    return True


def _is_check(error: Exception) -> bool:
    """Whether this comes from a `raise` or an `assert`, in the user's code or in a library other than NumPy."""
    place: Any = error.__traceback__
    while place.tb_next:
        place = place.tb_next
    in_numpy = place.tb_frame.f_globals.get("__name__", "").startswith(("numpy.", "mcmc_engine."))
    return dis.opname[place.tb_frame.f_code.co_code[place.tb_lasti]] == "RAISE_VARARGS" and not in_numpy


def is_math_domain_error(error: Exception) -> bool:
    """Whether this is how Python refuses `math.log(-1)` or `int(nan)`. Only its wording tells it from other errors."""
    return isinstance(error, ValueError) and _MATH_DOMAIN.match(str(error)) is not None


def _may_depend_on_values(errors: list[Exception]) -> bool:
    """Whether other values might avoid these errors. A misspelt name or a wrong shape fails at every point."""
    first = errors[0]
    if isinstance(first, NameError | AttributeError | TypeError | ImportError):
        return False
    if isinstance(first, ArithmeticError | np.linalg.LinAlgError) or is_math_domain_error(first):
        return True
    return _is_check(first) or len({str(error) for error in errors}) > 1


def _passes_on_nan(item: Probe) -> bool:
    """Whether NaN went in and came out, as it will at any other example."""
    groups = (item.arguments.values(), item.parts.values())
    return all(any(isinstance(array, np.ndarray) and np.isnan(array).any() for array in group) for group in groups)


def probe(function: Callable[..., object], label: str, examples: Iterable[Arguments], select: Select) -> Probing:
    """Call the function on examples until a few have worked.

    An example may lie where the function is not defined, so its exception counts only if no example works.
    """
    if source := outside_randomness(function):
        raise _refuse_randomness(label, f"`{source}`")
    finite: list[Probe] = []
    others: list[Probe] = []
    errors: list[Exception] = []
    range_error = None
    state, deadline = _global_random_state(), time.monotonic() + _ENOUGH_SECONDS
    for arguments in examples:
        try:
            result = _call(function, arguments)
        except Exception as error:
            errors.append(error)
            if len(errors) == _NEAR_ORIGIN and not finite and not others and _is_check(error):
                range_error = type(error)
            continue
        try:
            parts = parts_of(result, select)
        except BadResult as bad:
            raise ModelError(f"{label} {bad}") from None
        is_finite = all(np.isfinite(value).all() for value in parts.values())
        kept = finite if is_finite else others
        kept.append(Probe(arguments, parts))
        if len(finite) == _ENOUGH_PROBES or (finite and time.monotonic() > deadline):
            break
        if time.monotonic() > deadline + 10 * _ENOUGH_SECONDS:
            break
        if len(others) == _ENOUGH_PROBES and not finite and all(map(_passes_on_nan, others)):
            break
    worked = finite + others[:_ENOUGH_PROBES]
    if state != _global_random_state() and any(_draws_globally(function, item, select) for item in worked):
        raise _refuse_randomness(label, "the global generator of `np.random` or `random`")
    if not worked:
        first = errors[0]
        hint = next((f"\n{hint}" for symptom, hint in _HINTS.items() if symptom in str(first)), "")
        summary = str(first).strip().partition("\n")[0]
        message = f"{label} raised {type(first).__name__}: {summary}\nat {line_that_raised(first)}{hint}"
        if not _may_depend_on_values(errors):
            raise ModelError(message) from first
        undefined = Undefined(message)
        undefined.range_error = range_error
        raise undefined from first
    return Probing(worked, range_error)
