"""The new rows of SMOTE (Chawla, Bowyer, Hall and Kegelmeyer 2002), written straight into the output."""

import numpy as np
from numba import uint64

from mcmc_kernels.jit import inline, kernel


@inline
def _between(start: float, end: float, step: float) -> float:
    gap = end - start  # This overflows if the ends are vast and of opposite signs.
    return start + step * gap if abs(gap) < np.inf else (1.0 - step) * start + step * end


@kernel
def interpolate_floats(
    X: np.ndarray, parents: np.ndarray, partners: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    if out.shape[1] == 1:  # A column of a frame, for which setting up the vector loop would be most of the cost.
        for i in range(out.shape[0]):
            out[i, 0] = _between(X[uint64(parents[i]), 0], X[uint64(partners[i]), 0], steps[i])
        return
    for i in range(out.shape[0]):
        a, b, step = uint64(parents[i]), uint64(partners[i]), steps[i]
        for j in range(out.shape[1]):
            out[i, j] = _between(X[a, j], X[b, j], step)


@kernel
def interpolate_integers(
    X: np.ndarray, parents: np.ndarray, partners: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    """Round to the nearest integer. Gaps are unsigned 64-bit integers, so no type overflows or loses low bits."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            a, b = X[parents[i], j], X[partners[i], j]
            gap = uint64(max(a, b)) - uint64(min(a, b))
            move = min(uint64(steps[i] * gap + 0.5), gap)
            out[i, j] = uint64(a) + move if a < b else uint64(a) - move
