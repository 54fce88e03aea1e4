"""A k-d tree (Friedman, Bentley and Finkel 1977) over some rows of a matrix, with a float32 copy of them."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from mcmc_kernels.jit import inline, kernel

SAMPLE = 31  # A cut is chosen from at most this many rows of its node.


class Nodes(NamedTuple):
    """Node 0 is the root, and every node comes before its children."""

    start: np.ndarray  # The node holds `order[start:stop]`.
    stop: np.ndarray
    left: np.ndarray  # 0 in a leaf. The right child is the next node.
    column: np.ndarray
    cut: np.ndarray  # Rows with `X[row, column] <= cut` go left, so equal rows always share a leaf.


class Screen(NamedTuple):
    """The rows in tree order as `(x - centre) * scale` in float32, which only ever rules candidates out."""

    centre: np.ndarray
    scale: float
    points: np.ndarray
    low: np.ndarray  # Each node's bounding box.
    high: np.ndarray


@inline
def _sampled_cut(X: np.ndarray, order: np.ndarray, start: int, stop: int, work: np.ndarray) -> tuple[int, float]:
    """The column that is widest in a sample of the node, and a median below its top; -1 if the sample is one point."""
    size = min(stop - start, SAMPLE if stop - start > 8 * SAMPLE else SAMPLE // 3)
    stride = (stop - start) // size
    for j in range(X.shape[1]):
        work[0, j], work[1, j] = np.inf, -np.inf
    for i in range(size):
        row = uint64(order[start + i * stride])
        for j in range(X.shape[1]):
            work[0, j], work[1, j] = min(work[0, j], X[row, j]), max(work[1, j], X[row, j])
    column, widest = -1, 0.0
    for j in range(X.shape[1]):
        if work[1, j] - work[0, j] > widest:
            column, widest = j, work[1, j] - work[0, j]
    if column < 0:
        return column, 0.0

    for i in range(size):
        value, place = X[order[start + i * stride], column], i
        while place > 0 and work[0, place - 1] > value:
            work[0, place] = work[0, place - 1]
            place -= 1
        work[0, place] = value
    middle = (size - 1) // 2
    while work[0, middle] == work[0, size - 1]:
        middle -= 1
    return column, work[0, middle]


@inline
def _any_cut(X: np.ndarray, order: np.ndarray, start: int, stop: int) -> tuple[int, float]:
    """A cut between the first two rows that differ; column -1 if none do."""
    for i in range(start + 1, stop):
        for j in range(X.shape[1]):
            if X[order[i], j] != X[order[start], j]:
                return j, min(X[order[i], j], X[order[start], j])
    return -1, 0.0


@inline
def _partition(
    X: np.ndarray, order: np.ndarray, start: int, stop: int, column: int, cut: float, spare: np.ndarray
) -> int:
    """Move the rows that go left to the front, keeping the order on both sides, and return where the rest begin."""
    middle, moved = start, start
    for i in range(start, stop):
        row = order[uint64(i)]
        goes_left = X[uint64(row), uint64(column)] <= cut
        order[uint64(middle)] = spare[uint64(moved)] = row
        middle += goes_left
        moved += 1 - goes_left
    for i in range(moved - start):
        order[uint64(middle + i)] = spare[uint64(start + i)]
    return middle


@kernel
def grow(
    X: np.ndarray,
    order: np.ndarray,
    nodes: Nodes,
    root: int,
    first: int,
    limit: int,
    leaf_size: int,
    copies: int,
    spare: np.ndarray,
    work: np.ndarray,
) -> int:
    """Split the ascending rows of `root` in place, breadth first while the nodes from `first` to `limit` last.

    Returns the first node left unused. Only the root's own stretch of `order` and `spare` is touched.
    Splits are stable. So a leaf of equal rows can be cut to its first `copies`, which win every tie with the rest.
    """
    node, free = root, first
    while node < free:
        start, stop = nodes.start[node], nodes.stop[node]
        nodes.left[node] = 0
        if stop - start > leaf_size and free + 2 <= limit:
            column, cut = _sampled_cut(X, order, start, stop, work)
            if column < 0:
                column, cut = _any_cut(X, order, start, stop)
            if column < 0:
                nodes.stop[node] = min(stop, start + copies)
            else:
                middle = _partition(X, order, start, stop, column, cut, spare)
                nodes.left[node], nodes.column[node], nodes.cut[node] = free, column, cut
                nodes.start[free], nodes.stop[free] = start, middle
                nodes.start[free + 1], nodes.stop[free + 1] = middle, stop
                free += 2
        node = first if node == root else node + 1
    return free


@kernel
def fill_leaves(
    X: np.ndarray, order: np.ndarray, nodes: Nodes, first: int, last: int, screen: Screen, held: np.ndarray
) -> None:
    """For the leaves among some nodes: copy the rows into the screen, mark their places as `held`, and box them."""
    centre, scale, points, low, high = screen
    for node in range(first, last):
        if nodes.left[node]:
            continue
        for i in range(nodes.start[node], nodes.stop[node]):
            row, held[i] = order[i], True
            for j in range(X.shape[1]):
                value = np.float32((X[row, j] - centre[j]) * scale)
                points[i, j], low[node, j], high[node, j] = value, min(low[node, j], value), max(high[node, j], value)


@kernel
def merge_boxes(nodes: Nodes, low: np.ndarray, high: np.ndarray) -> None:
    """Find the other nodes' boxes, from the leaves up."""
    for node in range(low.shape[0] - 1, -1, -1):
        left = nodes.left[node]
        if left:
            for j in range(low.shape[1]):
                low[node, j] = min(low[left, j], low[left + 1, j])
                high[node, j] = max(high[left, j], high[left + 1, j])


@kernel
def find_leaves(X: np.ndarray, queries: np.ndarray, nodes: Nodes, leaves: np.ndarray) -> None:
    """The leaf in whose cell each query lies."""
    for i in range(queries.size):
        node, row = uint64(0), uint64(queries[i])
        while nodes.left[node]:
            node = uint64(nodes.left[node] + (X[row, uint64(nodes.column[node])] > nodes.cut[node]))
        leaves[i] = node
