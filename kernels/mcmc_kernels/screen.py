"""Batch sums of many elements at once, from which Python picks the few that need ArviZ's slower diagnostics."""

import numpy as np

from mcmc_kernels.jit import inline, kernel

CENTRED, FOLDED, LOWER_TAIL, UPPER_TAIL = range(4)


@inline
def _clipped(standardised: float) -> float:
    standardised = standardised if standardised < 1.5 else 1.5
    return standardised if standardised > -1.5 else -1.5


@kernel
def batch_sums(draws: np.ndarray, quantiles: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    """Sum four bounded functions of each element, which stand in for the ranks and indicators that ArviZ uses.

    `draws` is (chain, draw, element). `quantiles` holds each element's 5%, 50% and 95% points, then the factors that
    take the outer two to -1 and 1, and the larger of those. `sums` is (series, batch, element), and `squares` is that
    for the first two series.
    """
    low, middle, high = quantiles[0], quantiles[1], quantiles[2]
    below, above, steeper = quantiles[3], quantiles[4], quantiles[5]
    batches = sums.shape[1] // len(draws)
    length = draws.shape[1] // batches
    for batch in range(sums.shape[1]):
        centred, folded = sums[CENTRED, batch], sums[FOLDED, batch]
        lower, upper = sums[LOWER_TAIL, batch], sums[UPPER_TAIL, batch]
        centred_squares, folded_squares = squares[CENTRED, batch], squares[FOLDED, batch]
        for draw in range(length):
            row = draws[batch // batches, batch % batches * length + draw]
            for i in range(row.size):
                offset, rising, falling = row[i] - middle[i], above[i], below[i]
                standardised = _clipped(offset * (rising if offset > 0 else falling))
                centred[i] += standardised
                centred_squares[i] += standardised * standardised
            for i in range(row.size):
                standardised = _clipped(abs(row[i] - middle[i]) * steeper[i])
                folded[i] += standardised
                folded_squares[i] += standardised * standardised
            for i in range(row.size):
                lower[i] += 1.0 if row[i] <= low[i] else 0.0
                upper[i] += 1.0 if row[i] > high[i] else 0.0
