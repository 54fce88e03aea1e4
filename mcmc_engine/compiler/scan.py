"""Recurrences whose compile time does not grow with their length."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.extending import overload

from mcmc_engine.compiler.backend.numba_route.scan import compiled_scan
from mcmc_engine.compiler.backend.overloads import OPTIONS, register_inlined
from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.array import Traced, call
from mcmc_engine.compiler.frontend.loops import running
from mcmc_engine.compiler.frontend.loops.lists import TracedList


def scan(step: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any) -> tuple[Any, Any]:
    """Run `carry, y = step(carry, x)` for each `x` along the first axis of `xs`, starting from `init`.

    Parameters
    ----------
    step
        May close over parameters and data. The carry keeps its shape from step to step.
    init
        A number, an array, or a tuple of them.
    xs
        An array, or a tuple of arrays of one length, in which case each `x` is a tuple.

    Returns
    -------
    carry, ys
        The last carry, and every `y` stacked along a new first axis. A tuple gives a tuple, and None gives None.

    Examples
    --------
    >>> scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))
    """
    lengths = {len(item) for item in (xs if isinstance(xs, tuple) else [xs])}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(f"scan needs xs of one length, which is not 0; got lengths {sorted(lengths)}")
    if paths.is_tracing():
        return _traced(step, init, xs)
    carry, ys = init, []
    for x in zip(*map(np.asarray, xs), strict=True) if isinstance(xs, tuple) else np.asarray(xs):
        carry, y = step(carry, x)
        ys.append(_copied(y))
    return carry, _stacked(ys)


def _traced(step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, xs: Any) -> tuple[Any, Any]:
    ys = TracedList()

    def body(x: object) -> None:
        nonlocal carry
        carry, y = step(carry, x)
        ys.append(_copied(y))

    if isinstance(xs, tuple):
        running.run_for(running.iterable(zip, *(call(np.asarray, item) for item in xs)), body, unrolls=False)
    else:
        running.run_for(call(np.asarray, xs), body, unrolls=False)
    return carry, ys.columns()


def _copied(y: object) -> object:
    if isinstance(y, tuple):
        return tuple(map(_copied, y))
    if paths.is_tracing():
        return call(np.array, y) if isinstance(y, list) or (isinstance(y, Traced) and y.is_array) else y
    return None if y is None else np.array(y)


def _stacked(ys: Sequence[Any]) -> object:
    if isinstance(ys[0], tuple):
        return tuple(map(_stacked, zip(*ys, strict=True)))
    return None if ys[0] is None else np.array(ys)


overload(scan, jit_options=OPTIONS, strict=False)(lambda step, init, xs: compiled_scan)
register_inlined(scan, compiled_scan)
