"""Finds components that can trade places without changing the density, as those of a mixture with no order can."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice, pairwise
from typing import NamedTuple

import numpy as np

from mcmc_engine.model.space import Space
from mcmc_engine.model.supports import CholeskyCorr, Covariance, Ordered

Terms = Callable[[np.ndarray], np.ndarray]  # Gives each term of the log-density at some values.

_MOST_COMPONENTS = 20
_MOST_GUESSES = 40  # For each number of components.
_VALLEY = 1.0


class Symmetry(NamedTuple):
    axes: list[np.ndarray]  # For each axis that the components index, the slots of each component in a row.
    reflected: np.ndarray  # Slots, such as one of two weights, that an exchange turns end for end within their bounds.

    @property
    def components(self) -> int:
        return len(self.axes[0])

    def permuted(self, space: Space, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        values = values.copy()
        for slots in self.axes:
            values[slots] = values[slots[order]]
        if order[0]:
            values[self.reflected] = space.low[self.reflected] + space.high[self.reflected] - values[self.reflected]
        return values

    def exchanged(self, space: Space, values: np.ndarray, pair: Sequence[int]) -> np.ndarray:
        order = np.arange(self.components)
        order[list(pair)] = pair[::-1]
        return self.permuted(space, values, order)

    def keeps_named_bounds(self, space: Space) -> bool:
        unreflected, slots = self._replace(reflected=np.arange(0)), np.arange(space.size)
        pairs = pairwise(range(self.components))
        return all(space.named_bounds.are_kept_by(unreflected.exchanged(space, slots, pair)) for pair in pairs)

    def aligned(self, space: Space, values: np.ndarray, model: np.ndarray) -> np.ndarray:
        """In the labelling that is most like the model's, as far as the order of their most different slot shows."""
        slots = np.hstack(self.axes)
        ordered = np.sort(model[slots], axis=0)
        gaps = np.diff(ordered, axis=0).min(axis=0) / (np.abs(ordered).max(axis=0) + np.finfo(float).tiny)
        column = slots[:, gaps.argmax()]
        return self.permuted(space, values, np.argsort(values[column])[np.argsort(np.argsort(model[column]))])

    def has_distinct_components(self, space: Space, terms: Terms, values: np.ndarray) -> list[bool]:
        """For each pair, whether exchanging them leads to another mode."""
        pairs = combinations(range(self.components), 2)
        return [has_valley(space, terms, values, self.exchanged(space, values, pair)) for pair in pairs]


def has_valley(space: Space, terms: Terms, first: np.ndarray, second: np.ndarray) -> bool:
    middle, continuous = first.copy(), space.block(space.continuous).slots
    middle[continuous] = (first[continuous] + second[continuous]) / 2
    return not terms(middle).sum() > min(terms(first).sum(), terms(second).sum()) - _VALLEY


def _axes(space: Space) -> dict[int, list[np.ndarray]]:
    """By their lengths: the axes of arrays, and the sets of parameters with one support, such as `mu_1` and `mu_2`."""
    found: dict[int, list[np.ndarray]] = defaultdict(list)
    alike: dict[object, list[np.ndarray]] = defaultdict(list)
    for name in space.continuous:
        support = space.params[name]
        if not isinstance(support, Ordered | CholeskyCorr):
            slots = np.arange(space.size)[space.places[name]].reshape(support.shape)
            alike[type(support), support.shape, support.low.tobytes(), support.high.tobytes()].append(slots.ravel())
            for axis, length in enumerate(() if isinstance(support, Covariance) else support.shape):
                found[length].append(np.moveaxis(slots, axis, 0).reshape(length, -1))
    sets = [np.array(members) for members in alike.values() if len(members) > 1]
    for slots in sets:
        found[len(slots)].append(slots)
    return {
        length: [
            slots for slots in axes if all((bound[slots] == bound[slots[0]]).all() for bound in (space.low, space.high))
        ]
        for length, axes in found.items()
        if 1 < length <= _MOST_COMPONENTS
    }


def _guesses(space: Space, components: int, axes: list[np.ndarray]) -> Iterator[Symmetry]:
    """Everything that could take part, and then ever less of it."""
    unlinked = [name for name in space.continuous if name not in space.named_bounds.names]
    scalars = [space.places[name].start for name in unlinked if space.params[name].size == 1]
    shares = [slot for slot in scalars if components == 2 and space.high[slot] - space.low[slot] < np.inf]
    parts = range(len(axes) + len(shares))
    for count in range(len(parts), 0, -1):
        for chosen in combinations(parts, count):
            if own := [axes[k] for k in chosen if k < len(axes)]:
                yield Symmetry(own, np.array([shares[k - len(axes)] for k in chosen if k >= len(axes)], int))


def find_symmetry(space: Space, terms: Terms, peak: np.ndarray, points: np.ndarray) -> Symmetry | None:
    """One that holds at all these points, and takes the peak to another."""
    expected = list(map(terms, points))

    def holds(symmetry: Symmetry) -> bool:
        return symmetry.keeps_named_bounds(space) and all(
            np.allclose(terms(symmetry.exchanged(space, point, pair)), own, rtol=1e-10, atol=1e-8)
            for point, own in zip(points, expected, strict=True)
            for pair in pairwise(range(symmetry.components))
        )

    for components, axes in _axes(space).items():
        for symmetry in islice(_guesses(space, components, axes), _MOST_GUESSES):
            if holds(symmetry) and any(symmetry.has_distinct_components(space, terms, peak)):
                return symmetry
    return None
