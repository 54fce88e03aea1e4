"""SciPy's interpolators on a grid. Each is made from its class's arguments, or read from a finished object."""

from collections.abc import Sequence
from functools import reduce
from typing import Self

import numpy as np

from mcmc_engine.compiler.frontend.array import Value, unwrap
from mcmc_engine.compiler.frontend.functions import clip, isnan
from mcmc_engine.compiler.frontend.interpolation import grids
from mcmc_engine.compiler.frontend.interpolation.interpolator import Interpolator, as_result, fixed_knots, floats
from mcmc_engine.compiler.frontend.interpolation.lines import with_axes
from mcmc_engine.compiler.frontend.interpolation.splines import Basis, interpolating_basis
from mcmc_engine.compiler.frontend.paths import refuse, reject_where
from mcmc_engine.compiler.graph.elementwise import logical_or, where
from mcmc_engine.compiler.graph.indexing import rearrange, reshape, take
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, positions
from mcmc_engine.compiler.graph.node import Node

_DEGREES = {"linear": 1, "slinear": 1, "cubic": 3, "quintic": 5}


def _broadcast_together(coordinates: Sequence[Node]) -> list[Node]:
    shape = np.broadcast_shapes(*(x.shape for x in coordinates))
    return [broadcast(x, shape) for x in coordinates]


def _coordinates(xi: Value, dimensions: int) -> list[Node]:
    """From a tuple with an array for each axis, or from an array whose last axis has the coordinates."""
    if isinstance(xi, tuple) and len(xi) > 1:
        return _broadcast_together(list(map(floats, xi)))
    points = floats(xi[0] if isinstance(xi, tuple) else xi)
    places = positions(points.shape)
    places = places.reshape(-1, dimensions) if points.ndim == 1 else np.atleast_1d(places)
    return [take(points, places[..., axis]) for axis in range(places.shape[-1])]


class RegularGridInterpolator(Interpolator):
    def __init__(
        self,
        points: Sequence[object],
        values: object,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: object = np.nan,
        *,
        solver: object = None,
    ) -> None:
        grid = list(map(fixed_knots, points))
        descending = tuple(axis for axis, knots in enumerate(grid) if knots[0] > knots[-1])
        self._grid = list(map(np.sort, grid))
        self._values = rearrange(floats(values), lambda index: np.flip(index, descending))
        self._method, self._raises, self._solver = method, bounds_error, unwrap(solver)
        self._fill = None if fill_value is None else floats(fill_value)
        self._splines: dict[str, tuple[list[Basis], Node]] = {}  # By method.

    @classmethod
    def read(cls, source: Value) -> Self:
        found = cls(source.grid, source.values, source.method, source.bounds_error, source.fill_value)
        if source.method in ("cubic", "quintic"):  # Its coefficients hold the error of an iterative solver.
            bases = [Basis(knots, _DEGREES[source.method]) for knots in source._spline.t]
            found._splines[source.method] = bases, floats(source._spline.c)
        return found

    def _spline(self, method: str, grid: list[np.ndarray], values: Node) -> tuple[list[Basis], Node]:
        from scipy.sparse.linalg import spsolve

        if method not in self._splines:
            degree = _DEGREES.get(method.removesuffix("_legacy")) or refuse(f"the method {method!r} cannot be traced")
            if method in ("cubic", "quintic") and (method != self._method or self._solver is not spsolve):
                refuse("SciPy finds this spline only roughly (make it with `solver=scipy.sparse.linalg.spsolve`)")
            bases = [interpolating_basis(knots, degree) for knots in grid]
            self._splines[method] = bases, grids.coefficients_through(grid, bases, values)
        return self._splines[method]

    def _inside(self, coordinates: list[Node], method: str, orders: Sequence[int]) -> Node:
        axes = [axis for axis, knots in enumerate(self._grid) if len(knots) > 1]
        grid, value_shape = [self._grid[axis] for axis in axes], self._values.shape[len(self._grid) :]
        values, along = reshape(self._values, (*map(len, grid), *value_shape)), [coordinates[axis] for axis in axes]
        if method == "nearest":
            return grids.nearest(grid, values, along)
        return grids.tensor_spline(*self._spline(method, grid, values), along, [orders[axis] for axis in axes])

    def __call__(self, xi: object, method: str | None = None, *, nu: object = None) -> Value:
        coordinates, value_axes = _coordinates(xi, len(self._grid)), self._values.ndim - len(self._grid)
        pairs = zip(coordinates, self._grid, strict=True)
        is_outside = reduce(logical_or, [(x < knots[0]) | (x > knots[-1]) for x, knots in pairs])
        is_nan = reduce(logical_or, map(isnan, coordinates))
        values = self._inside(coordinates, method or self._method, [0] * len(self._grid) if nu is None else unwrap(nu))
        if self._raises:
            reject_where(is_outside | is_nan)
            return as_result(values)
        if self._fill is not None:
            values = where(with_axes(is_outside, value_axes), self._fill, values)
        return as_result(where(with_axes(is_nan, value_axes), np.nan, values))


def interpn(
    points: Sequence[object],
    values: object,
    xi: object,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: object = np.nan,
) -> Value:
    return RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)


class BivariateSpline(Interpolator):
    """One that FITPACK has fitted to data. Outside its knots it has the value at the nearest edge."""

    def __init__(self, source: Value) -> None:
        *knots, coefficients = source.tck
        self._bases = [Basis(*pair) for pair in zip(knots, source.degrees, strict=True)]
        self._coefficients = floats(coefficients.reshape([basis.size for basis in self._bases]))

    def __call__(self, x: object, y: object, dx: int = 0, dy: int = 0, grid: bool = True) -> Value:
        coordinates = [floats(x), floats(y)]
        if grid:
            first, second = (reshape(item, (item.size,)) for item in coordinates)
            for item in (first, second):
                reject_where(take(item, np.arange(1, item.size)) < take(item, np.arange(item.size - 1)))
            coordinates = [with_axes(first, 1), second]
        pairs = zip(_broadcast_together(coordinates), self._bases, strict=True)
        within = [clip(item, as_node(basis.breaks[0]), as_node(basis.breaks[-1])) for item, basis in pairs]
        return as_result(grids.tensor_spline(self._bases, self._coefficients, within, (dx, dy)))

    def ev(self, xi: object, yi: object, dx: int = 0, dy: int = 0) -> Value:
        return self(xi, yi, dx, dy, grid=False)
