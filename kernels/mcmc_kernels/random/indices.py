"""Variates that pick among items: samples and orders."""

import numpy as np

from mcmc_kernels.jit import allocating_kernel
from mcmc_kernels.native.linkage import AnyVector
from mcmc_kernels.random.stream import Stream, below, uniform
from mcmc_kernels.random.vectors import is_distribution


@allocating_kernel
def draw_indices(stream: Stream, n: int, replace: bool, count: int) -> np.ndarray:
    """`count` of the numbers below `n`, all equally likely, in random order."""
    if n < 0 or (count > n and (n == 0 or not replace)):
        raise ValueError("rng.choice cannot take more items than there are, unless it replaces them")
    out = np.empty(count, np.int64)
    if replace:
        for i in range(count):
            out[i] = below(stream, n)
    elif count * count < n:  # Repeats are rare, so no array of all n is needed.
        taken = 0
        while taken < count:
            out[taken], fresh = below(stream, n), True
            for i in range(taken):
                fresh &= out[i] != out[taken]
            taken += fresh
    else:  # Fisher and Yates's shuffle, stopped early.
        pool = np.empty(n, np.int64)
        for i in range(n):
            pool[i] = i
        for i in range(count):
            j = i + below(stream, n - i)
            out[i], pool[j] = pool[j], pool[i]
    return out


@allocating_kernel
def draw_weighted_indices(stream: Stream, n: int, p: AnyVector, replace: bool, count: int) -> np.ndarray:
    """`count` of the numbers below `n`. Without replacement, each is drawn in proportion to `p` from those left."""
    if len(p) != n or not is_distribution(p):
        raise ValueError("rng.choice needs a p >= 0 for each item, and they must sum to 1")
    out = np.empty(count, np.int64)
    # A binary tree of sums, with the children of node i at 2i and 2i + 1, and the items from n on.
    tree = np.empty(2 * n)
    for node in range(2 * n - 1, 0, -1):
        tree[node] = p[node - n] if node >= n else tree[2 * node] + tree[2 * node + 1]
    for i in range(count):
        if tree[1] == 0.0:
            raise ValueError("rng.choice cannot take more items than have a positive p, unless it replaces them")
        node, level = 1, uniform(stream) * tree[1]
        while node < n:
            right = (level >= tree[2 * node]) & (tree[2 * node + 1] > 0.0)
            level -= right * tree[2 * node]
            node = 2 * node + right
        out[i] = node - n
        if not replace:
            tree[node] = 0.0
            while node > 1:
                node >>= 1
                tree[node] = tree[2 * node] + tree[2 * node + 1]
    return out
