"""Draws of indices with given weights."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.arguments import Seed, resolve_seed
from mcmc_engine.direct.pieces import Size, run_draws, shape_of
from mcmc_engine.inputs import nan_where_masked
from mcmc_kernels.direct.alias import build_alias, draw_alias


def alias_table(weights: np.ndarray) -> np.ndarray:
    """The table for finite weights that are not negative, and not all zero."""
    shares = weights / weights.max()
    shares /= shares.mean()
    table = np.empty((len(shares), 3), np.uint64)
    build_alias(shares, np.empty(len(shares), np.int64), table)
    return table


def discrete(weights: ArrayLike, size: Size, *, seed: Seed = None, threads: int | None = None) -> np.ndarray:
    """Draw indices in proportion to `weights`, in constant time a draw.

    Parameters
    ----------
    weights : (n,) array_like
        They need not sum to 1. An index with weight 0 is never drawn.
    size : int or tuple of ints
    seed, threads
        One seed gives the same draws on any number of threads. By default there is a thread for each core.

    Examples
    --------
    >>> discrete([0, 5, 0], 3)
    array([1, 1, 1])
    """
    values = nan_where_masked(weights).astype(float, copy=False)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"weights must be a vector of one or more numbers; got shape {values.shape}.")
    if not (values.min() >= 0 and values.max() < np.inf):
        first = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))[0]
        raise ValueError(f"weights must be finite and not negative, but weights[{first}] is {values[first]}.")
    if not values.any():
        raise ValueError("The weights are all zero. If they underflowed, subtract the largest log-weight before exp.")
    table, out = alias_table(values), np.empty(shape_of(size), np.int64)
    flat = out.reshape(-1)
    run_draws(lambda rng, piece: draw_alias(rng.stream, table, flat[piece]), out.size, resolve_seed(seed), threads)
    return out
