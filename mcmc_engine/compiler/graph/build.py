"""Constructors of nodes. Each does at once whatever depends on data alone, and drops what changes nothing."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce as fold
from typing import Any

import numpy as np

from mcmc_engine.compiler.graph.evaluation import compute
from mcmc_engine.compiler.graph.node import (
    DTYPES,
    REDUCTIONS,
    Node,
    Shape,
    is_number,
    known,
    make,
    ordered,
    positions,
    stored,
)
from mcmc_engine.compiler.graph.operations import OPERATIONS


def _compact(array: np.ndarray) -> np.ndarray:
    """The smallest array that broadcasts to this one."""
    for axis in range(array.ndim if array.size else 0):
        first = array[(slice(None),) * axis + (slice(1),)]
        if (first == array[(slice(None),) * axis + (slice(-1, None),)]).all() and (first == array).all():
            array = first
    return array.reshape(()) if array.size == 1 else array


def as_node(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    array = np.asarray(float(value) if type(value) is int and not -(2**63) <= value < 2**63 else value)
    if array.dtype == np.uint64 and (array >= 2**63).any():
        array = array.astype(float)
    return broadcast(stored(_compact(array)), array.shape) if array.ndim else stored(array)


def finish(op: str, args: Sequence[Node], shape: Shape, kind: str, attr: Any = None) -> Node:
    """A node, or its values if they are known."""
    node = make(op, args, shape, kind, attr)
    if node.size == 0:
        return stored(np.zeros(shape, DTYPES[kind]))
    values = [known(argument) for argument in args]
    if any(value is None for value in values):
        return node
    with np.errstate(all="ignore"):
        return as_node(compute(node, values))


def core(node: Node) -> Node:
    """The node without its broadcast."""
    return node.args[0] if node.op == "broadcast" else node


def broadcast(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    if np.broadcast_shapes(node.shape, shape) != shape:
        raise ValueError(f"could not broadcast shape {node.shape} to {shape}")
    if 0 in shape:
        return stored(np.zeros(shape, DTYPES[node.kind]))
    return make("broadcast", [core(node)], shape, node.kind)


def widest(nodes: Iterable[Node]) -> str:
    return max((node.kind for node in nodes), key="bif".index)


def cast(node: Node, kind: str) -> Node:
    if node.kind == kind:
        return node
    return apply("not_equal", node, 0) if kind == "b" else apply("float" if kind == "f" else "int", node)


def apply(op: str, *operands: Any) -> Node:
    """An elementwise operation on nodes, numbers or arrays."""
    args, typing = [as_node(operand) for operand in operands], OPERATIONS[op].typing
    shapes = {node.shape for node in args} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    args = [core(node) for node in args]
    if op in ("float", "int"):
        kind = op[0]
    elif typing == "where":
        kind = widest(args[1:])
        args = [cast(args[0], "b"), cast(args[1], kind), cast(args[2], kind)]
    else:
        kind = {"float": "f", "logic": "b"}.get(typing) or widest(args)
        if kind == "b" and typing != "logic":  # NumPy adds and multiplies truth values as `or` and `and`.
            return broadcast(cast(apply(op, *(cast(node, "i") for node in args)), "b"), shape)
        args, kind = [cast(node, kind) for node in args], "b" if typing == "compare" else kind
    inner = np.broadcast_shapes(*(node.shape for node in args)) if shapes else ()
    return broadcast(_simpler(op, *args) or finish(op, args, inner, kind), shape)


def _simpler(op: str, a: Node, *others: Node) -> Node | None:
    """Only identities that hold for infinities and NaNs too: `0 * x` and `x - x` stay."""
    b = others[0] if others else a
    if op == "add":
        return b if is_number(a, 0) else a if is_number(b, 0) else a - b.args[0] if b.op == "negative" else None
    if op == "subtract":
        return a if is_number(b, 0) else None
    if op == "multiply":
        for factor, other in ((a, b), (b, a)):
            if is_number(factor, 1) or is_number(factor, -1):
                return other if is_number(factor, 1) else -other
        return apply("square", a) if a is b else None
    if op == "divide" and is_number(b, 1):
        return a
    if op in ("negative", "logical_not") and a.op == op:
        return a.args[0]
    if op == "decay" and a.op in ("negative", "absolute"):
        return apply(op, a.args[0])
    if op in ("logical_and", "logical_or"):
        for test, other in ((a, b), (b, a)):
            if test.op == "constant" and test.size == 1:
                return other if test.value.item() == (op == "logical_and") else test
    if op == "where":
        return b if b is others[1] or is_number(a, True) else others[1] if is_number(a, False) else None
    return None


def where(test: Any, chosen: Any, otherwise: Any) -> Node:
    return apply("where", test, chosen, otherwise)


def add_up(nodes: Iterable[Node]) -> Node:
    return fold(lambda a, b: a + b, nodes, as_node(0.0))


def take(node: Node, index: Any) -> Node:
    """`node.flat[index]`, for an index that is known to be in range."""
    fixed = known(index) if isinstance(index, Node) else np.asarray(index)
    if core(node).size == 1 and (core(node).ndim == 0 or fixed is None):
        return broadcast(take(core(node), 0) if core(node).ndim else core(node), np.shape(index))
    if fixed is None:
        return broadcast(finish("take", [node, core(index)], core(index).shape, node.kind), index.shape)
    if node.op == "broadcast":
        return take(core(node), np.broadcast_to(positions(core(node).shape), node.shape).flat[fixed])
    if node.op == "take" and node.args[1].op == "constant":
        return take(node.args[0], node.args[1].value.take(fixed))
    if fixed.shape == node.shape and np.array_equal(fixed, positions(node.shape)):
        return node
    small = _compact(fixed)
    return broadcast(finish("take", [node, stored(small)], small.shape, node.kind), fixed.shape)


def rearrange(node: Node, how: Callable[[np.ndarray], Any]) -> Node:
    """Apply a NumPy function that only moves elements."""
    return take(node, how(positions(node.shape)))


def reshape(node: Node, shape: Shape) -> Node:
    return take(node, positions(shape))


def scatter(shape: Shape, pieces: Iterable[tuple[Node, Any]]) -> Node:
    """Zeros, with each piece's values added at its flat index. The values broadcast to the index."""
    pairs = [(core(value), index if isinstance(index, Node) else stored(index)) for value, index in pieces]
    kind = widest(value for value, _ in pairs)
    if kind == "b":
        return cast(scatter(shape, [(cast(value, "i"), index) for value, index in pairs]), "b")
    pairs = [(cast(value, kind), index) for value, index in pairs if index.size and not is_number(value, 0)]
    if math.prod(shape) == 1 and pairs:
        totals = [total(broadcast(value, index.shape)) for value, index in pairs]
        return broadcast(fold(lambda a, b: a + b, totals), shape)
    if len(pairs) == 1 and np.array_equal(np.ravel(known(pairs[0][1])), np.arange(math.prod(shape))):
        return reshape(broadcast(pairs[0][0], pairs[0][1].shape), shape)
    return finish("scatter", [item for pair in pairs for item in pair], shape, kind)


