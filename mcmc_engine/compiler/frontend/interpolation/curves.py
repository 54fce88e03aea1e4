"""SciPy's interpolators of one variable. Each is made from its class's arguments, or read from a finished object."""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Value, unwrap, wrap
from mcmc_engine.compiler.frontend.functions import clip, isnan
from mcmc_engine.compiler.frontend.interpolation import lines, splines
from mcmc_engine.compiler.frontend.interpolation.interpolator import Interpolator, as_result, fixed_knots, floats
from mcmc_engine.compiler.frontend.interpolation.lines import part, with_axes
from mcmc_engine.compiler.frontend.interpolation.polynomials import Extrapolation, Piecewise, placed
from mcmc_engine.compiler.frontend.interpolation.splines import Basis, Condition
from mcmc_engine.compiler.frontend.paths import refuse, reject_where
from mcmc_engine.compiler.graph.elementwise import where
from mcmc_engine.compiler.graph.indexing import move_axis
from mcmc_engine.compiler.graph.leaves import as_node
from mcmc_engine.compiler.graph.node import Node

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
_ORDERS = {"clamped": 1, "natural": 2}  # Of the derivative that is 0 at such an end.
_PERIODIC_TOLERANCE = 1e-15  # SciPy's.


def _values_along(y: object, axis: int) -> tuple[Node, int]:
    """The values with the axis of the knots first, and where that axis was."""
    values = floats(y)
    return move_axis(values, axis, 0), axis % values.ndim


def _require_finite(values: Node) -> Node:
    reject_where(~(abs(values) < np.inf))
    return values


def _require_periodic(values: Node) -> None:
    first, last = part(values, 0), part(values, -1)
    paths.leave_to_python(abs(first - last) > _PERIODIC_TOLERANCE * (1 + abs(last)))


