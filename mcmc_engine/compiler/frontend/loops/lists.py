"""Lists in a trace. One that a captured loop changes keeps its items in arrays, with a row for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from mcmc_engine.compiler.frontend import paths, scalars
from mcmc_engine.compiler.frontend.array import StackedList, Traced, Value, depends, node_of, wrap
from mcmc_engine.compiler.frontend.complex_array import Complex
from mcmc_engine.compiler.frontend.keys import Within
from mcmc_engine.compiler.frontend.loops import forms
from mcmc_engine.compiler.frontend.loops.forms import Form, Group, Leaf, common_form, form_of
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.frontend.storage import Storage
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import cast, where
from mcmc_engine.compiler.graph.kinds import DTYPES
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.node import Node


class NeedsRows(BaseException):
    """Unwinds to the outermost loop that is to change a list, which stacks it in this form and starts again."""

    def __init__(self, items: "TracedList", form: Form, grows: bool) -> None:
        self.items, self.form, self.grows = items, form, grows


def _stacked(items: Sequence[Value], form: Form) -> list[Node]:
    """For each leaf of the form, its nodes in all the items."""
    if not items:
        return [as_node(np.zeros((0, *shape), DTYPES[kind])) for shape, kind in form.leaves()]
    if isinstance(form, forms.Number) and not depends(items):
        values = np.array(items, float)
        if form.kind != "i" or np.abs(values).max() < paths.EXACT:
            return [as_node(values.astype(DTYPES[form.kind]))]
    paths.require_short(len(items))
    return [combine(nodes, np.stack) for nodes in zip(*map(form.nodes, items), strict=True)]


@dataclass(frozen=True)
class Rows(Form):
    """A list of items that have one form."""

    item: Form
    length: int

    def leaves(self) -> list[Leaf]:
        return [((self.length, *shape), kind) for shape, kind in self.item.leaves()]

    def nodes(self, value: Value) -> list[Node]:
        if not (isinstance(value, TracedList) and value.is_stacked):
            return _stacked(value, self.item)
        return [cast(rows[: self.length].node, kind) for rows, (_, kind) in zip(value.rows, self.leaves(), strict=True)]

    def arrays(self, value: Value) -> list[Traced]:
        if isinstance(value, TracedList) and value.is_stacked:
            return value.rows
        return [array for item in value for array in self.item.arrays(item)] if self.item.arrays(value[0]) else []

    def built(self, nodes: Iterator[Node]) -> Value:
        made = TracedList()
        made.hold(self.item, [next(nodes) for _ in self.item.leaves()], self.length)
        made.is_copy = True
        return made

    def joined(self, other: Form) -> Form | None:
        item = self.item.joined(other.item) if isinstance(other, Rows) and other.length == self.length else None
        return item and Rows(item, self.length)


def _form_of_list(items: list[Value]) -> Form | None:
    if isinstance(items, TracedList) and items.is_stacked:
        return Rows(items.form, items.length) if isinstance(items.length, int) else None
    item = common_form(list(map(form_of, items)))
    return item and Rows(item, len(items))


forms.FORMS_OF_LISTS.append(_form_of_list)


def _item(form: Form, rows: Sequence[Traced], position: Within | int) -> Value:
    """It stands for an object that the list holds, so it cannot be changed."""
    item = form.built(node_of(array[position]) for array in rows)
    for array in form.arrays(item):
        array.storage.is_listed = True
    return item


def item_at(items: Sequence[Value], position: Node) -> Value:
    """An item of any list or tuple, at a position that varies and is in range."""
    form = common_form(list(map(form_of, items))) or refuse("a list of unlike items is indexed by a value that varies")
    return _item(form, [wrap(node) for node in _stacked(items, form)], Within(position))


class IndexedList(StackedList):
    """A list that can be read at a position that varies."""

    def __getitem__(self, key: Any) -> Value:
        if isinstance(key, Traced) and key.varies:
            return item_at(self, paths.checked_index(key.as_index(), len(self)))
        return super().__getitem__(key)


class _Hidden:
    """All that a stacked list holds, for code that reaches past its methods."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        refuse("a list that a loop has filled is passed to code that cannot be traced")

    __getattr__ = __bool__ = __eq__ = __float__ = __add__ = __radd__ = __mul__ = __rmul__ = __array__ = _refuse


