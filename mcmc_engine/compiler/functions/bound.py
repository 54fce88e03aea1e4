"""A user's function, together with whatever cannot simply be passed to it as arrays by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Bound:
    """It is called with arrays by name, as any function is. Its objects are copied and traced as a closure's are.

    Attributes
    ----------
    spelling
        What the function calls each array that it takes.
    objects
        Its other arguments, under its own names for them.
    positional
        Its own names for the arguments that are passed by position, in order. Those in `*args` have made-up names.
    original
        The user's own function, if `function` is one that the engine has made from it.
    """

    function: Callable[..., Any]
    spelling: Mapping[str, str]
    objects: Mapping[str, object]
    positional: tuple[str, ...] = ()
    original: Callable[..., Any] | None = None

    def __call__(self, /, **arrays: object) -> Any:
        arguments = {**arrays, **self.objects}
        by_position = [arguments.pop(name) for name in self.positional]
        return self.function(*by_position, **arguments)


def unbound(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as the user gave it."""
    return (function.original or function.function) if isinstance(function, Bound) else function
