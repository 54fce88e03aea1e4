"""Rules for the convolutions of `scipy.signal`, in any number of dimensions."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from mcmc_engine.compiler.frontend.array import Value, call
from mcmc_engine.compiler.frontend.complex_array import is_complex
from mcmc_engine.compiler.frontend.complex_dispatch import TakesComplex
from mcmc_engine.compiler.frontend.functions import Axes
from mcmc_engine.compiler.frontend.registry import Rules, once_imported
from mcmc_engine.compiler.frontend.rules import fourier


def _kept(first: Value, second: Value, mode: str, axes: Sequence[int]) -> tuple[slice, ...]:
    """The part of the full convolution that a mode keeps, which is its centre."""
    kept = []
    for axis, (own, other) in enumerate(zip(first.shape, second.shape, strict=True)):
        full = own + other - 1 if axis in axes else max(own, other)
        length = {"full": full, "same": own, "valid": abs(own - other) + 1 if axis in axes else full}[mode]
        start = (full - length) // 2
        kept.append(slice(start, start + length))
    return tuple(kept)


def _by_transforms(in1: object, in2: object, mode: str = "full", axes: Axes = None) -> Value:
    from scipy.fft import next_fast_len

    first, second = call(np.asarray, in1), call(np.asarray, in2)
    chosen = normalize_axis_tuple(range(first.ndim) if axes is None else axes, first.ndim)
    is_real = not is_complex([first, second])
    forward, backward = (fourier.rfftn, fourier.irfftn) if is_real else (fourier.fftn, fourier.ifftn)
    lengths = [next_fast_len(first.shape[axis] + second.shape[axis] - 1, is_real) for axis in chosen]
    full = backward(forward(first, lengths, chosen) * forward(second, lengths, chosen), lengths, chosen)
    return full[_kept(first, second, mode, chosen)].copy()


def _by_sums(first: Value, second: Value, mode: str) -> Value:
    large, small = (first, second) if first.size >= second.size else (second, first)
    padded = call(np.pad, large, [(length - 1, length - 1) for length in small.shape])
    windows = call(sliding_window_view, padded, small.shape)[_kept(first, second, mode, range(first.ndim))]
    return call(np.tensordot, windows, call(np.flip, small), small.ndim)


def _convolve(in1: object, in2: object, mode: str = "full", method: str = "auto") -> Value:
    """The method is SciPy's choice, since transforms lose the digits of small results and sums do not."""
    from scipy.signal import choose_conv_method

    first, second = call(np.asarray, in1), call(np.asarray, in2)
    if method == "auto":
        method = choose_conv_method(first.example(), second.example(), mode)
    return _by_transforms(first, second, mode) if method == "fft" else _by_sums(first, second, mode)


@once_imported("scipy.signal")
def _of_scipy() -> Rules:
    from scipy import signal

    by_transforms = dict.fromkeys([signal.fftconvolve, signal.oaconvolve], TakesComplex(_by_transforms))
    return by_transforms | {signal.convolve: TakesComplex(_convolve)}
