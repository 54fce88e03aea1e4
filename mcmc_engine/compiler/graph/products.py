"""Products of matrices: for small ones a sum that fuses with its neighbours, and for large ones a call of BLAS."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcmc_engine.compiler.graph.elementwise import cast, multiply, where
from mcmc_engine.compiler.graph.indexing import move_axis, rearrange, reshape, transpose
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import Opaque, broadcast, core, finish, is_finite_constant, widest
from mcmc_engine.compiler.graph.node import Node, ReversePass, Share
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.uses import Exposure, Use

# BLAS beats a sum from the first of these lengths, or from the second if the sum has no axis for a vector loop.
_LONG_SIDE, _SHORT_SIDE = 17, 12
_VECTOR_LOOP = 32


class MatrixProduct(Opaque):
    """Its arguments are stacks of one shape."""

    def __call__(self, a: Node, b: Node) -> Node:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        (rows, terms), columns = a.shape[-2:], b.shape[-1]
        if math.prod(stack) > 1 and b.size == terms * columns:
            return reshape(
                self(reshape(a, (a.size // terms, terms)), reshape(b, b.shape[-2:])), (*stack, rows, columns)
            )
        if math.prod(stack) > 1 and a.size == rows * terms:
            return transpose(self(transpose(b), transpose(a)))
        args = [broadcast(cast(node, "f"), stack + node.shape[-2:]) for node in (a, b)]
        return finish(self, args, (*stack, rows, columns), "f")

    def sizes(self, node: Node) -> Shape:
        """The number of products, and the rows, terms and columns of each."""
        return math.prod(node.shape[:-2]), *node.args[0].shape[-2:], node.shape[-1]

    def evaluate(self, node: Node, values: Sequence[np.ndarray]) -> np.ndarray:
        return values[0] @ values[1]

    def pull_back(self, node: Node, adjoint: Node, use: Use, chain: ReversePass) -> Iterator[Share]:
        (a, b), use = node.args, use._replace(zero_weights=True)

        def guarded(factor: Node) -> Node:
            return factor if use.exposure == Exposure.FINITE else _finite_part(factor)

        if a in chain.active:
            yield Share(a, self(adjoint, transpose(guarded(b))), use)
        if b in chain.active:
            yield Share(b, self(transpose(guarded(a)), adjoint), use)

    def batch(self, node: Node, args: Sequence[Node], length: int) -> Node:
        return move_axis(self(*(move_axis(argument, -1, 0) for argument in args)), 0, -1)


matrix_product = MatrixProduct("matrix_product")


def _finite_part(factor: Node) -> Node:
    """Any other entry spoils a whole row or column of the product. If the result is finite, the adjoint there is 0."""
    return factor if is_finite_constant(factor) else where(abs(factor) < np.inf, factor, 0.0)


def matmul(a: Node, b: Node) -> Node:
    """The product of matrices or stacks of them."""
    if a.shape[-1] == 1:
        return a * b
    if min(*a.shape[-2:], b.shape[-1]) >= _LONG_SIDE and widest([a, b]) == "f":
        return matrix_product(a, b)
    product = reshape(a, (*a.shape, 1)) * reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    return reshape(sum_along(product, [product.ndim - 2]), (*product.shape[:-2], product.shape[-1]))


def as_matrix_product(terms: Node, axes: Sequence[int], is_final: bool = False) -> Node | None:
    """`sum_along(terms, axes)` by BLAS, if it is a product of matrices that gains.

    One of middling size stays a sum until the graph `is_final`, so that the passes can see which rows it reads.
    """
    shortest = _SHORT_SIDE if is_final and max(terms.shape, default=0) < _VECTOR_LOOP else _LONG_SIDE
    if terms.primitive is not multiply or terms.kind != "f" or terms.size < shortest**3:
        return None
    a, b = map(core, terms.args)
    of_a, of_b = ((1,) * (terms.ndim - node.ndim) + node.shape for node in (a, b))
    kept = [axis for axis in range(terms.ndim) if axis not in axes]
    stack = [axis for axis in kept if of_a[axis] == of_b[axis] > 1]
    rows = [axis for axis in kept if of_b[axis] == 1]
    columns = [axis for axis in kept if of_a[axis] < of_b[axis]]

    def length(group: Sequence[int]) -> int:
        return math.prod(terms.shape[axis] for axis in group)

    if any(of_a[axis] != of_b[axis] for axis in axes) or min(map(length, (rows, axes, columns))) < shortest:
        return None

    def as_matrices(node: Node, shape: Shape, first: Sequence[int], second: Sequence[int]) -> Node:
        order = [*stack, *first, *second]
        order += [axis for axis in range(terms.ndim) if axis not in order]
        wanted = (*(terms.shape[axis] for axis in stack), length(first), length(second))
        return rearrange(node, lambda index: index.reshape(shape).transpose(order).reshape(wanted))

    product = matrix_product(as_matrices(a, of_a, rows, axes), as_matrices(b, of_b, axes, columns))
    order = [*stack, *rows, *columns, *axes]
    shape = [1 if axis in axes else terms.shape[axis] for axis in order]
    return rearrange(product, lambda index: index.reshape(shape).transpose(np.argsort(order)))
