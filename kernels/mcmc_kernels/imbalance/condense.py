"""The voting rule of the nearest-neighbour classifier, and the condensed rule of Hart (1968)."""

import numpy as np

from mcmc_kernels.imbalance.ranking import offer, squared_distance
from mcmc_kernels.jit import inline, kernel


@inline
def _vote(classes: np.ndarray, rows: np.ndarray, slot: int) -> int:
    """The commonest class in a list of rows, and the lowest such class in a tie."""
    winner, most = 0, 0
    for i in range(rows.shape[1]):
        candidate, votes = classes[rows[slot, i]], 0
        for j in range(rows.shape[1]):
            votes += classes[rows[slot, j]] == candidate
        if votes > most or (votes == most and candidate < winner):
            winner, most = candidate, votes
    return winner


@kernel
def vote(classes: np.ndarray, rows: np.ndarray, winners: np.ndarray) -> None:
    for slot in range(rows.shape[0]):
        winners[slot] = _vote(classes, rows, slot)


@kernel
def condense(
    points: np.ndarray, block: np.ndarray, classes: np.ndarray, keys: np.ndarray, rows: np.ndarray, added: np.ndarray
) -> int:
    """Visit the rows `block` in turn, add each one that the store misclassifies, and return how many were added.

    `points` holds their coordinates, `keys` and `rows` their neighbours in the store as it was at the start, and
    `added` receives their places in the block.
    """
    count = 0
    for slot in range(block.size):
        for other in added[:count]:
            offer(keys, rows, slot, squared_distance(points, slot, other), block[other])
        if _vote(classes, rows, slot) != classes[block[slot]]:
            added[count] = slot
            count += 1
    return count
