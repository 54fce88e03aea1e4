"""The points that a chain reports for the audit, and for warnings."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mcmc_kernels.point import Obstructions
from mcmc_kernels.reservoir import empty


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


class Sighting(NamedTuple):
    kind: Kind
    values: np.ndarray


def drain(obstructions: Obstructions) -> Iterator[Sighting]:
    """The points that have been sampled since the last call."""
    for kind, reservoir in (
        (Kind.ZERO_DENSITY, obstructions.zero_density),
        (Kind.PLUNGE, obstructions.plunge),
        (Kind.NO_GRADIENT, obstructions.no_gradient),
        (Kind.DIVERGENCE, obstructions.divergence),
    ):
        if offered := reservoir.offered[0]:
            yield from (Sighting(kind, row) for row in reservoir.rows[:offered].copy())
            empty(reservoir)
