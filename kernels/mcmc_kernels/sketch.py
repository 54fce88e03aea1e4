"""The distribution of a stream of numbers, in fixed memory: a histogram whose edges move to where the numbers fall.

A sketch is a row of `EDGES` edges in order, padded with infinity, and a row of masses. Mass `k` is spread evenly from
edge `k - 1` to edge `k`. Every edge is a number from the stream, and one that comes again is held twice, so that the
bin between has no width: that is an atom. A bin that has outgrown its share is split, and two others are then joined.
"""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from mcmc_kernels.jit import allocating_kernel, inline, kernel

EDGES = 32  # The last is in use only between a split and the join that follows it.

Masses = Annotated[NDArray[np.float32], types.float32[:, ::1]]

_PLACES = (np.arange(EDGES) + 0.5) / EDGES
_SHARES = 6 * _PLACES * (1 - _PLACES) / EDGES  # Of the mass, for each bin. The tails have finer ones.
_PER_SHARE = 1 / _SHARES
_OUTGROWN, _FAR_OUTGROWN = 1.5, 2.0  # Times its share.
_OFF_CENTRE = 0.25  # The part of a bin, at each end, in which a split would gain little.
_BRINK = 0.05  # A number so near the end of a bin, beside one so much narrower, suggests a gap between modes.
_BEND = 4.0  # What mass that a join would misplace counts for, against mass that it would only blur.


@inline
def _insert(edges: np.ndarray, masses: np.ndarray, place: int, edge: float, mass: float) -> None:
    for k in range(EDGES - 1, place, -1):
        edges[np.uint64(k)], masses[np.uint64(k)] = edges[np.uint64(k - 1)], masses[np.uint64(k - 1)]
    edges[place], masses[place] = edge, mass


@inline
def _join(edges: np.ndarray, masses: np.ndarray, losses: np.ndarray) -> None:
    """Remove the edge that says least. One beside an atom or a gap says much."""
    for k in range(1, EDGES - 1):
        both = np.float64(masses[k] + masses[k + 1])
        fraction = (edges[k] - edges[k - 1]) / (edges[k + 1] - edges[k - 1])
        losses[k] = (both + _BEND * abs(masses[k] - fraction * both)) * _PER_SHARE[k]
    place, least = 1, np.inf
    for k in range(1, EDGES - 1):
        if losses[k] < least:
            place, least = k, losses[k]
    masses[place + 1] += masses[place]
    for k in range(place, EDGES - 1):
        edges[np.uint64(k)], masses[np.uint64(k)] = edges[np.uint64(k + 1)], masses[np.uint64(k + 1)]
    edges[EDGES - 1], masses[EDGES - 1] = np.inf, 0.0


@inline
def _needs_split(edges: np.ndarray, place: int, fraction: float, share: float) -> bool:
    """For a bin with this share of the mass, at a number that lies this far through it."""
    from_end = min(fraction, 1 - fraction)
    if from_end < _BRINK and 1 < place < EDGES - 2:
        beside = place - 1 if fraction < 0.5 else place + 1
        if 0 < edges[beside] - edges[beside - 1] < _BRINK * (edges[place] - edges[place - 1]):
            return True
    return share > (_FAR_OUTGROWN if from_end < _OFF_CENTRE else _OUTGROWN) * _SHARES[place]


@inline
def _add(edges: np.ndarray, masses: np.ndarray, value: float, mass: float, total: float, losses: np.ndarray) -> None:
    place = 0
    for k in range(EDGES):
        place += edges[k] < value
    if edges[place] == value:
        if edges[place + 1] == value:
            masses[place + 1] += mass
            return
        _insert(edges, masses, place + 1, value, mass)
    elif edges[EDGES - 3] == np.inf:  # While there is room, every number is an atom, and nothing is lost.
        _insert(edges, masses, place, value, mass)
        _insert(edges, masses, place, value, 0.0)
    elif place == 0 or edges[place] == np.inf:
        _insert(edges, masses, place, value, mass)
    else:
        fraction = (value - edges[place - 1]) / (edges[place] - edges[place - 1])
        if not _needs_split(edges, place, fraction, masses[place] / total):
            masses[place] += mass
            return
        # If a bin's numbers keep falling near one end, then so did those that it holds.
        below = min(max(fraction, _OFF_CENTRE), 1 - _OFF_CENTRE) * masses[place]
        masses[place] -= below
        _insert(edges, masses, place, value, below + mass)
    if edges[EDGES - 1] < np.inf:
        _join(edges, masses, losses)


@kernel
def add_to_sketches(
    edges: np.ndarray, masses: np.ndarray, values: np.ndarray, mass: float, total: float, work: np.ndarray
) -> None:
    """Add a value to each row's sketch, unless it is not finite. If `total`, which counts it, is `mass`, start afresh.

    `work` has `EDGES` elements.
    """
    if total == mass:
        for i in range(values.size):
            for k in range(EDGES):
                edges[i, k], masses[i, k] = np.inf, 0.0
    for i in range(values.size):
        if np.isfinite(values[i]):
            _add(edges[i], masses[i], values[i], mass, total, work)


@inline
def _mass_up_to(edges: np.ndarray, sums: np.ndarray, value: float, inclusive: bool) -> float:
    """In the sketches of one element, whose masses have been summed along each row."""
    total = 0.0
    for sketch in range(len(edges)):
        place = 0
        for k in range(EDGES):
            place += edges[sketch, k] <= value if inclusive else edges[sketch, k] < value
        if place:
            low, high = edges[sketch, place - 1], edges[sketch, place]
            before, after = sums[sketch, place - 1], sums[sketch, place]
            total += before + (after - before) * ((value - low) / (high - low))
    return total


@inline
def _quantile(edges: np.ndarray, sums: np.ndarray, mass: float) -> float:
    """Close in on the two neighbouring edges between which the pooled mass reaches `mass`. It is linear there."""
    low, high, at_low = -np.inf, np.inf, 0.0
    for sketch in range(len(edges)):
        first, last = 0, EDGES
        while first < last:
            middle = (first + last) // 2
            edge = edges[sketch, middle]
            if low < edge < high:
                reached = _mass_up_to(edges, sums, edge, True)
                if reached < mass:
                    low, at_low = edge, reached
                else:
                    high = edge
            if edge <= low:
                first = middle + 1
            else:
                last = middle
    if low == -np.inf or high == np.inf:
        return high
    before_high = _mass_up_to(edges, sums, high, False)
    if before_high <= mass:
        return high
    return low + (high - low) * ((mass - at_low) / (before_high - at_low))


@allocating_kernel
def pooled_quantiles(edges: np.ndarray, masses: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """From sketches as (element, sketch, edge), the quantiles of each element's mixture, as (probability, element)."""
    elements, sketches, _ = edges.shape
    quantiles, sums = np.empty((probabilities.size, elements)), np.empty((sketches, EDGES))
    for i in range(elements):
        total = 0.0
        for sketch in range(sketches):
            running = 0.0
            for k in range(EDGES):
                running += masses[i, sketch, k]
                sums[sketch, k] = running
            total += running
        for j in range(probabilities.size):
            quantiles[j, i] = _quantile(edges[i], sums, probabilities[j] * total)
    return quantiles
