"""Fits a normal or a t to values of the log-density, by least squares.

The positions need not follow the target, so a few times as many as there are coefficients can show a shape that a
random walk would take thousands of steps to cover.
"""

from typing import NamedTuple

import numpy as np

from mcmc_engine.methods.mixture_fit import Fit, lower_root
from mcmc_kernels.target import NO_DENSITY

_FREEDOMS = np.array([np.inf, 60, 40, 30, 25, 20, 15, 12, 10, 9, 8, 7, 6, 5, 4, 3])
_DEEPEST = 8.0  # In typical falls. A position that is lower still says nothing of where the mass is.
_CLOSE_ERROR, _CLOSE_REACH = 0.6, 3.0


class Regression(NamedTuple):
    fit: Fit
    error: float  # The root mean square, in log-density.
    reach: float  # The largest sd of a coordinate given the others, over the sd of its positions.

    @property
    def is_close(self) -> bool:
        return self.error < _CLOSE_ERROR and self.reach < _CLOSE_REACH


def coefficient_count(size: int) -> int:
    return (size + 1) * (size + 2) // 2


def regression_fit(positions: np.ndarray, log_densities: np.ndarray) -> Regression | None:
    """None if the values are too few.

    With f the fall of a t's log-density from any level, and k = 2 / (freedom + size), (exp(k f) - 1) / k is quadratic
    in the position. So is f itself for a normal, which is the limit. One design then serves every freedom.
    In a direction whose curvature is lost in the errors, the fit is only as wide as the values can vouch for.
    """
    size, is_usable = positions.shape[1], log_densities > NO_DENSITY
    if not is_usable.any():
        return None
    positions, falls = positions[is_usable], log_densities[is_usable].max() - log_densities[is_usable]
    typical_fall = max(size / 2 + 2, np.sort(falls)[len(falls) * 2 // 5])
    is_near = falls < _DEEPEST * typical_fall
    positions, falls = positions[is_near], falls[is_near]
    if len(falls) < 1.2 * coefficient_count(size) + 3:
        return None
    weights = 1 / (1 + (falls / typical_fall) ** 2) ** 2
    weights /= weights.sum()
    mean = weights @ positions
    root = lower_root((positions - mean) * np.sqrt(weights)[:, None])
    scores = (positions - mean) @ np.linalg.inv(root).T

    first, second = np.triu_indices(size)
    design = np.column_stack([np.ones(len(falls)), scores, scores[:, first] * scores[:, second]])
    bends = np.maximum(2 / (_FREEDOMS + size), 1e-100)
    responses = np.expm1(np.minimum(np.outer(falls, bends), 100.0)) / bends
    weighted = design.T * weights
    coefficients = np.linalg.solve(weighted @ design, weighted @ responses)
    residuals = np.log(np.maximum(1 + bends * (design @ coefficients), 1e-300)) / bends - falls[:, None]
    residuals[:, 0] = design @ coefficients[:, 0] - falls
    errors = np.sqrt(weights @ residuals**2 / (1 - design.shape[1] / len(falls)))
    best = int(np.argmin(errors))

    level, slope, hessian = coefficients[0, best], coefficients[1 : size + 1, best], np.zeros((size, size))
    hessian[first, second] = coefficients[size + 1 :, best]
    curvatures, axes = np.linalg.eigh(hessian + hessian.T)
    curvatures = np.maximum(np.abs(curvatures), 2 * errors[best] * np.sqrt(size / len(falls)))
    peak = -axes @ (slope @ axes / curvatures)
    freedom, spread = _FREEDOMS[best], 1.0
    if freedom < np.inf:
        spread = (1 + bends[best] * (level + slope @ peak / 2)) * (freedom + size) / freedom
    if not (spread > 0 and np.all(curvatures > 0)):
        return None
    shape = root @ lower_root((axes * np.sqrt(spread / curvatures)).T)
    reach = np.max(1 / np.linalg.norm(np.linalg.inv(shape), axis=0) / np.linalg.norm(root, axis=1))
    return Regression(Fit.single(mean + root @ peak, shape, freedom), errors[best], reach)
