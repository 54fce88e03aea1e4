"""Rules for `np.fft` and `scipy.fft`. A transform over several axes is one along each in turn."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from types import ModuleType

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mcmc_engine.compiler.frontend.array import Value, apply, call, unwrap
from mcmc_engine.compiler.frontend.complex_array import as_floats, is_complex, joined, nested_parts
from mcmc_engine.compiler.frontend.complex_dispatch import TakesComplex
from mcmc_engine.compiler.frontend.registry import Rule, Rules, once_imported
from mcmc_engine.compiler.graph.fourier import Along, complex_transform, real_inverse, real_transform

Lengths = int | Sequence[int] | None


def _resized(array: Value, axis: int, length: int) -> Value:
    """Cut short, or padded with zeros."""
    if length <= array.shape[axis]:
        return array[(slice(None),) * axis + (slice(length),)]
    return call(np.pad, array, [(0, length - own if k == axis else 0) for k, own in enumerate(array.shape)])


def _along(array: Value, n: int | None, axis: int) -> Along:
    axis = normalize_axis_index(operator.index(axis), array.ndim)
    return Along(axis, array.shape[axis] if n is None else operator.index(n))


def _scale(norm: str | None, length: int, direction: str) -> float:
    """`norm` names the direction that is divided by the length, unless both are by its root."""
    if norm == "ortho":
        return 1 / math.sqrt(length)
    return 1 / length if (norm or "backward") == direction else 1.0


def _complex(direction: str, a: object, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    array = call(np.asarray, a)
    along = _along(array, n, axis)
    real, imag = nested_parts(_resized(array, *along))
    if direction == "forward":
        real, imag = _halves(apply(partial(complex_transform, along), real, imag))
    else:
        imag, real = _halves(apply(partial(complex_transform, along), imag, real))
    scale = _scale(norm, along.length, direction)
    return joined(real * scale, imag * scale)


def _halves(stacked: Value) -> tuple[Value, Value]:
    return stacked[0], stacked[1]


fft, ifft = partial(_complex, "forward"), partial(_complex, "backward")


def rfft(a: object, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    if is_complex(a):
        raise TypeError("the signal must be real")
    array = as_floats(a)
    along = _along(array, n, axis)
    real, imag = _halves(apply(partial(real_transform, along), _resized(array, *along)))
    scale = _scale(norm, along.length, "forward")
    return joined(real * scale, imag * scale)


def irfft(a: object, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    array = call(np.asarray, a)
    along = _along(array, 2 * (array.shape[axis] - 1) if n is None else n, axis)
    parts = nested_parts(_resized(array, along.axis, along.length // 2 + 1))
    return apply(partial(real_inverse, along), *parts) * _scale(norm, along.length, "backward")


def _opposite(norm: str | None) -> str:
    return {"forward": "backward", "backward": "forward", "ortho": "ortho"}[norm or "backward"]


def hfft(a: object, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return irfft(call(np.conjugate, a), n, axis, _opposite(norm))


def ihfft(a: object, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return call(np.conjugate, rfft(a, n, axis, _opposite(norm)))


def _steps(array: Value, s: Lengths, axes: Lengths) -> list[tuple[int | None, int]]:
    """Each length, or None for the default, and its axis. A length of -1 is that of the array."""
    lengths = None if s is None else np.atleast_1d(unwrap(s)).tolist()
    last = range(-(array.ndim if lengths is None else len(lengths)), 0)
    chosen = np.atleast_1d(last if axes is None else unwrap(axes)).tolist()
    pairs = zip(lengths or [None] * len(chosen), chosen, strict=True)
    return [(array.shape[axis] if length == -1 else length, axis) for length, axis in pairs]


def _complex_n(transform: Rule, a: object, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Value:
    array = call(np.asarray, a)
    for length, axis in reversed(_steps(array, s, axes)):
        array = transform(array, length, axis, norm)
    return array


fftn, ifftn = partial(_complex_n, fft), partial(_complex_n, ifft)


def rfftn(a: object, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Value:
    *others, last = _steps(call(np.asarray, a), s, axes)
    array = rfft(a, *last, norm)
    for length, axis in reversed(others):
        array = fft(array, length, axis, norm)
    return array


def irfftn(a: object, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Value:
    array = call(np.asarray, a)
    *others, last = _steps(array, s, axes)
    for length, axis in others:
        array = ifft(array, length, axis, norm)
    return irfft(array, *last, norm)


def _on_last_two(transform: Rule) -> Rule:
    return lambda a, s=None, axes=(-2, -1), norm=None: transform(a, s, axes, norm)


def _shift(sign: int, x: object, axes: Lengths = None) -> Value:
    array = call(np.asarray, x)
    chosen = [axis for _, axis in _steps(array, None, axes)]
    return call(np.roll, array, [sign * (array.shape[axis] // 2) for axis in chosen], chosen)


_OVER_AXES: dict[str, Rule] = {"fft": fftn, "ifft": ifftn, "rfft": rfftn, "irfft": irfftn}
_BY_NAME: dict[str, Rule] = {
    **{"fft": fft, "ifft": ifft, "rfft": rfft, "irfft": irfft, "hfft": hfft, "ihfft": ihfft},
    **{f"{name}n": rule for name, rule in _OVER_AXES.items()},
    **{f"{name}2": _on_last_two(rule) for name, rule in _OVER_AXES.items()},
    **{"fftshift": partial(_shift, 1), "ifftshift": partial(_shift, -1)},
}


def _ignoring_hints(rule: Rule) -> Rule:
    """SciPy's options for speed do not change the result."""
    return lambda *arguments, overwrite_x=False, workers=None, **keywords: rule(*arguments, **keywords)


def _rules_of(module: ModuleType) -> Rules:
    return {getattr(module, name): TakesComplex(_ignoring_hints(rule)) for name, rule in _BY_NAME.items()}


@once_imported("numpy.fft")
def _of_numpy() -> Rules:
    return _rules_of(np.fft)


@once_imported("scipy.fft")
def _of_scipy() -> Rules:
    import scipy.fft

    return _rules_of(scipy.fft)
