"""Scans in the graph. The loop holds only what depends on the state; the rest is array work over all the steps.

A scan's state is one vector, and its result holds that vector before and after every step. Time is the last axis.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.node import KERNELS, REDUCTIONS, Node, Shape, depending, make, ordered, positions
from mcmc_engine.compiler.graph.operations import OPERATIONS


class Loop(NamedTuple):
    """The attribute of a `scan` node, whose arguments are the first state, the sequences and then the invariants."""

    body: Node  # The next state.
    slots: tuple[Node, ...]  # What the body calls each argument, or its value at one step.
    sequences: int
    reverse: bool  # Whether the first state is the last column, and the steps run from the end.


def placeholder(shape: Shape, kind: str = "f") -> Node:
    return make("slot", (), shape, kind, object())


def _with_time(node: Node) -> Node:
    return build.reshape(node, (*node.shape, 1)) if node.ndim else node


def _batched(node: Node, args: list[Node], steps: int) -> Node:
    """`node` at every step, from arguments that have a last axis of length `steps` or 1, or are scalars."""

    def spread(index: Node) -> Node:
        return index * steps + np.arange(steps)

    if node.op in OPERATIONS:
        return build.apply(node.op, *args)
    if node.op == "broadcast":
        return args[0]
    if node.op in REDUCTIONS:
        return build.reshape(build.reduce(node.op, args[0], node.attr), (*node.shape, steps))
    if node.op == "take":
        return build.take(args[0], spread(args[1]) if args[0].shape[-1] == steps else args[1])
    if node.op == "scatter":
        return build.scatter((*node.shape, steps), zip(args[::2], map(spread, args[1::2]), strict=True))
    if node.op in KERNELS:
        stacks = (build.rearrange(item, lambda index: np.moveaxis(index, -1, 0)) for item in args)
        return build.rearrange(build.kernel(node.op, *stacks), lambda index: np.moveaxis(index, 0, -1))
    raise Obstacle("a scan inside a scan cannot be traced")


def over_time(roots: Sequence[Node], sequences: Mapping[Node, Node], steps: int) -> list[Node]:
    """The roots at every step, given the values that some placeholders take at every step."""
    new = dict(sequences)
    for node in ordered(roots):
        if node not in new and any(argument in new for argument in node.args):
            args = [new.get(argument) or _with_time(argument) for argument in node.args]
            new[node] = build.broadcast(_batched(node, args, steps), (*node.shape, steps))
    return [new.get(root) or build.broadcast(_with_time(root), (*root.shape, steps)) for root in roots]


def scan(first: Node, state: Node, body: Node, sequences: Mapping[Node, Node], steps: int, reverse: bool) -> Node:
    """Iterate `body`, an expression in the placeholder `state` and in those that are the keys of `sequences`."""
    nodes = ordered([body])
    inside, timed = depending(nodes, [state]), depending(nodes, sequences)
    used = [argument for node in nodes if node in inside for argument in node.args] + [body]
    outside = [node for node in dict.fromkeys(used) if node not in inside and node.op != "constant"]
    varying, fixed = [node for node in outside if node in timed], [node for node in outside if node not in timed]
    passed = [state, *varying, *fixed]
    slots = tuple(make("slot", (), node.shape, node.kind, k) for k, node in enumerate(passed))
    (body,) = build.substitute([body], dict(zip(passed, slots, strict=True)))
    args = [first, *over_time(varying, sequences, steps), *fixed]
    return build.finish("scan", args, (state.size, steps + 1), "f", Loop(body, slots, len(varying), reverse))


def states_before(states: Node, reverse: bool) -> Node:
    """The state that each step starts from."""
    return build.take(states, positions(states.shape)[:, 1:] if reverse else positions(states.shape)[:, :-1])


def accumulate(op: str, node: Node, axis: int) -> Node:
    """Running results of a binary operation on floats along an axis."""
    index = np.moveaxis(positions(node.shape), axis, -1)
    rows = index.reshape(-1, index.shape[-1])
    state, item = placeholder((len(rows),)), placeholder((len(rows),))
    body, rest = build.apply(op, state, item), {item: build.take(node, rows[:, 1:])}
    states = scan(build.take(node, rows[:, 0]), state, body, rest, rows.shape[1] - 1, False)
    return build.take(states, np.moveaxis(positions(index.shape), -1, axis))
