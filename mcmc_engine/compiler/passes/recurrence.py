"""Scans in the graph. The loop holds only what depends on the state; the rest is array work over all the steps.

A scan's state is one vector, and its result holds that vector before and after every step. Time is the last axis.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple, TypeVar

import numpy as np

from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.densities import with_formulas
from mcmc_engine.compiler.graph.elementwise import Elementwise, add, cast, masked, multiply
from mcmc_engine.compiler.graph.evaluation import run_nodes
from mcmc_engine.compiler.graph.indexing import TAKE, move_axis, reshape, take
from mcmc_engine.compiler.graph.leaves import SLOT, Opaque, broadcast, core, finish, placeholder, positions
from mcmc_engine.compiler.graph.node import Node, ReversePass, Share, depending, make, ordered
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.rewriting import rewrite, substitute
from mcmc_engine.compiler.graph.uses import UNUSED, Exposure, Use
from mcmc_engine.compiler.passes.batching import batched
from mcmc_engine.compiler.passes.chain_rule import ChainRule
from mcmc_engine.compiler.passes.gradient import pull_back

T = TypeVar("T")

_LONG_SCAN = 32


class Recurrence(NamedTuple):
    """The attribute of a scan, whose arguments are the first state, the sequences and then the invariants."""

    body: Node  # The next state.
    slots: tuple[Node, ...]  # What the body calls each argument, or its value at one step.
    sequences: int
    reverse: bool  # Whether the first state is the last column, and the steps run from the end.

    def split(self, items: Sequence[T]) -> tuple[T, Sequence[T], Sequence[T]]:
        """Of an item for each argument: that of the state, those of the sequences, and those of the invariants."""
        return items[0], items[1 : 1 + self.sequences], items[1 + self.sequences :]


def steps_of(states: Node) -> int:
    return states.shape[1] - 1


class Scan(Opaque):
    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        recurrence: Recurrence = node.attr
        nodes, states, steps = ordered([recurrence.body]), np.empty(node.shape), steps_of(node)
        given = dict(zip(recurrence.slots, values, strict=True))
        state, timed, _ = recurrence.split(recurrence.slots)
        sequences = {slot: given[slot] for slot in timed}
        states[:, steps if recurrence.reverse else 0] = given[state]
        for t in reversed(range(steps)) if recurrence.reverse else range(steps):
            given |= {slot: sequence[..., t] for slot, sequence in sequences.items()}
            given[state] = run_nodes(nodes, given)[recurrence.body]
            states[:, t if recurrence.reverse else t + 1] = given[state]
        return states

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        """The adjoint of the state is a scan in the other direction. All the others follow from it without a loop."""
        recurrence: Recurrence = node.attr
        reverse, steps = recurrence.reverse, steps_of(node)
        slots = [placeholder(slot.shape, slot.kind) for slot in recurrence.slots]
        (body,) = substitute([recurrence.body], dict(zip(recurrence.slots, slots, strict=True)))
        state, timed, fixed = recurrence.split(slots)
        _, sequences, invariants = recurrence.split(node.args)

        # The adjoint of a state is what the later steps give it, and what it gets directly as a part of the result.
        later, direct = placeholder(body.shape), placeholder(body.shape)
        pulled = substitute(pull_back(body, later, slots, UNUSED), dict(zip(fixed, invariants, strict=True)))
        of_state, *of_others = _without_needless_guards(pulled)
        by_step = {state: states_before(node, reverse), **dict(zip(timed, sequences, strict=True))}
        by_step[direct] = states_before(adjoint, reverse)
        columns = positions(node.shape)
        first_column, last_column = (columns[:, -1], columns[:, 0]) if reverse else (columns[:, 0], columns[:, -1])
        of_states = scan(take(adjoint, last_column), later, of_state + direct, by_step, steps, not reverse)

        by_step[later] = states_before(of_states, not reverse)
        of_others = batched(of_others, by_step, steps)
        of_sequences, of_invariants = of_others[: len(timed)], map(_over_all_steps, of_others[len(timed) :])
        adjoints = [take(of_states, first_column), *of_sequences, *of_invariants]
        return [Share(argument, item, UNUSED) for argument, item in zip(node.args, adjoints, strict=True)]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        """One scan, whose state holds that of every case."""
        recurrence: Recurrence = node.attr
        args = [broadcast(new, (*old.shape, length)) for new, old in zip(args, node.args, strict=True)]
        (state, timed, fixed), (first, sequences, invariants) = map(recurrence.split, (recurrence.slots, args))
        joint_state = placeholder((first.size,))
        cases = {slot: placeholder((*slot.shape, length), slot.kind) for slot in timed}
        by_step = {cases[slot]: move_axis(sequence, -2, -1) for slot, sequence in zip(timed, sequences, strict=True)}
        cases |= {state: reshape(joint_state, first.shape), **dict(zip(fixed, invariants, strict=True))}
        (body,) = batched([recurrence.body], cases, length)
        steps, flat = steps_of(node), joint_state.shape
        states = scan(reshape(first, flat), joint_state, reshape(body, flat), by_step, steps, recurrence.reverse)
        return move_axis(reshape(states, (state.size, length, steps + 1)), 1, -1)


SCAN = Scan("scan")


class LinearRecurrence(NamedTuple):
    """A long scan of one number, whose steps are `factor * state + added[t]`."""

    factor: Node
    added: Node


def as_linear(node: Node) -> LinearRecurrence | None:
    recurrence: Recurrence = node.attr
    (state, sequences, invariants), body = recurrence.split(recurrence.slots), core(recurrence.body)
    if state.size > 1 or steps_of(node) < _LONG_SCAN or body.primitive is not add:
        return None
    arguments = dict(zip(recurrence.slots, node.args, strict=True))
    for product, added in permutations(map(_without_axes, body.args)):
        for own, factor in permutations(map(_without_axes, product.args)) if product.primitive is multiply else ():
            if own is state and added in sequences and (factor in invariants or factor.is_constant):
                return LinearRecurrence(arguments.get(factor, factor), reshape(arguments[added], (steps_of(node),)))
    return None


def _without_axes(node: Node) -> Node:
    """What a single number was before it was reshaped."""
    node = core(node)
    return _without_axes(node.args[0]) if node.primitive is TAKE and node.args[0].size == 1 else node


def _over_all_steps(node: Node) -> Node:
    return reshape(sum_along(node, [node.ndim - 1]), node.shape[:-1])


def _without_needless_guards(roots: Sequence[Node]) -> list[Node]:
    """Nothing is known of a placeholder, so the values that replace it may not need the guards that it did."""
    chain = ChainRule(())

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.primitive is masked and not chain.needs_guard(args[1], node.size, Exposure.UNUSED):
            return args[0] * args[1]
        return None

    return rewrite(roots, rule)


def scan(first: Node, state: Node, body: Node, sequences: Mapping[Node, Node], steps: int, reverse: bool) -> Node:
    """Iterate `body`, an expression in the placeholder `state` and in those that are the keys of `sequences`."""
    (body,) = with_formulas([body])  # No pass looks for densities inside a loop.
    nodes = ordered([body])
    inside, timed = depending(nodes, [state]), depending(nodes, sequences)
    if body not in inside:  # Each step only hands a value on, as `previous = z[t]` does.
        columns = [
            reshape(first, (state.size, 1)),
            broadcast(batched([body], sequences, steps)[0], (state.size, steps)),
        ]
        return cast(combine(columns[::-1] if reverse else columns, np.hstack), "f")
    used = [argument for node in nodes if node in inside for argument in node.args] + [body]
    outside = [node for node in dict.fromkeys(used) if node not in inside and not node.is_constant]
    varying, fixed = [node for node in outside if node in timed], [node for node in outside if node not in timed]
    passed = [state, *varying, *fixed]
    slots = tuple(make(SLOT, (), node.shape, node.kind, k) for k, node in enumerate(passed))
    (body,) = substitute([body], dict(zip(passed, slots, strict=True)))
    args = [first, *batched(varying, sequences, steps), *fixed]
    return finish(SCAN, args, (state.size, steps + 1), "f", Recurrence(body, slots, len(varying), reverse))


def states_before(states: Node, reverse: bool) -> Node:
    """The state that each step starts from."""
    return take(states, positions(states.shape)[:, 1:] if reverse else positions(states.shape)[:, :-1])


def accumulate(operation: Elementwise, node: Node, axis: int) -> Node:
    """Running results of a binary operation on floats along an axis."""
    index = np.moveaxis(positions(node.shape), axis, -1)
    rows = index.reshape(-1, index.shape[-1])
    state, item = placeholder((len(rows),)), placeholder((len(rows),))
    first, rest = take(node, rows[:, 0]), take(node, rows[:, 1:])
    states = scan(first, state, operation(state, item), {item: rest}, rows.shape[1] - 1, reverse=False)
    return take(states, np.moveaxis(positions(index.shape), -1, axis))
