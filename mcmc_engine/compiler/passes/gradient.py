"""Reverse-mode differentiation. A gradient is more graph."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.frontend.linalg import solve_upper
from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.build import apply, broadcast, core, kernel, matmul, transpose, where
from mcmc_engine.compiler.graph.node import KERNELS, Node, Shape, depending, is_number, ordered, positions
from mcmc_engine.compiler.graph.operations import OPERATIONS
from mcmc_engine.compiler.passes import rare, recurrence, underflow
from mcmc_engine.compiler.passes.chain_rule import UNUSED, ChainRule, Exposure, Use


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
    pulled = _without_needless_guards(build.substitute(pull_back(body, later, fresh, UNUSED), invariants))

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


def _through_when(node: Node, adjoint: Node, active: Collection[Node]) -> Iterator[tuple[Node, Node]]:
    """The adjoints of the operands are the parts of one vector, in a `when` of the same test."""
    (test, *operands), (body, slots) = node.args, node.attr
    wanted = {operand: slot for operand, slot in zip(operands, slots, strict=True) if operand in active}
    seed = recurrence.placeholder(node.shape)
    pulled = pull_back(body, seed, list(wanted.values()), Use(Exposure.INFINITE))
    packed = build.combine(pulled, lambda codes: np.concatenate([code.ravel() for code in codes]))
    parts, start = rare.when(test, rare.Block(packed, (*slots, seed)), [*operands, adjoint]), 0
    for operand in wanted:
        yield operand, build.take(parts, start + positions(operand.shape))
        start += operand.size


def _without_needless_guards(roots: Sequence[Node]) -> list[Node]:
    """Nothing is known of a placeholder, so the values that replace it may not need the guards that it did."""
    chain = ChainRule(())

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.op == "masked" and not chain.needs_guard(args[1], node.size, Exposure.UNUSED):
            return args[0] * args[1]
        return None

    return build.rewrite(roots, rule)


def _through_scaled(
    node: Node, adjoint: Node, scale: Node, use: Use, chain: ChainRule, region: set[Node]
) -> Iterator[tuple[Node, Node, Use]]:
    """Shares of `adjoint * scale`, a product that may overflow, for the arguments at which a region of nodes ends."""
    if node not in region or (node.op not in OPERATIONS and adjoint.shape != node.shape):
        yield node, adjoint * scale, use
    elif node.op == "take":
        adjoint, scale = (build.reshape(broadcast(item, node.shape), node.args[0].shape) for item in (adjoint, scale))
        yield from _through_scaled(node.args[0], adjoint, scale, use, chain, region)
    else:
        for argument, share, argument_use in _through(node, adjoint, use, chain):
            if argument in chain.active:
                yield from _through_scaled(argument, share, scale, argument_use, chain, region)


def _through(node: Node, adjoint: Node, use: Use, chain: ChainRule) -> Iterator[tuple[Node, Node, Use]]:
    """Each argument, its share of the adjoint before broadcasting is undone, and how the result uses it."""
    x = node.args[0]
    if node.op == "where":
        yield node.args[1], where(x, adjoint, 0.0), UNUSED
        yield node.args[2], where(x, 0.0, adjoint), UNUSED
    elif node.op == "log" and chain.can_vanish(x) and (region := underflow.nodes_above_underflow(x)):
        scale = underflow.magnifier(x)
        yield from _through_scaled(x, chain.times(adjoint, 1 / (x * scale), use.exposure), scale, use, chain, region)
    elif node.op in OPERATIONS:
        yield from chain.shares(node, adjoint, use)
    elif node.op == "broadcast":
        yield x, adjoint, use
    elif node.op == "sum":
        yield x, broadcast(adjoint, x.shape), use
    elif node.op == "max":
        largest = apply("equal", x, node)
        yield x, where(largest, adjoint / build.reduce("sum", largest, node.attr), 0.0), UNUSED
    elif node.op == "prod":
        zero = apply("equal", x, 0)
        safe = where(zero, 1.0, x)
        other_zeros = build.reduce("sum", zero, node.attr) - zero
        # The product meets the adjoint first, since that of the other factors can overflow where it does not.
        scaled = chain.times(adjoint, build.reduce("prod", safe, node.attr), use.exposure)
        yield x, where(other_zeros > 0, 0.0, scaled / safe), use._replace(zero_weights=True)
    elif node.op == "scatter":
        for value, index in zip(node.args[::2], node.args[1::2], strict=True):
            yield value, build.take(adjoint, index), use
    elif node.op in KERNELS:
        used = build.reduce("sum", build.cast(apply("not_equal", adjoint, 0), "f"), range(x.ndim - 2, node.ndim))
        used = build.reshape(used, (*x.shape[:-2], 1, 1))
        for argument, share in zip(node.args, _through_kernel(node, adjoint), strict=True):
            yield argument, where(used > 0, share, 0.0) if use.exposure == Exposure.UNUSED else share, UNUSED
    elif node.op == "when":
        for argument, share in _through_when(node, adjoint, chain.active):
            yield argument, share, UNUSED
    elif node.op == "scan":
        for argument, share in zip(node.args, _through_scan(node, adjoint), strict=True):
            yield argument, share, UNUSED


def pull_back(
    root: Node, seed: Node, sources: Sequence[Node], use: Use, record: list[Share] | None = None
) -> list[Node]:
    """The gradient of `sum(seed * root)` in each source, with `seed` held fixed. `record` is given every step."""
    nodes = ordered([root], lambda node: node.args if node.kind == "f" else ())
    active = depending((node for node in nodes if node.kind == "f"), [node for node in sources if node.kind == "f"])
    chain, uses = ChainRule(active), {root: use}
    shares: dict[Node, list[Node]] = defaultdict(list, {root: [seed]})
    pieces: dict[Node, list[tuple[Node, Node]]] = defaultdict(list)

    def adjoint_of(node: Node) -> Node:
        scattered = [build.scatter(node.shape, pieces[node])] if pieces[node] else []
        return broadcast(build.add_up(shares[node] + scattered), node.shape)

    def note(share: Share, use: Use) -> None:
        uses[share.argument] = use.merged(uses.get(share.argument, use))
        if record is not None:
            record.append(share)

    for node in reversed(nodes):
        if node not in active or not node.args or is_number(core(adjoint := adjoint_of(node)), 0):
            continue
        if node.op == "take":
            pieces[node.args[0]].append((adjoint, node.args[1]))
            whole = uses[node].exposure != Exposure.UNUSED and _covers(node)
            note(Share(node, node.args[0], adjoint), uses[node] if whole else UNUSED)
            continue
        for argument, share, argument_use in _through(node, adjoint, uses[node], chain):
            if argument in active:
                shares[argument].append(_sum_to(share, argument.shape))
                note(Share(node, argument, share), argument_use)
    return [adjoint_of(source) for source in sources]


def _covers(node: Node) -> bool:
    source, index = node.args
    return index.op == "constant" and node.size >= source.size and len(np.unique(index.value)) == source.size


def gradient(value: Node, sources: Sequence[Node], record: list[Share] | None = None) -> list[Node]:
    """The gradient of a scalar. It is 0 on a branch that returns -inf."""
    inside = build.as_node(True)
    while value.op == "where" and any(is_number(branch, -math.inf) for branch in value.args[1:]):
        test, chosen, otherwise = value.args
        test, value = (~test, otherwise) if is_number(chosen, -math.inf) else (test, chosen)
        inside &= test
    slopes = pull_back(value, build.as_node(1.0), sources, Use(Exposure.FINITE), record)
    return [where(inside, slope, 0.0) for slope in slopes]
