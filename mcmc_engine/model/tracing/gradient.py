"""Reverse-mode differentiation. A gradient is more graph."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.model.tracing import build, recurrence
from mcmc_engine.model.tracing.build import apply, broadcast, core, kernel, matmul, transpose, where
from mcmc_engine.model.tracing.graph import KERNELS, Node, Shape, depending, is_number, ordered, positions
from mcmc_engine.model.tracing.linalg import solve_upper
from mcmc_engine.model.tracing.operations import OPERATIONS

# Overflow aside, these are finite wherever their arguments are.
_TAME = {"input", "take", "broadcast", "add", "subtract", "multiply", "negative", "square", "absolute", "where", "sum"}


class Share(NamedTuple):
    """What an operation adds to the adjoint of one of its arguments."""

    operation: Node
    argument: Node
    adjoint: Node


def _sum_to(node: Node, shape: Shape) -> Node:
    """Undo broadcasting."""
    added = node.ndim - len(shape)
    axes = [axis for axis in range(node.ndim) if axis < added or shape[axis - added] == 1]
    return build.reshape(build.reduce("sum", node, axes), shape) if node.shape != shape else node


def _surely_finite(node: Node, depth: int = 4) -> bool:
    if node.op == "constant":
        return bool(np.isfinite(node.value).all())
    if node.kind != "f" or node.op == "float":
        return True
    return depth > 0 and node.op in _TAME and all(_surely_finite(argument, depth - 1) for argument in node.args)


def _times(adjoint: Node, slope: Node, gaps: bool, depth: int = 2) -> Node:
    """`gaps` says that the adjoint may be 0 because a value went unused. Then its slope, even a NaN, must not count."""
    if gaps and not _surely_finite(slope):
        return apply("masked", adjoint, slope)
    if slope.op == "negative":
        return -_times(adjoint, slope.args[0], gaps, depth)
    # Scalars move outward, where they merge, and leave any sum that follows.
    if slope.op == "multiply" and slope.size > 1 and depth:
        for scalar, rest in (slope.args, slope.args[::-1]):
            if scalar.size == 1:
                return _times(_times(adjoint, scalar, False), rest, False, depth - 1)
    inner = core(adjoint)
    if inner.op == "negative":
        return -_times(broadcast(inner.args[0], adjoint.shape), slope, False, 0)
    if inner.op == "multiply" and inner.args[0].size == 1 < inner.size:
        scalar, rest = inner.args
        return broadcast((scalar * slope) * rest if slope.size == 1 else scalar * (rest * slope), adjoint.shape)
    return slope * adjoint if slope.size == 1 else adjoint * slope


def _through_kernel(node: Node, adjoint: Node) -> list[Node]:
    a = node.args[0]
    eye = np.eye(a.shape[-1])
    lower = np.tril(np.ones(eye.shape, bool))
    if node.op == "cholesky":  # Murray (2016), "Differentiation of the Cholesky decomposition", for a lower triangle.
        halved = lower - 0.5 * eye
        inner = matmul(transpose(node), where(lower, adjoint, 0.0)) * halved
        both = solve_upper(transpose(node), transpose(solve_upper(transpose(node), inner)))
        return [(both + transpose(both)) * halved]
    if node.op == "slogdet":
        weight = build.rearrange(adjoint, lambda index: index[..., 1, None, None])
        return [weight * kernel("solve", transpose(a), build.as_node(eye))]
    right = kernel("solve", transpose(a), adjoint) if node.op == "solve" else solve_upper(transpose(a), adjoint)
    left = -matmul(right, transpose(node))
    return [left if node.op == "solve" else where(lower, left, 0.0), right]


def _through_scan(node: Node, adjoint: Node) -> list[Node]:
    """The adjoint of the state is a scan in the other direction. All the others follow from it without a loop."""
    loop, steps = node.attr, node.shape[1] - 1
    given = [recurrence.states_before(node, loop.reverse), *node.args[1:]]
    fresh = [recurrence.placeholder(slot.shape, slot.kind) for slot in loop.slots]
    (body,) = build.substitute([loop.body], dict(zip(loop.slots, fresh, strict=True)))
    later, direct = recurrence.placeholder(body.shape), recurrence.placeholder(body.shape)
    timed = 1 + loop.sequences
    invariants = dict(zip(fresh[timed:], given[timed:], strict=True))
    pulled = build.rewrite(build.substitute(pull_back(body, later, fresh, gaps=True), invariants), _unmasked)

    sequences = dict(zip(fresh[:timed], given, strict=False))
    sequences[direct] = recurrence.states_before(adjoint, loop.reverse)
    columns = positions(node.shape)
    last = build.take(adjoint, columns[:, 0 if loop.reverse else -1])
    states = recurrence.scan(last, later, pulled[0] + direct, sequences, steps, not loop.reverse)
    sequences[later] = recurrence.states_before(states, not loop.reverse)
    others = recurrence.over_time(pulled[1:], sequences, steps)
    summed = [build.reshape(build.reduce("sum", item, [item.ndim - 1]), item.shape[:-1]) for item in others]
    first = build.take(states, columns[:, -1 if loop.reverse else 0])
    return [first, *others[: loop.sequences], *summed[loop.sequences :]]


def _unmasked(node: Node, args: list[Node]) -> Node | None:
    return args[0] * args[1] if node.op == "masked" and _surely_finite(args[1]) else None


def _through(node: Node, adjoint: Node, gaps: bool, active: set[Node]) -> Iterator[tuple[Node, Node, bool]]:
    """Each argument, its share of the adjoint before broadcasting is undone, and whether that share has gaps."""
    x = node.args[0]
    if node.op == "where":
        yield node.args[1], where(x, adjoint, 0.0), True
        yield node.args[2], where(x, 0.0, adjoint), True
    elif node.op in OPERATIONS:
        rule = OPERATIONS[node.op].slopes
        slopes = rule(apply, node, *node.args) if rule else ()
        for argument, slope in zip(node.args, slopes if isinstance(slopes, tuple) else [slopes], strict=False):
            if argument in active:
                yield argument, _times(adjoint, build.as_node(slope), gaps), gaps
    elif node.op == "broadcast":
        yield x, adjoint, gaps
    elif node.op == "sum":
        yield x, broadcast(adjoint, x.shape), gaps
    elif node.op == "max":
        largest = apply("equal", x, node)
        yield x, where(largest, adjoint / build.reduce("sum", largest, node.attr), 0.0), True
    elif node.op == "prod":
        zero = apply("equal", x, 0)
        safe = where(zero, 1.0, x)
        other_zeros = build.reduce("sum", zero, node.attr) - zero
        yield x, _times(adjoint, where(other_zeros > 0, 0.0, build.reduce("prod", safe, node.attr) / safe), gaps), gaps
    elif node.op == "scatter":
        for value, index in zip(node.args[::2], node.args[1::2], strict=True):
            yield value, build.take(adjoint, index), gaps
    elif node.op in KERNELS:
        used = build.reduce("sum", build.cast(apply("not_equal", adjoint, 0), "f"), range(x.ndim - 2, node.ndim))
        used = build.reshape(used, (*x.shape[:-2], 1, 1))
        for argument, share in zip(node.args, _through_kernel(node, adjoint), strict=True):
            yield argument, where(used > 0, share, 0.0) if gaps else share, True
    elif node.op == "scan":
        for argument, share in zip(node.args, _through_scan(node, adjoint), strict=True):
            yield argument, share, True


def pull_back(
    root: Node, seed: Node, sources: Sequence[Node], gaps: bool = False, record: list[Share] | None = None
) -> list[Node]:
    """The gradient of `sum(seed * root)` in each source, with `seed` held fixed."""
    nodes = ordered([root], lambda node: node.args if node.kind == "f" else ())
    active = depending((node for node in nodes if node.kind == "f"), [node for node in sources if node.kind == "f"])
    shares: dict[Node, list[Node]] = defaultdict(list, {root: [seed]})
    pieces: dict[Node, list[tuple[Node, Node]]] = defaultdict(list)
    record = [] if record is None else record
    covered = set() if gaps else {root}  # The nodes of which every element is surely used.

    def adjoint_of(node: Node) -> Node:
        scattered = [build.scatter(node.shape, pieces[node])] if pieces[node] else []
        return broadcast(build.add_up(shares[node] + scattered), node.shape)

    for node in reversed(nodes):
        if node not in active or not node.args or is_number(core(adjoint := adjoint_of(node)), 0):
            continue
        if node.op == "take":
            pieces[node.args[0]].append((adjoint, node.args[1]))
            record.append(Share(node, node.args[0], adjoint))
            if node in covered and _covers(node):
                covered.add(node.args[0])
            continue
        for argument, share, has_gaps in _through(node, adjoint, node not in covered, active):
            if argument in active:
                shares[argument].append(_sum_to(share, argument.shape))
                record.append(Share(node, argument, share))
                if not has_gaps:
                    covered.add(argument)
    return [adjoint_of(source) for source in sources]


def _covers(node: Node) -> bool:
    source, index = node.args
    return index.op == "constant" and node.size >= source.size and len(np.unique(index.value)) == source.size


def shares_of_gradient(value: Node, sources: Sequence[Node]) -> list[Share]:
    """Every step that the gradient of a scalar takes."""
    record: list[Share] = []
    pull_back(value, build.as_node(1.0), sources, record=record)
    return record


def gradient(value: Node, sources: Sequence[Node]) -> list[Node]:
    """The gradient of a scalar. It is 0 on a branch that returns -inf."""
    inside = build.as_node(True)
    while value.op == "where" and any(is_number(branch, -math.inf) for branch in value.args[1:]):
        test, chosen, otherwise = value.args
        test, value = (~test, otherwise) if is_number(chosen, -math.inf) else (test, chosen)
        inside &= test
    # An infinite cut point or bound among the data has no effect, though its slope is infinite too.
    gaps = any(node.op == "constant" and node.size > 1 and np.isinf(node.value).any() for node in ordered([value]))
    return [where(inside, slope, 0.0) for slope in pull_back(value, build.as_node(1.0), sources, gaps)]
