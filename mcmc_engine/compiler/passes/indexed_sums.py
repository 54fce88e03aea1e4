"""Adds up rows by an index. What data alone can add up is added now, and costs nothing at run time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_engine.compiler.graph.assembly import scatter
from mcmc_engine.compiler.graph.elementwise import add, add_up, cast, divide, multiply, negative, subtract
from mcmc_engine.compiler.graph.indexing import TAKE, reshape, take
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, core, known, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import sum_along
from mcmc_engine.compiler.passes.affine import by_element
from mcmc_engine.compiler.passes.squares import factors_of

Product = list[Node]  # Its factors.

_MOST_PRODUCTS = 16


def _lengths(node: Node, ndim: int) -> Shape:
    return (1,) * (ndim - node.ndim) + node.shape


def _multiplied(factors: Product) -> Node:
    """Data come last, so that two arrays of them do not make one vast constant."""
    return math.prod(sorted(factors, key=lambda node: (node.is_constant, node.size)), start=as_node(1.0))


def _summed_axes(index: Node, ndim: int) -> list[int]:
    return [axis for axis, length in enumerate(_lengths(core(index), ndim)) if length == 1]


def _placed(values: Node, index: Node, shape: Shape) -> Node:
    return scatter(shape, [(values, reshape(core(index), _lengths(core(index), index.ndim)))])


def summed_by(values: Node, index: Node, shape: Shape) -> Node:
    """Zeros of this shape, with each value added at its flat index. The values broadcast to the index."""
    return _placed(sum_along(broadcast(values, index.shape), _summed_axes(index, index.ndim)), index, shape)


def _as_products(node: Node) -> list[Product] | None:
    """A sum of products that equals the node, unless it is long."""
    node = core(node)
    if node.size == 1 or node.primitive not in (add, subtract, negative, multiply, divide):
        return [[node]]
    first = _as_products(node.args[0])
    if first is None or node.primitive is negative:
        return first and [[as_node(-1.0), *product] for product in first]
    if node.primitive is divide:
        return [[*product, core(1 / node.args[1])] for product in first]
    second = _as_products(-node.args[1] if node.primitive is subtract else node.args[1])
    if second is None:
        return None
    found = [left + right for left in first for right in second] if node.primitive is multiply else first + second
    return found if len(found) <= _MOST_PRODUCTS else None


def _expanded(factors: Product) -> list[Product] | None:
    products: list[Product] = [[]]
    for factor in factors:
        terms = _as_products(factor)
        if terms is None or len(products) * len(terms) > _MOST_PRODUCTS:
            return None
        products = [product + term for product in products for term in terms]
    return products


def _summed_now(arrays: Sequence[np.ndarray], shape: Shape, axes: Sequence[int]) -> np.ndarray:
    """Their product, summed along these axes. A value that is not finite can only have been left out by a 0."""
    operands: list[Any] = [1.0, []]
    for array in arrays:
        own = [axis for axis, length in enumerate(array.shape, len(shape) - array.ndim) if length > 1]
        operands += [np.where(np.isfinite(array), array, 0.0).squeeze(), own]
    for axis, length in enumerate(shape):  # For an axis along which no array varies.
        operands += [np.ones(length), [axis]]
    sums = np.einsum(*operands, [axis for axis in range(len(shape)) if axis not in axes], optimize=True)
    return sums.reshape([1 if axis in axes else length for axis, length in enumerate(shape)])


def _split(factors: Product, axes: Sequence[int], ndim: int) -> tuple[Product, Product]:
    """Those that are the same along the axes and are not data, and the rest."""
    is_outside = [not node.is_constant and all(_lengths(node, ndim)[axis] == 1 for axis in axes) for node in factors]
    pairs = list(zip(factors, is_outside, strict=True))
    return [node for node, outside in pairs if outside], [node for node, outside in pairs if not outside]


def _without_rows(factors: Product, index: Node, size: int) -> Node | None:
    """The sums, if each factor is data, or is the same in all the rows that share an index."""
    axes, places = _summed_axes(index, index.ndim), known(index)
    outside, inside = _split(factors, axes, index.ndim)
    if places is None or not all(node.is_constant for node in inside):
        return None
    sums = _summed_now([node.value for node in inside], index.shape, axes)
    places = np.broadcast_to(core(index).value, sums.shape)
    totals = np.bincount(places.ravel(), sums.ravel(), size)
    if np.bincount(places.ravel()).max() == 1:
        return _placed(_multiplied([*outside, as_node(sums)]), index, (size,))
    shared = [by_element(node, places, size) for node in outside]
    return None if None in shared else _multiplied([*filter(None, shared), as_node(totals)])


def _by_rows(factors: Product, index: Node, size: int) -> Node:
    axes = _summed_axes(index, index.ndim)
    outside, inside = _split(factors, axes, index.ndim)
    after = [node for node in outside if node.size == 1 or _is_taken_at(node, index, size)]
    sums = sum_along(broadcast(_multiplied(inside), index.shape), axes)
    placed = _placed(_multiplied([*(node for node in outside if node not in after), sums]), index, (size,))
    shared = [take(node, 0) if node.size == 1 else take(node.args[0], positions((size,))) for node in after]
    return _multiplied([*shared, placed])


def _is_taken_at(node: Node, index: Node, size: int) -> bool:
    return node.primitive is TAKE and node.args[1] is core(index) and node.args[0].size == size


def product_summed_by(factors: Product, index: Node, size: int) -> Node:
    """`summed_by`, of a product and into a vector. The factors must be finite wherever none of them is 0."""
    factors = [core(cast(node, "f")) for node in factors]
    index = broadcast(index, np.broadcast_shapes(index.shape, *(node.shape for node in factors)))
    sums = [_without_rows(product, index, size) for product in _expanded(factors) or []]
    if sums and None not in sums:
        return broadcast(add_up(filter(None, sums)), (size,))
    return broadcast(_by_rows([part for node in factors for part in factors_of(node)], index, size), (size,))
