"""Evenly spaced draws of a run, few enough that looking at them costs little however long it is."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from mcmc_engine.chains.chain import Chain
from mcmc_engine.chains.sinks import Sink
from mcmc_engine.chains.tables import POSTERIOR, STATS

AUDITED_ROWS = 2000  # A chain. The audit looks for extremes among so many.
_MOST_TELLING = 256
_STEP_BETWEEN_ELEMENTS = 2**31 - 1  # A prime, so that the turns spread over a variable and visit no element twice.


def view_stride(draws: int, rows: int) -> int:
    return max(math.ceil(draws / rows), 1)


def telling_draws(
    variables: Sequence[tuple[int, Callable[[slice], np.ndarray]]], chains: int, rows: int
) -> Iterator[tuple[int, int]]:
    """The chain and row of the extremes of each element, or of a NaN, with a random draw after each pair.

    Each variable is its number of elements, and what reads some of them as (chain, row, element). They take turns.
    """
    rng, seen = np.random.default_rng(0), set()

    def places() -> Iterator[int]:
        for turn in range(_MOST_TELLING):
            for size, read in variables:
                if turn < size:
                    element = turn * _STEP_BETWEEN_ELEMENTS % size
                    values = read(slice(element, element + 1))
                    yield from (int(values.argmin()), int(values.argmax()), int(rng.random() * chains * rows))
            yield int(rng.random() * chains * rows)

    for place in islice(places(), _MOST_TELLING):
        if place not in seen:
            seen.add(place)
            yield divmod(place, rows)


class View:
    """At most `rows` draws a chain, from a chain's draw number `since` on.

    If `whole`, only those at which the parameters left out by `keep` were watched.
    """

    def __init__(self, chains: Sequence[Chain], sink: Sink, rows: int, *, whole: bool = True, since: int = 0) -> None:
        self.job, self._sink = chains[0].job, sink
        self.chains = [chain for chain in chains if chain.draws] or list(chains)
        watches = [chain.watch for chain in self.chains if chain.watch] if whole else []
        unit = max((watch.stride for watch in watches), default=1)
        earliest = max(since, sink.discarded, *(watch.first for watch in watches))
        first = unit * math.ceil(earliest / unit) - sink.discarded
        count = 0 if any(watch.first < 0 for watch in watches) else sink.count()
        self.draws = range(first, count, unit * view_stride((count - first) // unit, rows))

    def elements(self, name: str) -> range:
        """The elements of a variable that can be read."""
        return self.job.watched.get(name) or range(math.prod(self.job.model.shapes()[name][0]))

    def statistic(self, name: str, rows: slice = slice(None)) -> np.ndarray:
        return self._sink.read((STATS, name), self.draws[rows])

    def read(self, name: str, rows: slice = slice(None), elements: slice = slice(None)) -> np.ndarray:
        """As (chain, draw, element). The slices are of `draws` and of `elements(name)`."""
        draws, watched = self.draws[rows], self.job.watched
        if name not in watched:
            return self._sink.read((POSTERIOR, name), draws, elements)
        first = sum(len(watched[other]) for other in list(watched)[: list(watched).index(name)])
        numbers = np.array(draws, np.int64) + self._sink.discarded
        columns = slice(first, first + len(watched[name]))
        watches = [chain.watch for chain in self.chains if chain.watch]
        values = np.stack([watch.rows[:, columns][:, elements][numbers // watch.stride] for watch in watches])
        return values.view(np.int64) if name in self.job.model.space.integers else values

    @property
    def has_points(self) -> bool:
        """Whether every element of every parameter can be read."""
        params = self.job.model.params
        return bool(self.draws) and all(len(own) == params[name].size for name, own in self.job.watched.items())

    def point(self, chain: int, row: int) -> np.ndarray:
        """All the parameters at one draw, laid out as a chain holds them."""
        space = self.job.model.space
        values = np.empty(space.size)
        for name, place in space.places.items():
            target = values.view(np.int64) if name in space.integers else values
            target[place] = self.read(name, slice(row, row + 1))[chain, 0]
        return values

    def label(self, name: str, element: int) -> str:
        """What to call one of `elements(name)` in a message."""
        shape, labels = self.job.model.shapes()[name][0], self.job.model.labels
        axes, index = labels.axes(name, shape), np.unravel_index(self.elements(name)[element], shape)
        along = [labels.coords[axis][i] if axis in labels.coords else i for axis, i in zip(axes, index, strict=True)]
        return f"{name}[{', '.join(map(str, along))}]" if along else name
