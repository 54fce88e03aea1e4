"""The text of a generated function, and the buffers and numbers that it takes.

Data and long lengths are never written into the text, so that one compiled function serves other data too.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.node import DTYPES, Node, Shape

POINTERS = {"f": "floats", "i": "ints", "b": "flags"}
_LITERALS = {0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, math.inf, -math.inf}
_LONG_ENOUGH = 32  # For a vector loop.
_LARGEST_LOCAL, _STACK = 256, 8192  # Elements.


class Parameter(NamedTuple):
    role: str  # What `value` is: the name of an "x" or "rng", the position of an "out", "data" or a size of "work".
    kind: str
    value: Any


def nesting(shape: Shape) -> list[int]:
    """The axes from outermost to innermost, in loops and in memory alike: a short axis never goes inside a long one."""
    return sorted(range(len(shape)), key=lambda axis: min(shape[axis], _LONG_ENOUGH))


def strides_of(shape: Shape, order: Sequence[int]) -> Shape:
    inside = {axis: math.prod(shape[other] for other in order[k + 1 :]) for k, axis in enumerate(order)}
    return tuple(0 if length == 1 else inside[axis] for axis, length in enumerate(shape))


def by_rows(shape: Shape) -> Shape:
    return strides_of(shape, range(len(shape)))


def grid(shape: Shape, strides: Shape) -> np.ndarray:
    steps = (axis * stride for axis, stride in zip(np.indices(shape, sparse=True), strides, strict=True))
    return sum(steps, np.zeros((), int))


def as_strides(index: np.ndarray) -> Shape | None:
    """The strides that lead from an index's first element to all its others, if there are any."""
    first = int(index.flat[0])
    strides = tuple(int(index.flat[step]) - first for step in by_rows(index.shape))
    return strides if np.array_equal(index, first + grid(index.shape, strides)) else None


class Buffer(NamedTuple):
    name: str
    shape: Shape
    strides: Shape

    @property
    def dense(self) -> bool:
        return self.strides == by_rows(self.shape)

    def places(self, index: np.ndarray) -> np.ndarray:
        """Where the elements with these flat indices lie."""
        return index if self.dense else grid(self.shape, self.strides).take(index)


class Program:
    """`short` is the largest length that may appear in the text."""

    def __init__(self, short: int) -> None:
        self.short = short
        self.parameters: dict[str, Parameter] = {}
        self._counts: Counter[str] = Counter()
        self._head: list[str] = []
        self._body: list[str] = []
        self._depth, self._stack = 0, 0
        self._tables: dict[str, dict[Any, str]] = {"f": {}, "i": {}}
        self._data: dict[tuple[Node, Shape], Buffer] = {}

    def name(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"

    def write(self, line: str) -> None:
        self._body.append("    " * self._depth + line)

    @contextmanager
    def under(self, header: str) -> Iterator[None]:
        self.write(header)
        self._depth += 1
        yield
        self._depth -= 1

    def parameter(self, role: str, kind: str, value: Any) -> str:
        name = self.name(role)
        self.parameters[name] = Parameter(role, kind, value)
        return name

    def _looked_up(self, kind: str, value: Any) -> str:
        table = self._tables[kind]
        if value not in table:
            table[value] = self.name("c" if kind == "f" else "n")
            self._head.append(f"{table[value]} = {'numbers' if kind == 'f' else 'sizes'}[{len(table) - 1}]")
        return table[value]

    def integer(self, value: int, literal: bool = False) -> str:
        return str(value) if literal or abs(value) <= self.short else self._looked_up("i", value)

    def number(self, value: Any) -> str:
        if isinstance(value, int):
            return self.integer(value, abs(value) <= 1)
        return repr(value) if value in _LITERALS or value != value else self._looked_up("f", value)

    def is_short(self, shape: Shape) -> bool:
        return max(shape, default=0) <= self.short

    def scratch(self, shape: Shape, kind: str, dense: bool = False) -> Buffer:
        """Short arrays go on the stack, from where the compiler can move them into registers."""
        size = math.prod(shape)
        if self.is_short(shape) and size <= _LARGEST_LOCAL and self._stack + size <= _STACK:
            name, self._stack = self.name("local"), self._stack + size
            self._head.append(f"{name} = {POINTERS[kind]}({size})")
        else:
            name = self.parameter("work", kind, size)
        return Buffer(name, shape, by_rows(shape) if dense else strides_of(shape, nesting(shape)))

    def data(self, node: Node, dense: bool = False) -> Buffer:
        order = list(range(node.ndim)) if dense else nesting(node.shape)
        key = node, strides_of(node.shape, order)
        if key not in self._data:
            name = self.parameter("data", node.kind, np.ascontiguousarray(node.value.transpose(order)))
            self._data[key] = Buffer(name, node.shape, key[1])
        return self._data[key]

    def finish(self, name: str) -> str:
        for kind, table in (("f", "numbers"), ("i", "sizes")):
            if self._tables[kind]:
                self.parameters[table] = Parameter("data", kind, np.array(list(self._tables[kind]), DTYPES[kind]))
        declared = "".join(f"    {name}: {POINTERS[item.kind]},\n" for name, item in self.parameters.items())
        return f"def {name}(\n{declared}):\n" + "".join(f"    {line}\n" for line in self._head + self._body)
