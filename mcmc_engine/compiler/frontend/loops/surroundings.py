"""Everything of Python's that the body of a loop can change: variables, and the items of lists and dicts."""

import functools
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

from mcmc_engine.compiler.frontend.array import Standin, Traced, Value
from mcmc_engine.compiler.frontend.loops.lists import TracedList
from mcmc_engine.compiler.frontend.paths import refuse

UNBOUND = object()

_INERT = (Traced, Standin, int, float, str, type(None))


class Place:
    """Where a value is kept. `initial` is the one that it held before the loop."""

    can_be_unbound = False

    def __init__(self, owner: Any, key: Any = None) -> None:
        self._owner, self._key = owner, key
        self.initial = self.get()

    def get(self) -> Value:
        return self._owner[self._key]

    def set(self, value: Value) -> None:
        self._owner[self._key] = value


class Variable(Place):
    can_be_unbound = True

    def get(self) -> Value:
        return UNBOUND if self._owner == CellType() else self._owner.cell_contents

    def set(self, value: Value) -> None:
        if value is not UNBOUND:
            self._owner.cell_contents = value
        elif self.get() is not UNBOUND:
            del self._owner.cell_contents


class _Attribute(Place):
    def get(self) -> Value:
        return getattr(self._owner, self._key)

    def set(self, value: Value) -> None:
        setattr(self._owner, self._key, value)


class Surroundings:
    """What these functions can reach. The `temporaries` among the first one's variables are left out, and unbound."""

    def __init__(self, functions: Iterable[Any], temporaries: Collection[str]) -> None:
        self.places: list[Place] = []
        self.stacked: list[TracedList] = []
        self.growing: list[Place] = []  # The lengths of those that the loop appends to.
        self._contents: list[tuple[Any, list[Any]]] = []  # Each container, and its keys or else its items.
        self._seen: dict[int, object] = {}
        self._temporaries: list[Variable] = []
        first, *_ = functions = list(functions)
        for name, cell in zip(first.__code__.co_freevars, first.__closure__ or (), strict=True):
            if name in temporaries:
                self._seen[id(cell)] = cell
                self._temporaries.append(Variable(cell))
        pending = list(functions)
        while pending:
            value = pending.pop()
            if not isinstance(value, _INERT) and id(value) not in self._seen:
                self._seen[id(value)] = value
                pending += self._enter(value)
        self._most = [items.most for items in self.stacked]

    def _enter(self, value: Any) -> Iterator[object]:
        kind = type(value)
        if kind is FunctionType:
            for cell in value.__closure__ or ():
                if id(cell) not in self._seen:
                    self._seen[id(cell)] = cell
                    self.places.append(Variable(cell))
                    yield self.places[-1].initial
            yield from (value.__defaults__, value.__kwdefaults__)
        elif kind is TracedList and value.is_stacked:
            self.stacked.append(value)
            self.places.append(_Attribute(value, "length"))
            self.growing += self.places[-1:] if value.is_growing else []
        elif kind in (list, TracedList) or (issubclass(kind, dict) and kind.__module__ in ("builtins", "collections")):
            keys = list(value) if isinstance(value, dict) else range(len(value))
            self._contents.append((value, list(keys) if isinstance(value, dict) else list(value)))
            self.places += [Place(value, key) for key in keys]
            yield from (value[key] for key in keys)
        elif kind in (set, deque):
            self._contents.append((value, list(value)))
            yield from value
        elif issubclass(kind, tuple):
            yield from value
        elif kind is functools.partial:
            yield from (value.func, value.args, value.keywords)
        elif kind in (MethodType, BuiltinMethodType):
            yield value.__self__
        elif kind.__module__ in ("builtins", "itertools") and issubclass(kind, Iterator):
            refuse("the body of a loop that can reach an iterator cannot be captured")

    def changed_otherwise(self) -> bool:
        """Whether a container has gained or lost items, so that its places no longer say what it holds."""
        for container, before in self._contents:
            now = list(container)
            has_places = isinstance(container, list)
            if len(now) != len(before) or not (has_places or all(a is b for a, b in zip(now, before, strict=True))):
                return True
        return False

    def growth(self) -> list[int]:
        """How many items may have been appended to each stacked list."""
        return [items.most - most for items, most in zip(self.stacked, self._most, strict=True)]

    def restore(self) -> None:
        for container, before in self._contents if self.changed_otherwise() else ():
            container.clear()
            if isinstance(container, dict):
                container.update(dict.fromkeys(before))
            elif isinstance(container, set):
                container.update(before)
            else:
                (list if isinstance(container, list) else deque).extend(container, before)
        for place in self.places:
            if place.get() is not place.initial:
                place.set(place.initial)
        for variable in self._temporaries:
            variable.set(UNBOUND)
        for items, most in zip(self.stacked, self._most, strict=True):
            items.most = most