class Interp1d(Interpolator):
    def __init__(
        self,
        x: object,
        y: object,
        kind: str | int = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Value = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        values, self._axis = _values_along(y, axis)
        knots, values = (floats(x), values) if assume_sorted else lines.in_order(floats(x), values)
        extrapolates = isinstance(fill_value, str)
        self._low, self._high = part(knots, 0), part(knots, -1)
        self._raises = not extrapolates if bounds_error is None else bounds_error
        self._fills: list[Node] = []  # Below the knots, and above them.
        if not extrapolates:
            is_pair = isinstance(fill_value, tuple) and len(fill_value) == 2
            self._fills = list(map(floats, fill_value if is_pair else (fill_value, fill_value)))
        elif kind == "previous":
            self._fills = [as_node(np.nan), part(values, -1)]
        elif kind == "next":
            self._fills = [part(values, 0), as_node(np.nan)]
        self._value_axes, self._values = values.ndim - 1, values
        self._knots, self._kind, self._extrapolates = knots, kind, extrapolates
        self._spline = self._spline_of(_DEGREES.get(kind) if isinstance(kind, str) else kind)

    def _spline_of(self, degree: int | None) -> Piecewise | None:
        if not degree:
            return None
        knots = fixed_knots(wrap(self._knots))
        basis = splines.interpolating_basis(knots, degree)
        return basis.spline(basis.through(knots, self._values))

    @classmethod
    def read(cls, source: Value) -> Self:
        kind = source._spline.k if source._kind == "spline" else source._kind
        return cls(source.x, source.y, kind, source.axis, True, source.bounds_error, source.fill_value, True)

    def _inside(self, x: Node) -> Node:
        if self._spline:
            return self._spline(x)
        if self._kind in ("zero", 0):
            return where(with_axes(isnan(x), self._value_axes), np.nan, self._step("previous", x))
        if self._kind != "linear":
            return self._step(str(self._kind), x)
        if self._value_axes or self._extrapolates:
            return lines.linear(self._knots, self._values, x)
        return lines.interp(x, self._knots, self._values)  # As in SciPy, which matters beside infinite values.

    def _step(self, kind: str, x: Node) -> Node:
        return lines.stepwise(kind, self._knots, self._values, x)

    def __call__(self, x: object) -> Value:
        points = floats(x)
        values, below, above = self._inside(points), points < self._low, points > self._high
        if self._raises:
            reject_where(below | above)
        else:
            for is_beyond, fill in zip((below, above), self._fills, strict=False):
                values = where(with_axes(is_beyond, self._value_axes), fill, values)
        return as_result(placed(values, points.ndim, self._axis))


class PPoly(Interpolator):
    """It stands for `CubicSpline` and the other subclasses too."""

    def __init__(self, pieces: Piecewise) -> None:
        self._pieces = pieces

    @classmethod
    def read(cls, source: Value) -> Self:
        return cls(Piecewise(source.x, list(map(floats, source.c[::-1])), source.extrapolate, source.axis))

    def __call__(self, x: object, nu: int = 0, extrapolate: Extrapolation | None = None) -> Value:
        return as_result(self._pieces(floats(x), nu, extrapolate))

    def derivative(self, nu: int = 1) -> Self:
        return type(self)(self._pieces.derivative(nu))

    def antiderivative(self, nu: int = 1) -> Self:
        return type(self)(self._pieces.antiderivative(nu))

    def integrate(self, a: object, b: object, extrapolate: Extrapolation | None = None) -> Value:
        return as_result(self._pieces.integrate(floats(a), floats(b), extrapolate))


def _condition(end: Value) -> Condition | None:
    if isinstance(end, str):
        return Condition(_ORDERS[end], as_node(0.0)) if end in _ORDERS else None
    order, value = end
    return Condition(order, floats(value))


def _polynomials(pieces: Piecewise, axis: int, extrapolate: Extrapolation | None) -> PPoly:
    return PPoly(replace(pieces, axis=axis, extrapolate=pieces.extrapolate if extrapolate is None else extrapolate))


def cubic_spline(
    x: object, y: object, axis: int = 0, bc_type: Value = "not-a-knot", extrapolate: Extrapolation | None = None
) -> PPoly:
    knots, (values, axis) = fixed_knots(x), _values_along(y, axis)
    left, right = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    _require_finite(values)
    if isinstance(left, str) and left == "periodic":
        _require_periodic(values)
        return _polynomials(splines.periodic_spline(knots, values, 3), axis, extrapolate)
    return _polynomials(splines.cubic_spline(knots, values, _condition(left), _condition(right)), axis, extrapolate)


def cubic_hermite_spline(
    x: object, y: object, dydx: object, axis: int = 0, extrapolate: Extrapolation | None = None
) -> PPoly:
    (values, axis), (slopes, _) = _values_along(y, axis), _values_along(dydx, axis)
    pieces = splines.hermite_spline(fixed_knots(x), _require_finite(values), _require_finite(slopes))
    return _polynomials(pieces, axis, extrapolate)


def pchip_interpolator(x: object, y: object, axis: int = 0, extrapolate: Extrapolation | None = None) -> PPoly:
    knots, (values, axis) = fixed_knots(x), _values_along(y, axis)
    slopes = splines.monotone_slopes(knots, _require_finite(values))
    return _polynomials(splines.hermite_spline(knots, values, slopes), axis, extrapolate)


def _integral_within(pieces: Piecewise, a: object, b: object) -> Node:
    """That of a spline which is taken to be 0 outside its knots."""
    within = partial(clip, low=as_node(pieces.breaks[0]), high=as_node(pieces.breaks[-1]))
    return pieces.integrate(within(floats(a)), within(floats(b)), extrapolate=True)


class BSpline(PPoly):
    @classmethod
    def read(cls, source: Value) -> Self:
        return cls(Basis(source.t, source.k).spline(floats(source.c), source.extrapolate, source.axis))

    def integrate(self, a: object, b: object, extrapolate: Extrapolation | None = None) -> Value:
        if self._pieces.extrapolate if extrapolate is None else extrapolate:
            return super().integrate(a, b, extrapolate)
        return as_result(_integral_within(self._pieces, a, b))


def b_spline(t: object, c: object, k: int, extrapolate: Extrapolation = True, axis: int = 0) -> BSpline:
    coefficients, axis = _values_along(c, axis)
    return BSpline(Basis(fixed_knots(t), k).spline(coefficients, extrapolate, axis))


def _conditions(end: Value) -> list[Condition]:
    items = [end] if isinstance(end, str) else end or []
    return [condition for item in items if (condition := _condition(item))]


def make_interp_spline(
    x: object, y: object, k: int = 3, t: object = None, bc_type: Value = None, axis: int = 0, check_finite: bool = True
) -> BSpline:
    from scipy import interpolate

    points, (values, axis) = fixed_knots(x), _values_along(y, axis)
    is_periodic = isinstance(bc_type, str) and bc_type == "periodic"
    if k == 0 or (is_periodic and k % 2 == 0):
        refuse(f"this spline of degree {k} cannot be traced through values that depend on a parameter")
    if check_finite:
        _require_finite(values)
    if is_periodic:
        _require_periodic(values)
        return BSpline(replace(splines.periodic_spline(points, values, k), axis=axis))
    left, right = map(_conditions, (bc_type, bc_type) if isinstance(bc_type, str | None) else bc_type)
    level_ends = [[(item.order, 0.0) for item in end] or None for end in (left, right)]
    flat = interpolate.make_interp_spline(points, np.zeros(len(points)), k, unwrap(t), level_ends)
    basis = Basis(flat.t, k)
    return BSpline(basis.spline(basis.through(points, values, left, right), axis=axis))


class UnivariateSpline(Interpolator):
    """One that FITPACK has fitted to data."""

    def __init__(self, source: Value) -> None:
        knots, coefficients, degree = source._eval_args
        self._pieces, self._ext = Basis(knots, degree).spline(floats(coefficients)), source.ext

    def __call__(self, x: object, nu: int = 0, ext: int | str | None = None) -> Value:
        points, breaks, ext = floats(x), self._pieces.breaks, self._ext if ext is None else ext
        is_outside = self._pieces.is_outside(points)
        if ext in (2, "raise"):
            reject_where(is_outside)
        if ext in (3, "const") and not nu:  # FITPACK extrapolates a derivative.
            points = clip(points, as_node(breaks[0]), as_node(breaks[-1]))
        values = self._pieces(points, nu)
        return as_result(where(is_outside, 0.0, values) if ext in (1, "zeros") else values)

    def integral(self, a: object, b: object) -> Value:
        return wrap(_integral_within(self._pieces, a, b))
