"""Exact Pólya-Gamma variates (Polson, Scott and Windle 2013).

PG(h, z) is J(h, c) / 4 with c = |z| / 2. The density of J(1, c) is proportional to exp(-c^2 x / 2) f(x), where f is
that of the time Brownian motion takes to leave [-1, 1]. Two envelopes serve:

- For h = 1 and a small c, a tabulated step function over the density at the next lower c of a grid, with a squeeze.
- Otherwise the inverse Gaussian that is the first term of the density's series. It bounds the density for every h,
  being J plus an independent compound Poisson variable, and accepts with probability (1 + exp(-2c))^-h.
"""

import math

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.random.continuous import HUGE, TINY, inverse_gaussian
from mcmc_kernels.random.stream import Stream, exponential, next_bits, uniform

TILT_STEP, _TILTS, _CELLS, _SLOT_BITS = 0.125, 32, 128, 12
_DECAY = math.pi**2 / 8  # f(x) <= pi / 2 exp(-_DECAY x)
_LARGEST_H = 1e7

# The cells lie between these edges, and one more holds the tail beyond.
EDGES = np.concatenate([[0.0], np.geomspace(0.035, 6.0, _CELLS - 1)])


def _tabulate() -> tuple[np.ndarray, np.ndarray]:
    """For each tilt, the cell of each equally likely slot, and each cell's envelope and squeeze as a share of it."""
    x, terms = EDGES[1:], np.arange(24)[:, None] + 0.5
    f = np.sum((-1) ** (terms - 0.5) * np.pi * terms * np.exp(-0.5 * (np.pi * terms) ** 2 * x), axis=0)
    tilt = 0.5 * (TILT_STEP * np.arange(_TILTS)[:, None]) ** 2
    density = np.concatenate([[0.0], f]) * np.exp(-tilt * EDGES)
    # The density has one mode, which rises less than 0.2% above the ends of its cell.
    upper = 1.002 * np.maximum(density[:, :-1], density[:, 1:])
    lower = 0.999999 * np.minimum(density[:, :-1], density[:, 1:])
    upper = np.hstack([upper, 0.5 * np.pi * np.exp(-(_DECAY + tilt) * EDGES[-1])])
    lower = np.hstack([lower, 0 * tilt])
    widths = np.hstack([np.diff(EDGES) + 0 * tilt, 1 / (_DECAY + tilt)])
    slot_area = np.sum(upper * widths, axis=1, keepdims=True) / (2**_SLOT_BITS - _CELLS)
    counts = np.ceil(upper * widths / slot_area).astype(np.int64)
    spare = 2**_SLOT_BITS - counts.sum(axis=1, keepdims=True)
    counts += np.argsort(np.argsort(-counts, axis=1, kind="stable"), axis=1) < spare
    heights = counts * slot_area / widths
    cells = np.repeat(np.tile(np.arange(_CELLS, dtype=np.uint8), _TILTS), counts.ravel()).reshape(_TILTS, -1)
    return cells, np.stack([heights, lower / heights], axis=-1)


SLOTS, BOUNDS = _tabulate()


@kernel
def share_of_first_term(x: float, h: float) -> float:
    """The density of J(h, c) over the first term of its series, which does not depend on c."""
    if x > 40.0:  # The share is below 1e-17.
        return 0.0
    total, coefficient = 1.0, -1.0
    for n in range(1, 40):
        exponent = 2.0 * n * (n + h) / x
        if exponent > 42.0:
            break
        total += coefficient * (2.0 * n + h) * math.exp(-exponent)
        coefficient *= -(n + h) / (n + 1.0)
    return total


@kernel
def exit_time_density(x: float, tilt: float) -> float:
    """exp(-tilt x) f(x), from whichever of the two series converges faster."""
    if x < 0.64:
        q = math.exp(-4.0 / x)
        series = 1.0 - 3.0 * q + 5.0 * q**3 - 7.0 * q**6
        return math.exp(-0.5 / x - tilt * x) * series / (x * math.sqrt(0.5 * math.pi * x))
    q = math.exp(-8.0 * _DECAY * x)
    return 0.5 * math.pi * math.exp(-(_DECAY + tilt) * x) * (1.0 - 3.0 * q + 5.0 * q**3 - 7.0 * q**6)


@inline
def _from_table(stream: Stream, c: float) -> float:
    row = uint64(int64(c * (1.0 / TILT_STEP)))
    tilt, tabulated = 0.5 * c * c, 0.5 * (int64(row) * TILT_STEP) ** 2
    while True:
        bits, u = next_bits(stream), uniform(stream)
        cell = uint64(SLOTS[row, bits & uint64(2**_SLOT_BITS - 1)])
        height = BOUNDS[row, cell, 0]
        if cell < _CELLS - 1:
            position = (int64(bits >> uint64(_SLOT_BITS)) + 0.5) * 2.0 ** (_SLOT_BITS - 64)
            x = EDGES[cell] + position * (EDGES[cell + uint64(1)] - EDGES[cell])
            if u < BOUNDS[row, cell, 1] * (1.0 - (tilt - tabulated) * x):
                return x
        else:
            drop = exponential(stream)
            x, height = EDGES[_CELLS - 1] + drop / (_DECAY + tabulated), height * math.exp(-drop)
        if u * height < exit_time_density(x, tilt):
            return x


@kernel
def _from_inverse_gaussian(stream: Stream, h: float, c: float) -> float:
    while True:
        x, u = h * inverse_gaussian(stream, c, h), uniform(stream)
        if (x < 0.4 and u < 0.98) or u < share_of_first_term(x, h):  # Below 0.4 the share exceeds 1 - 2 exp(-5).
            return x


@kernel
def draw_polya_gamma(stream: Stream, h: float, z: float) -> float:
    """The sum of one variate for each whole unit of h, and one for its fraction."""
    if not (0.0 <= h <= _LARGEST_H and abs(z) < HUGE):
        raise ValueError("rng.polya_gamma needs an h from 0 to 1e7, and a finite z")
    c, whole, total = 0.5 * abs(z), int64(h), 0.0
    for _ in range(whole):
        total += _from_table(stream, c) if c < _TILTS * TILT_STEP else _from_inverse_gaussian(stream, 1.0, c)
    if h > whole:
        total += max(_from_inverse_gaussian(stream, h - whole, c), 4.0 * TINY)
    return 0.25 * total
