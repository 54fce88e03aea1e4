"""Confidence intervals from a bootstrap distribution (Efron and Tibshirani 1993, chapters 13 and 14)."""

from typing import Any, NamedTuple

import numpy as np

from mcmc_engine.resampling.general import GeneralStatistic
from mcmc_engine.resampling.groups import Group
from mcmc_engine.resampling.summarised import SummarisedStatistic

_MOST_DELETIONS = 1000  # For a general statistic. The acceleration is then off by about 0.001 at most.


class ConfidenceInterval(NamedTuple):
    """The ends `low` and `high`, each in the shape of the statistic."""

    low: Any
    high: Any


def _influences(statistic: GeneralStatistic | SummarisedStatistic, number: int, group: Group) -> np.ndarray:
    """Independent contributions to the statistic from one group, along a last axis."""
    if isinstance(statistic, GeneralStatistic) and group.unit_count > _MOST_DELETIONS * group.block:
        # Cumulants add over independent units, so deleting them in sets estimates the same skewness.
        width = -(-group.unit_count // _MOST_DELETIONS)
        count = group.unit_count // width
        if group.block > 1:
            sets = np.arange(count * width).reshape(count, width)
        else:  # At random, since the data may be sorted, and with each stratum spread evenly over the sets.
            strata = np.repeat(np.arange(len(group.edges) - 1), np.diff(group.edges))
            chosen = np.random.default_rng(0).permutation(group.unit_count)[: count * width]
            sets = chosen[np.argsort(strata[chosen], kind="stable")].reshape(width, count).T
        values, edges = statistic.leave_out(number, sets), np.array([0, count])
    elif group.block > 1:
        count = group.unit_count // group.block
        sets, edges = np.arange(count * group.block).reshape(count, group.block), np.array([0, count])
        if isinstance(statistic, GeneralStatistic):
            values = statistic.leave_out(number, sets)
        else:
            values = statistic.leave_one_out(number)
            values = (values - values[..., :1])[..., sets].sum(axis=-1)
    else:
        values, edges = statistic.leave_one_out(number), group.edges
    sizes, values = np.diff(edges), values - values[..., :1]
    means = np.add.reduceat(values, edges[:-1], axis=-1) / sizes
    return (np.repeat(means, sizes, axis=-1) - values) * (1 - 1 / edges[-1])


def bca_acceleration(statistic: GeneralStatistic | SummarisedStatistic, groups: list[Group]) -> np.ndarray:
    """A sixth of the skewness of the jackknife's influence values, or 0 where they have none."""
    influences = np.concatenate([_influences(statistic, *pair) for pair in enumerate(groups)], axis=-1)
    with np.errstate(all="ignore"):
        influences /= np.abs(influences).max(axis=-1, keepdims=True)
        squares = influences * influences
        skewness = np.sum(squares * influences, axis=-1) / squares.sum(axis=-1) ** 1.5
    return np.where(np.isfinite(skewness), skewness / 6, 0.0)


def bca_levels(values: np.ndarray, estimate: np.ndarray, acceleration: np.ndarray, tail: float) -> np.ndarray:
    """The two levels of the bias-corrected and accelerated interval, along a last axis."""
    from scipy.special import ndtr, ndtri

    count, offsets = values.shape[-1], values - estimate[..., None]
    # A tie counts half. It must be seen through rounding, which differs with the order of a sum.
    room = 1e-10 * np.median(np.abs(offsets), axis=-1, keepdims=True) + 4 * np.spacing(np.abs(estimate[..., None]))
    below = (np.sum(offsets < -room, axis=-1) + np.sum(offsets <= room, axis=-1)) / (2 * count)
    bias = ndtri(np.clip(below, 0.5 / count, 1 - 0.5 / count))[..., None]
    shifted = bias + ndtri([tail, 1 - tail])
    return ndtr(bias + shifted / np.maximum(1 - acceleration[..., None] * shifted, 1e-100))


def quantiles(values: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two quantiles along the last axis, at levels that may differ along the others. A NaN makes both NaN."""
    ordered = np.sort(values, axis=-1)
    positions = np.broadcast_to(np.nan_to_num(levels), (*values.shape[:-1], 2)) * (values.shape[-1] - 1)
    below, above = (np.take_along_axis(ordered, end(positions).astype(int), axis=-1) for end in (np.floor, np.ceil))
    found = np.where(np.isinf(below) | (below == above), below, below + (positions % 1) * (above - below))
    found = np.where(np.isnan(ordered[..., -1:]), np.nan, found)
    return found[..., 0], found[..., 1]
