"""Lays a model's parameters end to end in one vector of values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.errors import ModelError
from mcmc_engine.model.data import check_names, unknown_name
from mcmc_engine.model.supports import LARGEST_INTEGER, Support
from mcmc_kernels import transforms
from mcmc_kernels.struct import fixed
from mcmc_kernels.transforms import Domain, Segment, Transform, admit, set_values

_PLAIN_ATTEMPTS = 20


class Block(NamedTuple):
    """Some of the parameters, as kernels see them."""

    names: tuple[str, ...]
    domain: Domain
    slots: np.ndarray  # Its places in the values.
    coordinates: dict[str, slice]  # Each parameter's place in the unconstrained position.
    periods: np.ndarray  # One for each coordinate of that position.

    @property
    def size(self) -> int:
        return self.periods.size


def _can_extend(segment: Segment, support: Support, place: slice, free: slice) -> bool:
    """Neighbours of one kind share a segment, if their elements are transformed one by one."""
    is_next = segment.value_stop == place.start and segment.position_stop == free.start
    return support.is_elementwise and segment.kind == support.kind and is_next


def check_params(params: Mapping[str, Support]) -> None:
    if not isinstance(params, Mapping) or not params:
        raise ModelError('params must be a dict of supports, such as {"mu": mc.Real(), "sigma": mc.Positive()}.')
    check_names(params, "params")
    for name, support in params.items():
        if not isinstance(support, Support):
            raise ModelError(f"params[{name!r}] must be a support, such as mc.Real(3); got {support!r}.")


class Space:
    """The values are floats, except that an integer parameter's hold the bits of int64s."""

    def __init__(self, params: Mapping[str, Support]) -> None:
        self.params, self.places, self.size = dict(params), dict[str, slice](), 0
        for name, support in params.items():
            self.places[name] = slice(self.size, self.size + support.size)
            self.size += support.size
        self.low = fixed(np.concatenate([support.low.ravel() for support in params.values()]))
        self.high = fixed(np.concatenate([support.high.ravel() for support in params.values()]))
        self.integers = tuple(name for name, support in params.items() if support.kind == transforms.INTEGER)
        self.continuous = tuple(name for name in params if name not in self.integers)
        self._blocks: dict[tuple[tuple[str, ...], tuple[str, ...]], Block] = {}

    def block(self, names: Sequence[str], rescaled: tuple[str, ...] = ()) -> Block:
        """Those that are `rescaled` have their coordinates, but its domain leaves them alone."""
        key = tuple(names), rescaled
        if key not in self._blocks:
            self._blocks[key] = self._lay_out(*key)
        return self._blocks[key]

    def _lay_out(self, names: tuple[str, ...], rescaled: tuple[str, ...]) -> Block:
        segments: list[Segment] = []
        coordinates, periods, size = {}, [np.empty(0)], 0
        for name in names:
            support, place = self.params[name], self.places[name]
            free = coordinates[name] = slice(size, size + support.unconstrained_size)
            size = free.stop
            if support.kind == transforms.PERIODIC:
                periods.append(np.ravel(support.high - support.low))
            else:
                periods.append(np.full(support.unconstrained_size, np.inf))
            if name in rescaled:
                continue
            if segments and _can_extend(segments[-1], support, place, free):
                segments[-1].value_stop, segments[-1].position_stop = place.stop, free.stop
            else:
                segment = Segment(
                    kind=support.kind,
                    value_start=place.start,
                    value_stop=place.stop,
                    position_start=free.start,
                    position_stop=free.stop,
                    width=support.shape[-1] if support.shape else 1,
                )
                segments.append(segment)
        domain = Domain(segments=segments, low=self.low, high=self.high)
        slots = [np.arange(0), *(np.arange(self.size)[self.places[name]] for name in names)]
        return Block(names, domain, fixed(np.concatenate(slots), np.int64), coordinates, fixed(np.concatenate(periods)))

    def views(self, values: np.ndarray, *, floats: bool = False) -> dict[str, np.ndarray]:
        """Each parameter's part of a vector, in its shape."""
        views = {}
        for name, place in self.places.items():
            part = values[place]
            if name in self.integers and not floats:
                part = part.view(np.int64)
            views[name] = part.reshape(self.params[name].shape)
        return views

    def conform(self, name: str, value: ArrayLike, role: str) -> np.ndarray:
        """A user's value for a parameter, as floats of its shape."""
        if name not in self.params:
            raise ModelError(f"{role} has {unknown_name(name, self.params, 'parameter')}")
        try:
            return np.broadcast_to(np.asarray(value, float), self.params[name].shape)
        except (TypeError, ValueError):
            shape = self.params[name].shape
            raise ModelError(f"{role} needs numbers of shape {shape} for `{name}`; got {value!r}.") from None

    def admitted(self, name: str, value: np.ndarray) -> np.ndarray | None:
        """The value, wrapped if it is periodic, or None if it lies outside the support."""
        values = np.zeros(self.size)
        values[self.places[name]] = value.ravel()
        inside = admit(self.block([name]).domain, values)
        return values[self.places[name]].reshape(value.shape) if inside else None

    def scatter(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Endless random values: first near the origin of the unconstrained scale, then at other scales and signs."""
        block = self.block(self.continuous)
        for attempt in count():
            values, position = np.zeros(self.size), rng.uniform(-2, 2, block.size)
            spread = 1.0 if attempt < _PLAIN_ATTEMPTS else 10 ** rng.uniform(-2, 3)
            if attempt >= _PLAIN_ATTEMPTS and attempt % 3:
                position = np.abs(position) * (1 if attempt % 3 == 1 else rng.choice([-1, 1]))
            for name, free in block.coordinates.items():
                support = self.params[name]
                if support.kind == transforms.PERIODIC:
                    position[free] = rng.uniform(support.low.ravel(), support.high.ravel())
                else:
                    position[free] *= spread if support.kind == transforms.REAL else min(spread, 5.0)
            set_values(Transform(domain=block.domain, values=values, position=position))
            for name in self.integers:
                low, high = self.low[self.places[name]], self.high[self.places[name]]
                centre = np.clip(0, low, high)
                reach = np.where(high - low < LARGEST_INTEGER / 2, np.inf, 10 * spread**2)
                first, last = np.maximum(low, centre - reach), np.minimum(high, centre + reach)
                # Latent counts and indicators are often possible only if they are all large, or all small.
                if attempt % 5 == 3:
                    first = last
                elif attempt % 5 == 4:
                    last = first
                values[self.places[name]].view(np.int64)[:] = rng.integers(first.astype(int), last.astype(int) + 1)
            yield values
