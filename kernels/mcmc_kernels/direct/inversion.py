"""A quantile function as piecewise polynomials, found through a guide table (Chen and Asau 1974)."""

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import kernel
from mcmc_kernels.struct import Matrix, Vector

DEGREE = 5
GUIDE_SIZE = 8192


@kernel
def apply_quantiles(guide: np.ndarray, levels: Vector, pieces: Matrix, values: Vector) -> None:
    """Replace each value from 0 to 1 by its quantile.

    Piece i starts at `levels[i]`, and the last level is infinite. Its row holds its two ends, and then the coefficients
    of its rise from the left end. `guide[k]` is the piece that holds the level k / GUIDE_SIZE.
    """
    for i in range(values.size):
        u = values[i]
        piece = uint64(guide[uint64(int64(u * GUIDE_SIZE))])
        while u >= levels[piece + uint64(1)]:
            piece += uint64(1)
        step, rise = u - levels[piece], pieces[piece, 1 + DEGREE]
        for k in range(DEGREE, 1, -1):
            rise = rise * step + pieces[piece, k]
        values[i] = min(pieces[piece, 0] + max(rise * step, 0.0), pieces[piece, 1])
