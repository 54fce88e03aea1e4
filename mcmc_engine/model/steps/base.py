"""What every derived step offers: a routine, and the conditional density that it takes itself to be drawing from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.model.space import Space
from mcmc_engine.model.state import State
from mcmc_kernels import transforms
from mcmc_kernels.derived.relaxation import Relaxed
from mcmc_kernels.derived.truncation import Bounds
from mcmc_kernels.derived.update import Update
from mcmc_kernels.struct import Routine, fixed

Names = tuple[str, ...]


class BoundStep(NamedTuple):
    routine: Routine
    update: Update
    # Once the update's setup has run: the log-density of these elements of the block, as they now are, given
    # everything else as it was then. It may be off by a constant.
    log_density: Callable[[np.ndarray], float]
    relaxed: Callable[[], Routine] | None = None  # Makes its over-relaxed form.


class DerivedStep(ABC):
    names: Names
    name: str  # For users to read.
    reason: str  # A sentence for users.
    evaluations: float = 0.5  # About its work, in evaluations of the density.
    is_latent = False  # Whether it is for an integer. If so its routine counts `openings`.
    neighbours: Collection[str] = ()  # The parameters that share a term with it.
    can_relax = False  # Whether it is for one number with no bounds but its family's,
    relaxes = False  # and whether it has been chosen for over-relaxation.

    @abstractmethod
    def bind(self, state: State) -> BoundStep:
        """Raises `Underivable` if its code cannot be made."""

    def sets(self, size: int) -> Sequence[np.ndarray]:
        """The sets of the block's elements that it moves together."""
        return [np.arange(size)]


def new_update(state: State, names: Names, setup: list[Routine]) -> Update:
    slots = state.model.space.block(names).slots
    return Update(point=state.point, setup=setup, slots=slots, affected=state.outdated_by(names))


def has_plain_bounds(space: Space, name: str) -> bool:
    """Whether each element of a continuous parameter is only held between fixed bounds, and perhaps its neighbours."""
    is_plain = space.params[name].kind in (transforms.REAL, transforms.BOUNDED, transforms.ORDERED)
    return is_plain and name not in space.named_bounds.names


def new_bounds(space: Space, names: Names, own_low: float, own_high: float) -> Bounds:
    """For a family with these bounds of its own."""
    slots, first = space.block(names).slots, space.params[names[0]]
    low, high = fixed(space.low[slots]), fixed(space.high[slots])
    ordered = first.shape[-1] if first.kind == transforms.ORDERED else 0
    truncates = bool(ordered or (low > own_low).any() or (high < own_high).any())
    return Bounds(low=low, high=high, ordered=ordered, truncates=truncates)


def relaxed(exact: Routine, update: Update, exponent: float, coefficients: Sequence[np.ndarray]) -> Routine:
    return Relaxed(update=update, exact=exact, exponent=exponent, first=coefficients[0], second=coefficients[1])


def block_values(state: State, names: Names) -> np.ndarray:
    return np.concatenate([state.values[name].ravel() for name in names])
