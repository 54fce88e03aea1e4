"""Resamples as frequencies: how much each unit counts, where a unit is a cluster or else one observation."""

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.random.stream import fill_exponential, restart
from mcmc_kernels.resampling.indices import Scheme, fill_indices
from mcmc_kernels.struct import Matrix, Vector


@kernel
def fill_counts(scheme: Scheme, keys: np.ndarray, indices: np.ndarray, out: Matrix) -> None:
    """How often each unit is in the resample of each key. `indices` is scratch space."""
    for resample in range(len(keys)):
        fill_indices(scheme, keys[resample], indices)
        for unit in range(len(indices)):
            out[resample, unit] = 0.0
        for unit in indices:
            out[resample, unit] += 1.0


@vector_kernel
def _scale_to_mean_one(values: Vector) -> None:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    factor = len(values) / total
    for i in range(len(values)):
        values[i] *= factor


@kernel
def fill_dirichlet(scheme: Scheme, keys: np.ndarray, out: Matrix) -> None:
    """Flat Dirichlet weights in each stratum (Rubin 1981), scaled to add up to its number of units, as counts do."""
    stream, edges = scheme.stream, scheme.edges
    for resample in range(len(keys)):
        restart(stream, keys[resample])
        fill_exponential(stream, out[resample])
        for stratum in range(len(edges) - 1):
            _scale_to_mean_one(out[resample, edges[stratum] : edges[stratum + 1]])


@vector_kernel
def total_sizes(frequencies: Matrix, sizes: Vector, out: Vector) -> None:
    """The number of observations that each resample stands for."""
    for resample in range(len(frequencies)):
        total = 0.0
        for unit in range(len(sizes)):
            total += frequencies[resample, unit] * sizes[unit]
        out[resample] = total


@inline
def _deviation(mean: float, residue: float, centre: float) -> float:
    """Apart from the sums, whose reordering would add the residue to the mean and so lose it."""
    return (mean - centre) + residue


@vector_kernel
def _sums_about(
    centre: float, frequencies: Vector, sizes: Vector, means: Vector, residues: Vector, within: Vector
) -> tuple[float, float]:
    total = squares = 0.0
    for unit in range(len(sizes)):
        deviation = _deviation(means[unit], residues[unit], centre)
        total += frequencies[unit] * (sizes[unit] * deviation)
        squares += frequencies[unit] * (sizes[unit] * deviation * deviation + within[unit])
    return total, squares


@kernel
def pooled_moments(
    frequencies: Matrix, totals: Vector, sizes: Vector, moments: np.ndarray, centres: Vector, out: np.ndarray
) -> None:
    """`out[resample, row]` gets the mean and the sum of squares about it.

    `moments[row]` has each unit's mean, what rounding took from that, and its sum of squares. `centres` has a typical
    value of each row, and `totals` is from `total_sizes`.
    """
    for row in range(len(moments)):
        means, residues, within = moments[row, 0], moments[row, 1], moments[row, 2]
        for resample in range(len(frequencies)):
            centre, spread = centres[row], 0.0
            for _ in range(3):
                total, squares = _sums_about(centre, frequencies[resample], sizes, means, residues, within)
                shift = total / totals[resample]
                centre, spread = centre + shift, squares - total * shift
                if spread >= 1e-3 * squares:  # Otherwise digits have cancelled: sum again, about the mean.
                    break
            out[resample, row, 0], out[resample, row, 1] = centre, max(spread, 0.0)


@kernel
def passing_positions(frequencies: Matrix, units: np.ndarray, thresholds: Matrix, out: np.ndarray) -> None:
    """`out[resample, row, k]` gets where the frequencies along a sorted row first add up to over its k-th threshold.

    `units` has the unit of each observation of each sorted row. Thresholds that rise take one pass between them.
    """
    size = uint64(units.shape[1])
    for resample in range(len(frequencies)):
        for row in range(len(units)):
            position, seen = uint64(0), 0.0
            for k in range(thresholds.shape[1]):
                threshold = thresholds[resample, k]
                if k and threshold < thresholds[resample, k - 1]:
                    position, seen = uint64(0), 0.0
                while seen <= threshold and position < size:
                    seen += frequencies[resample, units[row, position]]
                    position += uint64(1)
                out[resample, row, k] = int64(position) - 1
