"""The node for a loop that must run pass by pass, with those for its results and its gradient."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.graph.assembly import combine, pack, scatter, unpack
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.evaluation import Values, run_nodes
from mcmc_engine.compiler.graph.indexing import rearrange, reshape, take
from mcmc_engine.compiler.graph.kinds import DTYPES
from mcmc_engine.compiler.graph.leaves import (
    SLOT,
    Opaque,
    as_node,
    broadcast,
    core,
    finish,
    known,
    placeholder,
    positions,
)
from mcmc_engine.compiler.graph.node import MissingRule, Node, ReversePass, Share, make, ordered
from mcmc_engine.compiler.graph.rewriting import rewrite, substitute
from mcmc_engine.compiler.graph.uses import UNUSED, Use
from mcmc_engine.compiler.passes.batching import Unbatchable, batched
from mcmc_engine.compiler.passes.gradient import pull_back_all, tangents
from mcmc_engine.compiler.passes.loops.cases import passes_within
from mcmc_engine.compiler.passes.loops.recorded import Carry, RecordedLoop

_MOST_FLATTENED = 2**24  # Elements.


class Body(NamedTuple):
    """The attribute of a loop, whose arguments are its count, the first value of each state, and its invariants.

    It reads nothing but its own slots and constants.
    """

    counter: Node
    states: tuple[Node, ...]
    invariants: tuple[Node, ...]
    following: tuple[Node, ...]  # Each state at the end of a pass.
    stop: Node
    is_endless: bool

    @property
    def slots(self) -> tuple[Node, ...]:
        """One for each argument. That of the count is the counter."""
        return (self.counter, *self.states, *self.invariants)

    def opened(self, args: Sequence[Node]) -> RecordedLoop:
        """The loop on new placeholders, with these arguments in place."""
        count, *rest = args
        own = [placeholder(slot.shape, slot.kind) for slot in (self.counter, *self.states)]
        replacements = dict(zip(self.slots, [*own, *rest[len(self.states) :]], strict=True))
        *following, stop = substitute([*self.following, self.stop], replacements)
        return RecordedLoop(own[0], count, list(map(Carry, rest, own[1:], following)), stop, self.is_endless)

    def passes(self, values: Sequence[np.ndarray]) -> Iterator[Values]:
        """Every node's value in each pass, in NumPy."""
        nodes, given = ordered([*self.following, self.stop]), dict(zip(self.slots, values, strict=True))
        for number in range(int(values[0])):
            found = run_nodes(nodes, given | {self.counter: np.asarray(number)})
            yield found
            if found[self.stop]:
                return
            given |= {slot: found[node] for slot, node in zip(self.states, self.following, strict=True)}


def _end_to_end(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array).astype(float) for array in arrays])


def starts_of(nodes: Sequence[Node]) -> list[int]:
    """Where each begins, if they are laid end to end."""
    return list(accumulate((node.size for node in nodes[:-1]), initial=0))


class Loop(Opaque):
    """Its value is the last of each state, end to end as floats. Only its parts and its reversal read that."""

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        body: Body = node.attr
        states = values[1 : 1 + len(body.states)]
        for found in body.passes(values):
            states = [found[following] for following in body.following]
        return _end_to_end(states)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        wanted = tuple(position for position, argument in enumerate(node.args) if argument in chain.active)
        arguments = [node.args[position] for position in wanted]
        size = sum(argument.size for argument in arguments)
        adjoints = make(REVERSAL, [node, adjoint, *node.args], (size,), "f", wanted)
        return [Share(item, own, UNUSED) for item, own in zip(arguments, unpack(adjoints, arguments), strict=True)]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        if in_step := _batched_in_step(node, args, length):
            return in_step
        return self._flattened(node, args, length)

    def _flattened(self, node: Node, args: Sequence[Node], length: int) -> Node:
        """Sums over ranges that the data give, such as the rows of each group, become one sum over all the rows."""
        body: Body = node.attr
        args = [broadcast(new, (*old.shape, length)) for new, old in zip(args, node.args, strict=True)]
        count, *firsts = args[: 1 + len(body.states)]
        loop = RecordedLoop(body.counter, count, list(map(Carry, firsts, body.states, body.following)), body.stop)
        counts, increments = known(count), loop.increments()
        if counts is None or loop.can_stop or len(increments) < len(firsts) or not counts.any():
            raise Unbatchable
        owners, passes = passes_within(counts)
        if len(passes) * max(item.size for item in loop.varying()) > _MOST_FLATTENED:
            raise Unbatchable
        cases, shared = {body.counter: as_node(passes)}, {}
        for slot, argument in zip(body.invariants, args[1 + len(firsts) :], strict=True):
            if _is_the_same_in_all_cases(argument):
                shared[slot] = rearrange(argument, lambda index: index[..., 0])
            elif slot.size * len(passes) > _MOST_FLATTENED:
                raise Unbatchable
            else:
                cases[slot] = rearrange(argument, lambda index: index[..., owners])
        # The body's slots are replaced all at once, since an argument may hold slots of the same names.
        own = {slot: placeholder(slot.shape, slot.kind) for slot in cases}
        terms = substitute(list(increments.values()), own | shared)
        terms = batched(terms, {own[slot]: values for slot, values in cases.items()}, len(passes))
        sums = [
            cast(first + scatter(first.shape, [(term, positions(first.shape)[..., owners])]), "f")
            for first, term in zip(firsts, terms, strict=True)
        ]
        return combine(sums, lambda codes: np.concatenate([code.reshape(-1, length) for code in codes]))


