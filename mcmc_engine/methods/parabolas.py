"""Fits the parabolas by which the effects of a hierarchy are rescaled, to the draws of warm-up and their gradients."""

import numpy as np

from mcmc_engine.methods.learning import left_in_place, recent_places
from mcmc_kernels.history import History
from mcmc_kernels.probes import Gradients, Observations, Positions
from mcmc_kernels.rescaling import Parabolas, RescaledTarget

_FEWEST_ROWS = 5
_NOISE = 1e-7  # A pull that varies less is rounding error.


def fit_parabolas(places: np.ndarray, spreads: np.ndarray, pulls: np.ndarray, parabolas: Parabolas) -> None:
    """Each has a row for each draw: where an effect was, its sd there, and that sd times the rest's gradient.

    A draw counts by that sd, so that an error in the parabola weighs as it does on the sampler's own scale. Effects of
    which the draws show nothing keep their parabolas.
    """
    weight = np.einsum("ij,ij->j", spreads, spreads)
    centre = np.einsum("ij,ij,ij->j", spreads, spreads, places) / weight
    slope = np.einsum("ij,ij->j", spreads, pulls) / weight
    offsets, changes = spreads * (places - centre), pulls - spreads * slope
    change = np.einsum("ij,ij->j", changes, changes)
    information = np.sqrt(change / np.einsum("ij,ij->j", offsets, offsets))
    is_known = (change > _NOISE**2 * len(places)) & (information < np.inf)
    for old, new in ((parabolas.information, information), (parabolas.slope, slope), (parabolas.centre, centre)):
        np.copyto(old, new, where=is_known)


def refit_parabolas(target: RescaledTarget, positions: History, gradients: History) -> None:
    """The recent draws in the histories are then moved to the new coordinates."""
    recent = recent_places(positions)
    if (count := len(recent)) < _FEWEST_ROWS:
        return
    rows = {"positions": positions.rows[recent], "gradients": gradients.rows[recent]}
    values, observations = np.empty((count, target.slots.size)), np.empty((count, target.observation.size))
    with left_in_place(target):
        Observations(target=target, values=values, observations=observations, **rows)()
        places, spreads, pulls = observations.reshape(count, 3, -1).swapaxes(0, 1)
        fit_parabolas(places, spreads, pulls, target.parabolas)
        Positions(target=target, values=values, positions=rows["positions"], log_jacobians=np.empty(count))()
        Gradients(target=target, **rows)()
    # In a sweep the other blocks have moved since, and may have left an old draw with no density.
    usable = np.flatnonzero(np.isfinite(rows["gradients"].sum(axis=1)))
    if usable.size:
        chosen = np.resize(usable, count)
        positions.rows[recent], gradients.rows[recent] = rows["positions"][chosen], rows["gradients"][chosen]
