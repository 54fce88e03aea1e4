"""NumPy's and SciPy's functions on nodes, where they are not single operations of the graph.

Each takes its original's arguments under the same names. A call with any other argument is not traced.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph import maths
from mcmc_engine.compiler.graph.assembly import combine, scatter
from mcmc_engine.compiler.graph.elementwise import (
    Elementwise,
    cast,
    detached,
    equal,
    logical_and,
    not_equal,
    square,
    where,
)
from mcmc_engine.compiler.graph.indexing import rearrange, reshape, take
from mcmc_engine.compiler.graph.leaves import as_node, broadcast, core, known, positions, widest
from mcmc_engine.compiler.graph.maths import exp, floor, log, logaddexp, modulo, quotient, rint, sqrt
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import Reduction, max_along, sum_along
from mcmc_engine.compiler.passes import recurrence

Axes = int | tuple[int, ...] | None

_POWERS: dict[float, Callable[[Node], Node]] = {
    0: lambda x: broadcast(cast(as_node(1), x.kind), x.shape),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    0.5: lambda x: sqrt(x),
    -0.5: lambda x: 1 / sqrt(x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}
_MOST_VARYING_BINS = 64  # Each is compared with every element.


def isnan(x: Node) -> Node:
    return not_equal(x, x)


def power(x: Node, p: Node) -> Node:
    kind, exponent = widest([x, p, as_node(0)]), known(core(p))
    if kind == "i":
        return integer_power(cast(x, "i"), cast(p, "i"))
    if exponent is not None and exponent.size == 1 and exponent.item() in _POWERS:
        return broadcast(_POWERS[exponent.item()](cast(x, kind)), np.broadcast_shapes(x.shape, p.shape))
    base = known(x)
    # The exponential vectorises, but is not exact where the result is a whole number.
    if base is not None and base.size > 1 and p.kind == "f" and ((base > 0) & (base < np.inf)).all():
        return power_of_positive(x, p)
    return maths.power(x, p)


def integer_power(x: Node, p: Node) -> Node:
    paths.leave_to_python(p < 0)
    exponent = known(core(p))
    if exponent is not None and exponent.size == 1 and exponent.item() in range(5):
        return broadcast(_POWERS[exponent.item()](x), np.broadcast_shapes(x.shape, p.shape))
    return maths.integer_power(x, p)


def power_of_positive(x: Node, p: Node) -> Node:
    return exp(where(equal(x, 1), 0.0, p * log(x)))


def log_to_base(base: int, x: Node) -> Node:
    """A result within rounding of a whole number is that number, as it is in NumPy for each power of the base."""
    result = log(x) / math.log(base)
    error = rint(result) - result
    return result + detached(where(abs(error) < 4e-16 * abs(result), error, 0.0))


def maximum(a: Node, b: Node) -> Node:
    return where((a >= b) | isnan(a), a, b)


def minimum(a: Node, b: Node) -> Node:
    return where((a <= b) | isnan(a), a, b)


def absolute(x: Node) -> Node:
    return abs(x) if x.kind == "f" else cast(where(x < 0, -cast(x, "i"), x), x.kind)


def sign(x: Node) -> Node:
    return where(x > 0, 1, where(x < 0, -1, x * 0))


def _signs_differ(rest: Node, b: Node) -> Node:
    return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))


def remainder(a: Node, b: Node) -> Node:
    if widest([a, b]) != "f":
        return modulo(cast(a, "i"), b)
    rest = maths.fmod(a, b)
    return where(_signs_differ(rest, b), rest + b, rest)


def floor_divide(a: Node, b: Node) -> Node:
    if widest([a, b]) != "f":
        return quotient(cast(a, "i"), b)
    rest = maths.fmod(a, b)
    whole = rint((a - rest) / b) - cast(_signs_differ(rest, b), "f")
    return where(equal(b, 0), floor(a / b), whole)


def fmod(a: Node, b: Node) -> Node:
    if widest([a, b]) == "f":
        return maths.fmod(a, b)
    a, b = cast(a, "i"), cast(b, "i")
    rest = modulo(a, b)
    return where(_signs_differ(rest, a), rest - b, rest)


def reciprocal(x: Node) -> Node:
    return paths.checked_cast(1 / x, x.kind)


def rounding(how: Callable[[Node], Node]) -> Callable[[Node], Node]:
    return lambda x: how(x) if x.kind == "f" else x


def ceil(x: Node) -> Node:
    return -floor(-x)


def trunc(x: Node) -> Node:
    return where(x < 0, ceil(x), floor(x))


def on_truth_values(primitive: Elementwise) -> Callable[..., Node]:
    """A bitwise operation. A truth value may meet an integer, of which it then changes the lowest bit alone."""

    def operation(*args: Node) -> Node:
        kinds = sorted(node.kind for node in args)
        if set(kinds) == {"b"}:
            return primitive(*args)
        if kinds != ["b", "i"]:
            refuse("bits of integers cannot be traced")
        truth, integer = sorted(args, key=lambda node: node.kind)
        lowest = modulo(integer, 2)
        bit = cast(primitive(truth, cast(lowest, "b")), "i")
        return bit if primitive is logical_and else integer - lowest + bit

    return operation


def hypot(a: Node, b: Node) -> Node:
    scale = maximum(abs(a), abs(b))
    scale = where((scale > 1e150) & (scale < np.inf), 2.0**600, where(scale < 1e-150, 2.0**-600, 1.0))
    length = scale * sqrt(square(a / scale) + square(b / scale))
    return where(equal(abs(a), np.inf) | equal(abs(b), np.inf), np.inf, length)


def clip(x: Node, low: Node | None, high: Node | None) -> Node:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _axes(a: Node, axis: Axes) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _dropped(result: Node, axes: tuple[int, ...], keepdims: bool) -> Node:
    return result if keepdims else rearrange(result, lambda index: index.squeeze(axes))


def reduction(primitive: Reduction, a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return _dropped(primitive(a, _axes(a, axis)), _axes(a, axis), keepdims)


total = partial(reduction, sum_along)


def largest(a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return cast(reduction(max_along, paths.exact_float(a), axis, keepdims=keepdims), a.kind)


def smallest(a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return cast(-largest(-paths.exact_float(a), axis, keepdims=keepdims), a.kind)


def any_of(a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return total(cast(cast(a, "b"), "f"), axis, keepdims=keepdims) > 0


def all_of(a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return ~any_of(~a, axis, keepdims=keepdims)


def _count(a: Node, axis: Axes) -> int:
    return math.prod(a.shape[k] for k in _axes(a, axis))


def mean(a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return total(cast(a, "f"), axis, keepdims=keepdims) / _count(a, axis)


def var(a: Node, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Node:
    residual = a - mean(a, axis, keepdims=True)
    return total(residual * residual, axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


def average(a: Node, axis: Axes = None, weights: Node | None = None) -> Node:
    if weights is None:
        return mean(a, axis)
    if weights.shape != a.shape:
        weights = reshape(weights, tuple(n if k in _axes(a, axis) else 1 for k, n in enumerate(a.shape)))
    return total(cast(a, "f") * weights, axis) / total(cast(weights, "f"), axis)


def norm(x: Node, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Node:
    x = cast(x, "f")
    if ord in (None, "fro") or (ord == 2 and len(_axes(x, axis)) == 1):
        return sqrt(total(x * x, axis, keepdims=keepdims))
    if len(_axes(x, axis)) != 1 or ord not in (1, np.inf):
        refuse(f"the norm of order {ord} cannot be traced")
    return (total if ord == 1 else largest)(abs(x), axis, keepdims=keepdims)


def _shift(a: Node, axis: Axes) -> Node:
    """The largest element, or 0 if that is not finite. Results do not depend on it, so it has no gradient."""
    top = largest(a, axis, keepdims=True)
    return detached(where(abs(top) < np.inf, top, 0.0))


def logsumexp(a: Node, axis: Axes = None, b: Node | None = None, keepdims: bool = False) -> Node:
    a = cast(a, "f") if b is None else where(equal(b, 0), -np.inf, a)
    axes = _axes(a, axis)
    if b is None and len(axes) == 1 and a.shape[axes[0]] == 2:  # One exponential serves for two.
        halves = (take(a, positions(a.shape).take([k], axes[0])) for k in range(2))
        return _dropped(logaddexp(*halves), axes, keepdims)
    terms = exp(a - _shift(a, axis))
    sums = total(terms if b is None else b * terms, axis, keepdims=True)
    return _dropped(log(sums) + _shift(a, axis), axes, keepdims)


def log_softmax(x: Node, axis: Axes = None) -> Node:
    shifted = x - _shift(x, axis)
    return shifted - log(total(exp(shifted), axis, keepdims=True))


def softmax(x: Node, axis: Axes = None) -> Node:
    terms = exp(x - _shift(x, axis))
    return terms / total(terms, axis, keepdims=True)


def running(primitive: Elementwise, a: Node, axis: int | None = None) -> Node:
    a = cast(a, "i") if a.kind == "b" else a
    a, axis = (reshape(a, (a.size,)), 0) if axis is None else (a, axis)
    if a.shape[axis] > 4:
        results = recurrence.accumulate(primitive, paths.exact_float(a), axis)
        if a.kind == "i":
            paths.leave_to_python(~(abs(results) < paths.EXACT))
        return cast(results, a.kind)
    steps = [take(a, positions(a.shape).take(k, axis)) for k in range(a.shape[axis])]
    for k in range(1, len(steps)):
        steps[k] = primitive(steps[k - 1], steps[k])
    return combine(steps, lambda codes: np.stack(codes, axis))


def diff(a: Node, n: int = 1, axis: int = -1, prepend: Node | None = None, append: Node | None = None) -> Node:
    edge = positions(a.shape).take([0], axis).shape
    parts = [part if part.ndim else broadcast(part, edge) for part in (prepend, a, append) if part is not None]
    a = combine(parts, lambda codes: np.concatenate(codes, axis))
    for _ in range(n):
        later, earlier = (take(a, np.delete(positions(a.shape), end, axis)) for end in (0, -1))
        a = not_equal(later, earlier) if a.kind == "b" else later - earlier
    return a


def trace(a: Node, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    return total(rearrange(a, lambda index: np.diagonal(index, offset, axis1, axis2)), -1)


def polyval(p: Node, x: Node) -> Node:
    result = broadcast(take(p, 0), x.shape)
    for k in range(1, p.size):
        result = result * x + take(p, k)
    return result


def bincount(x: Node, weights: Node | None = None, minlength: int = 0) -> Node:
    bins = known(x)
    if bins is None and x.ndim == 1 and x.kind != "f" and 0 < minlength <= _MOST_VARYING_BINS:
        paths.leave_to_python((x < 0) | (x >= minlength))
        is_in_bin = equal(x, np.arange(minlength)[:, None])
        return total(is_in_bin if weights is None else where(is_in_bin, cast(weights, "f"), 0.0), 1)
    if bins is None or weights is None:
        refuse("the length of these counts depends on a parameter (give minlength, of up to 64)")
    return scatter(np.bincount(bins, minlength=minlength).shape, [(cast(weights, "f"), bins)])


def place_of(extreme: Callable[..., Node], a: Node, axis: int | None = None) -> Node:
    """`argmax` or `argmin`: the first place that holds the extreme, or a NaN."""
    places = positions(a.shape) if axis is None else np.indices(a.shape, sparse=True)[axis]
    return smallest(where(equal(a, extreme(a, axis, keepdims=True)) | isnan(a), places, a.size), axis)


def convolve(a: Node, v: Node, mode: str = "full") -> Node:
    a, v = (a, v) if a.size >= v.size else (v, a)
    start = {"full": 0, "same": (v.size - 1) // 2, "valid": v.size - 1}[mode]
    length = {"full": a.size + v.size - 1, "same": a.size, "valid": a.size - v.size + 1}[mode]
    padded = combine([a], lambda codes: np.pad(codes[0], v.size - 1))
    return total(take(padded, start + np.arange(length)[:, None] + np.arange(v.size)[::-1]) * v, 1)


def linspace(start: Node, stop: Node, num: int = 50) -> Node:
    share = np.linspace(0, 1, num).reshape(-1, *(1,) * max(start.ndim, stop.ndim))
    return where(share == 1, stop, start + share * (stop - start))


def isclose(a: Node, b: Node, rtol: float = 1e-5, atol: float = 1e-8) -> Node:
    return equal(a, b) | ((abs(a - b) <= atol + rtol * abs(b)) & (abs(b) < np.inf))
