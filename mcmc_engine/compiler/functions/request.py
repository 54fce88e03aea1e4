"""What the routes from a user's function to a routine have in common."""

import linecache
import os
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numba
import numpy as np

import mcmc_kernels
from mcmc_engine.compiler.functions.bound import unbound
from mcmc_engine.compiler.functions.references import python_function
from mcmc_kernels.struct import Routine

Arguments = Mapping[str, Any]  # Arrays (0-d for a scalar), and a `Generator`.
Keys = tuple[int | str, ...]  # The indices and keys that lead from a function's result to one part of it.

WRONG_SHAPE = "returned a value of the wrong shape"

_UNKNOWN_LINE = "an unknown line"
_NOT_THE_USERS = (
    *(str(Path(module.__file__ or "").parent) + os.sep for module in (np, numba, mcmc_kernels)),
    str(Path(__file__).parents[2]) + os.sep,
    str(Path(np.__file__).parent.with_name("scipy")) + os.sep,
    str(Path(numba.__file__).parent.with_name("llvmlite")) + os.sep,
)


class Output(NamedTuple):
    """One array that a routine writes."""

    path: Keys
    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(frozen=True)
class Request:
    """A function to compile, known to run in Python on `example`."""

    function: Callable[..., Any]  # A frozen copy, which takes `example` by name.
    example: Arguments  # Exactly the arguments that it takes.
    constant: frozenset[str]  # Those that are data: every `bind` passes these very values.
    outputs: tuple[Output, ...]
    total: bool  # Whether each output is the sum of the elements of its part.
    range_error: type[Exception] | None = None  # Where the function raises this, its results are NaN.
    settled: frozenset[str] = frozenset()  # Data that differ from one `bind` to the next, and not from call to call.


class Code(Protocol):
    """What a route makes of a request."""

    outputs: tuple[Output, ...]

    def bind(self, arguments: Arguments, outputs: Sequence[np.ndarray]) -> Routine:
        """A routine that reads these C-contiguous arrays and writes those. Each thread needs its own."""


class Obstacle(Exception):
    """Why a route cannot take a function, in a line or two for the user."""

    def detached(self) -> Self:
        """A copy to keep. The original's traceback holds every local variable of the attempt, data included."""
        return type(self)(*self.args)


def part(result: Any, path: Keys) -> Any:
    for key in path:
        result = result[key]
    return result


def as_passed(argument: Any) -> Any:
    """What a user's function receives in Python: a NumPy scalar, or an array that it cannot write to."""
    if not isinstance(argument, np.ndarray):
        return argument
    if argument.ndim == 0:
        return argument[()]
    view = argument.view()
    view.flags.writeable = False
    return view


def disagreement(found: Sequence[np.ndarray], expected: Sequence[np.ndarray], tolerance: float = 1e-7) -> str | None:
    """How a route's outputs differ from Python's, if by more than rounding."""
    for ours, theirs in zip(found, expected, strict=True):
        scale = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=1.0)
        if ours.shape == theirs.shape:  # SciPy's `logsf` and `logcdf` are -inf once the tail underflows.
            theirs = np.where(np.isneginf(theirs) & (ours < -700), ours, theirs)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, tolerance, 0.01 * tolerance * scale, True):
            return f"it gives {ours} where Python gives {theirs}"
    return None


def users_line(places: Iterable[tuple[str, int]], otherwise: str = _UNKNOWN_LINE) -> str:
    """Quote the first of these (file, line) that is the user's own."""
    for file, line in places:
        if not file.startswith(_NOT_THE_USERS) and not file.startswith("<engine"):
            source = linecache.getline(file, line).strip()
            return f"{Path(file).name}, line {line}" + (f": `{source}`" if source else "")
    return otherwise


def first_line(function: object) -> str:
    function = unbound(function) if callable(function) else function
    plain = python_function(function) or python_function(type(function).__call__)
    return users_line([(plain.__code__.co_filename, plain.__code__.co_firstlineno)] if plain else [])


def line_that_raised(error: BaseException, otherwise: str = _UNKNOWN_LINE) -> str:
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return users_line(((frame.filename, frame.lineno or 0) for frame in frames), otherwise)
