"""Has the parabolas by which the effects of a hierarchy are rescaled fitted to some draws and their gradients."""

import numpy as np

from mcmc_engine.methods.learning import left_in_place, recent_places
from mcmc_kernels.history import History
from mcmc_kernels.rescaling import RescaledTarget
from mcmc_kernels.samplers import parabolas

_FEWEST_ROWS = 5


def fit_at(target: RescaledTarget, positions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Returns the block's values at each row."""
    count = len(positions)
    values, observed = np.empty((count, target.slots.size)), np.empty((count, *target.observation.shape))
    parabolas.fit_at(target, positions, gradients, values, observed)
    return values


def refit_parabolas(target: RescaledTarget, positions: History, gradients: History) -> None:
    """The recent draws in the histories are then moved to the new coordinates."""
    recent = recent_places(positions)
    if len(recent) < _FEWEST_ROWS:
        return
    rows = positions.rows[recent], gradients.rows[recent]
    with left_in_place(target):
        if parabolas.move_rows(target, fit_at(target, *rows), *rows):
            positions.rows[recent], gradients.rows[recent] = rows
