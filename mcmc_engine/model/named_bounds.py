"""Bounds that are the names of other parameters: the order that they impose, and the room that they leave."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np

from mcmc_engine.errors import ModelError
from mcmc_engine.model.data import unknown_name
from mcmc_engine.model.supports import Integer, Interval, Support
from mcmc_kernels.supports.links import NO_SLOT


def _in_order(earlier: Mapping[str, Collection[str]], fault: str, joint: str) -> list[str]:
    try:
        return list(TopologicalSorter(earlier).static_order())
    except CycleError as error:
        raise ModelError(fault.format(joint.join(f"`{name}`" for name in error.args[1]))) from None


def _parents_first(params: Mapping[str, Support]) -> list[str]:
    """Those that have a named bound, or are one."""
    parents = {name: support.parents for name, support in params.items() if support.parents}
    for name, own in parents.items():
        for parent in own:
            if parent not in params:
                raise ModelError(f"`{name}` has the bound {unknown_name(parent, params, 'parameter')}")
            if isinstance(params[parent], Integer):
                raise ModelError(
                    f"`{name}` has the integer `{parent}` as a bound, but a bound must be continuous. Give `{name}` "
                    "fixed bounds, and return -np.inf where it passes the integer."
                )
    return _in_order(parents, "The bounds form a circle: {}. State each inequality on one side only.", " bounds ")


def with_axes_of_bounds(params: Mapping[str, Support]) -> dict[str, Support]:
    """The supports, in which an Interval with no shape has its bounds' dims. Their lengths need not be known yet."""
    named = dict(params)
    for name in _parents_first(params):
        if isinstance(support := params[name], Interval):
            named[name] = support.with_axes_of([named[parent] for parent in support.parents])
    return named


def shaped_by_bounds(params: Mapping[str, Support]) -> dict[str, Support]:
    """The supports, with each Interval's shape fitted to the parameters that bound it."""
    shaped = dict(params)
    for name in _parents_first(params):
        if isinstance(support := params[name], Interval) and support.parents:
            shaped[name] = support.fitted(name, {parent: shaped[parent].shape for parent in support.parents})
    return shaped


class NamedBounds:
    def __init__(
        self, params: Mapping[str, Support], places: Mapping[str, slice], low: np.ndarray, high: np.ndarray
    ) -> None:
        self._params, self._places, self._low, self._high = params, places, low, high
        self.names = tuple(_parents_first(params))  # The bounded and their bounds. Each comes after its own bounds.
        self.children = tuple(name for name in self.names if params[name].parents)
        self._inequalities = self._from_the_least()
        if name := self.without_room(np.zeros(low.size), ()):
            raise ModelError(f"`{name}`, {params[name]}, has no room between its bounds, whatever their values.")

    def _from_the_least(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pairs of slots, of which the first hold the lesser values. Whatever lies below those has come earlier."""
        found, lesser = [], {name: list[str]() for name in self.names}
        for name in self.children:
            (low, high), own = self._params[name].named_bounds, self.slots(name)
            low_slots, high_slots = self.bound_slots(name)
            if low is not None:
                found.append((low, low_slots, own))
                lesser[name].append(low)
            if high is not None:
                found.append((name, own, high_slots))
                lesser[high].append(name)
        rising = _in_order(lesser, "The bounds ask for {}, which no values satisfy.", " < ")
        return [(first, second) for _, first, second in sorted(found, key=lambda item: rising.index(item[0]))]

    def slots(self, name: str) -> np.ndarray:
        return np.arange(self._places[name].start, self._places[name].stop)

    def bound_slots(self, name: str) -> list[np.ndarray]:
        """Those of each element's low bound, and of its high one."""
        support = self._params[name]
        of_bounds = [
            NO_SLOT if parent is None else self.slots(parent).reshape(self._params[parent].shape)
            for parent in support.named_bounds
        ]
        return [np.broadcast_to(slots, support.shape).ravel() for slots in of_bounds]

    def relatives(self, name: str) -> set[str]:
        """The parameter, and all that any chain of bounds ties to it."""
        found, families = {name}, [{child, *self._params[child].parents} for child in self.children]
        while joining := [family for family in families if family & found and family - found]:
            found.update(*joining)
        return found

    def are_kept_by(self, order: np.ndarray) -> bool:
        """Whether values that are taken in this order of slots always keep the bounds, if they did before."""
        if not self._inequalities:
            return True
        lesser, greater = np.hstack(self._inequalities)
        return set(zip(lesser, greater, strict=True)) == set(zip(order[lesser], order[greater], strict=True))

    def _ranges(self, values: np.ndarray, known: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ends between which each value must lie, given those of the known parameters."""
        is_known = np.zeros(values.size, bool)
        for name in known:
            is_known[self._places[name]] = True
        low, high = np.where(is_known, -np.inf, self._low), np.where(is_known, np.inf, self._high)
        for lesser, greater in self._inequalities:
            np.maximum.at(low, greater, np.where(is_known[lesser], values[lesser], low[lesser]))
        for lesser, greater in reversed(self._inequalities):
            np.minimum.at(high, lesser, np.where(is_known[greater], values[greater], high[greater]))
        return low, high

    def without_room(self, values: np.ndarray, known: Collection[str]) -> str | None:
        """A parameter that cannot lie between its bounds, whatever values those that are not known might take."""
        if not self.children:
            return None
        low, high = self._ranges(values, known)
        for name in self.children:
            place = self._places[name]
            own = values[place]
            if not np.all((low[place] < own) & (own < high[place]) if name in known else low[place] < high[place]):
                return name
        return None

    def make_room(self, values: np.ndarray, given: Collection[str], rng: np.random.Generator) -> None:
        """Move values that are not given until every bound is kept, where that can be done one element at a time."""
        if not self.without_room(values, self.names):
            return
        movable = [name for name in self.names if self._params[name].is_elementwise or name in self.children]
        movable = [name for name in movable if name not in given]
        settled = [name for name in self.names if name not in movable]
        for name in movable:
            low, high = (ends[self._places[name]] for ends in self._ranges(values, settled))
            own = values[self._places[name]]
            stray = (low < high) & ~((low < own) & (own < high))
            own[stray] = _somewhere_between(low[stray], high[stray], rng)
            settled.append(name)


@np.errstate(invalid="ignore")
def _somewhere_between(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gaps = np.exp(rng.uniform(-2, 2, low.size))
    between = low + (high - low) * gaps / (1 + gaps)
    return np.select([high - low < np.inf, low > -np.inf, high < np.inf], [between, low + gaps, high - gaps], gaps)
