"""Finds the rule that stands for a library's function, on values that depend on parameters.

A rule takes the function's arguments, and gives a node or whatever holds nodes. If it raises `TypeError`, as it does
for an argument that it does not know, the call is not traced.
"""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Protocol

from mcmc_engine.compiler.frontend.array import Value, node_of, unwrap

Rule = Callable[..., Value]
Rules = Mapping[object, Rule]


class Finder(Protocol):
    """Rules for callables that no table can list, such as the methods of a frozen distribution."""

    def rule_for(self, function: object) -> Rule | None: ...

    def has_rules_for_methods(self, value: object) -> bool:
        """Whether this result of a call on data must stay in the sandbox, so that its methods are traced."""


RULES: dict[object, Rule] = {}
FINDERS: list[Finder] = []
# Each is shown every call, with all its operands, and gives a rule if one of them is of a kind that only it knows.
INTERCEPTORS: list[Callable[[object, Sequence[object]], Rule | None]] = []
# Each is shown the objects that a traced function meets, and gives what stands in for those that it knows.
ADAPTERS: list[Callable[[object], Value | None]] = []
_ON_IMPORT: list[tuple[str, Callable[[], Rules]]] = []


def once_imported(module: str) -> Callable[[Callable[[], Rules]], Callable[[], Rules]]:
    """Decorate what gives the rules for a module that is slow to import. It is called only if the user has done so."""

    def register(rules: Callable[[], Rules]) -> Callable[[], Rules]:
        _ON_IMPORT.append((module, cache(rules)))
        return rules

    return register


def rule_for(function: object) -> Rule | None:
    if function in RULES:
        return RULES[function]
    for module, rules in _ON_IMPORT:
        if module in sys.modules and function in rules():
            return rules()[function]
    return next((rule for finder in FINDERS if (rule := finder.rule_for(function))), None)


def intercepting_rule(function: object, operands: Sequence[object]) -> Rule | None:
    return next((rule for interceptor in INTERCEPTORS if (rule := interceptor(function, operands))), None)


def adapted(value: object) -> Value | None:
    """What stands in for an object, such as a sparse matrix or an interpolator, if anything does."""
    return next((standin for adapter in ADAPTERS if (standin := adapter(value)) is not None), None)


def has_rules_for_methods(value: object) -> bool:
    return any(finder.has_rules_for_methods(value) for finder in FINDERS)


def on_nodes(function: Rule, *arrays: str) -> Rule:
    """The named arguments become nodes, and the rest must depend on data alone. With no names, all become nodes."""
    if not arrays:
        return lambda *arguments: function(*map(node_of, arguments))
    signature = inspect.signature(function)

    def converted(name: str, value: object) -> object:
        return node_of(value) if name in arrays and value is not None else unwrap(value)

    def rule(*arguments: object, **keywords: object) -> object:
        given = signature.bind(*arguments, **keywords).arguments
        return function(**{name: converted(name, value) for name, value in given.items()})

    return rule
