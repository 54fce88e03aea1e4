"""The graph's one node type, and the rules that an operation may have.

Nodes are immutable and interned, so equal subexpressions are the same object.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from mcmc_engine.compiler.graph.kinds import Kind, Shape
from mcmc_engine.compiler.graph.ranges import UNBOUNDED, Range
from mcmc_engine.compiler.graph.uses import Exposure, Use

Operand: TypeAlias = "Node | np.ndarray | np.generic | float"

PRIMITIVES: dict[str, Primitive] = {}  # Every operation, by name.

# No `WeakValueDictionary`, since that runs Python code as each node dies, in which a Ctrl-C would be dropped.
_INTERNED: dict[Hashable, weakref.ref[Node]] = {}
_OBSERVER: ContextVar[Callable[[Node], None] | None] = ContextVar("observer", default=None)


class MissingRule(NotImplementedError):
    def __init__(self, primitive: Primitive, purpose: str) -> None:
        super().__init__(f"the operation `{primitive.name}` has no rule for {purpose}")


class Share(NamedTuple):
    """What an operation adds to the adjoint of one of its arguments, before broadcasting is undone."""

    argument: Node
    adjoint: Node
    use: Use  # How the result depends on the argument, by this way.
    places: Node | None = None  # The flat indices at which it is added, if it is not added to every element.


class Reading(NamedTuple):
    """Element `readers[k]` of a node reads element `places[k]` of its argument. With None, each may read all."""

    argument: Node
    readers: np.ndarray | None = None
    places: np.ndarray | None = None


class ReversePass(Protocol):
    """What the pass that differentiates offers to a pullback."""

    active: Collection[Node]  # The nodes that depend on what the gradient is taken in.

    def times(self, adjoint: Node, derivative: Node, exposure: Exposure) -> Node:
        """Their product, which is 0 wherever the adjoint is."""

    def through_elementwise(self, node: Node, adjoint: Node, use: Use) -> Iterable[Share]:
        """The pullback that follows from the derivatives of an elementwise operation."""


class Primitive:
    """An operation, with its rules. A rule that it lacks raises `MissingRule`, unless a default is always right.

    Calling a primitive, or the function beside it, builds a node and works out its shape. The back end emits a node by
    the class of its primitive.
    """

    is_linear = False  # In its first argument.
    is_discontinuous = False  # Whether the last bit of an argument can change the result by far more.
    is_costly = False  # To compile.

    def __init__(self, name: str) -> None:
        if name in PRIMITIVES:
            raise ValueError(f"there is already an operation named {name}")
        self.name = name
        PRIMITIVES[name] = self

    def __repr__(self) -> str:
        return self.name

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        """The node's values in NumPy, from those of its arguments."""
        raise MissingRule(self, "evaluation")

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        """The same operation on other arguments of the same shapes."""
        raise MissingRule(self, "rebuilding")

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        """The share of each argument in the node's adjoint."""
        raise MissingRule(self, "its gradient")

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        """The node for many cases, along a new last axis. Each argument is a scalar, or has that axis, perhaps as 1."""
        raise MissingRule(self, "batching")

    def readings(self, node: Node) -> Iterable[Reading]:
        """Which of its elements read which elements of its arguments."""
        raise MissingRule(self, "the elements that it reads")

    def row_arguments(self, node: Node) -> list[Node]:
        """The arguments of which each row reads the same row and no other. To give none only hinders folding."""
        return []

    def on_rows(self, node: Node, args: Sequence[Node], shape: Shape) -> Node:
        """The node on chosen rows of its `row_arguments`, which give it this shape."""
        raise MissingRule(self, "choosing rows")

    def stands_in_for(self, node: Node) -> Mapping[Node, Node]:
        """Other nodes that need not be computed if this one is, each with the same values as they follow from it."""
        return {}

    def bounds(self, node: Node, arguments: Sequence[Range]) -> Range:
        """The range of its values, without the poles and NaNs that it inherits. To give none only costs guards."""
        return UNBOUNDED


def _operator(name: str, reflected: bool = False) -> Callable[..., Node]:
    """The primitives are made of nodes, so a node finds its operators by name."""

    def method(*operands: Operand) -> Node:
        primitive: Any = PRIMITIVES[name]
        return primitive(*reversed(operands)) if reflected else primitive(*operands)

    return method


class Node:
    """`attr` holds what else its primitive needs, and `value` is None unless it is a constant.

    `==` is identity. The other operators make nodes.
    """

    __slots__ = ("__weakref__", "args", "attr", "kind", "primitive", "shape", "size", "value")
    __array_ufunc__ = None

    def __init__(
        self, primitive: Primitive, args: tuple[Node, ...], shape: Shape, kind: Kind, attr: Any, value: Any
    ) -> None:
        self.primitive, self.args, self.attr, self.value = primitive, args, attr, value
        self.shape, self.size, self.kind = shape, math.prod(shape), kind

    def __repr__(self) -> str:
        return f"<{self.primitive.name} {self.kind}{list(self.shape)}>"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.value is not None

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", reflected=True)
    __and__, __or__, __invert__ = _operator("logical_and"), _operator("logical_or"), _operator("logical_not")
    __neg__, __abs__ = _operator("negative"), _operator("absolute")


def make(
    primitive: Primitive,
    args: Sequence[Node],
    shape: Shape,
    kind: Kind,
    attr: Hashable = None,
    value: np.ndarray | None = None,
) -> Node:
    # A live node keeps its arguments alive, so their ids cannot be reused while its entry exists.
    key = (primitive, tuple(map(id, args)), shape, kind, attr)
    node = None
    while node is None:  # Again only if another thread is just removing a dead entry.
        if (reference := _INTERNED.get(key)) is None:
            made = Node(primitive, tuple(args), shape, kind, attr, value)
            reference = _INTERNED.setdefault(key, weakref.ref(made, partial(_INTERNED.pop, key)))
        node = reference()
    if observer := _OBSERVER.get():
        observer(node)
    return node


@contextmanager
def observed(observer: Callable[[Node], None]) -> Iterator[None]:
    """Show the observer every node that this thread asks for, whether it is new or not."""
    token = _OBSERVER.set(observer)
    try:
        yield
    finally:
        _OBSERVER.reset(token)


def ordered(roots: Iterable[Node], children: Callable[[Node], Sequence[Node]] = lambda node: node.args) -> list[Node]:
    """Every node below the roots, each after its arguments. The order depends on the graph's structure alone."""
    done: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            done[node] = None
        elif node not in done:
            pending.append((node, True))
            pending += [(child, False) for child in reversed(children(node))]
    return list(done)


def depending(nodes: Iterable[Node], sources: Collection[Node]) -> set[Node]:
    """The sources, and those of these ordered nodes that depend on one."""
    found = set(sources)
    for node in nodes:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found
