"""Recurrences whose compile time does not grow with their length."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS, register_inlined
from mcmc_engine.compiler.frontend import paths, traced_scan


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
        return traced_scan.scan(step, init, xs, *lengths)
    carry, ys = init, []
    for x in zip(*map(np.asarray, xs), strict=True) if isinstance(xs, tuple) else np.asarray(xs):
        carry, y = step(carry, x)
        ys.append(_copied(y))
    return carry, _stacked(ys)


def _copied(y: Any) -> Any:
    return tuple(map(_copied, y)) if isinstance(y, tuple) else y if y is None else np.array(y)


def _stacked(ys: Any) -> Any:
    if isinstance(ys[0], tuple):
        return tuple(map(_stacked, zip(*ys, strict=True)))
    return None if ys[0] is None else np.array(ys)


def _length(xs: Any) -> Any:
    """In compiled code, the length of an array or of all those in a tuple, or 0 if they differ."""


def _item(xs: Any, t: int) -> Any:
    """In compiled code, step `t` of an array or of each array in a tuple."""


def _room(y: Any, steps: int) -> Any:
    """In compiled code, arrays with room for `steps` values like `y`."""


def _put(ys: Any, t: int, y: Any) -> None:
    """In compiled code, store `y` as step `t`."""


@overload(_length, jit_options=OPTIONS, strict=False)
def _compiled_length(xs: Any) -> Any:
    if not isinstance(xs, types.BaseTuple):
        return lambda xs: len(xs)
    return (lambda xs: len(xs[0]) * (len(xs[0]) == _length(xs[1:]))) if len(xs) > 1 else (lambda xs: len(xs[0]))


@overload(_item, jit_options=OPTIONS, strict=False)
def _compiled_item(xs: Any, t: Any) -> Any:
    if not isinstance(xs, types.BaseTuple):
        return lambda xs, t: xs[t]
    return (lambda xs, t: (xs[0][t], *_item(xs[1:], t))) if len(xs) > 1 else (lambda xs, t: (xs[0][t],))


@overload(_room, jit_options=OPTIONS, strict=False)
def _compiled_room(y: Any, steps: Any) -> Any:
    if isinstance(y, types.BaseTuple):
        return (lambda y, steps: (_room(y[0], steps), *_room(y[1:], steps))) if len(y) else (lambda y, steps: ())
    if isinstance(y, types.Array):
        return lambda y, steps: np.empty((steps, *y.shape))
    return (lambda y, steps: None) if isinstance(y, types.NoneType) else (lambda y, steps: np.empty(steps))


@overload(_put, jit_options=OPTIONS, strict=False)
def _compiled_put(ys: Any, t: Any, y: Any) -> Any:
    def each(ys: Any, t: int, y: Any) -> None:
        _put(ys[0], t, y[0])
        _put(ys[1:], t, y[1:])

    def array(ys: Any, t: int, y: Any) -> None:
        if y.shape != ys.shape[1:]:
            raise ValueError("every step of a scan must give the same shape")
        for index in np.ndindex(y.shape):
            ys[t][index] = y[index]

    def number(ys: Any, t: int, y: Any) -> None:
        ys[t] = y

    if isinstance(y, types.NoneType) or (isinstance(y, types.BaseTuple) and not len(y)):
        return lambda ys, t, y: None
    return each if isinstance(y, types.BaseTuple) else array if isinstance(y, types.Array) else number


def compiled_scan(step: Any, init: Any, xs: Any) -> Any:
    """`scan` for Numba. The first step stands apart, since it shows what the others will need room for."""
    steps = _length(xs)
    if steps < 1:
        raise ValueError("scan needs xs of one length, which is not 0")
    carry, y = step(init, _item(xs, 0))
    ys = _room(y, steps)
    _put(ys, 0, y)
    for t in range(1, steps):
        carry, y = step(carry, _item(xs, t))
        _put(ys, t, y)
    return carry, ys


overload(scan, jit_options=OPTIONS, strict=False)(lambda step, init, xs: compiled_scan)
register_inlined(scan, compiled_scan)
