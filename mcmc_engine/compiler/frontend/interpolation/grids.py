"""Interpolation on a rectangular grid. The first axes of a table are those of the grid, and any others a value's."""

import math
from collections.abc import Sequence

import numpy as np

from mcmc_engine.compiler.frontend.functions import total
from mcmc_engine.compiler.frontend.interpolation.lines import rows_at, segment_of, with_axes
from mcmc_engine.compiler.frontend.interpolation.polynomials import Piecewise
from mcmc_engine.compiler.frontend.interpolation.splines import Basis
from mcmc_engine.compiler.graph.elementwise import cast
from mcmc_engine.compiler.graph.indexing import move_axis, reshape, take
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.node import Node


def _flattened(table: Node, axes: int) -> Node:
    return reshape(table, (math.prod(table.shape[:axes]), *table.shape[axes:]))


def nearest(grid: Sequence[np.ndarray], values: Node, coordinates: Sequence[Node]) -> Node:
    index = as_node(0)
    for points, x in zip(grid, coordinates, strict=True):
        knots = as_node(points)
        segment = segment_of(knots, x)
        share = (x - take(knots, segment)) / take(as_node(np.diff(points)), segment)
        index = index * len(points) + segment + cast(share > 0.5, "i")
    return rows_at(_flattened(values, len(grid)), index)


def coefficients_through(grid: Sequence[np.ndarray], bases: Sequence[Basis], values: Node) -> Node:
    for axis, (points, basis) in enumerate(zip(grid, bases, strict=True)):
        if basis.degree > 1:  # Or else the coefficients are the values.
            values = move_axis(basis.through(points, move_axis(values, axis, 0)), 0, axis)
    return values


def tensor_spline(
    bases: Sequence[Basis], coefficients: Node, coordinates: Sequence[Node], orders: Sequence[int]
) -> Node:
    """A derivative of the product of B-splines, at points whose coordinates all have one shape.

    Each point reads only the block of coefficients around it.
    """
    shape, corner, offsets = coordinates[0].shape, as_node(0), np.zeros(1, np.int64)
    weights = as_node(np.ones((*shape, 1)))
    for basis, x, order in zip(bases, coordinates, orders, strict=True):
        own = Piecewise(basis.breaks, list(map(as_node, basis.polynomials)))(x, order)
        offsets = (offsets[:, None] * basis.size + np.arange(basis.degree + 1)).ravel()
        weights = reshape(with_axes(weights, 1) * reshape(own, (*shape, 1, basis.degree + 1)), (*shape, offsets.size))
        corner = corner * basis.size + take(as_node(basis.firsts), segment_of(as_node(basis.breaks), x))
    block = rows_at(_flattened(coefficients, len(bases)), with_axes(corner, 1) + offsets)
    return total(with_axes(weights, coefficients.ndim - len(bases)) * block, len(shape))
