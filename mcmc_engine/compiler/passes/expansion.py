"""The last rewriting, after differentiation: operations become the pieces that compile well and can be shared."""

from collections.abc import Sequence

import numpy as np

from mcmc_engine.compiler.graph.assembly import SCATTER
from mcmc_engine.compiler.graph.elementwise import (
    Elementwise,
    add,
    cast,
    divide,
    multiply,
    rounded_product,
    square,
    subtract,
    where,
)
from mcmc_engine.compiler.graph.indexing import is_fixed_take, reshape
from mcmc_engine.compiler.graph.leaves import Opaque, as_node, finish, is_number
from mcmc_engine.compiler.graph.maths import log, log1p, logaddexp, softplus, split_logaddexp, split_softplus
from mcmc_engine.compiler.graph.node import Node, Primitive, ordered
from mcmc_engine.compiler.graph.products import as_matrix_product
from mcmc_engine.compiler.graph.reductions import is_total, sum_along, total
from mcmc_engine.compiler.graph.rewriting import rewrite, substitute
from mcmc_engine.compiler.graph.strides import is_in_order
from mcmc_engine.compiler.passes.cholesky_algebra import Bypass
from mcmc_engine.compiler.passes.rounding import compared

_FEWEST_FACTORS = 8


class SumOfLogs(Opaque):
    """The sum of the logs of an array, with one `log` for each block of factors."""

    def __call__(self, factors: Node) -> Node:
        return finish(self, [factors], (), "f")

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return np.log(values[0]).sum()


sum_of_logs = SumOfLogs("sum_of_logs")


def _merged_logs(primitive: Primitive, args: Sequence[Node]) -> Node | None:
    """The sum of an operation on these arguments, if it is a logarithm."""
    if primitive is log:
        return sum_of_logs(args[0])
    if primitive is log1p:
        (x,) = args
        lost = (x - ((1 + x) - 1)) * (1 / (1 + x))
        return sum_of_logs(1 + x) + total(where(abs(lost) < 1, lost, 0.0))
    if primitive in (softplus, logaddexp):
        largest, small = split_softplus(*args) if primitive is softplus else split_logaddexp(*args)
        return total(largest) + sum_of_logs(1 + small)
    return None


def _masked_logs(mask: Node, terms: Node) -> Node | None:
    """The sum of the terms that a mask selects, if they are logarithms or one is added to them."""
    primitive = terms.primitive if terms.shape == mask.shape else None
    if primitive is log:
        return sum_of_logs(where(mask, terms.args[0], 1.0))
    if primitive in (softplus, logaddexp):
        largest, small = split_softplus(*terms.args) if primitive is softplus else split_logaddexp(*terms.args)
        return total(where(mask, largest, 0.0)) + sum_of_logs(where(mask, 1 + small, 1.0))
    if primitive not in (add, subtract):
        return None
    left, right = (None if own.primitive in (add, subtract) else _masked_logs(mask, own) for own in terms.args)
    if left is None and right is None:
        return None
    left, right = (
        total(where(mask, own, 0.0)) if merged is None else merged
        for own, merged in zip(terms.args, (left, right), strict=True)
    )
    return left + right if primitive is add else left - right


def _with_masks_inside(node: Node, args: list[Node]) -> Node | None:
    if is_total(node) and args[0].primitive is where and args[0].size > _FEWEST_FACTORS:
        mask, terms, otherwise = args[0].args
        if is_number(otherwise, 0) and mask.shape == args[0].shape:
            return _masked_logs(mask, terms)
    return None


def _part_of_a_scatter(node: Node, args: list[Node]) -> Node | None:
    """What was put in one place and is taken from just there, or from elsewhere, as in the gradient of a slice."""
    if not is_fixed_take(node) or args[0].primitive is not SCATTER or len(args[0].args) != 2:
        return None
    (values, places), index = args[0].args, node.args[1].value
    if not places.is_constant or not is_in_order(places.value):
        return None
    if values.size == index.size == places.size and is_in_order(index):
        return reshape(values, index.shape)
    return cast(as_node(0), node.kind) if not node.shape and index >= places.size else None


def _without_repeated_work(roots: Sequence[Node]) -> Sequence[Node]:
    while True:
        nodes = ordered(roots)
        present = set(nodes)
        pairs = (pair for node in nodes for pair in node.primitive.stands_in_for(node).items())
        # One at a time, since a replacement may hold another node that is to be replaced.
        repeated = next((pair for pair in pairs if pair[0] in present), None)
        if repeated is None:
            return roots
        roots = substitute(roots, dict([repeated]))


def expand(roots: Sequence[Node]) -> list[Node]:
    roots = rewrite(rewrite(_without_repeated_work(roots), _with_masks_inside), _part_of_a_scatter)
    exact = compared(roots)
    new_arguments: dict[Node, list[Node]] = {}
    # The arrays whose reciprocals are needed anyway, as by the gradient of a quotient. Dividing is slow.
    inverted = {
        node.args[1]
        for node in ordered(roots)
        if node.primitive is divide and node.size > _FEWEST_FACTORS and is_number(node.args[0], 1)
    }

    def reciprocal(node: Node, new: Node) -> Node:
        """Of an inverted array. A guard that puts 1 in place of bad values costs no second division."""
        if node.primitive is where and is_number(node.args[1], 1) and node.args[2] in inverted:
            is_bad, _, unguarded = new_arguments[node]
            return where(is_bad, 1.0, 1 / unguarded)
        return 1 / new

    def rule(node: Node, args: list[Node]) -> Node | None:
        primitive, new_arguments[node] = node.primitive, args
        if isinstance(primitive, Elementwise) and primitive.expand:
            return primitive.expand(*args)
        if isinstance(primitive, Bypass):
            return args[0]
        if primitive is sum_along and (product := as_matrix_product(args[0], node.attr, is_final=True)):
            return product
        if primitive in (multiply, square) and node.kind == "f" and node in exact:
            return rounded_product(args[0], args[-1])
        if primitive is divide and node not in exact and node.args[1] in inverted:
            return args[0] * reciprocal(node.args[1], args[1])
        if is_total(node) and args[0].size > _FEWEST_FACTORS:
            (terms,) = node.args
            return _merged_logs(terms.primitive, new_arguments[terms])
        return None

    return rewrite(roots, rule)
