"""The points that a chain reports for the audit, and for warnings."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mcmc_engine.model.space import Space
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
    if not obstructions.offered.any():
        return
    rows = obstructions.rows.reshape(KINDS, -1, obstructions.rows.shape[1])
    for number, kind in OBSTRUCTION_KINDS.items():
        yield from (Sighting(kind, row) for row in rows[number, : obstructions.offered[number]].copy())
    empty(obstructions)


def relabelled(
    space: Space, names: Sequence[str], values: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Copies of the values, each with one element of these integers moved. If such moves are few, all are made."""
    slots, integers = space.block(names).slots, values.view(np.int64)
    low = np.maximum(space.low[slots], integers[slots] - count)
    high = np.minimum(space.high[slots], integers[slots] + count)
    ends = np.cumsum(high - low + 1).astype(int)
    for move in rng.choice(ends[-1], min(count, ends[-1]), replace=False):
        element, moved = np.searchsorted(ends, move, "right"), values.copy()
        moved.view(np.int64)[slots[element]] = high[element] - (ends[element] - 1 - move)
        yield moved