def _batched_in_step(node: Node, args: Sequence[Node], length: int) -> Node | None:
    """One loop for all the cases, if they differ in nothing that decides how many passes it makes."""
    body: Body = node.attr
    differs = [not _is_the_same_in_all_cases(argument) for argument in args]
    own = [
        _like(old) if flag else reshape(broadcast(new, (*old.shape, 1)), old.shape)
        for old, new, flag in zip(node.args, args, differs, strict=True)
    ]
    cases = {
        slot: broadcast(new, (*slot.shape, length)) for slot, new, flag in zip(own, args, differs, strict=True) if flag
    }
    loop = body.opened(own)

    def varies_by_case(root: Node) -> bool:
        needed = loop.needed_by([root])
        return not cases.keys().isdisjoint(
            ordered([root, *(item for carry in needed for item in (carry.first, carry.following))])
        )

    if differs[0] or varies_by_case(loop.stop):
        return None
    wide = {slot: placeholder((*slot.shape, length), slot.kind) for slot in loop.slots if varies_by_case(slot)}
    carries = [
        Carry(*batched(list(carry), cases | wide, length)) if carry.slot in wide else carry for carry in loop.carries
    ]
    results = zip(loop.slots, pass_by_pass(loop._replace(carries=carries)), strict=True)
    by_case = [
        result if slot in wide else broadcast(reshape(result, (*slot.shape, 1)), (*slot.shape, length))
        for slot, result in results
    ]
    return combine(
        [cast(item, "f") for item in by_case],
        lambda codes: np.concatenate([code.reshape(-1, length) for code in codes]),
    )


def _is_the_same_in_all_cases(node: Node) -> bool:
    return core(node).shape[-1:] in ((), (1,))


class Part(Opaque):
    """The last value of one of a loop's states. Its attribute is where that starts, among them all."""

    def __call__(self, loop: Node, start: int, like: Node) -> Node:
        if loop.primitive is not LOOP:
            return cast(take(loop, start + positions(like.shape)), like.kind)
        return make(self, [loop], like.shape, like.kind, start)

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return values[0][node.attr : node.attr + node.size].reshape(node.shape).astype(DTYPES[node.kind])

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        return self(args[0], node.attr, node)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        return [Share(node.args[0], adjoint, UNUSED, as_node(node.attr + positions(node.shape)))]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        return cast(take(args[0], node.attr * length + positions((*node.shape, length))), node.kind)


