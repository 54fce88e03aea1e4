"""What each of a model's functions must return. Each check names the parts to keep, or raises `BadResult`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcmc_engine.compiler.functions.probing import BadResult, Select
from mcmc_engine.compiler.functions.request import Keys, part
from mcmc_engine.model.data import check_names
from mcmc_engine.model.space import Space


def _shape(value: Any) -> tuple[int, ...]:
    try:
        return np.shape(value)
    except ValueError:
        raise BadResult("returned a ragged sequence where an array belongs.") from None


def pointwise(result: object) -> list[Keys]:
    if isinstance(result, tuple):
        raise BadResult(
            "returned a tuple. Return the log-density alone, and record other values (emcee's blobs) with `derived=`."
        )
    return [()]


def scalar(result: object) -> list[Keys]:
    pointwise(result)
    if shape := _shape(result):
        raise BadResult(
            f"returned an array of shape {shape}, not one number. Add up each term that is an array with np.sum, "
            "before it meets the others: a prior inside the sum would count once for each element."
        )
    return [()]


def named(result: object) -> list[Keys]:
    if not isinstance(result, Mapping) or not result:
        raise BadResult(f'must return a dict, such as {{"name": value}}; it returned {type(result).__name__}.')
    check_names(result, "the dict returned")
    for name, value in result.items():
        if 0 in _shape(value):
            raise BadResult(f"returned an empty array for `{name}`, which a trace cannot hold. Leave it out.")
    return [(name,) for name in result]


def _fits(space: Space, name: str, value: object) -> None:
    shape = _shape(value)
    if shape != space.params[name].shape:
        raise BadResult(f"returned shape {shape} for `{name}`, whose shape is {space.params[name].shape}.")


def _block(space: Space, names: Sequence[str], result: object) -> list[Keys]:
    paths: list[Keys] = [()]
    if isinstance(result, Mapping):
        if set(result) != set(names):
            raise BadResult(f"returned values for {', '.join(map(str, result))}, not for {', '.join(names)}.")
        paths = [(name,) for name in names]
    elif len(names) > 1 or (isinstance(result, tuple) and _shape(result) == (1, *space.params[names[0]].shape)):
        if not isinstance(result, tuple | list | np.ndarray) or len(result) != len(names):
            raise BadResult(f"must give a tuple with a value for each of {', '.join(names)}, in that order.")
        paths = [(position,) for position in range(len(names))]
    for name, path in zip(names, paths, strict=True):
        _fits(space, name, part(result, path))
    return paths


def block_values(space: Space, names: Sequence[str]) -> Select:
    """A value for each name: bare if there is one, or else in a tuple or a dict."""
    return lambda result: _block(space, names, result)


def proposal(space: Space, names: Sequence[str]) -> Select:
    def select(result: object) -> list[Keys]:
        if not isinstance(result, tuple) or len(result) != 2 or _shape(result[1]):
            raise BadResult(
                "must return (new value, log q(old | new) - log q(new | old)). The second is one number: 0.0 if the "
                "proposal is symmetric."
            )
        return [*((0, *path) for path in _block(space, names, result[0])), (1,)]

    return select
