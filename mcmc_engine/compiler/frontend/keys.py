"""Indexing with keys that depend on parameters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_engine.compiler.frontend import paths
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.graph.assembly import scatter
from mcmc_engine.compiler.graph.elementwise import equal
from mcmc_engine.compiler.graph.indexing import reshape, take
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.leaves import as_node, positions
from mcmc_engine.compiler.graph.node import Node


def selected(chosen: Node, shape: Shape) -> Node:
    """Which elements a mask or some indices select, as truth values that broadcast to the shape."""
    if chosen.kind == "b":
        if chosen.shape != shape[: chosen.ndim]:
            refuse("the mask does not have the shape of the array")
    elif chosen.size == 1:
        chosen = equal(take(paths.checked_index(chosen, shape[0]), 0), np.arange(shape[0]))
    else:
        chosen = scatter(shape[:1], [(as_node(1), paths.checked_index(chosen, shape[0]))]) > 0
    return reshape(chosen, chosen.shape + (1,) * (len(shape) - chosen.ndim))


def _axes_consumed(key: Sequence[object], ndim: int) -> list[int]:
    """How many axes of the array each item of a key stands for."""

    def consumed(item: object) -> int:
        if item is None or item is ...:
            return 0
        array = np.asarray(item)
        return array.ndim if array.dtype == bool else 1

    counts = [consumed(item) for item in key]
    return [ndim - sum(counts) if item is ... else count for item, count in zip(key, counts, strict=True)]


def flat_index(shape: Shape, items: Sequence[Any]) -> Node:
    """The flat index that a key selects, where some of its items are nodes and the rest are what NumPy takes."""
    key = [np.zeros(item.shape, int) if isinstance(item, Node) else item for item in items]
    consumed = _axes_consumed(key, len(shape))
    result = as_node(positions(shape)[tuple(key)])
    for k, index in enumerate(items):
        if not isinstance(index, Node):
            continue
        axis = sum(consumed[:k])
        # NumPy itself says which element of this index each element of the result uses.
        along = np.arange(index.size).reshape(-1, *(1,) * (len(shape) - axis - 1))
        spread = np.broadcast_to(along, (*shape[:axis], index.size, *shape[axis + 1 :]))
        which = spread[(*key[:k], positions(index.shape), *key[k + 1 :])]
        result += take(paths.checked_index(index, shape[axis]), which) * math.prod(shape[axis + 1 :])
    return result
