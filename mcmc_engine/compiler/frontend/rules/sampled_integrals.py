"""Rules for the integrals of a function that is given by its samples."""

import numpy as np

from mcmc_engine.compiler.frontend.functions import diff, running, total
from mcmc_engine.compiler.frontend.registry import RULES, Rules, on_nodes, once_imported
from mcmc_engine.compiler.graph.assembly import combine, scatter
from mcmc_engine.compiler.graph.elementwise import add, cast, equal, where
from mcmc_engine.compiler.graph.indexing import move_axis, rearrange
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, positions
from mcmc_engine.compiler.graph.node import Node


def _along_last(node: Node, key: slice) -> Node:
    return rearrange(node, lambda index: index[..., key])


def _samples_and_widths(y: Node, x: Node | None, dx: Node | float, axis: int) -> tuple[Node, Node]:
    """Both along the last axis."""
    samples = move_axis(cast(y, "f"), axis, -1)
    if x is not None:
        return samples, diff(cast(x if x.ndim == 1 else move_axis(x, axis, -1), "f"))
    widths = cast(as_node(dx), "f")
    return samples, move_axis(widths, axis, -1) if widths.ndim == y.ndim else widths


def _trapezoids(y: Node, x: Node | None, dx: Node | float, axis: int) -> Node:
    samples, widths = _samples_and_widths(y, x, dx, axis)
    return (0.5 * widths) * (_along_last(samples, np.s_[1:]) + _along_last(samples, np.s_[:-1]))


def trapezoid(y: Node, x: Node | None = None, dx: Node | float = 1.0, axis: int = -1) -> Node:
    return total(_trapezoids(y, x, dx, axis), -1)


def cumulative_trapezoid(
    y: Node, x: Node | None = None, dx: Node | float = 1.0, axis: int = -1, initial: float | None = None
) -> Node:
    """SciPy takes no `initial` but 0."""
    areas = _trapezoids(y, x, dx, axis)
    if initial is not None:
        areas = combine([areas], lambda codes: np.insert(codes[0], 0, 0, axis=-1))
    return move_axis(running(add, areas, -1), -1, axis)


def _ratio(a: Node, b: Node) -> Node:
    """SciPy takes this as 0 where two points coincide."""
    return where(equal(b, 0), 0.0, a / b)


def _simpson_weights(widths: Node) -> Node:
    """A parabola spans each pair of intervals. An odd one at the end has the parabola through the last three points."""
    intervals = widths.shape[-1]
    shape = (*widths.shape[:-1], intervals + 1)
    places, paired = positions(shape), intervals - intervals % 2
    first, second = _along_last(widths, np.s_[0:paired:2]), _along_last(widths, np.s_[1:paired:2])
    span = first + second
    pieces = [
        (span / 6 * (2 - _ratio(second, first)), places[..., 0:paired:2]),
        (span / 6 * (span * _ratio(span, first * second)), places[..., 1:paired:2]),
        (span / 6 * (2 - _ratio(first, second)), places[..., 2 : paired + 1 : 2]),
    ]
    if intervals % 2:
        before, last = _along_last(widths, np.s_[-2:-1]), _along_last(widths, np.s_[-1:])
        pieces += [
            (-_ratio(last * last * last, 6 * before * (before + last)), places[..., -3:-2]),
            (_ratio(last * (last + 3 * before), 6 * before), places[..., -2:-1]),
            (_ratio(last * (2 * last + 3 * before), 6 * (before + last)), places[..., -1:]),
        ]
    return scatter(shape, pieces)


def simpson(y: Node, x: Node | None = None, *, dx: Node | float = 1.0, axis: int = -1) -> Node:
    if y.shape[axis] < 3:
        return trapezoid(y, x, dx, axis)
    samples, widths = _samples_and_widths(y, x, dx, axis)
    if x is None:
        return total(samples * _simpson_weights(broadcast(as_node(1.0), (y.shape[axis] - 1,))) * widths, -1)
    return total(samples * _simpson_weights(widths), -1)


RULES[np.trapezoid] = on_nodes(trapezoid, "y", "x", "dx")


@once_imported("scipy.integrate")
def _of_scipy() -> Rules:
    from scipy import integrate

    functions = (trapezoid, cumulative_trapezoid, simpson)
    return {getattr(integrate, function.__name__): on_nodes(function, "y", "x", "dx") for function in functions}
