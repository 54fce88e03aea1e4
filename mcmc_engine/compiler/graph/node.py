"""The graph's one node type. Nodes are immutable and interned, so equal subexpressions are the same object.

Besides the elementwise operations, which broadcast, a node is one of
- `input` (attr: its name), `constant`, or `slot` (an argument of a scan's body);
- `broadcast(x)`, which constructors move outward, so that work is done at the smallest shape;
- `take(x, index)`: `x.flat[index]`. It stands for every slice, reshape, transpose and gather;
- `scatter(value, index, ...)`: zeros, to whose flat `index` each `value` is added. The adjoint of `take`;
- `sum`, `max` or `prod` (attr: the axes, which stay with length 1 unless one number remains);
- `draw(stream, previous, fault, *parameters)`, from the `stream` of an `rng` (attr: its name). Each draw takes the one
  before it as an argument, and the last is a root, so none is merged, dropped or moved past another;
- `when(test, *operands)` (attr: a block of graph), which is computed only if the test holds, and is else zeros;
- `scan`, or one of the `KERNELS`.
"""

import hashlib
import math
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.compiler.functions.request import Obstacle

Shape = tuple[int, ...]

DTYPES = {"b": np.dtype(bool), "i": np.dtype(np.int64), "f": np.dtype(float)}
REDUCTIONS = ("sum", "max", "prod")
KERNELS = ("cholesky", "solve_lower", "solve", "slogdet", "sum_log")

_INTERNED: "weakref.WeakValueDictionary[Hashable, Node]" = weakref.WeakValueDictionary()
_OBSERVER: "ContextVar[Callable[[Node], None] | None]" = ContextVar("observer", default=None)


class Draw(NamedTuple):
    """The attribute of a `draw` node."""

    kernel: Any
    variates: int | None  # How many the kernel is asked for at once, or None if it is called for each element.


def _operator(name: str, reflected: bool = False) -> Callable[..., "Node"]:
    def method(*operands: Any) -> "Node":
        from mcmc_engine.compiler.graph import build

        return build.apply(name, *(operands[::-1] if reflected else operands))

    return method


class Node:
    """Build these with the functions in `build`. `==` is identity; the other operators make nodes."""

    __slots__ = ("__weakref__", "args", "attr", "kind", "op", "shape", "size", "value")
    __array_ufunc__ = None

    def __init__(self, op: str, args: tuple["Node", ...], shape: Shape, kind: str, attr: Any, value: Any) -> None:
        self.op, self.args, self.shape, self.kind, self.attr, self.value = op, args, shape, kind, attr, value
        self.size = math.prod(shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__, __or__, __invert__ = _operator("logical_and"), _operator("logical_or"), _operator("logical_not")
    __neg__, __abs__ = _operator("negative"), _operator("absolute")


def make(op: str, args: Sequence[Node], shape: Shape, kind: str, attr: Hashable = None, value: Any = None) -> Node:
    # A live node keeps its arguments alive, so their ids cannot be reused while its entry exists.
    key = (op, tuple(map(id, args)), shape, kind, attr)
    node = _INTERNED.get(key)
    if node is None:
        node = _INTERNED[key] = Node(op, tuple(args), shape, kind, attr, value)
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


def kind_of(dtype: np.dtype) -> str:
    if dtype.kind not in "biuf":
        raise Obstacle(f"values of type {dtype} cannot be traced")
    return "i" if dtype.kind == "u" else dtype.kind


def stored(values: Any) -> Node:
    """A constant that holds exactly these values, in an array of its own."""
    array = np.asarray(values)
    kind = kind_of(array.dtype)
    array = np.array(array, DTYPES[kind], order="C")
    array.flags.writeable = False
    digest = array.tobytes() if array.size < 8 else hashlib.sha256(array.data).digest()
    return make("constant", (), array.shape, kind, digest, array)


def known(node: Node) -> Any:
    """The node's values if they depend on data alone, or else None."""
    if node.op == "broadcast" and node.args[0].op == "constant":
        return np.broadcast_to(node.args[0].value, node.shape)
    return node.value


def is_number(node: Node, number: float) -> bool:
    return node.op == "constant" and node.size == 1 and node.value.item() == number


def positions(shape: Shape) -> np.ndarray:
    """The flat index of each element."""
    return np.arange(math.prod(shape)).reshape(shape)


def is_reshape(node: Node) -> bool:
    if node.op != "take" or node.size != node.args[0].size:
        return False
    return np.array_equal(node.args[1].value, positions(node.shape))


def ordered(roots: Iterable[Node], children: Callable[[Node], Sequence[Node]] = lambda node: node.args) -> list[Node]:
    """Every node below the roots, each after its arguments. The order depends on the graph's structure alone."""
    done: dict[Node, None] = {}
    pending = [(root, False) for root in roots][::-1]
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
