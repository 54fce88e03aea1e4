"""NumPy's functions that pass over NaNs, on nodes. Each selects before it computes, so a NaN reaches no gradient."""

import sys
from collections.abc import Callable

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.functions import Axes, all_of, isnan, reduction, running, total
from mcmc_engine.compiler.graph.elementwise import add, cast, equal, multiply, where
from mcmc_engine.compiler.graph.maths import sqrt
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.compiler.graph.reductions import product_along


def _filled(a: Node, value: Node | float) -> Node:
    return where(isnan(a), value, a) if a.kind == "f" else a


def _count(a: Node, axis: Axes, keepdims: bool) -> Node:
    return total(cast(~isnan(a), "f"), axis, keepdims=keepdims)


def nansum(a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return total(_filled(a, 0.0), axis, keepdims=keepdims)


def nanprod(a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return reduction(product_along, _filled(a, 1.0), axis, keepdims=keepdims)


def nancumsum(a: Node, axis: int | None = None) -> Node:
    return running(add, _filled(a, 0.0), axis)


def nancumprod(a: Node, axis: int | None = None) -> Node:
    return running(multiply, _filled(a, 1.0), axis)


def nanmean(a: Node, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return nansum(cast(a, "f"), axis, keepdims=keepdims) / _count(a, axis, keepdims)


def nanvar(a: Node, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Node:
    residual = where(isnan(a), 0.0, a - nanmean(a, axis, keepdims=True))
    freedom = _count(a, axis, keepdims) - ddof
    return where(freedom > 0, total(residual * residual, axis, keepdims=keepdims) / freedom, np.nan)


def nanstd(a: Node, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Node:
    return sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def nan_extreme(
    extreme: Callable[..., Node], worst: float, a: Node, axis: Axes = None, *, keepdims: bool = False
) -> Node:
    """`nanmax` or `nanmin`. `worst` is the infinity that never wins."""
    found = extreme(_filled(a, worst), axis, keepdims=keepdims)
    return where(all_of(isnan(a), axis, keepdims=keepdims), np.nan, found) if a.kind == "f" else found


def nan_place(place_of: Callable[..., Node], worst: float, a: Node, axis: int | None = None) -> Node:
    """`nanargmax` or `nanargmin`, which raise if there is no number."""
    paths.leave_to_python(all_of(isnan(a), axis))
    return place_of(_filled(a, worst), axis)


def nan_to_num(x: Node, *, nan: Node | float = 0.0, posinf: Node | None = None, neginf: Node | None = None) -> Node:
    if x.kind != "f":
        return x
    high, low = posinf or sys.float_info.max, neginf or -sys.float_info.max
    return where(equal(x, np.inf), high, where(equal(x, -np.inf), low, _filled(x, nan)))
