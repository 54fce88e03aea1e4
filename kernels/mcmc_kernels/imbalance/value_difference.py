"""Neighbours by the value difference metric (Stanfill and Waltz 1986), in the form of Cost and Salzberg (1993).

Two categories differ by the sum, over the classes, of the gaps between the class's shares in them. Two rows differ by
the sum of the squares of that over the columns.
"""

import numpy as np

from mcmc_kernels.imbalance.ranking import offer
from mcmc_kernels.jit import kernel


@kernel
def search_categories(
    shares: np.ndarray, first: int, last: int, gaps: np.ndarray, totals: np.ndarray, keys: np.ndarray, rows: np.ndarray
) -> None:
    """Fill the empty lists of the rows from `first` to `last`. `shares` has shape (columns, classes, rows)."""
    width, class_count, size = shares.shape
    for query in range(first, last):
        for row in range(size):
            totals[row] = gaps[row] = 0.0
        for j in range(width):
            for code in range(class_count):
                own = shares[j, code, query]
                for row in range(size):
                    gaps[row] += abs(shares[j, code, row] - own)
            for row in range(size):
                totals[row] += gaps[row] * gaps[row]
                gaps[row] = 0.0
        for row in range(size):
            if row != query:
                offer(keys, rows, query, totals[row], row)
