"""B-splines on fixed knots, and those that pass through values that may depend on parameters.

SciPy computes all that depends on the knots alone. Coefficients and values lie along the first axis of their arrays.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcmc_engine.compiler.frontend.functions import diff
from mcmc_engine.compiler.frontend.interpolation.lines import part, rows_at, with_axes
from mcmc_engine.compiler.frontend.interpolation.polynomials import Extrapolation, Piecewise
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import add_up, not_equal, sign_of, where
from mcmc_engine.compiler.graph.leaves import as_node, broadcast
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.substitution import solve_fixed

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Condition(NamedTuple):
    """The derivative of this order has this value at an end."""

    order: int
    value: Node


class Basis:
    """The B-splines of one degree. On each segment, `degree + 1` of them are not 0, beginning with `firsts[segment]`.

    `polynomials[power, segment, k]` holds the coefficients of those.
    """

    def __init__(self, knots: np.ndarray, degree: int) -> None:
        self.knots, self.degree, self.size = knots, degree, len(knots) - degree - 1
        self.breaks = np.unique(knots[degree : self.size + 1])
        self.firsts = self._first_at(self.breaks[:-1])
        powers = range(degree + 1)
        self.polynomials = np.array([self._at(self.breaks[:-1], power) / math.factorial(power) for power in powers])

    def _first_at(self, x: np.ndarray) -> np.ndarray:
        return np.minimum(np.searchsorted(self.knots, x, "right"), self.size) - 1 - self.degree

    def _at(self, x: np.ndarray, order: int) -> np.ndarray:
        """Splines that lie `degree + 1` apart never overlap, so one sum of them serves for all."""
        from scipy.interpolate import BSpline

        count = self.degree + 1
        sums = BSpline(self.knots, np.eye(count)[np.arange(self.size) % count], self.degree)(x, order)
        return np.take_along_axis(sums, (self._first_at(x)[:, None] + np.arange(count)) % count, 1)

    def equations(self, x: np.ndarray, order: int = 0) -> "csr_array":
        """The matrix that takes coefficients to a derivative at these points."""
        from scipy.sparse import csr_array

        count = self.degree + 1
        columns, starts = self._first_at(x)[:, None] + np.arange(count), count * np.arange(len(x) + 1)
        return csr_array((self._at(x, order).ravel(), columns.ravel(), starts), shape=(len(x), self.size))

    def spline(self, coefficients: Node, extrapolate: Extrapolation = True, axis: int = 0) -> Piecewise:
        own = [rows_at(coefficients, as_node(self.firsts + k)) for k in range(self.degree + 1)]
        tables = [
            add_up(with_axes(as_node(weights[:, k]), coefficients.ndim - 1) * item for k, item in enumerate(own))
            for weights in self.polynomials
        ]
        return Piecewise(self.breaks, tables, extrapolate, axis)

    def through(
        self, x: np.ndarray, values: Node, left: Sequence[Condition] = (), right: Sequence[Condition] = ()
    ) -> Node:
        """The coefficients of the spline that has these values and meets these conditions."""
        blocks = [self.equations(x[:1], item.order) for item in left]
        blocks += [self.equations(x[-1:], item.order) for item in right]
        return self._solved(x, values, blocks, [item.value for item in (*left, *right)])

    def through_periodic(self, x: np.ndarray, values: Node) -> Node:
        """The same, with derivatives that agree at the two ends."""
        blocks = [self.equations(x[:1], order) - self.equations(x[-1:], order) for order in range(1, self.degree)]
        return self._solved(x, values, blocks, [as_node(0.0)] * len(blocks))

    def _solved(self, x: np.ndarray, values: Node, blocks: list["csr_array"], wanted: list[Node]) -> Node:
        from scipy.sparse import vstack

        sizes = [abs(block).max() for block in blocks]  # So that pivoting does not depend on the units of `x`.
        blocks = [block / size for block, size in zip(blocks, sizes, strict=True)]
        rows = [broadcast(value / size, (1, *values.shape[1:])) for value, size in zip(wanted, sizes, strict=True)]
        return solve_fixed(vstack([self.equations(x), *blocks]), combine([values, *rows], np.concatenate))


def interpolating_basis(x: np.ndarray, degree: int) -> Basis:
    """That of SciPy's spline through these points, with no condition at the ends."""
    from scipy.interpolate import make_interp_spline

    return Basis(make_interp_spline(x, np.zeros(len(x)), degree).t, degree)


def cubic_spline(x: np.ndarray, values: Node, left: Condition | None, right: Condition | None) -> Piecewise:
    """An end without a condition has no knot beside it. Too few points for that give a line or a parabola."""
    if len(x) < 4 and not (left or right):
        basis = interpolating_basis(x, len(x) - 1)
        return basis.spline(basis.through(x, values))
    if len(x) == 2:
        chord = Condition(1, (part(values, 1) - part(values, 0)) / (x[1] - x[0]))
        left, right = left or chord, right or chord
    inner = x[1 if left else 2 : -1 if right else -2]
    basis = Basis(np.r_[[x[0]] * 4, inner, [x[-1]] * 4], 3)
    return basis.spline(basis.through(x, values, [left] if left else [], [right] if right else []))


def periodic_spline(x: np.ndarray, values: Node, degree: int) -> Piecewise:
    """The degree is odd, so that the knots are the points."""
    basis = Basis(np.r_[[x[0]] * degree, x, [x[-1]] * degree], degree)
    return basis.spline(basis.through_periodic(x, values), "periodic")


def hermite_spline(x: np.ndarray, values: Node, slopes: Node) -> Piecewise:
    widths = with_axes(as_node(np.diff(x)), values.ndim - 1)
    start, first, second = part(values, np.s_[:-1]), part(slopes, np.s_[:-1]), part(slopes, np.s_[1:])
    chords = (part(values, np.s_[1:]) - start) / widths
    bend = (first + second - 2 * chords) / widths
    return Piecewise(x, [start, first, (chords - first) / widths - bend, bend / widths])


def _slope_at_end(widths: Node, chords: Node) -> Node:
    """That of the parabola through the first three points, held to what keeps the first piece monotone."""
    (near, far), (first, second) = ((part(item, np.s_[:1]), part(item, np.s_[1:2])) for item in (widths, chords))
    slope = ((2 * near + far) * first - near * second) / (near + far)
    overshoots = not_equal(sign_of(first), sign_of(second)) & (abs(slope) > 3 * abs(first))
    return where(not_equal(sign_of(slope), sign_of(first)), 0.0, where(overshoots, 3 * first, slope))


def monotone_slopes(x: np.ndarray, values: Node) -> Node:
    """Those of PCHIP: a weighted harmonic mean of the two chords at each point, or 0 if they differ in sign."""
    widths = with_axes(as_node(np.diff(x)), values.ndim - 1)
    chords = diff(values, axis=0) / widths
    if len(x) == 2:
        return broadcast(chords, values.shape)
    before, after = part(chords, np.s_[:-1]), part(chords, np.s_[1:])
    left, right = part(widths, np.s_[:-1]), part(widths, np.s_[1:])
    mean = 3 * (left + right) / ((left + 2 * right) / before + (2 * left + right) / after)
    inner = where(sign_of(before) * sign_of(after) > 0, mean, 0.0)
    last = _slope_at_end(part(widths, np.s_[::-1]), part(chords, np.s_[::-1]))
    return combine([_slope_at_end(widths, chords), inner, last], np.concatenate)
