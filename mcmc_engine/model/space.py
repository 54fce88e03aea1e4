"""Lays a model's parameters end to end in one vector of values."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.errors import ModelError
from mcmc_engine.model.blocks import Block, new_domain, own_segment
from mcmc_engine.model.data import check_names, unknown_name
from mcmc_engine.model.named_bounds import NamedBounds, shaped_by_bounds
from mcmc_engine.model.supports import LARGEST_INTEGER, Support
from mcmc_kernels import transforms
from mcmc_kernels.struct import fixed
from mcmc_kernels.supports.segment import Domain
from mcmc_kernels.transforms import Transform, admit, set_values

_PLAIN_ATTEMPTS = 20


def check_params(params: Mapping[str, Support]) -> None:
    if not isinstance(params, Mapping) or not params:
        raise ModelError('params must be a dict of supports, such as {"mu": mc.Real(), "sigma": mc.Positive()}.')
    check_names(params, "params")
    for name, support in params.items():
        if not isinstance(support, Support):
            raise ModelError(f"params[{name!r}] must be a support, such as mc.Real(3); got {support!r}.")


class Space:
    """The values are floats, except that an integer parameter's hold the bits of int64s."""

    def __init__(self, params: Mapping[str, Support], hidden: Collection[str] = ()) -> None:
        """The `hidden` parameters keep their room in the vector, and are otherwise left out."""
        everything = shaped_by_bounds(params)
        self.params, self.places, self.size = dict[str, Support](), dict[str, slice](), 0
        for name, support in everything.items():
            if name not in hidden:
                self.params[name], self.places[name] = support, slice(self.size, self.size + support.size)
            self.size += support.size
        self.low = fixed(np.concatenate([support.low.ravel() for support in everything.values()]))
        self.high = fixed(np.concatenate([support.high.ravel() for support in everything.values()]))
        self.named_bounds = NamedBounds(self.params, self.places, self.low, self.high)
        self.integers = tuple(name for name, support in self.params.items() if support.kind == transforms.INTEGER)
        self.continuous = tuple(name for name in self.params if name not in self.integers)
        self._blocks: dict[tuple[tuple[str, ...], tuple[str, ...]], Block] = {}
        self._own_domains: dict[str, Domain] = {}

    def block(self, names: Sequence[str], rescaled: tuple[str, ...] = ()) -> Block:
        key = tuple(names), rescaled
        if key not in self._blocks:
            self._blocks[key] = Block(*key, self.params, self.places, self.named_bounds)
        return self._blocks[key]

    def domain(self, block: Block) -> Domain:
        """A new one, for one thread."""
        return new_domain(block.early + block.late, self.low, self.high, block.follows_others)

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
        """The value, wrapped if it is periodic, or None if it lies outside the support. Named bounds do not count."""
        domain = self._own_domains.get(name)
        if domain is None or domain.work.size:  # Another thread may be using that.
            segment = own_segment(self.params[name], self.places[name])
            domain = self._own_domains[name] = new_domain([segment], self.low, self.high)
        values = np.zeros(self.size)
        values[self.places[name]] = value.ravel()
        inside = admit(domain, values)
        return values[self.places[name]].reshape(value.shape) if inside else None

    def without_room(self, given: Mapping[str, np.ndarray]) -> str | None:
        """A parameter for which these values of some leave no place between its named bounds."""
        values = np.zeros(self.size)
        for name, value in given.items():
            values[self.places[name]] = np.ravel(value)
        return self.named_bounds.without_room(values, given)

    def contains(self, values: np.ndarray) -> bool:
        """Whether the continuous parameters' values lie in their supports, named bounds included."""
        return admit(self.domain(self.block(self.continuous)), values.copy())

    def insert(self, values: np.ndarray, given: Mapping[str, np.ndarray], rng: np.random.Generator) -> None:
        """Put the values of any parameters in place, and move the others if they would then break a named bound."""
        views = self.views(values)
        for name in given.keys() & views.keys():
            views[name][...] = given[name]
        self.named_bounds.make_room(values, given, rng)

    def scatter(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Endless random values: first near the origin of the unconstrained scale, then at other scales and signs."""
        block = self.block(self.continuous)
        domain = self.domain(block)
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
                    position[free] *= (
                        spread if support.kind in (transforms.REAL, transforms.ZERO_SUM) else min(spread, 5.0)
                    )
            set_values(Transform(domain=domain, values=values, position=position))
            self.named_bounds.make_room(values, (), rng)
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
