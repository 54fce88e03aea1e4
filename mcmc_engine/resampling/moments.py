"""The mean and the sum of squares of long arrays, in two passes and with no copy."""

from typing import NamedTuple

import numpy as np

from mcmc_kernels.resampling.summaries import TILE, tile_moments


class Moments(NamedTuple):
    """Along a last axis, which each keeps with length 1."""

    mean: np.ndarray
    residue: np.ndarray  # What rounding took from the mean.
    squares: np.ndarray  # About the true mean.


def moments_of(values: np.ndarray) -> Moments:
    rows = np.ascontiguousarray(values, float).reshape(-1, values.shape[-1])
    n, means = rows.shape[1], rows.mean(axis=1)
    totals, squares = np.empty((2, len(rows), -(-n // TILE)))
    tile_moments(rows, means, totals, squares)
    residues = totals.sum(axis=1) / n
    moments = means, residues, np.maximum(squares.sum(axis=1) - n * residues**2, 0)
    return Moments(*(part.reshape(*values.shape[:-1], 1) for part in moments))
