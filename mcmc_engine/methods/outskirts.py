"""Looks for mass far from a fit's core, such as a ridge or a shoulder, which a short chain would seldom meet.

A normal is equally low all round a distant sphere. Anything that it leaves out stands high there, in a wide arc.
"""

from collections.abc import Callable

import numpy as np

_MARGIN = 3.2  # The sphere's radius, in sds, beyond that of a typical draw.
_LOOKS, _CLIMBS = 10, 15  # Evaluations for each coordinate: of directions at twice that radius, and to climb the best.
_FIRST_TURN, _GROWTH, _SHRINKAGE = 0.5, 1.3, 0.93  # Of a move on the unit sphere, which succeeds one time in five.


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def highest_on_outskirts(
    log_density: Callable[[np.ndarray], float], centre: np.ndarray, root: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """A position and its log-density, given a lower factor of the core's covariance."""
    size = centre.size
    axes = (np.sqrt(size) + _MARGIN) * root
    direction = max(_unit(rng.normal(size=(_LOOKS * size, size))), key=lambda own: log_density(centre + 2 * axes @ own))
    height, turn = log_density(centre + axes @ direction), _FIRST_TURN
    for move in _unit(rng.normal(size=(_CLIMBS * (size - 1), size))):
        trial = _unit(direction + turn * move)
        if (found := log_density(centre + axes @ trial)) > height:
            direction, height, turn = trial, found, turn * _GROWTH
        else:
            turn *= _SHRINKAGE
    if (opposite := log_density(centre - axes @ direction)) > height:  # A ridge may run both ways.
        direction, height = -direction, opposite
    return centre + axes @ direction, height