class Reversal(Opaque):
    """The adjoints of some of a loop's arguments, end to end. Its attribute holds their positions.

    Its own arguments are the loop, the loop's adjoint, and then the loop's arguments.
    """

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        body: Body = node.args[0].attr
        _, adjoint, *given = values
        seeds = {state: placeholder(state.shape) for state in body.states}
        shares = pull_back_all(list(zip(body.following, seeds.values(), strict=True)), body.slots, UNUSED)
        nodes, totals = ordered(shares), {slot: np.zeros(slot.shape) for slot in body.slots}
        for state, start in zip(body.states, starts_of(body.states), strict=True):
            totals[state] = adjoint[start : start + state.size].reshape(state.shape)
        for found in reversed(list(body.passes(given))):
            pulled = run_nodes(nodes, {**found, **{seed: totals[state] for state, seed in seeds.items()}})
            for slot, share in zip(body.slots, shares, strict=True):
                totals[slot] = pulled[share] if slot in seeds else totals[slot] + pulled[share]
        return _end_to_end(totals[body.slots[position]] for position in node.attr)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        """It is linear in the loop's adjoint, and its transpose is the loop with a tangent beside each state."""
        forward, seed, *args = node.args
        if not set(args).isdisjoint(chain.active):
            raise MissingRule(self, "its gradient in the loop's arguments")
        body: Body = forward.attr
        moves = dict(zip(node.attr, unpack(adjoint, [args[position] for position in node.attr]), strict=True))
        first_invariant = 1 + len(body.states)
        moving = {position: _like(args[position]) for position in moves if position >= first_invariant}
        loop = body.opened([moving.get(position, argument) for position, argument in enumerate(args)])
        floats = {position: carry for position, carry in enumerate(loop.carries, 1) if carry.slot.kind == "f"}
        slots = {carry.slot: _like(carry.slot) for carry in floats.values()}
        directions = slots | {cell: moves[position] for position, cell in moving.items()}
        following = tangents([carry.following for carry in floats.values()], directions)
        zeros = [broadcast(as_node(0.0), slot.shape) for slot in loop.slots]
        firsts = [moves.get(position, zeros[position - 1]) for position in floats]
        loop = loop._replace(carries=[*loop.carries, *map(Carry, firsts, slots.values(), following)])
        results = pass_by_pass(loop.substituted({cell: args[position] for position, cell in moving.items()}))
        found = dict(zip(floats, results[len(zeros) :], strict=True))
        return [Share(seed, pack([found.get(position, zero) for position, zero in enumerate(zeros, 1)]), UNUSED)]


def _like(node: Node) -> Node:
    return placeholder(node.shape, node.kind)


LOOP, PART, REVERSAL = Loop("loop"), Part("part"), Reversal("reversal")


def pass_by_pass(loop: RecordedLoop) -> list[Node]:
    """The last value of each carry. What is the same in every pass is computed before the first."""
    loop = loop.with_roots(without_unused_states(loop.roots))
    inside, roots = loop.varying(), loop.roots
    used = [argument for node in ordered(roots) if node in inside for argument in node.args] + roots
    outside = [node for node in dict.fromkeys(used) if node not in inside and not node.is_constant]
    passed = [loop.counter, *loop.slots, *outside]
    # Slots are named by their positions, so that equal loops are one node.
    counter, *slots = own = [make(SLOT, (), node.shape, node.kind, k) for k, node in enumerate(passed)]
    *following, stop = substitute(roots, dict(zip(passed, own, strict=True)))
    states = slots[: len(following)]
    body = Body(counter, tuple(states), tuple(slots[len(following) :]), tuple(following), stop, loop.is_endless)
    args = [loop.length, *(carry.first for carry in loop.carries), *outside]
    node = finish(LOOP, args, (sum(state.size for state in states),), "f", body)
    return [PART(node, start, state) for state, start in zip(states, starts_of(states), strict=True)]


def without_unused_states(roots: Sequence[Node]) -> list[Node]:
    """The graph, with loops that carry only what it needs."""
    wanted: dict[Node, set[int]] = defaultdict(set)
    for node in ordered(roots):
        if node.primitive is PART:
            wanted[node.args[0]].add(node.attr)
    parts: dict[Node, dict[int, Node]] = {}

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.primitive is LOOP and len(wanted[node]) < len(node.attr.states):
            loop = node.attr.opened(args)
            starts = dict(zip(loop.slots, starts_of(loop.slots), strict=True))
            needed = loop.needed_by([*(slot for slot in loop.slots if starts[slot] in wanted[node]), loop.stop])
            results = pass_by_pass(loop._replace(carries=needed))
            parts[node] = {starts[carry.slot]: result for carry, result in zip(needed, results, strict=True)}
            return node
        return parts[node.args[0]][node.attr] if node.primitive is PART and node.args[0] in parts else None

    return rewrite(roots, rule) if wanted else list(roots)
