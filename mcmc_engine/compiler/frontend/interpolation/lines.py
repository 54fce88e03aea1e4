"""Interpolation by straight lines and by steps: `np.interp`, and the kinds of `interp1d` that need no spline.

The knots may depend on parameters. Values lie along the first axis of their array.
"""

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.functions import clip, largest, remainder
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.assembly import combine
from mcmc_engine.compiler.graph.elementwise import cast, equal, where
from mcmc_engine.compiler.graph.indexing import rearrange, reshape, take
from mcmc_engine.compiler.graph.leaves import known, positions
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.ordering import count_before, sorting_order
from mcmc_engine.compiler.graph.reductions import any_true


def part(node: Node, key: int | slice) -> Node:
    return rearrange(node, lambda index: index[key])


def with_axes(node: Node, count: int) -> Node:
    """With this many more axes at the end, of length 1."""
    return reshape(node, node.shape + (1,) * count) if node.ndim else node


def rows_at(table: Node, index: Node) -> Node:
    """`table[index]`, for an index that is in range."""
    row = positions(table.shape[1:])
    return take(table, reshape(index, index.shape + (1,) * row.ndim) * row.size + row)


def segment_of(knots: Node, x: Node, *, after_ties: bool = True) -> Node:
    """The interval between knots that holds each point. The first and the last reach outward."""
    return count_before(part(knots, np.s_[1:-1]), x, after_ties=after_ties)


def in_order(knots: Node, values: Node) -> tuple[Node, Node]:
    order = sorting_order(knots)
    return take(knots, order), rows_at(values, order)


def linear(knots: Node, values: Node, x: Node) -> Node:
    segment = segment_of(knots, x, after_ties=False)
    left, right = take(knots, segment), take(knots, segment + 1)
    share = with_axes((x - left) / (right - left), values.ndim - 1)
    return (1 - share) * rows_at(values, segment) + share * rows_at(values, segment + 1)


def stepwise(kind: str, knots: Node, values: Node, x: Node) -> Node:
    """The value at the nearest, the previous or the next knot."""
    earlier, later = part(knots, np.s_[:-1]), part(knots, np.s_[1:])
    steps = {"previous": later, "next": earlier}.get(kind, earlier / 2 + later / 2)
    return rows_at(values, count_before(steps, x, after_ties=kind in ("previous", "nearest-up")))


def _level_outside(x: Node, knots: Node, fp: Node) -> Node:
    """Segment `k` starts at knot `k - 1`. The first and the last, which lie outside the knots, are level."""
    left, right = np.r_[0, : knots.size], np.r_[: knots.size, knots.size - 1]
    low, high, width = take(fp, left), take(fp, right), take(knots, right) - take(knots, left)
    is_line = (abs(low) < np.inf) & (abs(high) < np.inf)
    slopes = where(is_line & (width > 0), (high - low) / where(width > 0, width, 1.0), 0.0)
    # Beside an infinite value a segment is infinite too, except at its first knot.
    levels = combine([where(is_line, low, low + high), low], np.concatenate)
    last_finite = largest(where(knots < np.inf, knots, -np.inf))
    segment = count_before(knots, x, after_ties=True)
    start = take(clip(take(knots, left), None, last_finite), segment)
    offset = clip(x, take(knots, 0), last_finite) - start
    level = take(levels, segment + where(equal(x, start), left.size, 0))
    return level + offset * take(slopes, segment)


def interp(
    x: Node, xp: Node, fp: Node, left: Node | None = None, right: Node | None = None, period: Node | None = None
) -> Node:
    x, knots, fp = cast(x, "f"), cast(xp, "f"), cast(fp, "f")
    if knots.shape != fp.shape:
        refuse("`interp` needs a value for each knot")
    if period is not None:
        turn = abs(period)
        knots, fp = in_order(remainder(knots, turn), fp)
        around = np.r_[knots.size - 1, : knots.size, 0]
        turns = np.r_[-1, np.zeros(knots.size), 1]
        return _level_outside(remainder(x, turn), take(knots, around) + turns * turn, take(fp, around))
    first, last = take(knots, 0), take(knots, knots.size - 1)
    is_disordered = any_true(~(part(knots, np.s_[:-1]) <= part(knots, np.s_[1:]))) | ~(abs(first) < np.inf)
    if known(is_disordered):
        refuse("`interp` is traced only on knots that ascend from a finite one")
    paths.leave_to_python(is_disordered)
    result = _level_outside(x, knots, fp)
    result = result if left is None else where(x < first, left, result)
    return result if right is None else where(x > last, right, result)
