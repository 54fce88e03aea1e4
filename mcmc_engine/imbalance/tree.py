"""Builds the k-d tree and its float32 screen on threads. The tree is the same for any number of them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mcmc_engine.threads import run_pieces
from mcmc_kernels.imbalance.tree import SAMPLE, Nodes, Screen, fill_leaves, grow, merge_boxes
from mcmc_kernels.native.lanes import LANES

_SUBTREE_ROWS = 2**14  # About the rows of one job, which then stay in the cache while it splits them.
_SPARE_NODES = 64  # For each subtree, beyond its share by rows.


def _share(task: Callable[[slice], object], total: int, length: int, threads: int) -> None:
    """As `run_pieces`, but a small table is spared a thread, which costs more than its tree."""
    if total <= length:
        task(slice(0, total))
    else:
        run_pieces(task, total, length, threads)


def grow_tree(X: np.ndarray, order: np.ndarray, leaf_size: int, copies: int, threads: int) -> Nodes:
    """Sort the ascending rows `order` into a tree, in place. A leaf of equal rows keeps its first `copies`.

    The top levels are split one at a time, with a job for each node. Then each job grows a whole subtree.
    """
    levels = (order.size // _SUBTREE_ROWS).bit_length()
    capacity = 8 * order.size // leaf_size + (_SPARE_NODES + 2) * 2**levels
    start, stop, left, column = np.empty((4, capacity), np.int64)
    nodes = Nodes(start, stop, left, column, np.empty(capacity))
    spare, used = np.empty_like(order), np.zeros(capacity, bool)
    start[0], stop[0], used[0] = 0, order.size, True

    def grow_below(roots: np.ndarray, bounds: np.ndarray, job: slice) -> None:
        """Each root's descendants take the nodes between two of the `bounds`."""
        for i in range(job.start, job.stop):
            work = np.empty((2, max(X.shape[1], SAMPLE)))
            end = grow(X, order, nodes, roots[i], bounds[i], bounds[i + 1], leaf_size, copies, spare, work)
            used[bounds[i] : end] = True

    roots, free = np.zeros(1, np.int64), 1
    for _ in range(levels):
        bounds = free + 2 * np.arange(roots.size + 1)
        _share(partial(grow_below, roots, bounds), roots.size, 1, threads)
        roots, free = free + np.flatnonzero(used[free : bounds[-1]]), bounds[-1]
    room = 8 * (stop[roots] - start[roots]) // leaf_size + _SPARE_NODES
    _share(partial(grow_below, roots, np.cumsum([free, *room])), roots.size, 1, threads)

    new_numbers = used.cumsum() - 1
    return Nodes(start[used], stop[used], new_numbers[left[used]], column[used], nodes.cut[used])


def make_screen(
    X: np.ndarray, order: np.ndarray, nodes: Nodes, centre: np.ndarray, scale: float, threads: int
) -> tuple[Screen, np.ndarray]:
    """The screen, and which of its places hold a row."""
    count, width = nodes.left.size, X.shape[1]
    points = np.zeros((order.size + LANES, width), np.float32)  # The last packet or tile may overhang.
    low, high = (np.full((count, width), edge, np.float32) for edge in (np.inf, -np.inf))
    screen, held = Screen(centre, scale, points, low, high), np.zeros(len(points), bool)

    def fill(part: slice) -> None:
        fill_leaves(X, order, nodes, part.start, part.stop, screen, held)

    _share(fill, count, count * _SUBTREE_ROWS // order.size + 1, threads)
    merge_boxes(nodes, low, high)
    return screen, held
