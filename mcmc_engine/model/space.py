"""Lays a model's parameters end to end in one vector of values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.errors import ModelError
from mcmc_engine.model.data import check_names, unknown_name
from mcmc_engine.model.supports import LARGEST_INTEGER, Support
from mcmc_kernels import chart
from mcmc_kernels.chart import Chart, Domain, admit, constrain_alone
from mcmc_kernels.struct import fixed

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


class Space:
    """The values are floats, except that an integer parameter's hold the bits of int64s."""

    def __init__(self, params: Mapping[str, Support]) -> None:
        if not isinstance(params, Mapping) or not params:
            raise ModelError('params must be a dict of supports, such as {"mu": mc.Real(), "sigma": mc.Positive()}.')
        check_names(params, "params")
        self.params, self.places, self.size = dict(params), dict[str, slice](), 0
        for name, support in params.items():
            if not isinstance(support, Support):
                raise ModelError(f"params[{name!r}] must be a support, such as mc.Real(3); got {support!r}.")
            self.places[name] = slice(self.size, self.size + support.size)
            self.size += support.size
        self.low = fixed(np.concatenate([support.low.ravel() for support in params.values()]))
        self.high = fixed(np.concatenate([support.high.ravel() for support in params.values()]))
        self.integers = tuple(name for name, support in params.items() if support.kind == chart.INTEGER)
        self.continuous = tuple(name for name in params if name not in self.integers)
        self._blocks: dict[tuple[str, ...], Block] = {}

    def block(self, names: Sequence[str]) -> Block:
        if (names := tuple(names)) not in self._blocks:
            self._blocks[names] = self._lay_out(names)
        return self._blocks[names]

    def _lay_out(self, names: tuple[str, ...]) -> Block:
        pieces: list[list[int]] = []
        coordinates, periods, size = {}, [np.empty(0)], 0
        for name in names:
            support, place = self.params[name], self.places[name]
            free = coordinates[name] = slice(size, size := size + support.freedom)
            periodic = support.kind == chart.PERIODIC
            periods.append(np.ravel(support.high - support.low) if periodic else np.full(support.freedom, np.inf))
            last = pieces[-1] if pieces else None
            if (
                last
                and support.kind in (chart.REAL, chart.BOUNDED)
                and (last[0], last[2]) == (support.kind, place.start)
            ):
                last[2], last[4] = place.stop, free.stop
            else:
                pieces.append([support.kind, place.start, place.stop, free.start, free.stop, (1, *support.shape)[-1]])
        domain = Domain(pieces=fixed(np.reshape(pieces, (-1, 6)), np.int64), low=self.low, high=self.high)
        slots = [np.arange(0), *(np.arange(self.size)[self.places[name]] for name in names)]
        return Block(names, domain, fixed(np.concatenate(slots), np.int64), coordinates, fixed(np.concatenate(periods)))

    def views(self, values: np.ndarray, *, floats: bool = False) -> dict[str, np.ndarray]:
        """Each parameter's part of a vector, in its shape."""
        return {
            name: (values[place] if floats or name not in self.integers else values[place].view(np.int64)).reshape(
                self.params[name].shape
            )
            for name, place in self.places.items()
        }

    def conform(self, name: str, value: Any, role: str) -> np.ndarray:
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
                if support.kind == chart.PERIODIC:
                    position[free] = rng.uniform(support.low.ravel(), support.high.ravel())
                else:
                    position[free] *= spread if support.kind == chart.REAL else min(spread, 5.0)
            constrain_alone(Chart(domain=block.domain, values=values, position=position))
            for name in self.integers:
                low, high = self.low[self.places[name]], self.high[self.places[name]]
                centre, reach = (
                    np.clip(0, low, high),
                    np.where(high - low < LARGEST_INTEGER / 2, np.inf, 10 * spread**2),
                )
                first, last = np.maximum(low, centre - reach), np.minimum(high, centre + reach)
                # Latent counts and indicators are often possible only if they are all large, or all small.
                ends = {3: (last, last), 4: (first, first)}.get(attempt % 5, (first, last))
                values[self.places[name]].view(np.int64)[:] = rng.integers(ends[0].astype(int), ends[1].astype(int) + 1)
            yield values
