"""How the rest of the engine makes its own functions callable from a user's function that Numba compiles."""

from collections.abc import Callable
from types import FunctionType
from typing import TypeVar, cast

from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., object])

OPTIONS = {"error_model": "numpy", "boundscheck": True}  # For `overload`: the rules that users' own code gets.

_INLINED: list[tuple[object, FunctionType]] = []


def shared(function: F) -> F:
    """A function that runs as it is written in Python, on traced arrays and in compiled code."""
    return register_jitable(**OPTIONS)(function)


def register_inlined(function: Callable[..., object], body: Callable[..., object]) -> None:
    """Have `body` written out in place of each call of `function`. It can then take a closure, as no callee can."""
    _INLINED.append((function, cast(FunctionType, body)))


def inlined_body(called: object) -> FunctionType | None:
    """What was registered for this value, which may be anything that a user's function calls."""
    return next((body for function, body in _INLINED if function is called), None)
