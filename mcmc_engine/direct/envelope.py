"""Searches for the largest ratio of a target to a proposal, near the proposal's draws and far out in its tails."""

import math
from typing import NamedTuple

import numpy as np

from mcmc_engine.direct.ratios import Ratio, least_ratio

_RAYS = 16
_REACHES = 1 + np.geomspace(0.01, 1e18, 160)


class Peak(NamedTuple):
    log_ratio: float
    point: np.ndarray


def highest(points: np.ndarray, ratios: np.ndarray) -> Peak:
    return Peak(float(ratios.max()), points[ratios.argmax()].copy())


def tail_ratios(ratio: Ratio, points: np.ndarray, log_proposal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points and log-ratios along rays from the centre through the outermost draws, nearest first.

    A ray counts only where the proposal's density goes on falling. A formula may have values beyond the edge of its
    support, and this leaves them out.
    """
    proposal, rows = ratio.proposal, points.reshape(len(points), -1)
    edges = np.concatenate([rows.argmin(axis=0)[:_RAYS], rows.argmax(axis=0)[:_RAYS]])
    chosen = np.unique(np.concatenate([np.argsort(log_proposal)[:_RAYS], edges])) if rows.shape[1] > 1 else edges
    far = proposal.centre + np.multiply.outer(_REACHES, points[chosen] - proposal.centre)
    if points.dtype.kind == "i":
        far = np.clip(far.round(), -(2**31), 2**31).astype(np.int64)
    far = far.reshape(-1, *proposal.shape)
    densities = proposal.densities(far)
    falling = (densities < np.tile(log_proposal[chosen], len(_REACHES))) & (densities > -np.inf)
    return far[falling], least_ratio(ratio.target(far[falling], lenient=True), densities[falling])


def climb(ratio: Ratio, start: Peak, seen: np.ndarray) -> Peak:
    """A local maximum. A user's formula for the proposal is trusted only within the box of the points `seen`."""
    from scipy import optimize

    proposal = ratio.proposal
    if proposal.dtype.kind == "i":
        return start
    origin, unit = start.point.ravel(), proposal.spread.ravel()
    low = (np.minimum(seen.min(axis=0), start.point).ravel() - origin) / unit
    high = (np.maximum(seen.max(axis=0), start.point).ravel() - origin) / unit

    def place(offset: np.ndarray) -> np.ndarray:
        return (origin + unit * offset).reshape(1, *proposal.shape)

    def cost(offset: np.ndarray) -> float:
        point = place(offset)
        return -max(least_ratio(ratio.target(point, lenient=True), proposal.densities(point))[0], -1e300)

    first = np.zeros(len(origin))
    simplex = np.vstack([first, np.diag(np.where(high > -low, np.minimum(high, 0.1), np.maximum(low, -0.1)))])
    options = {"initial_simplex": simplex, "xatol": math.inf, "fatol": 1e-6, "maxfev": min(200 * len(first), 4000)}
    box = None if proposal.knows_support else optimize.Bounds(low, high)
    found = optimize.minimize(cost, first, method="Nelder-Mead", bounds=box, options=options)
    return Peak(-float(found.fun), place(found.x)[0]) if -found.fun > start.log_ratio else start
