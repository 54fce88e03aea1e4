"""Reads `init` in each form that users hold it, as one dict of checked values for each chain."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.chains.job import Start
from mcmc_engine.errors import ModelError, show
from mcmc_engine.inputs import nan_where_masked
from mcmc_engine.model.model import Model

Init = Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]] | ArrayLike | None


def given_starts(model: Model, init: Init, chains: int) -> list[Start]:
    starts = []
    for chain, given in enumerate(_one_for_each_chain(model, init, chains)):
        start = {}
        for name in given:
            value = model.space.conform(name, given[name], "init")
            inside = model.space.admitted(name, value)
            if inside is None:
                raise ModelError(
                    f"Chain {chain} cannot start at {show({name: value})}, which is not strictly inside the support of "
                    f"`{name}`, {model.params[name]}."
                )
            start[name] = inside
        if cramped := model.space.without_room(start):
            raise ModelError(
                f"Chain {chain} cannot start at {show(start)}, since `{cramped}`, {model.params[cramped]}, would not "
                "lie strictly between its bounds."
            )
        starts.append(start)
    return starts


def _one_for_each_chain(model: Model, init: Any, chains: int) -> Sequence[Mapping[str, ArrayLike]]:
    if init is None or isinstance(init, Mapping):
        return [init or {}] * chains
    if isinstance(init, Sequence) and all(isinstance(start, Mapping) for start in init):
        if len(init) != chains:
            raise ModelError(f"init has {len(init)} starts for {chains} chains. Pass chains={len(init)}, or one dict.")
        return init
    rows = [model.space.views(row, floats=True) for row in _rows(model, init)]
    if 1 < len(rows) < chains:
        raise ModelError(f"init has {len(rows)} rows for {chains} chains. Pass chains={len(rows)}, or one vector.")
    if len(rows) > chains:  # An ensemble's walkers, of which some may lie where the density is zero.
        rows = list(islice((row for row in rows if _is_possible(model, row)), chains)) or rows
    return list(islice(cycle(rows), chains))


def _rows(model: Model, init: Any) -> np.ndarray:
    """A row for each start, with the parameters end to end."""
    if hasattr(init, "iloc") and set(init.keys()) == set(model.params):  # Labels that are names decide the order.
        init = init[list(model.params)]
    layout = ", ".join(name + (str(list(item.shape)) if item.shape else "") for name, item in model.params.items())
    forms = (
        f'init must be a dict of values, such as {{"mu": 0.0}}, a vector of {model.space.size} number(s) ({layout}, '
        "end to end), or a list of either with one for each chain"
    )
    try:
        array = nan_where_masked(init).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise ModelError(f"{forms}; got a {type(init).__name__} that is none of these.") from None
    shapes: list[tuple[int, ...]] = [(model.space.size,)]
    if len(model.params) == 1:
        shapes += [support.shape for support in model.params.values()]
    fits = array.shape in shapes or (array.ndim > 0 and array.shape[1:] in shapes)
    if not fits or not array.size:
        raise ModelError(f"{forms}; got shape {array.shape}.")
    return array.reshape(-1, model.space.size)


def _is_possible(model: Model, start: Start) -> bool:
    if any(model.space.admitted(name, value) is None for name, value in start.items()):
        return False
    if model.space.without_room(start):
        return False
    try:
        return not model.terms or model.log_density(**start) > -np.inf
    except Exception:  # If no row will do, the first is tried again, and its error is reported then.
        return False
