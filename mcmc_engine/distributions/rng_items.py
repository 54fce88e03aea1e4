"""What `choice`, `permutation` and `shuffle` do with their items, in Python, in a trace and in Numba."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import overload

from mcmc_engine.compiler.frontend.array import Traced, call
from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.distributions.rng_calls import SEQUENCES
from mcmc_engine.distributions.values import Draws
from mcmc_kernels.native.codegen import Type

Items: TypeAlias = Any  # Whatever NumPy takes for an array, a traced array, or an integer for the numbers below it.


def _has_axes(items: Items) -> bool:
    """A list may hold traced values, which NumPy cannot look into."""
    return isinstance(items, list | tuple) or np.ndim(items) > 0


def length(items: Items) -> int:
    """How many there are to choose from: an integer stands for the numbers below it."""
    return len(items) if _has_axes(items) else operator.index(items)


@overload(length, strict=False)
def _length(items: Type) -> Callable[..., object]:
    return (lambda items: items) if isinstance(items, types.Integer) else (lambda items: len(items))


def pick(items: Items, indices: Draws) -> Draws:
    """The items, or rows, at these indices."""
    if not _has_axes(items):
        return indices
    array = call(np.array, items) if isinstance(indices, Traced) else np.asarray(items)
    return array[indices]


@overload(pick, strict=False)
def _pick(items: Type, indices: Type) -> Callable[..., object]:
    if isinstance(items, types.Integer):
        return lambda items, indices: indices
    if isinstance(items, SEQUENCES):
        return lambda items, indices: pick(np.array(items), indices)
    if getattr(indices, "ndim", 0) > 1:
        return lambda items, indices: items[indices.ravel()].reshape(indices.shape + items.shape[1:])
    return lambda items, indices: items[indices]


def reorder(items: np.ndarray | list, order: np.ndarray | Traced) -> None:
    """Put the items, or rows, in this order, in place."""
    if isinstance(order, Traced):
        refuse("`rng.shuffle` cannot be traced")
    items[:] = items[order] if isinstance(items, np.ndarray) else [items[i] for i in order]


@overload(reorder, strict=False)
def _reorder(items: Type, order: Type) -> Callable[..., object]:
    def loop(items: np.ndarray, order: np.ndarray) -> None:
        before = items.copy()
        for i in range(len(order)):
            items[i] = before[order[i]]

    return loop
