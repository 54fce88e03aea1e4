"""What a survey has found out about a density, before any chain starts. It never changes during a run."""

from dataclasses import dataclass, field, fields

import numpy as np

from mcmc_engine.model.space import Space
from mcmc_kernels.samplers.jumps import Modes
from mcmc_kernels.samplers.relabelling import Exchange
from mcmc_kernels.struct import fixed

WEIGHTY = 0.01  # The share of the mass from which chains start in a mode, and a run must visit it.


def _nothing() -> np.ndarray:
    return np.zeros(0, int)


@dataclass(frozen=True)
class Survey:
    """Every field is an array, so that a checkpoint can hold it. One that is empty says that nothing was found.

    Coordinates are those of `mixed_target`.
    """

    starts: np.ndarray = field(default_factory=_nothing)  # Rows of values, which the chains take in turn.
    scales: np.ndarray = field(default_factory=_nothing)  # Of each coordinate, given the others.

    # If there are several modes: a row for each, the heaviest first.
    weights: np.ndarray = field(default_factory=_nothing)
    homes: np.ndarray = field(default_factory=_nothing)  # The values at a typical point.
    centres: np.ndarray = field(default_factory=_nothing)
    roots: np.ndarray = field(default_factory=_nothing)  # Lower factors of their covariances, or columns of sds.
    unfitted: np.ndarray = field(default_factory=_nothing)  # The weights of further peaks, for which there was no room.

    # If components are interchangeable: the slots of each, in a row, for each axis of a parameter that they index.
    exchanged: np.ndarray = field(default_factory=_nothing)
    exchange_starts: np.ndarray = field(default_factory=_nothing)  # The column at which each axis begins.
    reflected: np.ndarray = field(default_factory=_nothing)  # Slots that an exchange of two turns end for end.
    relabels: np.ndarray = field(default_factory=lambda: np.zeros((), bool))  # Whether the draws show every labelling.

    def arrays(self) -> dict[str, np.ndarray]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def for_starts_alone(self) -> "Survey":
        """For a sampler with other coordinates. Its chains keep the labelling that they start in."""
        symmetry = {name: getattr(self, name) for name in ("exchanged", "exchange_starts", "reflected")}
        return Survey(starts=self.starts, **symmetry)

    def suits(self, space: Space) -> bool:
        """A stored one may not, if it was made with the integers as coordinates and they are now summed out."""
        count = space.block(space.continuous).size + space.block(space.integers).slots.size
        return self.scales.size in (0, count)

    def modes(self) -> Modes:
        is_dense = self.roots.shape[2] > 1
        diagonals = np.diagonal(self.roots, 0, 1, 2) if is_dense else self.roots[..., 0]
        chances = np.maximum(self.weights, 0.2 / len(self.weights))
        return Modes(
            centres=fixed(self.centres),
            roots=fixed(self.roots.reshape(-1, self.roots.shape[2])),
            log_volumes=fixed(np.log(diagonals).sum(axis=1)),
            chances=fixed(chances / chances.sum()),
        )

    def exchange(self, low: np.ndarray, high: np.ndarray) -> Exchange:
        """`low` and `high` bound each of the values."""
        axes = np.split(self.exchanged, self.exchange_starts[1:], axis=1)
        return Exchange(
            components=len(self.exchanged),
            slots=fixed(np.concatenate([axis.ravel() for axis in axes]), np.int64),
            starts=fixed(np.append(self.exchange_starts * len(self.exchanged), self.exchanged.size), np.int64),
            reflected=fixed(self.reflected, np.int64),
            totals=fixed(low[self.reflected] + high[self.reflected]),
        )
