"""Fits the parabolas by which the effects of a hierarchy are rescaled, to the draws of warm-up and their gradients."""

import numpy as np

from mcmc_engine.methods.learning import left_in_place, recent_places
from mcmc_kernels.history import History
from mcmc_kernels.probes import Gradients, Observations, Positions
from mcmc_kernels.rescaling import Parabolas, RescaledTarget

_FEWEST_ROWS = 5
_CHANCE = 4.0  # Over the effective number of draws, a squared correlation that chance may give.
_UNEXPLAINED, _FREE = 0.1, 0.45  # A squared correlation; and a share of the prior's variance.
_MOSTLY = 0.7
_NOISE = 1e-7  # A pull that varies less is rounding error.


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)


@np.errstate(all="ignore")
def fit_parabolas(observed: np.ndarray, parabolas: Parabolas, starts: np.ndarray) -> None:
    """`observed` is (part, draw, effect), with the parts that a rescaling observes. Variables begin at `starts`.

    A draw counts by the effect's sd there, so that an error weighs as it does on the sampler's own scale. Effects of
    which the draws show nothing keep their parabolas.
    """
    prior_sds, places, sds, weights, pulls = observed
    factors, reach = sds * weights**2, _products(sds * weights, sds * weights)
    shares = factors**2 / _products(factors, factors)
    centre, slope = _products(shares, places), _products(factors, pulls) / _products(factors, factors)
    offsets, changes = factors * (places - centre), pulls - factors * slope
    spread, change = _products(offsets, offsets), _products(changes, changes)
    by_chance = _CHANCE * _products(shares, shares)
    explained = (_products(offsets, changes) ** 2 / (spread * change) - by_chance) / (1 - by_chance)
    explained = np.where((by_chance < 1) & (explained > 0), explained, 0.0)
    # The ratio is too large for an effect that hardly moved, whose gradient changed only with the other parameters.
    # The variance of the gradient then gives the information, as it does Fisher's.
    ratio = np.sqrt(change / spread)
    information = np.minimum(ratio, explained * ratio + change / reach)
    # Data may pin a sum of many effects, and leave each as free as its prior does. A variable that is mostly so, and
    # has one scale for all its elements, does best wholly non-centred, so that those sums stay straight.
    is_free = spread > _FREE * _products(factors * prior_sds, factors * prior_sds)
    sizes = np.diff(starts, append=slope.size)
    is_alike = prior_sds[0] == np.repeat(prior_sds[0, starts], sizes)
    is_pinned_jointly = is_free & is_alike & (information * spread > reach / 2) & (explained < _UNEXPLAINED)
    is_left = np.repeat(np.add.reduceat(is_pinned_jointly, starts, dtype=int) > _MOSTLY * sizes, sizes)
    information[is_left] = slope[is_left] = 0.0
    is_known = (change > _NOISE**2 * len(places)) & (information < np.inf)
    for old, new in ((parabolas.information, information), (parabolas.slope, slope), (parabolas.centre, centre)):
        np.copyto(old, new, where=is_known)


def fit_at(target: RescaledTarget, positions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Fit the target's parabolas to these rows, and return the block's values at each."""
    count = len(positions)
    values, observations = np.empty((count, target.slots.size)), np.empty((count, target.observation.size))
    Observations(target=target, positions=positions, gradients=gradients, values=values, observations=observations)()
    fit_parabolas(
        observations.reshape(count, *target.observation.shape).swapaxes(0, 1), target.parabolas, target.variable_starts
    )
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
