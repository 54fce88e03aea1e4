"""Every row's nearest neighbours where a tree rules out too little: each pair is screened once, for both its rows."""

import numpy as np

from mcmc_kernels.imbalance.ranking import offer, squared_distance
from mcmc_kernels.imbalance.search import UNDERFLOW, Index
from mcmc_kernels.jit import kernel
from mcmc_kernels.native.instructions import trailing_zeros
from mcmc_kernels.native.lanes import HALF_TILE, LANES, TILE, screen_pairs

BLOCK_UNIT = 48  # Blocks are whole numbers of packets and of tiles, so neither reaches into another thread's block.


@kernel
def join(
    X: np.ndarray,
    index: Index,
    left: int,
    right: int,
    size: int,
    weights: np.ndarray,
    limits: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Offer to each other the rows in two blocks of `size` places in the tree's order, from `left <= right`.

    There is a list for each row of `X`, and `limits` holds the last key of each place's list in the screen's units.
    """
    order, points, offsets = index.order, index.screen.points, index.offsets
    scale = index.screen.scale * index.screen.scale
    for own in range(left, min(left + size, order.size), LANES):
        for lane in range(LANES):
            for j in range(X.shape[1]):
                weights[j, lane] = -2.0 * points[own + lane, j]
        for first in range(max(right, own - own % TILE), min(right + size, order.size), TILE):
            hits, later = screen_pairs(weights, points, offsets, first, limits, own)
            while hits | later:
                if not hits:
                    hits, later, first = later, 0, first + HALF_TILE
                bit = trailing_zeros(hits)
                hits &= hits - 1
                a, b = own + bit % LANES, first + bit // LANES
                if a < b < order.size:
                    key = squared_distance(X, order[a], order[b])
                    if offer(keys, rows, order[a], key, order[b]):
                        limits[a] = keys[order[a], -1] * scale + UNDERFLOW
                    if offer(keys, rows, order[b], key, order[a]):
                        limits[b] = keys[order[b], -1] * scale + UNDERFLOW
