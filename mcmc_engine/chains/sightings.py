"""The points that a chain reports for the audit, and for warnings."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mcmc_kernels.obstructions import DIVERGENCE, KINDS, NO_GRADIENT, PLUNGE, ZERO_DENSITY, Obstructions, empty


class Kind(Enum):
    INIT = auto()  # A start at values that the user gave.
    START = auto()
    END_OF_WARMUP = auto()
    IN_WARMUP = auto()  # Where the chain was at a pause, or where a hotter rung was.
    DRAW = auto()
    FAILURE = auto()  # Where an exception was raised.
    ZERO_DENSITY = auto()
    PLUNGE = auto()
    NO_GRADIENT = auto()
    DIVERGENCE = auto()


OBSTRUCTION_KINDS = {
    ZERO_DENSITY: Kind.ZERO_DENSITY,
    PLUNGE: Kind.PLUNGE,
    NO_GRADIENT: Kind.NO_GRADIENT,
    DIVERGENCE: Kind.DIVERGENCE,
}


class Sighting(NamedTuple):
    kind: Kind
    values: np.ndarray


def drain(obstructions: Obstructions) -> Iterator[Sighting]:
    """The points that have been sampled since the last call."""
    rows = obstructions.rows.reshape(KINDS, -1, obstructions.rows.shape[1])
    for number, kind in OBSTRUCTION_KINDS.items():
        yield from (Sighting(kind, row) for row in rows[number, : obstructions.offered[number]].copy())
    empty(obstructions)
