"""Leaves the zeros out of products with a matrix of data that holds little else, such as one of neighbours."""

import numpy as np

from mcmc_engine.compiler.graph.assembly import scatter
from mcmc_engine.compiler.graph.elementwise import multiply
from mcmc_engine.compiler.graph.indexing import take
from mcmc_engine.compiler.graph.leaves import broadcast, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.rewriting import rewrite
from mcmc_engine.compiler.passes.linear_parts import Readers

_MOST_FILLED = 0.1


def without_zeros(root: Node, readers: Readers) -> Node:
    """Each row of such a product then reads only the elements that matter. They must be finite."""

    def rule(node: Node, args: list[Node]) -> Node | None:
        if (
            node.primitive is not sum_along
            or node.size == 1
            or args[0].primitive is not multiply
            or node not in readers
        ):
            return None
        (terms,) = args
        for matrix, other in (terms.args, terms.args[::-1]):
            if matrix.is_constant and matrix.shape == terms.shape and np.mean(matrix.value != 0) <= _MOST_FILLED:
                places = np.flatnonzero(matrix.value)
                rows = np.broadcast_to(positions(node.shape), terms.shape).flat[places]
                return scatter(
                    node.shape, [(matrix.value.flat[places] * take(broadcast(other, terms.shape), places), rows)]
                )
        return None

    return rewrite([root], rule)[0]
