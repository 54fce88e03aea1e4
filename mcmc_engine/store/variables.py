"""Joins the variables that a store holds with those that today's sampler records, so that no value is dropped."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mcmc_engine.chains.tables import Key, Variable

_EARLIER = "earlier_"  # Before the name of a statistic that has since changed its shape.


class Joined(NamedTuple):
    variable: Variable
    source: Key | None  # Where the store has it now, if it does.


def join(stored: Mapping[Key, Variable], recorded: Mapping[Key, Variable]) -> dict[Key, Joined]:
    joined = {key: Joined(_with_gaps(variable), None) for key, variable in recorded.items()}
    for key, old in stored.items():
        if key in recorded and recorded[key].shape == old.shape:
            joined[key] = Joined(Variable(old.shape, np.result_type(old.dtype, recorded[key].dtype)), key)
            continue
        group, name = key
        if key in recorded:
            while (group, name) in stored or (group, name) in joined:
                name = _EARLIER + name
        joined[group, name] = Joined(_with_gaps(old), key)
    return joined


def gaps(variable: Variable, draws: int) -> np.ndarray:
    """Rows for the draws of a sampler that does not record this variable."""
    return np.full((draws, *variable.shape), False if variable.dtype == bool else np.nan, variable.dtype)


def _with_gaps(variable: Variable) -> Variable:
    """Integers have no NaN, so they become floats. ArviZ needs flags to stay flags."""
    return variable if variable.dtype == bool else Variable(variable.shape, np.dtype(float))
