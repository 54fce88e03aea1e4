"""Solves with a fixed matrix whose factors are sparse, as that of a spline's coefficients is, in linear time."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import rearrange
from mcmc_engine.compiler.graph.leaves import Opaque, broadcast, finish, stored
from mcmc_engine.compiler.graph.node import Node, ReversePass, Share
from mcmc_engine.compiler.graph.uses import UNUSED, Use

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray


def _triangle_of(node: Node) -> "csr_array":
    from scipy.sparse import csr_array

    starts, columns, entries = (argument.value for argument in node.args[:3])
    return csr_array((entries, columns.astype(np.int32), starts.astype(np.int32)), copy=True)


class Substitution(Opaque):
    """Its arguments are the three constant arrays of a lower triangle in compressed rows, and the right-hand sides.

    The first axis of those has the unknowns.
    """

    def __call__(self, triangle: "sparray", given: Node) -> Node:
        rows = triangle.tocsr().sorted_indices()
        return finish(self, [*map(stored, (rows.indptr, rows.indices, rows.data)), cast(given, "f")], given.shape, "f")

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        from scipy.sparse.linalg import spsolve_triangular

        return spsolve_triangular(_triangle_of(node), values[-1].reshape(node.shape[0], -1)).reshape(node.shape)

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterable[Share]:
        return [Share(node.args[-1], _backward(_triangle_of(node).T, adjoint), UNUSED)]

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        shape = (*node.shape, length)
        return finish(self, [*node.args[:3], broadcast(args[-1], shape)], shape, "f")


_forward = Substitution("substitution")


def _backward(upper: "sparray", given: Node) -> Node:
    """Reversing the order of the unknowns makes an upper triangle a lower one."""
    reversed_solution = _forward(upper.tocsr()[::-1, ::-1], rearrange(given, np.flipud))
    return rearrange(reversed_solution, np.flipud)


def solve_fixed(matrix: "sparray", given: Node) -> Node:
    """The solution along the first axis. The matrix is factorised now."""
    from scipy.sparse.linalg import splu

    factors = splu(matrix.tocsc())
    permuted = rearrange(given, lambda index: index[np.argsort(factors.perm_r)])
    return rearrange(_backward(factors.U, _forward(factors.L, permuted)), lambda index: index[factors.perm_c])
