"""Fits the parabolas by which the effects of a hierarchy are rescaled, to the draws of warm-up and their gradients."""

import numpy as np

from mcmc_engine.methods.learning import left_in_place, recent_places
from mcmc_kernels.history import History
from mcmc_kernels.probes import Gradients, Observations, Positions
from mcmc_kernels.rescaling import Parabolas, RescaledTarget

_FEWEST_ROWS = 5
_CHANCE = 4.0  # Over the effective number of draws, a squared correlation that chance may give.
_NOISE = 1e-7  # A pull that varies less is rounding error.


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)


@np.errstate(all="ignore")
def fit_parabolas(places: np.ndarray, sds: np.ndarray, weights: np.ndarray, pulls: np.ndarray, out: Parabolas) -> None:
    """Each has a row for each draw: an effect's place, its sd and weight there, and that sd times the rest's gradient.

    A draw counts by that sd, so that an error in the parabola weighs as it does on the sampler's own scale. Effects of
    which the draws show nothing keep their parabolas.
    """
    factors = sds * weights**2
    shares = factors**2 / _products(factors, factors)
    centre, slope = _products(shares, places), _products(factors, pulls) / _products(factors, factors)
    offsets, changes = factors * (places - centre), pulls - factors * slope
    spread, change = _products(offsets, offsets), _products(changes, changes)
    ratio = np.sqrt(change / spread)
    # An effect that hardly moved saw its gradient change only with the other parameters, which inflates that ratio.
    # The variance of the gradient then gives the information, as Fisher's does.
    by_chance = np.minimum(_CHANCE * _products(shares, shares), 1.0)
    explained = np.fmax((_products(offsets, changes) ** 2 / (spread * change) - by_chance) / (1 - by_chance), 0.0)
    variance = change / _products(sds * weights, sds * weights)
    information = np.minimum(ratio, np.where(by_chance < 1, explained, 0.0) * ratio + variance)
    is_known = (change > _NOISE**2 * len(places)) & (information < np.inf)
    for old, new in ((out.information, information), (out.slope, slope), (out.centre, centre)):
        np.copyto(old, new, where=is_known)


def fit_at(target: RescaledTarget, positions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Fit the target's parabolas to these rows, and return the block's values at each."""
    count = len(positions)
    values, observations = np.empty((count, target.slots.size)), np.empty((count, target.observation.size))
    Observations(target=target, positions=positions, gradients=gradients, values=values, observations=observations)()
    places, sds, weights, pulls = observations.reshape(count, *target.observation.shape).swapaxes(0, 1)
    fit_parabolas(places, sds, weights, pulls, target.parabolas)
    return values


def refit_parabolas(target: RescaledTarget, positions: History, gradients: History) -> None:
    """The recent draws in the histories are then moved to the new coordinates."""
    recent = recent_places(positions)
    if (count := len(recent)) < _FEWEST_ROWS:
        return
    rows = {"positions": positions.rows[recent], "gradients": gradients.rows[recent]}
    with left_in_place(target):
        values = fit_at(target, **rows)
        Positions(target=target, values=values, positions=rows["positions"], log_jacobians=np.empty(count))()
        Gradients(target=target, **rows)()
    # In a sweep the other blocks have moved since, and may have left an old draw with no density.
    usable = np.flatnonzero(np.isfinite(rows["gradients"].sum(axis=1)))
    if usable.size:
        chosen = np.resize(usable, count)
        positions.rows[recent], gradients.rows[recent] = rows["positions"][chosen], rows["gradients"][chosen]
