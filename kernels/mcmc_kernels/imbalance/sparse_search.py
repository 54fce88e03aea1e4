"""The neighbour search for matrices too wide to make dense: products by inverted index, then the exact distance."""

from typing import NamedTuple

import numpy as np

from mcmc_kernels.imbalance.ranking import offer
from mcmc_kernels.jit import inline, kernel


class Compressed(NamedTuple):
    """A CSR or CSC matrix with sorted indices."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@inline
def _squared_distance(X: Compressed, a: int, b: int) -> float:
    i, j, total = X.starts[a], X.starts[b], 0.0
    while i < X.starts[a + 1] or j < X.starts[b + 1]:
        in_a = j == X.starts[b + 1] or (i < X.starts[a + 1] and X.indices[i] <= X.indices[j])
        in_b = i == X.starts[a + 1] or (j < X.starts[b + 1] and X.indices[j] <= X.indices[i])
        difference = (X.values[i] if in_a else 0.0) - (X.values[j] if in_b else 0.0)
        total += difference * difference
        i, j = i + in_a, j + in_b
    return total


@kernel
def search_sparse(
    X: Compressed,
    norms: np.ndarray,
    among: np.ndarray,
    by_column: Compressed,
    sign: float,
    error: float,
    products: np.ndarray,
    queries: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Fill each query's empty list from the rows `among`, which `by_column` holds. `products` starts at zero."""
    for slot in range(queries.size):
        query = queries[slot]
        for entry in range(X.starts[query], X.starts[query + 1]):
            column, value = X.indices[entry], X.values[entry]
            for other in range(by_column.starts[column], by_column.starts[column + 1]):
                products[by_column.indices[other]] += value * by_column.values[other]
        for i in range(among.size):
            row = among[i]
            least = (sign - error) * (norms[query] + norms[row]) - 2.0 * sign * products[i]
            products[i] = 0.0
            if least <= keys[slot, -1] and row != query:
                offer(keys, rows, slot, sign * _squared_distance(X, query, row), row)
