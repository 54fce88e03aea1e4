"""Reverse-mode differentiation. A gradient is more graph."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mcmc_engine.compiler.graph.assembly import scatter
from mcmc_engine.compiler.graph.elementwise import add_up, is_elementwise, where
from mcmc_engine.compiler.graph.indexing import TAKE, reshape
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, core, is_number, placeholder
from mcmc_engine.compiler.graph.maths import log
from mcmc_engine.compiler.graph.node import Node, Share, depending, ordered
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.rewriting import substitute
from mcmc_engine.compiler.graph.uses import UNUSED, Exposure, Use
from mcmc_engine.compiler.passes import underflow
from mcmc_engine.compiler.passes.chain_rule import ChainRule

History = list[tuple[Node, Share]]  # Each operation, with each share that it gave to an argument.


def _sum_to(node: Node, shape: Shape) -> Node:
    """Undo broadcasting."""
    if node.shape == shape:
        return node
    added = node.ndim - len(shape)
    axes = [axis for axis in range(node.ndim) if axis < added or shape[axis - added] == 1]
    return reshape(sum_along(node, axes), shape)


def _shares(node: Node, adjoint: Node, use: Use, chain: ChainRule) -> Iterable[Share]:
    x = node.args[0]
    if node.primitive is log and chain.can_vanish(x) and (region := underflow.nodes_above_underflow(x)):
        scale = underflow.magnifier(x)
        return _scaled_shares(Share(x, chain.times(adjoint, 1 / (x * scale), use.exposure), use), scale, chain, region)
    return node.primitive.pull_back(node, adjoint, use, chain)


def _scaled_shares(share: Share, scale: Node, chain: ChainRule, region: set[Node]) -> Iterator[Share]:
    """Carry a share times a scale, a product that may overflow, to the arguments at which a region of nodes ends."""
    node, adjoint, use, _ = share
    if node not in region or (not is_elementwise(node) and adjoint.shape != node.shape):
        yield Share(node, adjoint * scale, use)
    elif node.primitive is TAKE:  # In a region it is a reshaping.
        source = node.args[0]
        adjoint, scale = (reshape(broadcast(item, node.shape), source.shape) for item in (adjoint, scale))
        yield from _scaled_shares(Share(source, adjoint, use), scale, chain, region)
    else:
        for further in _shares(node, adjoint, use, chain):
            if further.argument in chain.active:
                yield from _scaled_shares(further, scale, chain, region)


def pull_back(root: Node, seed: Node, sources: Sequence[Node], use: Use, history: History | None = None) -> list[Node]:
    """The gradient of `sum(seed * root)` in each source, with `seed` held fixed."""
    return pull_back_all([(root, seed)], sources, use, history)


def pull_back_all(
    seeds: Sequence[tuple[Node, Node]], sources: Sequence[Node], use: Use, history: History | None = None
) -> list[Node]:
    """The sum of `pull_back` over pairs of a root and its seed."""
    nodes = ordered([root for root, _ in seeds], lambda node: node.args if node.kind == "f" else ())
    active = depending((node for node in nodes if node.kind == "f"), [node for node in sources if node.kind == "f"])
    chain, uses = ChainRule(active), {root: use for root, _ in seeds}
    terms: dict[Node, list[Node]] = defaultdict(list)
    for root, seed in seeds:
        terms[root].append(seed)
    pieces: dict[Node, list[tuple[Node, Node]]] = defaultdict(list)

    def adjoint_of(node: Node) -> Node:
        scattered = [scatter(node.shape, pieces[node])] if pieces[node] else []
        return broadcast(add_up(terms[node] + scattered), node.shape)

    for node in reversed(nodes):
        if node not in active or not node.args:
            continue
        adjoint = adjoint_of(node)
        if is_number(core(adjoint), 0):
            continue
        for share in _shares(node, adjoint, uses[node], chain):
            argument = share.argument
            if argument not in active:
                continue
            if share.places is None:
                terms[argument].append(_sum_to(share.adjoint, argument.shape))
            else:
                pieces[argument].append((share.adjoint, share.places))
            uses[argument] = share.use.merged(uses.get(argument, share.use))
            if history is not None:
                history.append((node, share))
    return [adjoint_of(source) for source in sources]


def tangents(roots: Sequence[Node], directions: Mapping[Node, Node]) -> list[Node]:
    """The derivative of each root as some sources move. A pullback is linear in its seed, so this is its pullback."""
    seeds = [placeholder(root.shape) for root in roots]
    pulled = pull_back_all(list(zip(roots, seeds, strict=True)), list(directions), UNUSED)
    found = pull_back_all(list(zip(pulled, directions.values(), strict=True)), seeds, UNUSED)
    return substitute(found, {seed: broadcast(as_node(1.0), seed.shape) for seed in seeds})


def split_guard(node: Node) -> tuple[Node, Node] | None:
    """For a value that is -inf unless a test holds: that test, and the value where it does."""
    if node.primitive is not where:
        return None
    test, chosen, otherwise = node.args
    if is_number(chosen, -math.inf):
        return ~test, otherwise
    return (test, chosen) if is_number(otherwise, -math.inf) else None


def gradient(value: Node, sources: Sequence[Node], history: History | None = None) -> list[Node]:
    """The gradient of a scalar. It is 0 on a branch that returns -inf."""
    inside = as_node(True)
    while guard := split_guard(value):
        test, value = guard
        inside &= test
    return [where(inside, item, 0.0) for item in pull_back(value, as_node(1.0), sources, Use(Exposure.FINITE), history)]
