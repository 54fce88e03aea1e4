"""Piecewise polynomials on fixed breakpoints, which every spline of one variable becomes."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from mcmc_engine.compiler.frontend.functions import remainder, running
from mcmc_engine.compiler.frontend.interpolation.lines import part, rows_at, segment_of, with_axes
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import add, where
from mcmc_engine.compiler.graph.indexing import rearrange, take
from mcmc_engine.compiler.graph.leaves import as_node, broadcast
from mcmc_engine.compiler.graph.maths import rint
from mcmc_engine.compiler.graph.node import Node

Extrapolation = bool | Literal["periodic"]


def placed(values: Node, point_axes: int, axis: int) -> Node:
    """Move the axes of the points, which come first, to where SciPy has them: in place of the axis of the knots."""
    return rearrange(values, lambda index: np.moveaxis(index, range(point_axes), range(axis, axis + point_axes)))


def _horner(coefficients: list[Node], offset: Node) -> Node:
    result = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = result * offset + coefficient
    return result


@dataclass(frozen=True)
class Piecewise:
    """`coefficients[k]` multiplies `(x - breaks[segment])**k`, and its first axis has the segments."""

    breaks: np.ndarray
    coefficients: list[Node]
    extrapolate: Extrapolation = True
    axis: int = 0

    @property
    def _value_axes(self) -> int:
        return self.coefficients[0].ndim - 1

    def __call__(self, x: Node, nu: int = 0, extrapolate: Extrapolation | None = None) -> Node:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            x = self._in_first_period(x)
        values = self.derivative(nu)._at(x)
        if not extrapolate:
            values = where(with_axes(self.is_outside(x), self._value_axes), np.nan, values)
        return placed(values, x.ndim, self.axis)

    def is_outside(self, x: Node) -> Node:
        return (x < self.breaks.min()) | (x > self.breaks.max())

    def _in_first_period(self, x: Node) -> Node:
        return self.breaks[0] + remainder(x - self.breaks[0], as_node(self.breaks[-1] - self.breaks[0]))

    def _at(self, x: Node) -> Node:
        direction = 1.0 if self.breaks[0] <= self.breaks[-1] else -1.0
        segment = segment_of(as_node(direction * self.breaks), direction * x)
        offset = with_axes(x - take(as_node(self.breaks), segment), self._value_axes)
        values = _horner([rows_at(table, segment) for table in self.coefficients], offset)
        return values if len(self.coefficients) > 1 else where(offset <= np.inf, values, np.nan)

    def derivative(self, nu: int = 1) -> Self:
        if nu < 0:
            return self.antiderivative(-nu)
        kept = [math.perm(power, nu) * table for power, table in enumerate(self.coefficients) if power >= nu]
        return replace(self, coefficients=kept or [broadcast(as_node(0.0), self.coefficients[0].shape)])

    def antiderivative(self, nu: int = 1) -> Self:
        """It is 0 at the first breakpoint."""
        if nu <= 0:
            return self.derivative(-nu)
        raised = [table / (power + 1) for power, table in enumerate(self.coefficients)]
        widths = with_axes(as_node(np.diff(self.breaks)), self._value_axes)
        areas = part(widths * _horner(raised, widths), np.s_[:-1])
        constants = running(add, combine([areas], lambda codes: np.insert(codes[0], 0, 0, axis=0)), 0)
        extrapolate = False if self.extrapolate == "periodic" else self.extrapolate
        return replace(self, coefficients=[constants, *raised], extrapolate=extrapolate).antiderivative(nu - 1)

    def integrate(self, a: Node, b: Node, extrapolate: Extrapolation | None = None) -> Node:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        integral = self.antiderivative()

        def up_to(x: Node) -> Node:
            if extrapolate != "periodic":
                return integral(x, extrapolate=extrapolate)
            within = self._in_first_period(x)
            periods = rint((x - within) / (self.breaks[-1] - self.breaks[0]))
            return integral._at(within) + periods * integral._at(as_node(self.breaks[-1]))

        return up_to(b) - up_to(a)
