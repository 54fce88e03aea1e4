"""Discrete Fourier transforms along the middle axis of an array of shape (before, n, after), with no scaling.

rocket-fft does the work, on one thread. It takes complex arrays, so the parts are interleaved in `work`, which has room
for both. A complex result is written as all its real parts and then all its imaginary ones.
"""

import numpy as np
from numba import carray
from numpy.typing import NDArray
from rocket_fft import c2c, c2r, r2c

from mcmc_kernels.jit import allocating_kernel
from mcmc_kernels.maths.linear import Floats

Spectrum = NDArray[np.complex128]

_AXES = np.array([1])


@allocating_kernel
def _as_complex(work: Floats, before: int, n: int, after: int) -> Spectrum:
    return carray(work, 2 * before * n * after).view(np.complex128).reshape(before, n, after)


@allocating_kernel
def _interleave(real: Floats, imag: Floats, work: Floats, size: int) -> None:
    for k in range(size):
        work[2 * k], work[2 * k + 1] = real[k], imag[k]


@allocating_kernel
def _separate(work: Floats, out: Floats, size: int) -> None:
    for k in range(size):
        out[k], out[size + k] = work[2 * k], work[2 * k + 1]


@allocating_kernel
def complex_transform(real: Floats, imag: Floats, out: Floats, work: Floats, before: int, n: int, after: int) -> None:
    """The forward transform."""
    spectrum = _as_complex(work, before, n, after)
    _interleave(real, imag, work, spectrum.size)
    c2c(spectrum, spectrum, _AXES, True, 1.0, 1)
    _separate(work, out, spectrum.size)


@allocating_kernel
def real_transform(signal: Floats, out: Floats, work: Floats, before: int, n: int, after: int) -> None:
    """The first `n // 2 + 1` terms of the forward transform of a real signal."""
    spectrum = _as_complex(work, before, n // 2 + 1, after)
    r2c(carray(signal, (before, n, after)), spectrum, _AXES, True, 1.0, 1)
    _separate(work, out, spectrum.size)


@allocating_kernel
def real_inverse(real: Floats, imag: Floats, out: Floats, work: Floats, before: int, n: int, after: int) -> None:
    """The backward transform of those terms, with their conjugates for the rest."""
    spectrum = _as_complex(work, before, n // 2 + 1, after)
    _interleave(real, imag, work, spectrum.size)
    c2r(spectrum, carray(out, (before, n, after)), _AXES, False, 1.0, 1)
