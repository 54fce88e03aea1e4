"""`scan` for the Numba route."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_engine.compiler.backend.overloads import OPTIONS

Nested: TypeAlias = Any  # A number, an array or None, or a tuple of those.


def _length(xs: Nested) -> Nested:
    """In compiled code, the length of an array or of all those in a tuple, or 0 if they differ."""


def _item(xs: Nested, t: int) -> Nested:
    """In compiled code, step `t` of an array or of each array in a tuple."""


def _allocate(y: Nested, steps: int) -> Nested:
    """In compiled code, arrays with room for `steps` values like `y`."""


def _put(ys: Nested, t: int, y: Nested) -> None:
    """In compiled code, store `y` as step `t`."""


@overload(_length, jit_options=OPTIONS, strict=False)
def _compiled_length(xs: types.Type) -> Callable[..., object]:
    if not isinstance(xs, types.BaseTuple):
        return lambda xs: len(xs)
    if len(xs) == 1:
        return lambda xs: len(xs[0])
    return lambda xs: len(xs[0]) if len(xs[0]) == _length(xs[1:]) else 0


@overload(_item, jit_options=OPTIONS, strict=False)
def _compiled_item(xs: types.Type, t: types.Type) -> Callable[..., object]:
    if not isinstance(xs, types.BaseTuple):
        return lambda xs, t: xs[t]
    if len(xs) == 1:
        return lambda xs, t: (xs[0][t],)
    return lambda xs, t: (xs[0][t], *_item(xs[1:], t))


@overload(_allocate, jit_options=OPTIONS, strict=False)
def _compiled_allocate(y: types.Type, steps: types.Type) -> Callable[..., object]:
    if isinstance(y, types.BaseTuple):
        return (
            (lambda y, steps: (_allocate(y[0], steps), *_allocate(y[1:], steps))) if len(y) else (lambda y, steps: ())
        )
    if isinstance(y, types.Array):
        return lambda y, steps: np.empty((steps, *y.shape))
    return (lambda y, steps: None) if isinstance(y, types.NoneType) else (lambda y, steps: np.empty(steps))


@overload(_put, jit_options=OPTIONS, strict=False)
def _compiled_put(ys: types.Type, t: types.Type, y: types.Type) -> Callable[..., object]:
    def each(ys: Nested, t: int, y: Nested) -> None:
        _put(ys[0], t, y[0])
        _put(ys[1:], t, y[1:])

    def array(ys: Nested, t: int, y: Nested) -> None:
        if y.shape != ys.shape[1:]:
            raise ValueError("every step of a scan must give the same shape")
        for index in np.ndindex(y.shape):
            ys[t][index] = y[index]

    def number(ys: Nested, t: int, y: Nested) -> None:
        ys[t] = y

    if isinstance(y, types.NoneType) or (isinstance(y, types.BaseTuple) and not len(y)):
        return lambda ys, t, y: None
    if isinstance(y, types.BaseTuple):
        return each
    return array if isinstance(y, types.Array) else number


def compiled_scan(step: Callable[[Nested, Nested], tuple[Nested, Nested]], init: Nested, xs: Nested) -> Nested:
    """`scan` for Numba. The first step stands apart, since it shows what the others will need room for."""
    steps = _length(xs)
    if steps < 1:
        raise ValueError("scan needs xs of one length, which is not 0")
    carry, y = step(init, _item(xs, 0))
    ys = _allocate(y, steps)
    _put(ys, 0, y)
    for t in range(1, steps):
        carry, y = step(carry, _item(xs, t))
        _put(ys, t, y)
    return carry, ys
