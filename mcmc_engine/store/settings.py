"""A method's settings as plain values, and whether stored ones are the same choice as today's."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mcmc_engine.methods.base import Method
from mcmc_engine.model.binding import Function

Defaults = Mapping[str, Mapping[str, object]]  # By the name of a method's class, and then of a setting.


def _members(value: object) -> dict[str, object]:
    """A method's settings, or a sweep's steps."""
    if isinstance(value, Method):
        return vars(value)
    if isinstance(value, dict):
        return {", ".join(key) if isinstance(key, tuple) else key: item for key, item in value.items()}
    return {}


def _walk(value: object, path: str) -> Iterator[tuple[str, object]]:
    yield path, value
    for name, item in _members(value).items():
        yield from _walk(item, f"{path} {name}")


def plain(value: object) -> object:
    """What JSON can hold. The user's functions are only marked, since they are compared by their code."""
    members = [[name, plain(item)] for name, item in _members(value).items()]
    if isinstance(value, Method):
        return [type(value).__name__, members]
    if isinstance(value, dict):
        return members
    if callable(value):
        return "function"
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def functions_in(method: Method) -> dict[str, Function]:
    return {path: value for path, value in _walk(method, "the method's") if callable(value)}


def defaults_in(method: Method) -> Defaults:
    """Those of a method, and of each method inside it."""
    return {type(value).__name__: _defaults(value) for _, value in _walk(method, "") if isinstance(value, Method)}


def _defaults(method: Method) -> dict[str, object]:
    parameters = inspect.signature(type(method)).parameters
    return {name: plain(item.default) for name, item in parameters.items() if item.default is not item.empty}


def same_choice(stored: Any, value: object, stored_defaults: Defaults) -> bool:
    """`stored` is what `plain` gave, maybe in an earlier release.

    A setting that is left at its default agrees with one that was, whatever the two values, and with its absence.
    """
    if isinstance(value, Method):
        kind = type(value).__name__
        if not isinstance(stored, list) or stored[0] != kind:
            return False
        earlier, defaults = dict(stored[1]), _defaults(value)
        for name, item in vars(value).items():
            was_default = name not in earlier or earlier[name] == stored_defaults.get(kind, {}).get(name)
            is_default = name not in defaults or plain(item) == defaults[name]
            if was_default and is_default:
                continue
            if name not in earlier or not same_choice(earlier[name], item, stored_defaults):
                return False
        return True
    if isinstance(value, dict):
        members = _members(value)
        if not isinstance(stored, list) or [name for name, _ in stored] != list(members):
            return False
        return all(same_choice(item, members[name], stored_defaults) for name, item in stored)
    return stored == plain(value)
