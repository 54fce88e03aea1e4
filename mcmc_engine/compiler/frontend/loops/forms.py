"""The form of a value is what stays the same from pass to pass: its types, shapes and nesting."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend import paths, scalars
from mcmc_engine.compiler.frontend.array import Traced, Value, node_of, wrap
from mcmc_engine.compiler.frontend.complex_array import Complex, pair_of
from mcmc_engine.compiler.frontend.storage import Storage
from mcmc_engine.compiler.graph.kinds import DTYPES, Kind, Shape, kind_of
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.node import Node

Leaf = tuple[Shape, Kind]


class Form:
    def leaves(self) -> list[Leaf]:
        """Those of the nodes that hold the numbers."""
        raise NotImplementedError

    def nodes(self, value: Value) -> list[Node]:
        """Of a value of this form, or of one that it was `joined` from."""
        raise NotImplementedError

    def arrays(self, value: Value) -> list[Traced]:
        """The arrays in a value, which could be changed in place."""
        return []

    def built(self, nodes: Iterator[Node]) -> Value:
        raise NotImplementedError

    def joined(self, other: "Form") -> "Form | None":
        """A form that can stand for both."""
        return self if self == other else None


@dataclass(frozen=True)
class Number(Form):
    kind: Kind
    python: Node  # Whether it is Python's, and not NumPy's. That may be `UNKNOWN`.

    def leaves(self) -> list[Leaf]:
        return [((), self.kind)]

    def nodes(self, value: Value) -> list[Node]:
        number = scalars.number_of(value)
        if self.kind != "i":
            return [number.as_float if self.kind == "f" else number.node]
        paths.leave_to_python(number.inexact)
        return [as_node(int(np.clip(value, -paths.EXACT, paths.EXACT))) if type(value) is int else node_of(value)]

    def built(self, nodes: Iterator[Node]) -> Value:
        node = next(nodes)
        if self.python is scalars.NO:
            return wrap(node)
        if self.kind == "i":
            return scalars.integer(node, paths.EXACT - 1, self.python)
        return scalars.value_of(scalars.number_of(wrap(node))._replace(python=self.python))

    def joined(self, other: Form) -> Form | None:
        """An integer, such as the 0 that starts a sum, widens to a float."""
        if not isinstance(other, Number) or (self.kind == "b") != (other.kind == "b"):
            return None
        python = self.python if self.python is other.python else scalars.UNKNOWN
        return Number(self.kind if self.kind == other.kind else "f", python)


@dataclass(frozen=True)
class Array(Form):
    shape: Shape
    dtype: np.dtype
    is_array: bool  # Otherwise it is a scalar of a narrow type.
    by_rows: bool

    def leaves(self) -> list[Leaf]:
        return [(self.shape, kind_of(self.dtype))]

    def nodes(self, value: Value) -> list[Node]:
        paths.exact_float(node := node_of(value))
        return [node]

    def arrays(self, value: Value) -> list[Traced]:
        return [value] if self.is_array else []

    def built(self, nodes: Iterator[Node]) -> Value:
        return Traced(Storage(next(nodes), self.dtype, self.by_rows), is_array=self.is_array)

    def joined(self, other: Form) -> Form | None:
        if isinstance(other, Array) and replace(other, by_rows=self.by_rows) == self:
            return replace(self, by_rows=self.by_rows and other.by_rows)
        return None


@dataclass(frozen=True)
class Group(Form):
    """A tuple, a dict, None, or a complex value."""

    kind: type
    keys: tuple[Hashable, ...]
    members: tuple[Form, ...]

    def leaves(self) -> list[Leaf]:
        return [leaf for member in self.members for leaf in member.leaves()]

    def nodes(self, value: Value) -> list[Node]:
        return [node for member, item in zip(self.members, _members(value), strict=True) for node in member.nodes(item)]

    def arrays(self, value: Value) -> list[Traced]:
        pairs = zip(self.members, _members(value), strict=True)
        return [array for member, item in pairs for array in member.arrays(item)]

    def built(self, nodes: Iterator[Node]) -> Value:
        return self.made_of([member.built(nodes) for member in self.members])

    def made_of(self, items: Sequence[Value]) -> Value:
        kind: Any = self.kind
        if kind is dict:
            return dict(zip(self.keys, items, strict=True))
        if issubclass(kind, tuple):
            return getattr(kind, "_make", kind)(items)
        return Complex(*items) if items else None

    def joined(self, other: Form) -> Form | None:
        if not isinstance(other, Group) or (self.kind, self.keys) != (other.kind, other.keys):
            return None
        members = [form for a, b in zip(self.members, other.members, strict=True) if (form := a.joined(b))]
        return replace(self, members=tuple(members)) if len(members) == len(self.members) else None


def _members(value: Value) -> Sequence[Value]:
    if isinstance(value, dict):
        return list(value.values())
    return () if value is None else value if isinstance(value, tuple) else pair_of(value)


# Gives the form of a list. Lists are built of forms, so their module sets this.
FORMS_OF_LISTS: list[Callable[[list[Value]], Form | None]] = []


def form_of(value: Value) -> Form | None:
    """None for a value that cannot be carried from one pass to the next."""
    if isinstance(value, Traced) and value.is_ragged:
        return None
    if scalars.is_scalar(value):
        number = scalars.number_of(value)
        kind: Kind = "b" if number.node.kind == "b" else "i" if number.whole is scalars.YES else "f"
        return Number(kind, number.python if number.python.is_constant else scalars.UNKNOWN)
    if isinstance(value, Traced):
        return Array(value.shape, value.dtype, value.is_array, value.by_rows)
    if isinstance(value, np.number) and value.dtype.kind in "iuf" and value.dtype not in DTYPES.values():
        return Array((), value.dtype, is_array=False, by_rows=True)
    if isinstance(value, list):
        return FORMS_OF_LISTS[0](value)
    is_complex = isinstance(value, Complex | complex)
    if value is None or type(value) is dict or isinstance(value, tuple) or is_complex:
        members = [form for item in _members(value) if (form := form_of(item))]
        keys = tuple(value) if isinstance(value, dict) else tuple(range(len(members)))
        return (
            Group(Complex if is_complex else type(value), keys, tuple(members))
            if len(members) == len(_members(value))
            else None
        )
    return None


def common_form(forms: Sequence[Form | None]) -> Form | None:
    found = forms[0] if forms else None
    for form in dict.fromkeys(forms[1:]):
        found = found and form and found.joined(form)
    return found
