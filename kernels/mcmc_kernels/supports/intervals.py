"""One number between two bounds, either of which may be infinite."""

import math

import numpy as np

from mcmc_kernels.jit import inline

TINY = float(np.finfo(float).tiny)  # Its reciprocal is finite, unlike a subnormal's.
ALMOST_ONE = 1 - 2.0**-53


@inline
def above(x: float, low: float) -> float:
    return x if x > low + TINY else max(np.nextafter(low, np.inf), low + TINY)


@inline
def below(x: float, high: float) -> float:
    return -above(-x, -high)


@inline
def bounded(u: float, low: float, high: float) -> tuple[float, float]:
    """The value and the log Jacobian."""
    if low > -np.inf and high < np.inf:
        odds = math.exp(-abs(u))
        gap = (high - low) * odds / (1 + odds)  # From the nearer bound, where precision matters.
        value = above(low + gap, low) if u < 0 else below(high - gap, high)
        return value, -abs(u) - 2 * math.log(1 + odds)
    if low > -np.inf or high < np.inf:
        gap = math.exp(u)
        value = above(low + gap, low) if low > -np.inf else below(high - gap, high)
        return value, u if gap < np.inf else -np.inf
    return u, 0.0


@inline
def pull_bounded(x: float, low: float, high: float, gradient: float) -> float:
    over, under = x - low, high - x
    if over < np.inf and under < np.inf:
        return (gradient * over * under + under - over) / (high - low)
    if over < np.inf:
        return gradient * over + 1
    if under < np.inf:
        return 1 - gradient * under
    return gradient


@inline
def bounded_coordinate(x: float, low: float, high: float) -> float:
    if low == -np.inf and high == np.inf:
        return x
    over = math.log(x - low) if low > -np.inf else 0.0
    under = math.log(high - x) if high < np.inf else 0.0
    return over - under if low > -np.inf else under
