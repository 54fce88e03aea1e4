"""NumPy's and SciPy's products and linear algebra, on nodes. Each takes its original's arguments."""

from typing import Any

import numpy as np

from mcmc_engine.compiler.functions.request import Obstacle
from mcmc_engine.compiler.graph import build
from mcmc_engine.compiler.graph.build import apply, kernel, rearrange, reshape, transpose
from mcmc_engine.compiler.graph.node import Node, positions


def _summed(node: Node, axes: list[int]) -> Node:
    kept = tuple(length for axis, length in enumerate(node.shape) if axis not in axes)
    return build.cast(reshape(build.reduce("sum", node, axes), kept), node.kind)


def matmul(a: Node, b: Node) -> Node:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned")
    if b.ndim == 1:
        return _summed(a * b, [a.ndim - 1])
    return matmul(transpose(b), a) if a.ndim == 1 else build.cast(build.matmul(a, b), build.widest([a, b]))


def tensordot(a: Node, b: Node, axes: Any = 2) -> Node:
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


def _contract(operands: list[tuple[Node, list[Any]]], result: list[Any]) -> Node:
    """Multiply operands whose axes are labelled, and sum over the labels that are not in `result`."""
    labels = list(dict.fromkeys([*result, *(label for _, own in operands for label in own)]))
    product = build.as_node(True)
    for node, own in operands:
        present = [k for k, label in enumerate(labels) if label in own]
        index = np.einsum(positions(node.shape), [labels.index(label) for label in own], present)
        product *= build.take(node, np.expand_dims(index, tuple(set(range(len(labels))) - set(present))))
    return _summed(product, list(range(len(result), len(labels))))


def einsum(subscripts: str, operands: list[Node]) -> Node:
    if "." in subscripts:
        raise Obstacle("`...` in einsum cannot be traced")
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    kept = list(result) if arrow else sorted(label for label in inputs if label != "," and inputs.count(label) == 1)
    return _contract(list(zip(operands, map(list, inputs.split(",")), strict=True)), kept)


def solve_upper(a: Node, b: Node) -> Node:
    """Reversing the order of the unknowns makes an upper triangle a lower one."""
    flipped = rearrange(a, lambda index: index[..., ::-1, ::-1]), rearrange(b, lambda index: index[..., ::-1, :])
    return rearrange(kernel("solve_lower", *flipped), lambda index: index[..., ::-1, :])


def _by_columns(solver: Any, a: Node, b: Node) -> Node:
    if b.ndim > 1:
        return solver(a, b)
    return rearrange(solver(a, reshape(b, (b.size, 1))), lambda index: index[..., 0])


def solve(a: Node, b: Node, *, assume_a: str | None = None, check_finite: bool = True) -> Node:
    if assume_a in ("pos", "positive definite"):
        return cho_solve(cholesky(a, upper=True), False, b)
    if assume_a not in (None, "gen", "general"):
        raise Obstacle(f"assume_a={assume_a!r} cannot be traced")
    return _by_columns(lambda a, b: kernel("solve", a, b), a, b)


def inv(a: Node) -> Node:
    return solve(a, build.as_node(np.eye(a.shape[-1])))


def cholesky(a: Node, *, upper: bool = False) -> Node:
    return transpose(kernel("cholesky", transpose(a))) if upper else kernel("cholesky", a)


def scipy_cholesky(a: Node, lower: bool = False, *, check_finite: bool = True) -> Node:
    return cholesky(a, upper=not lower)


def cho_factor(a: Node, lower: bool = False, *, check_finite: bool = True) -> tuple[Node, bool]:
    return cholesky(a, upper=not lower), lower


def solve_triangular(a: Node, b: Node, trans: Any = 0, lower: bool = False, *, check_finite: bool = True) -> Node:
    if trans not in (0, "N"):
        a, lower = transpose(a), not lower
    return _by_columns((lambda a, b: kernel("solve_lower", a, b)) if lower else solve_upper, a, b)


def cho_solve(factor: Node, lower: bool, b: Node) -> Node:
    return solve_triangular(factor, solve_triangular(factor, b, int(not lower), lower), int(lower), lower)


def slogdet(a: Node) -> Any:
    both = kernel("slogdet", a)
    sign, size = (build.take(both, positions(both.shape)[..., k]) for k in range(2))
    return type(np.linalg.slogdet(np.eye(1)))._make([sign, size])


def det(a: Node) -> Node:
    sign, size = slogdet(a)
    return sign * apply("exp", size)


def kron(a: Node, b: Node) -> Node:
    left = rearrange(a, lambda index: np.kron(index, np.ones(b.shape, int)))
    return left * rearrange(b, lambda index: np.kron(np.ones(a.shape, int), index))


def matrix_power(a: Node, n: int) -> Node:
    if n <= 1:
        return (
            a if n == 1 else matrix_power(inv(a), -n) if n else build.as_node(np.eye(a.shape[-1]) + np.zeros(a.shape))
        )
    half = matrix_power(matmul(a, a), n // 2)
    return matmul(half, a) if n % 2 else half
