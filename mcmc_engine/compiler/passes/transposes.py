"""Drops the transpose of a large matrix that is symmetric at every value of the parameters, as a kernel matrix is."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mcmc_engine.compiler.graph.assembly import SCATTER, pieces_of
from mcmc_engine.compiler.graph.elementwise import absolute, add, is_elementwise, multiply, square, subtract
from mcmc_engine.compiler.graph.indexing import TAKE, reshape, transpose
from mcmc_engine.compiler.graph.leaves import core
from mcmc_engine.compiler.graph.node import Node, ordered
from mcmc_engine.compiler.graph.rewriting import rewrite
from mcmc_engine.compiler.graph.strides import Steps, steps_of

_DEEPEST = 32


def _is_large_transpose(node: Node) -> bool:
    if node.primitive is not TAKE or node.ndim != 2:
        return False
    (source, index), rows = node.args, node.shape[0]
    return (
        source.shape == index.shape == (rows, rows)
        and index.is_constant
        and steps_of(index.value) == Steps(0, (1, rows))
    )


def _as_matrix(node: Node) -> Node:
    return reshape(node, (1, 1, *node.shape)[-2:])


def _is_diagonal(node: Node) -> bool:
    if node.primitive is not SCATTER or node.ndim != 2 or node.shape[0] != node.shape[1]:
        return False
    return all(index.is_constant and not (index.value % (node.shape[0] + 1)).any() for _, index in pieces_of(node.args))


def _is_symmetric(matrix: Node) -> bool:
    """Whether that follows from how it is made. To miss a case costs only time."""

    @cache
    def mirrors(a: Node, b: Node, depth: int) -> bool:
        """Whether one is the transpose of the other, once they are broadcast."""
        a, b = core(a), core(b)
        if a.size == 1 or _is_diagonal(a):
            return a is b
        if a.is_constant and b.is_constant:
            return np.array_equal(np.atleast_2d(a.value).T, np.atleast_2d(b.value))
        if not is_elementwise(a) or a.primitive is not b.primitive or not depth:
            return transpose(_as_matrix(a)) is _as_matrix(b)
        operands = [(a.args, b.args)]
        if a.primitive in (add, multiply):
            operands.append((a.args, b.args[::-1]))
        if a.primitive in (square, absolute) and a.args[0].primitive is b.args[0].primitive is subtract:
            operands.append((a.args[0].args, b.args[0].args[::-1]))
        return any(all(mirrors(*pair, depth - 1) for pair in zip(*sides, strict=True)) for sides in operands)

    return mirrors(matrix, matrix, _DEEPEST)


def without_needless_transposes(roots: Sequence[Node]) -> list[Node]:
    if not any(map(_is_large_transpose, ordered(roots))):
        return list(roots)
    return rewrite(roots, lambda node, args: args[0] if _is_large_transpose(node) and _is_symmetric(args[0]) else None)
