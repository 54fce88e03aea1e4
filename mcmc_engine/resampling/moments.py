"""The mean and the sum of squares of long arrays, and of their clusters, in two passes."""

from typing import NamedTuple

import numpy as np

from mcmc_kernels.resampling.summaries import TILE, tile_moments


class Moments(NamedTuple):
    """Along a last axis, which each keeps: with length 1, or with an entry for each cluster."""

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


def cluster_moments(values: np.ndarray, bounds: np.ndarray) -> Moments:
    """Those of each cluster, along the last axis. Cluster c runs from `bounds[c]` to `bounds[c + 1]`."""
    starts, sizes = bounds[:-1], np.diff(bounds)
    means = np.add.reduceat(values, starts, axis=-1, dtype=float) / sizes
    deviations = values - np.repeat(means, sizes, axis=-1)
    residues = np.add.reduceat(deviations, starts, axis=-1) / sizes
    deviations -= np.repeat(residues, sizes, axis=-1)
    return Moments(means, residues, np.add.reduceat(deviations * deviations, starts, axis=-1))


def typical_values(rows: np.ndarray) -> np.ndarray:
    """A centre for each row's sums, so that neither an offset nor an outlier costs digits."""
    return np.median(rows[:, :: max(1, rows.shape[1] // 100)], axis=1)
