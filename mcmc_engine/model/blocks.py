"""Describes some of a model's parameters to the kernels that transform them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mcmc_engine.model.named_bounds import NamedBounds
from mcmc_engine.model.supports import Ordered, Support, descendants
from mcmc_kernels import transforms
from mcmc_kernels.struct import fixed
from mcmc_kernels.supports import correlation, covariance, links, ordered, simplex, zero_sum
from mcmc_kernels.supports.links import NO_SLOT, Links
from mcmc_kernels.supports.segment import Domain, Segment, addresses

_KERNELS = {
    transforms.SIMPLEX: simplex.KERNELS,
    transforms.ORDERED: ordered.KERNELS,
    transforms.ZERO_SUM: zero_sum.KERNELS,
    transforms.CORRELATION: correlation.KERNELS,
    transforms.COVARIANCE: covariance.KERNELS,
}
_NOWHERE = slice(0, 0)
_NO_WORK = fixed([])


def _extent(place: slice, free: slice) -> dict[str, int]:
    return {
        "value_start": place.start,
        "value_stop": place.stop,
        "position_start": free.start,
        "position_stop": free.stop,
    }


def _links(place: slice, free: slice, slots: Sequence[np.ndarray]) -> Links:
    """`slots` has those of the values, of their low bounds and of their high ones. With no place, they are held."""
    own, low, high = (fixed(item, np.int64) for item in slots)
    fields = _extent(place, free) | addresses(links.KERNELS, Links)
    is_held = place == _NOWHERE
    return Links(kind=transforms.LINKED, width=1, slots=own, low_slots=low, high_slots=high, is_held=is_held, **fields)


def _middles(first: int, last: int, width: int) -> Iterator[tuple[int, int, int]]:
    """Each column from `first` to `last` with the two that bound it: the middle one, and then those of each half."""
    if first <= last:
        middle = (first + last) // 2
        yield middle, first - 1 if first else NO_SLOT, last + 1 if last + 1 < width else NO_SLOT
        yield from _middles(first, middle - 1, width)
        yield from _middles(middle + 1, last, width)


def own_segment(support: Support, place: slice, free: slice = _NOWHERE) -> Segment:
    """It ignores any bound that is another parameter."""
    kind, width = transforms.BOUNDED if support.parents else support.kind, support.shape[-1] if support.shape else 1
    if isinstance(support, Ordered) and support.is_bounded:  # By halving, the origin spreads its values evenly.
        columns, rows = np.transpose(list(_middles(0, width - 1, width))), np.arange(place.start, place.stop, width)
        return _links(place, free, [np.where(own == NO_SLOT, NO_SLOT, rows[:, None] + own).ravel() for own in columns])
    kernels = addresses(_KERNELS[kind], Segment) if kind in _KERNELS else {}
    return Segment(kind=kind, width=width, **_extent(place, free), **kernels)


def new_domain(segments: list[Segment], low: np.ndarray, high: np.ndarray, follows_others: bool = False) -> Domain:
    kinds = [segment.kind for segment in segments]
    sides = [segment.width for segment, kind in zip(segments, kinds, strict=True) if kind == transforms.COVARIANCE]
    work = fixed(np.zeros(covariance.WORK_MATRICES * max(sides) ** 2)) if sides else _NO_WORK
    has_links = transforms.LINKED in kinds
    return Domain(segments=segments, low=low, high=high, work=work, has_links=has_links, follows_others=follows_others)


def _can_extend(segment: Segment, support: Support, place: slice, free: slice) -> bool:
    """Neighbours of one kind share a segment, if their elements are transformed one by one."""
    is_next = segment.value_stop == place.start and segment.position_stop == free.start
    return support.is_elementwise and segment.kind == support.kind and is_next


def _periods(support: Support) -> np.ndarray:
    if support.kind == transforms.PERIODIC:
        return np.ravel(support.high - support.low)
    return np.full(support.unconstrained_size, np.inf)


class Block:
    """Some of the parameters, as kernels see them. Those that are `rescaled` have coordinates, but no segments."""

    def __init__(
        self,
        names: tuple[str, ...],
        rescaled: tuple[str, ...],
        params: Mapping[str, Support],
        places: Mapping[str, slice],
        bounds: NamedBounds,
    ) -> None:
        self.names, self.size = names, 0
        self.coordinates: dict[str, slice] = {}  # Each parameter's place in the unconstrained position.
        self.early: list[Segment] = []  # Those whose values need none of the rescaled parameters',
        self.late: list[Segment] = []  # and the rest, with any that only hold a parameter outside the block.
        for name in names:
            support, place = params[name], places[name]
            free = self.coordinates[name] = slice(self.size, self.size + support.unconstrained_size)
            self.size = free.stop
            if name in rescaled or support.parents:
                continue
            if self.early and _can_extend(self.early[-1], support, place, free):
                self.early[-1].value_stop, self.early[-1].position_stop = place.stop, free.stop
            else:
                self.early.append(own_segment(support, place, free))

        waiting = descendants({name: params[name] for name in names}, rescaled)
        moved = [name for name in bounds.children if name in names]
        held = [name for name in bounds.children if name not in names and set(params[name].parents) & set(names)]
        for name in moved + held:
            place, free = (places[name], self.coordinates[name]) if name in moved else (_NOWHERE, _NOWHERE)
            segment = _links(place, free, [bounds.slots(name), *bounds.bound_slots(name)])
            (self.late if name in waiting or name in held else self.early).append(segment)

        def slots(some: Sequence[str]) -> np.ndarray:
            return fixed(np.concatenate([np.arange(0), *map(bounds.slots, some)]), np.int64)

        linked = {other for name in moved + held for other in (name, *params[name].parents)}
        self.slots = slots(names)  # Its places in the values,
        self.neighbours = slots(sorted(linked - set(names)))  # and those outside it that its segments read.
        self.follows_others = any(parent not in names for name in moved for parent in params[name].parents)
        self.periods = fixed(np.concatenate([np.empty(0), *(_periods(params[name]) for name in names)]))