def _one_by_one(name: str) -> Any:
    def method(self: "TracedList", *arguments: object, **keywords: object) -> Value:
        self._unstack()
        return getattr(list, name)(self, *arguments, **keywords)

    return method


def _on_a_copy(operation: Any) -> Any:
    return lambda self, *others: operation(
        list(self), *(list(item) if isinstance(item, list) else item for item in others)
    )


class TracedList(IndexedList):
    """A list that the traced function has made.

    Once it `is_stacked`, `rows` holds an array for each leaf of its items' `form`, of which `length` rows are in use.
    `most` bounds that length, unless a loop of unknown length appends to it: then it `may_overflow` its rows.
    """

    form: Form
    rows: list[Traced]
    length: Value
    most: int
    is_growing = False  # Whether a loop that is being captured appends to it.
    may_overflow = False
    is_copy = False  # Whether it stands for another list, which would not see a change.

    def __init__(self, items: Sequence[Value] = ()) -> None:
        super().__init__(items)
        self.made_in = paths.current()

    def hold(self, form: Form, rows: Sequence[Node], length: int) -> None:
        list.__setitem__(self, slice(None), [_Hidden()])
        self.is_stacked, self.form, self.length, self.most = True, form, length, length
        self.rows = [Traced(Storage(node), is_array=True) for node in rows]
        self.capacity = rows[0].shape[0] if rows else length

    def make_room(self, form: Form, capacity: int) -> None:
        """Stack it, with this many rows. No loop that is open may have seen it."""
        if self.is_stacked:
            rows = [cast(array.node, kind) for array, (_, kind) in zip(self.rows, form.leaves(), strict=True)]
            length, most = self.length, self.most
        else:
            for array in (array for item in self for array in form.arrays(item)):
                array.storage.is_listed = True
            rows, length, most = _stacked(self, form), len(self), len(self)

        def padded(codes: list[np.ndarray]) -> np.ndarray:
            kept = codes[0][:most]
            return np.concatenate([kept, np.zeros((capacity - len(kept), *kept.shape[1:]), int)])

        self.hold(form, [combine([node], padded) for node in rows], length)
        self.most, self.capacity = most, capacity

    def as_array(self) -> Value:
        """What `np.array` makes of a stacked list."""
        columns = self.columns()
        if isinstance(columns, tuple) and isinstance(self.length, int):
            return wrap(combine(list(map(node_of, columns)), lambda codes: np.stack(codes, axis=1)))
        return (
            columns
            if isinstance(columns, Traced | Complex)
            else refuse("this list cannot be made into an array in a trace")
        )

    def columns(self) -> Value:
        """One item, with an array of all the items' values in the place of each of its own."""
        form = self.form if self.is_stacked else common_form(list(map(form_of, self)))
        if form is None:
            refuse("the items of this list differ in type or shape")
        if self.is_stacked:
            arrays = (array[: self.length].copy() for array in self.rows)
        else:
            arrays = (wrap(node) for node in _stacked(self, form))

        def gathered(part: Form) -> Value:
            if isinstance(part, Rows):
                return gathered(part.item)
            return part.made_of(list(map(gathered, part.members))) if isinstance(part, Group) else next(arrays)

        return gathered(form)

    def append(self, item: Value) -> None:
        is_own = self.made_in is paths.current()
        if is_own and not self.is_stacked:
            return super().append(item)
        self._prepare_for(item, grows=True)
        if is_own and self.most >= self.capacity:
            self.make_room(self.form, self.most + 1)
        place = node_of(self.length)
        self.may_overflow |= not self._has_bounded_passes()
        if self.may_overflow:
            paths.leave_to_python(place >= self.capacity)
            place = where(place >= self.capacity, 0, place)
        self._put(place, item)
        self.length, self.most = scalars.integer(node_of(self.length) + 1, paths.EXACT - 1), self.most + 1

    def _has_bounded_passes(self) -> bool:
        path = paths.current()
        while path is not self.made_in and path.most_passes is not None and path.outer:
            path = path.outer
        return path is self.made_in

    def _prepare_for(self, item: Value, grows: bool) -> None:
        if self.is_copy or not paths.may_change(self.made_in):
            refuse("the function changes a list that outlives the call, or that a loop has handed on")
        old = [self.form] if self.is_stacked else list(map(form_of, self))
        form = common_form([*old, form_of(item)]) or refuse("a loop puts items of unlike types or shapes in a list")
        has_rows = self.is_stacked and form == self.form
        if self.made_in is not paths.current() and not (has_rows and (self.is_growing or not grows)):
            raise NeedsRows(self, form, grows)
        if not has_rows:
            self.make_room(form, self.capacity if self.is_stacked else len(self))

    def saved(self) -> Callable[[], None]:
        """What puts it back as it is now."""
        items, attributes = list.copy(self), vars(self).copy()

        def restore() -> None:
            list.__setitem__(self, slice(None), items)
            self.__dict__ = attributes

        return restore

    def _put(self, position: Node, item: Value) -> None:
        for array, node in zip(self.rows, self.form.nodes(item), strict=True):
            array[Within(position)] = wrap(node)
        for array in self.form.arrays(item):
            array.storage.is_listed = True

    def _position(self, key: Value) -> Node:
        index = key.as_index() if isinstance(key, Traced) else as_node(key.__index__())
        return paths.checked_index(index, node_of(self.length))

    def __getitem__(self, key: Any) -> Value:
        if not self.is_stacked:
            return super().__getitem__(key)
        if not isinstance(key, slice):
            return _item(self.form, self.rows, Within(self._position(key)))
        part = TracedList()
        rows = [array[: self.length][key].node for array in self.rows]
        part.hold(self.form, rows, len(range(len(self))[key]) if not rows else rows[0].shape[0])
        return part

    def __setitem__(self, key: Any, item: Value) -> None:
        if not self.is_stacked and not depends(key):
            super().__setitem__(key, item)
        elif isinstance(key, slice):
            self._unstack()
            super().__setitem__(key, item)
        else:
            self._prepare_for(item, grows=False)
            self._put(self._position(key), item)

    def __len__(self) -> int:
        return self.length.__index__() if self.is_stacked else super().__len__()

    def __bool__(self) -> bool:
        return bool(self.length > 0) if self.is_stacked else super().__len__() > 0

    def __iter__(self) -> Iterator[Value]:
        if not self.is_stacked:
            return super().__iter__()
        paths.require_short(len(self))
        return (self[position] for position in range(len(self)))

    def __reversed__(self) -> Iterator[Value]:
        return iter(self[::-1])

    def __iadd__(self, items: Any) -> "TracedList":  # type: ignore[misc]
        self.extend(items)
        return self

    def extend(self, items: Any) -> None:
        for item in list(items):
            self.append(item)

    def reverse(self) -> None:
        if self.is_stacked and self.made_in is paths.current() and not self.is_copy:
            self.hold(self.form, [array[: len(self)][::-1].node for array in self.rows], len(self))
        else:
            self._unstack()
            super().reverse()

    def copy(self) -> "TracedList":
        return self[:] if self.is_stacked else TracedList(self)

    def _unstack(self) -> None:
        if not self.is_stacked:
            return
        if self.is_copy or self.made_in is not paths.current():
            refuse("a loop changes a list in a way that cannot be traced")
        items = list(self)
        self.is_stacked = False
        list.__setitem__(self, slice(None), items)

    insert, pop, remove, clear, sort = map(_one_by_one, ("insert", "pop", "remove", "clear", "sort"))
    __delitem__, __imul__ = _one_by_one("__delitem__"), _one_by_one("__imul__")
    __add__, __radd__ = _on_a_copy(lambda a, b: a + b), _on_a_copy(lambda a, b: b + a)
    __mul__ = __rmul__ = _on_a_copy(lambda a, b: a * b)
    __eq__, __ne__ = _on_a_copy(lambda a, b: a == b), _on_a_copy(lambda a, b: a != b)
    __contains__, index, count = map(_on_a_copy, (list.__contains__, list.index, list.count))
