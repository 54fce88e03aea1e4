"""Rules for NumPy's and SciPy's products and linear algebra. Each takes its original's arguments."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.frontend.array import Traced, Value, node_of
from mcmc_engine.compiler.frontend.dispatch import einsum_gives_view
from mcmc_engine.compiler.frontend.functions import norm
from mcmc_engine.compiler.frontend.registry import RULES, Rule, Rules, on_nodes, once_imported
from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.compiler.graph import matrices, pivoted, products
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import rearrange, reshape, take, transpose
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, positions, widest
from mcmc_engine.compiler.graph.maths import exp
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.products import as_matrix_product
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.graph.strides import LONG_INDEX, fixed_positions


class SignAndLog(NamedTuple):
    sign: Node
    logabsdet: Node


def _summed(node: Node, axes: list[int]) -> Node:
    kept = tuple(length for axis, length in enumerate(node.shape) if axis not in axes)
    summed = as_matrix_product(node, axes) or sum_along(node, axes)
    return cast(reshape(summed, kept), node.kind)


def matmul(a: Node, b: Node) -> Node:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned")
    if pivoted.is_inverse(a) and b.size < a.size:
        return by_columns(pivoted.inverse_times, a, b)
    if pivoted.is_inverse(b) and a.ndim == 1:
        return by_columns(partial(pivoted.inverse_times, is_transposed=True), b, a)
    if b.ndim == 1:
        return _summed(a * b, [a.ndim - 1])
    if a.ndim == 1 and b.size >= LONG_INDEX and not b.is_constant:  # Its transpose would be read across its rows.
        return _summed(reshape(a, (a.size, 1)) * b, [b.ndim - 2])
    return matmul(transpose(b), a) if a.ndim == 1 else cast(products.matmul(a, b), widest([a, b]))


def tensordot(a: Node, b: Node, axes: int | Sequence[ArrayLike] = 2) -> Node:
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    labels = list(range(a.ndim, a.ndim + b.ndim))
    for mine, theirs in zip(left, right, strict=True):
        labels[theirs] = mine % a.ndim
    kept = [axis for axis in range(a.ndim) if axis not in labels] + [label for label in labels if label >= a.ndim]
    return _contract([(a, list(range(a.ndim))), (b, labels)], kept)


def dot(a: Node, b: Node) -> Node:
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def inner(a: Node, b: Node) -> Node:
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def outer(a: Node, b: Node) -> Node:
    return reshape(a, (a.size, 1)) * reshape(b, (b.size,))


def _contract(operands: Sequence[tuple[Node, Sequence[Hashable]]], result: Sequence[Hashable]) -> Node:
    """Multiply operands whose axes are labelled, and sum over the labels that are not in `result`."""
    labels = list(dict.fromkeys([*result, *(label for _, own in operands for label in own)]))
    product = as_node(True)
    for node, own in operands:
        present = [k for k, label in enumerate(labels) if label in own]
        index = np.einsum(fixed_positions(node.shape), [labels.index(label) for label in own], present)
        product *= take(node, np.expand_dims(index, tuple(set(range(len(labels))) - set(present))))
    return _summed(product, list(range(len(result), len(labels))))


def einsum(subscripts: str, operands: list[Node]) -> Node:
    if "." in subscripts:
        raise Obstacle("`...` in einsum cannot be traced")
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    kept = list(result) if arrow else sorted(label for label in inputs if label != "," and inputs.count(label) == 1)
    return _contract(list(zip(operands, map(list, inputs.split(",")), strict=True)), kept)


def by_columns(solver: Callable[[Node, Node], Node], a: Node, b: Node) -> Node:
    if b.ndim > 1:
        return solver(a, b)
    return rearrange(solver(a, reshape(b, (b.size, 1))), lambda index: index[..., 0])


def solve(a: Node, b: Node, *, assume_a: str | None = None, check_finite: bool = True) -> Node:
    if assume_a in ("pos", "positive definite"):
        return cho_solve(cholesky(a, upper=True), False, b)
    if assume_a not in (None, "gen", "general"):
        raise Obstacle(f"assume_a={assume_a!r} cannot be traced")
    return by_columns(matrices.solve, a, b)


def inv(a: Node) -> Node:
    return matrices.invert(a)


def cholesky(a: Node, *, upper: bool = False) -> Node:
    return transpose(matrices.cholesky(transpose(a))) if upper else matrices.cholesky(a)


def scipy_cholesky(a: Node, lower: bool = False, *, check_finite: bool = True) -> Node:
    return cholesky(a, upper=not lower)


def cho_factor(a: Node, lower: bool = False, *, check_finite: bool = True) -> tuple[Node, bool]:
    return cholesky(a, upper=not lower), lower


def solve_triangular(a: Node, b: Node, trans: int | str = 0, lower: bool = False, *, check_finite: bool = True) -> Node:
    if trans not in (0, "N"):
        a, lower = transpose(a), not lower
    return by_columns(matrices.solve_lower if lower else matrices.solve_upper, a, b)


def cho_solve(factor: Node, lower: bool, b: Node) -> Node:
    return solve_triangular(factor, solve_triangular(factor, b, int(not lower), lower), int(lower), lower)


def slogdet(a: Node) -> SignAndLog:
    both = matrices.slogdet(a)
    return SignAndLog(*(take(both, positions(both.shape)[..., k]) for k in range(2)))


def det(a: Node) -> Node:
    sign, size = slogdet(a)
    return sign * exp(size)


def kron(a: Node, b: Node) -> Node:
    left = rearrange(a, lambda index: np.kron(index, np.ones(b.shape, int)))
    return left * rearrange(b, lambda index: np.kron(np.ones(a.shape, int), index))


def matrix_power(a: Node, n: int) -> Node:
    if n < 0:
        return matrix_power(inv(a), -n)
    if n == 0:
        return broadcast(as_node(np.eye(a.shape[-1])), a.shape)
    if n == 1:
        return a
    half = matrix_power(matmul(a, a), n // 2)
    return matmul(half, a) if n % 2 else half


def _einsum(subscripts: str, *operands: Value, optimize: object = False) -> Node | Traced:
    if einsum_gives_view(subscripts, operands):
        return operands[0].rearranged(partial(np.einsum, subscripts))
    return einsum(subscripts, list(map(node_of, operands)))


_RULES: dict[object, Rule] = {
    np.linalg.multi_dot: lambda arrays: reduce(dot, map(node_of, arrays)),
    np.kron: on_nodes(kron),
    np.linalg.matrix_power: on_nodes(matrix_power, "a"),
    np.matmul: on_nodes(matmul),
    np.dot: on_nodes(dot),
    np.inner: on_nodes(inner),
    np.outer: on_nodes(outer),
    np.tensordot: on_nodes(tensordot, "a", "b"),
    np.einsum: _einsum,
    np.linalg.norm: on_nodes(norm, "x"),
    np.linalg.solve: on_nodes(solve),
    np.linalg.inv: on_nodes(inv),
    np.linalg.det: on_nodes(det),
    np.linalg.slogdet: on_nodes(slogdet),
    np.linalg.cholesky: on_nodes(cholesky, "a"),
}
RULES.update(_RULES)


@once_imported("scipy.linalg")
def _of_scipy() -> Rules:
    from scipy import linalg as scipy

    def solve_with_pair(pair: tuple[object, bool], b: object, check_finite: bool = True) -> Node:
        return cho_solve(node_of(pair[0]), pair[1], node_of(b))

    def block_diag(*arrays: object) -> Node:
        return combine([node_of(item) for item in arrays], lambda codes: scipy.block_diag(*codes))

    return {
        scipy.cholesky: on_nodes(scipy_cholesky, "a"),
        scipy.cho_factor: on_nodes(cho_factor, "a"),
        scipy.cho_solve: solve_with_pair,
        scipy.solve_triangular: on_nodes(solve_triangular, "a", "b"),
        scipy.solve: on_nodes(solve, "a", "b"),
        scipy.block_diag: block_diag,
        scipy.toeplitz: on_nodes(lambda c: rearrange(c, scipy.toeplitz)),
        scipy.inv: on_nodes(inv),
        scipy.det: on_nodes(det),
        scipy.norm: RULES[np.linalg.norm],
    }