def assemble(sources: Sequence[Node], starts: Sequence[int], codes: np.ndarray) -> Node:
    """Pick elements from several nodes. Element `k` of a source has the code `start + k`, and the starts ascend."""
    if codes.size == 0:
        return stored(np.zeros(codes.shape, DTYPES[widest(sources)]))
    owners = np.searchsorted(starts, codes.ravel(), "right") - 1
    order = np.argsort(owners, kind="stable")
    used, cuts = np.unique(owners[order], return_index=True)
    if len(used) == 1:
        return take(sources[used[0]], codes - starts[used[0]])
    background, pieces = np.zeros(codes.size, DTYPES[widest(sources)]), []
    for owner, places in zip(used, np.split(order, cuts[1:]), strict=True):
        piece = take(sources[owner], codes.ravel()[places] - starts[owner])
        if known(piece) is None:
            pieces.append((piece, places))
        else:
            background[places] = known(piece)
    rest = as_node(background.reshape(codes.shape))
    return scatter(codes.shape, pieces) + rest if pieces else rest


def combine(nodes: Sequence[Node], how: Callable[[list[np.ndarray]], Any]) -> Node:
    """Apply a NumPy function that moves the elements of several arrays into one, and fills any gaps with zeros."""
    kind = widest(nodes)
    sources = [cast(node, kind) for node in (as_node(False), *nodes)]
    starts = np.cumsum([0, *(node.size for node in sources[:-1])]).tolist()
    codes = [positions(node.shape) + start for node, start in zip(nodes, starts[1:], strict=True)]
    return assemble(sources, starts, np.asarray(how(codes)))


