"""Searches for the largest ratio of a target to a proposal, near the proposal's draws and far out in its tails."""

import math
from typing import NamedTuple

import numpy as np

from mcmc_engine.direct.pointwise import OnPoints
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


def maximise(
    function: OnPoints, start: np.ndarray, spread: np.ndarray, box: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[float, np.ndarray]:
    """A local maximum of a function on arrays of points, and its place. `box` holds the least and greatest point."""
    from scipy import optimize

    origin, unit = start.ravel(), spread.ravel()
    low, high = ((np.ravel(end) - origin) / unit for end in box or (-np.inf, np.inf))

    def place(offset: np.ndarray) -> np.ndarray:
        return (origin + unit * offset).reshape(1, *start.shape)

    def cost(offset: np.ndarray) -> float:
        return -max(function(place(offset))[0], -1e300)

    first = np.zeros(len(origin))
    step = 5e-4 if len(origin) == 1 else 0.1  # On a line, the survey has come this close already.
    simplex = np.vstack([first, np.diag(np.where(high > -low, np.minimum(high, step), np.maximum(low, -step)))])
    options = {"initial_simplex": simplex, "xatol": math.inf, "fatol": 1e-6, "maxfev": min(200 * len(first), 4000)}
    bounds = optimize.Bounds(low, high) if box else None
    found = optimize.minimize(cost, first, method="Nelder-Mead", bounds=bounds, options=options)
    return -float(found.fun), place(found.x)[0]


def climb(ratio: Ratio, start: Peak, seen: np.ndarray) -> Peak:
    """A local maximum. A user's formula for the proposal is trusted only within the box of the points `seen`."""
    proposal = ratio.proposal
    if proposal.dtype.kind == "i":
        return start

    def log_ratio(points: np.ndarray) -> np.ndarray:
        return least_ratio(ratio.target(points, lenient=True), proposal.densities(points))

    box = np.minimum(seen.min(axis=0), start.point), np.maximum(seen.max(axis=0), start.point)
    found = Peak(*maximise(log_ratio, start.point, proposal.spread, None if proposal.knows_support else box))
    return found if found.log_ratio > start.log_ratio else start
