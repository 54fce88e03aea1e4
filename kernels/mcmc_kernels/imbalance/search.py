"""Exact k nearest, or farthest, neighbours.

Queries walk a k-d tree in packets, as rays do in Wald, Slusallek, Benthin and Wagner (2001). In few dimensions the
boxes rule out nearly everything; in many the walk becomes a matrix product that is never stored. Both tests run in
float32 with room for their worst rounding error, and every row that passes is ranked by its float64 distance.

A row's key is `sign` times its squared distance, so that the smallest keys are wanted in either direction.
"""

from typing import NamedTuple

import numpy as np

from mcmc_kernels.imbalance.ranking import offer, squared_distance
from mcmc_kernels.imbalance.tree import Nodes, Screen
from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import trailing_zeros
from mcmc_kernels.native.lanes import HALF_TILE, LANES, TILE, rank_tile, screen_tile, within_reach

UNDERFLOW = 2.0**-100  # More than all that float32 products can lose by underflow.
_WINDOW = 16 * TILE


class Index(NamedTuple):
    order: np.ndarray
    nodes: Nodes
    screen: Screen
    sign: float
    error: float  # The screen's squared distance from q to r is off by at most `error * (|q|² + |r|²)`.
    offsets: np.ndarray  # `(sign - error) * |r|²` for each point of the screen.
    upper_offsets: np.ndarray  # The same with `sign + error`, and infinite where the screen holds no row.


class Packet(NamedTuple):
    """One thread's workspace, with a lane for each query in hand."""

    points: np.ndarray  # (columns, LANES), in the screen's units.
    weights: np.ndarray  # `-2 * sign * points`
    norms: np.ndarray
    limits: np.ndarray  # A row may enter the list if its offset plus its product with the weights is at most this.
    reach: np.ndarray  # The squared distance that separates useful boxes from useless ones.
    least: np.ndarray  # (k + 1, LANES), for `_set_ceilings`.
    ceilings: np.ndarray  # No key that belongs in the list is above this, in the screen's units.
    stack: np.ndarray

    @classmethod
    def empty(cls, columns: int, k: int, nodes: int) -> "Packet":
        points, weights = np.zeros((2, columns, LANES), np.float32)
        limits, reach = np.zeros((2, LANES), np.float32)
        least = np.empty((k + 1, LANES), np.float32)
        return cls(points, weights, np.zeros(LANES), limits, reach, least, np.zeros(LANES), np.empty(nodes, np.int64))


@inline
def _tighten(index: Index, packet: Packet, lane: int, worst: float) -> None:
    """Set a lane's thresholds from the last key in its list."""
    key, norm = min(worst * index.screen.scale * index.screen.scale, packet.ceilings[lane]), packet.norms[lane]
    packet.limits[lane] = key - (index.sign - index.error) * norm + UNDERFLOW
    # Rounding the coordinates moves a distance a by b <= 2^-23 |q| + 2^-24 a, and 2ab <= 2^-12 a² + 2^12 b².
    margin = 2.0**-11 + index.error
    packet.reach[lane] = index.sign * (key * (1.0 + index.sign * margin) + 2.0**-32 * norm + UNDERFLOW)


@kernel
def _scan_leaf(
    X: np.ndarray,
    index: Index,
    packet: Packet,
    leaf: int,
    lanes: int,
    queries: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
) -> None:
    stop = index.nodes.stop[leaf]
    for first in range(index.nodes.start[leaf], stop, TILE):
        hits, later = screen_tile(packet.weights, index.screen.points, index.offsets, first, packet.limits, lanes)
        while hits | later:
            if not hits:
                hits, later, first = later, 0, first + HALF_TILE
            bit = trailing_zeros(hits)
            hits &= hits - 1
            position, lane = first + bit // LANES, bit % LANES
            if position < stop and index.order[position] != queries[lane]:
                row = index.order[position]
                if offer(keys, rows, lane, index.sign * squared_distance(X, queries[lane], row), row):
                    _tighten(index, packet, lane, keys[lane, -1])


@inline
def _lanes_at(homes: np.ndarray, leaf: int) -> int:
    lanes = 0
    for lane in range(homes.size):
        lanes |= (homes[lane] == leaf) << lane
    return lanes


@inline
def _load(X: np.ndarray, index: Index, packet: Packet, queries: np.ndarray) -> None:
    for lane in range(queries.size):
        norm = 0.0
        for j in range(X.shape[1]):
            value = (X[queries[lane], j] - index.screen.centre[j]) * index.screen.scale
            packet.points[j, lane], packet.weights[j, lane] = value, -2.0 * index.sign * value
            norm += value * value
        packet.norms[lane] = norm


@inline
def _set_ceilings(index: Index, packet: Packet, leaf: int) -> None:
    """Bound each list by the rows around `leaf`, in vectors. That spares most of the rechecks that an empty list makes.

    Any k + 1 rows give a bound, since at most one of them is the query.
    """
    for rank in range(packet.least.shape[0]):
        for lane in range(LANES):
            packet.least[rank, lane] = np.inf
    start = max(min(index.nodes.start[leaf] + index.nodes.stop[leaf] + _WINDOW, 2 * index.order.size) // 2 - _WINDOW, 0)
    for first in range(start, min(start + _WINDOW, index.order.size), TILE):
        rank_tile(packet.weights, index.screen.points, index.upper_offsets, first, packet.least)
    for lane in range(LANES):
        packet.ceilings[lane] = packet.least[-1, lane] + (index.sign + index.error) * packet.norms[lane] + UNDERFLOW
        _tighten(index, packet, lane, np.inf)


@kernel
def search(
    X: np.ndarray,
    index: Index,
    packet: Packet,
    all_queries: np.ndarray,
    all_homes: np.ndarray,
    all_keys: np.ndarray,
    all_rows: np.ndarray,
) -> int:
    """Fill each query's empty list. The queries are rows of `X`, best sorted by their home leaves.

    Returns the number of rows that the boxes could not rule out, summed over packets.
    """
    nodes, screen, stack, scanned = index.nodes, index.screen, packet.stack, 0
    for first in range(0, all_queries.size, LANES):
        last = first + LANES
        queries, homes = all_queries[first:last], all_homes[first:last]
        keys, rows = all_keys[first:last], all_rows[first:last]
        _load(X, index, packet, queries)
        _set_ceilings(index, packet, homes[homes.size // 2])
        everyone = (1 << queries.size) - 1

        # Each query starts at home, so that its reach is short before the walk begins.
        waiting = everyone
        while waiting:
            home = homes[trailing_zeros(waiting)]
            lanes = _lanes_at(homes, home)
            _scan_leaf(X, index, packet, home, lanes, queries, keys, rows)
            waiting &= ~lanes

        guide = queries[queries.size // 2]
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if index.sign > 0:
                lanes = everyone & within_reach(packet.points, screen.low, screen.high, node, packet.reach)
            else:
                lanes = everyone & ~within_reach(packet.points, screen.high, screen.low, node, packet.reach)
            if lanes and nodes.left[node]:
                right_first = (X[guide, nodes.column[node]] > nodes.cut[node]) == (index.sign > 0)
                stack[depth], stack[depth + 1] = nodes.left[node] + 1 - right_first, nodes.left[node] + right_first
                depth += 2
            elif lanes:
                scanned += nodes.stop[node] - nodes.start[node]
                lanes &= ~_lanes_at(homes, node)
                if lanes:
                    _scan_leaf(X, index, packet, node, lanes, queries, keys, rows)
    return scanned
