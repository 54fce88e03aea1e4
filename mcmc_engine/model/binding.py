"""Matches the arguments of a user's function with the parameters and the data: by name, or by position as in emcee."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from mcmc_engine.compiler.functions.bound import Bound
from mcmc_engine.compiler.functions.probing import argument_names, signature_of, stands_for
from mcmc_engine.errors import ModelError

Function = Callable[..., Any]


class _Positions(NamedTuple):
    """The arguments that a function can take by position."""

    leading: dict[str, str]  # The first, which are no data: what the function calls each variable that it takes.
    following: list[inspect.Parameter]
    variadic: str | None  # The name in `*args`.
    first_extra: int = 0  # The first place in `*args` that is left for data.

    @property
    def required(self) -> list[str]:
        return [item.name for item in self.following if item.default is item.empty]

    def names_for(self, count: int) -> list[str] | None:
        """What the function calls this many items of data, if it can take just so many."""
        extra = count - len(self.following)
        if count < len(self.required) or (extra > 0 and not self.variadic):
            return None
        in_variadic = [f"{self.variadic}_{self.first_extra + k}" for k in range(extra)]
        return [item.name for item in self.following[:count]] + in_variadic

    def describe(self, label: str) -> str:
        taken = [item.name for item in self.following] + ([f"*{self.variadic}"] if self.variadic else [])
        return f"{label} takes {', '.join(taken) or 'nothing'} after its parameters"


def _positions(
    function: Function, label: str, params: Sequence[str], variables: Collection[str], data: Collection[str]
) -> _Positions:
    """`variables` has all that may come before the data. A first argument that is one of `data` is no parameter."""
    arguments = signature_of(function, label).parameters
    named = [item for item in arguments.values() if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)]
    variadic = next((item.name for item in arguments.values() if item.kind is item.VAR_POSITIONAL), None)
    first = takewhile(lambda item: stands_for(item.name, variables), named)
    leading = {str(stands_for(item.name, variables)): item.name for item in first}
    following = named[len(leading) :]
    takes_a_variable = any(name != "rng" and stands_for(name, variables) for name in arguments)
    if takes_a_variable or not (following or variadic) or (following and following[0].name in data):
        return _Positions(leading, following, variadic)
    own = following[0].name if following else f"{variadic}_0"
    if len(params) > 1:
        raise ModelError(
            f"{label} takes `{own}` first, which is not in params. Take the parameters by name ({', '.join(params)}), "
            f'or declare them as one vector: params={{"{own}": mc.Real(n)}}, or mc.Interval with arrays of bounds.'
        )
    return _Positions(leading | {params[0]: own}, following[1:], variadic, first_extra=0 if following else 1)


def _mismatch(positions: _Positions, label: str, count: int) -> str:
    return f"data has {count} item(s), but {positions.describe(label)}."


def name_items(count: int, functions: Mapping[str, Function], params: Sequence[str]) -> list[str]:
    """Names for a tuple of data, which are those given by the first of these functions that takes every item."""
    each = {label: _positions(function, label, params, params, ()) for label, function in functions.items()}
    if not each:
        raise ModelError('A model with no functions needs names for its data: pass a dict, such as {"y": y}.')
    for label, positions in each.items():
        if (names := positions.names_for(count)) is None:
            continue
        if late := [name for name in names if stands_for(name, params)]:
            raise ModelError(
                f"{label} takes the parameter `{late[0]}` among its data. With a tuple of data, the parameters come "
                "first. Reorder the arguments, or pass data as a dict."
            )
        return names
    label, positions = next(iter(each.items()))
    raise ModelError(f"{_mismatch(positions, label, count)} Give one item for each, in that order.")


def _with_objects(
    function: Function, spelling: Mapping[str, str], objects: Mapping[str, object], positional: Sequence[str] = ()
) -> Bound:
    arrays = {name: own for name, own in spelling.items() if name not in objects}
    taken = {own: objects[name] for name, own in spelling.items() if name in objects}
    return Bound(function, arrays, taken, tuple(positional))


def bind_by_name(function: Function, label: str, available: Collection[str], objects: Mapping[str, object]) -> Function:
    """A function that takes no object needs no binding, and is left as it is."""
    spelling = argument_names(function, label, available)
    return function if objects.keys().isdisjoint(spelling) else _with_objects(function, spelling, objects)


def bind_by_position(
    function: Function,
    label: str,
    params: Sequence[str],
    variables: Collection[str],
    items: Sequence[str],
    objects: Mapping[str, object],
) -> Bound:
    """For a tuple of data, whose `items` have these names. A function takes them all in order, or some by name."""
    available = [*variables, *items]
    # A function that draws may well take no parameter. In any other, the first argument is the parameter.
    positions = _positions(function, label, params, variables, items if "rng" in variables else ())
    spelling = dict(positions.leading)
    if positions.variadic or not all(stands_for(name, available) for name in positions.required):
        names = positions.names_for(len(items))
        if names is None:
            raise ModelError(
                f"{_mismatch(positions, label, len(items))} Take them all, or some by name: {', '.join(items)}."
            )
        for item, own in zip(items, names, strict=True):
            if own != item and own in available and not own.startswith(f"{positions.variadic}_"):
                raise ModelError(
                    f"{label} takes `{own}` in the place of `{item}`. Use the names of the data, which are "
                    f"{', '.join(items)}, or keep to their order."
                )
        spelling |= dict(zip(items, names, strict=True))
    else:
        in_a_row = takewhile(lambda item: item.name in items, positions.following)
        spelling |= {item.name: item.name for item in in_a_row}
    positional = list(spelling.values())
    left = [name for name in available if name not in spelling]
    spelling |= argument_names(function, label, left, given=positional)
    return _with_objects(function, spelling, objects, positional)