def reduce(op: str, node: Node, axes: Iterable[int], depth: int = 4) -> Node:
    """A sum, maximum or product over these axes, which stay with length 1."""
    axes = tuple(sorted(axis for axis in axes if node.shape[axis] != 1))
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(node.shape))
    node = cast(node, "i") if node.kind == "b" else node
    if not axes:
        return node if node.size > 1 or not shape else broadcast(take(node, 0), shape)
    if node.op == "broadcast" and op != "prod":
        inner, added = core(node), node.ndim - core(node).ndim
        own = [axis - added for axis in axes if axis >= added]
        copies = math.prod(node.shape[axis] for axis in axes) // math.prod(inner.shape[axis] for axis in own)
        return broadcast(reduce(op, inner, own) * (copies if op == "sum" else 1), shape)
    if op == "sum" and node.op == "negative":
        return -reduce(op, node.args[0], axes, depth)
    if op == "sum" and node.op in ("multiply", "masked") and depth:
        for k, factor in enumerate(node.args):
            # A finite factor that is the same all along the sum is applied once, after it.
            if factor.size == 1 and (factor.op != "constant" or np.isfinite(factor.value).all()):
                rest = reduce(op, broadcast(node.args[1 - k], node.shape), axes, depth - 1)
                return apply(node.op, *((rest, factor) if k else (factor, rest)))
    return broadcast(finish(op, [node], shape if math.prod(shape) != 1 else (), node.kind, axes), shape)


def total(node: Node) -> Node:
    return take(reduce("sum", node, range(node.ndim)), 0)


def any_true(node: Node) -> Node:
    return take(node, 0) if node.size == 1 else total(cast(node, "f")) > 0


def transpose(node: Node) -> Node:
    return rearrange(node, lambda index: np.swapaxes(index, -1, -2))


def matmul(a: Node, b: Node) -> Node:
    """The product of matrices or stacks of them, as a sum that fuses with its neighbours."""
    product = reshape(a, (*a.shape, 1)) * reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    return reshape(reduce("sum", product, [product.ndim - 2]), (*product.shape[:-2], product.shape[-1]))


def kernel(op: str, *operands: Node) -> Node:
    """Linear algebra on the last two axes, with the others broadcast."""
    batch = np.broadcast_shapes(*(node.shape[:-2] for node in operands))
    args = [broadcast(cast(node, "f"), batch + node.shape[-2:]) for node in operands]
    if any(node.shape[-2] != args[0].shape[-1] for node in args):
        raise ValueError("the matrix must be square, with a row for each row of the right-hand side")
    return finish(op, args, (*batch, 2) if op == "slogdet" else args[-1].shape, "f")


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments of the same shapes."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    if node.op in OPERATIONS:
        return apply(node.op, *args)
    if node.op in REDUCTIONS:
        return reshape(reduce(node.op, args[0], node.attr), node.shape)
    if node.op == "broadcast":
        return broadcast(args[0], node.shape)
    if node.op == "take":
        return take(*args)
    if node.op == "scatter":
        return scatter(node.shape, zip(args[::2], args[1::2], strict=True))
    return finish(node.op, args, node.shape, node.kind, node.attr)


def rewrite(roots: Sequence[Node], rule: Callable[[Node, list[Node]], Node | None]) -> list[Node]:
    """Rebuild a graph from the leaves up. `rule(node, new arguments)` may give a node to stand for `node`."""
    new: dict[Node, Node] = {}
    for node in ordered(roots):
        args = [new[argument] for argument in node.args]
        new[node] = broadcast(rule(node, args) or rebuild(node, args), node.shape)
    return [new[root] for root in roots]


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    return rewrite(roots, lambda node, _: replacements.get(node))
