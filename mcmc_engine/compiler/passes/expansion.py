"""The last rewriting, after differentiation: operations become the pieces that compile well and can be shared."""

from collections.abc import Sequence

import numpy as np

from mcmc_engine.compiler.graph.elementwise import Elementwise, divide, multiply, rounded_product, square, where
from mcmc_engine.compiler.graph.leaves import Opaque, finish, is_number
from mcmc_engine.compiler.graph.maths import log, log1p, logaddexp, softplus, split_logaddexp, split_softplus
from mcmc_engine.compiler.graph.node import Node, Primitive, ordered
from mcmc_engine.compiler.graph.products import as_matrix_product
from mcmc_engine.compiler.graph.reductions import is_total, sum_along, total
from mcmc_engine.compiler.graph.rewriting import rewrite, substitute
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
    roots = _without_repeated_work(roots)
    exact = compared(roots)
    new_arguments: dict[Node, list[Node]] = {}
    # The arrays whose reciprocals are needed anyway, as by the gradient of a quotient. Dividing is slow.
    inverted = {
        node.args[1]
        for node in ordered(roots)
        if node.primitive is divide and node.size > _FEWEST_FACTORS and is_number(node.args[0], 1)
    }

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
        if primitive is divide and node not in exact and node.args[1] in inverted and not is_number(args[0], 1):
            return args[0] * (1 / args[1])
        if is_total(node) and args[0].size > _FEWEST_FACTORS:
            (terms,) = node.args
            return _merged_logs(terms.primitive, new_arguments[terms])
        return None

    return rewrite(roots, rule)
