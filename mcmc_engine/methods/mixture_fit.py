"""Fits mixtures of multivariate t distributions to a chain's positions, and says which would make the best proposal."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcmc_kernels.samplers.mixture import ARM_START, ARMS_SHARE, TWIN_FREEDOM, TWIN_SHARE, TWIN_WIDTH

MOST_COMPONENTS = 8

_CORE_SHARE = 1 - TWIN_SHARE - ARMS_SHARE
_FREEDOMS = (np.inf, 12.0, 5.0)
_ITERATIONS = 8  # Of EM, after each split.
_DRAWS_A_PARAMETER = 1.5  # Effective ones, without which a mixture is not worth trying.
_LEAST_RATE = 0.03  # Other moves free a chain that is stuck, about as fast as this acceptance rate would.


class Fit(NamedTuple):
    weights: np.ndarray
    centres: np.ndarray  # (component, coordinate)
    roots: np.ndarray  # Lower factors of the scale matrices: (component, coordinate, coordinate).
    freedom: float = np.inf  # That of every component.
    optimism: float = 0.0  # How much higher its log-density is at the rows that it was fitted to than at new ones.

    @classmethod
    def single(cls, centre: np.ndarray, root: np.ndarray, freedom: float = np.inf) -> "Fit":
        return cls(np.ones(1), centre[None], root[None], freedom)

    def log_heights(self) -> np.ndarray:
        return np.log(self.weights) - np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)

    def squared_distances(self, rows: np.ndarray) -> np.ndarray:
        """From each component, in its own units: (component, row)."""
        scores = np.linalg.inv(self.roots) @ (rows.T - self.centres[:, :, None])
        return np.einsum("kir,kir->kr", scores, scores)

    def log_density(self, squared_distances: np.ndarray) -> np.ndarray:
        """With its twins, and up to a constant that all fits share. A fit gets no credit for what its arms reach."""
        size, log_heights = self.centres.shape[1], self.log_heights()
        own = _falloff(squared_distances, self.freedom, size)
        twins = _falloff(squared_distances / TWIN_WIDTH**2, TWIN_FREEDOM, size)
        total = np.exp(log_heights - log_heights.max()) @ (own + self.twin_height() * twins)
        return np.log(total) + log_heights.max() + _log_constant(self.freedom, size)

    def twin_height(self) -> float:
        """The density of a component's twin at their centre, over its own, with their shares."""
        size = self.centres.shape[1]
        ratio = math.exp(_log_constant(TWIN_FREEDOM, size) - _log_constant(self.freedom, size))
        return ratio / TWIN_WIDTH**size * TWIN_SHARE / _CORE_SHARE

    def arm_height(self) -> float:
        """The same for an arm, whose density is this times a normal's falloff in the rest, over its score squared."""
        size = self.centres.shape[1]
        ratio = math.exp(_log_constant(np.inf, size - 1) - _log_constant(self.freedom, size))
        return ratio * ARM_START / 2 * ARMS_SHARE / size / _CORE_SHARE


def _falloff(squared_distances: np.ndarray, freedom: float, size: int) -> np.ndarray:
    if freedom == np.inf:
        return np.exp(-0.5 * squared_distances)
    return (1 + squared_distances / freedom) ** (-0.5 * (freedom + size))


def _log_constant(freedom: float, size: int) -> float:
    """The log-density of a standard t at its centre."""
    if freedom == np.inf:
        return -0.5 * size * math.log(2 * math.pi)
    return math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2) - 0.5 * size * math.log(freedom * math.pi)


def lower_root(rows: np.ndarray) -> np.ndarray:
    """The Cholesky factor of `rows.T @ rows`. A QR keeps the small directions, which that would lose to rounding."""
    upper = np.linalg.qr(rows, mode="r")
    return np.transpose(upper) * np.sign(np.diag(upper))


def _parameter_count(components: int, size: int) -> int:
    return components * (size + 1) * (size + 2) // 2 - 1


def moment_fit(rows: np.ndarray, effective: float) -> Fit:
    """`effective` is how many independent draws the rows are worth."""
    centre = rows.mean(axis=0)
    fit = Fit.single(centre, lower_root((rows - centre) / np.sqrt(len(rows))))
    return fit._replace(optimism=_parameter_count(1, centre.size) / effective)


def mixture_fits(rows: np.ndarray, effective: float) -> Iterator[Fit]:
    """Normal mixtures of 2, 4 and 8 components, as far as the rows support them. Each splits those of the last."""
    whole, size = moment_fit(rows, effective), rows.shape[1]
    centre, root = whole.centres[0], whole.roots[0]
    scores = (rows - centre) @ np.linalg.inv(root).T
    # All directions have the same variance now, so the first cut is across the one that is most skewed.
    sides = scores @ (np.sum(scores**2, axis=1) @ scores) > 0
    shares = np.array([sides, ~sides], float)
    while len(shares) <= MOST_COMPONENTS and _DRAWS_A_PARAMETER * _parameter_count(len(shares), size) < effective:
        for _ in range(_ITERATIONS):
            fit = _maximise(scores, shares, prior_rows=0.5 * size * len(rows) / effective)
            terms = fit.log_heights()[:, None] - 0.5 * fit.squared_distances(scores)
            shares = np.exp(terms - terms.max(axis=0))
            shares /= shares.sum(axis=0)
        optimism = _parameter_count(len(shares), size) / effective
        yield Fit(fit.weights, centre + fit.centres @ root.T, root @ fit.roots, optimism=optimism)
        longest_axes = np.linalg.svd(fit.roots)[0][:, :, 0]
        sides = longest_axes @ scores.T > np.sum(longest_axes * fit.centres, axis=1)[:, None]
        shares = np.vstack([shares * sides, shares * ~sides])


def _maximise(scores: np.ndarray, shares: np.ndarray, prior_rows: float) -> Fit:
    """The M step. Each covariance is drawn toward their average, as if by so many more rows, and never collapses."""
    counts = shares.sum(axis=1) + 1e-3
    centres = shares @ scores / counts[:, None]
    offsets = scores.T - centres[:, :, None]
    scatters = (offsets * shares[:, None]) @ offsets.transpose(0, 2, 1)
    average = scatters.sum(axis=0) / counts.sum() + 1e-6 * np.eye(scores.shape[1])
    covariances = (scatters + prior_rows * average) / (counts + prior_rows)[:, None, None]
    return Fit((counts + prior_rows) / np.sum(counts + prior_rows), centres, np.linalg.cholesky(covariances))


def with_each_tail(fit: Fit, rows: np.ndarray) -> Iterator[tuple[Fit, np.ndarray]]:
    """With its log-density at the rows. A normal fit is also tried with heavier tails around a narrower core."""
    distances = fit.squared_distances(rows)
    for freedom in _FREEDOMS if fit.freedom == np.inf else [fit.freedom]:
        shrinkage = 1 - 1 / freedom if fit.freedom == np.inf else 1.0
        variant = fit._replace(roots=fit.roots * np.sqrt(shrinkage), freedom=freedom)
        yield variant, variant.log_density(distances / shrinkage) - fit.optimism


def best_proposal(log_ratios: np.ndarray) -> int:
    """The one that would hold a chain for the shortest time, given (proposal, draw of the target).

    With v the ratio of a proposal's density to the target's, a proposal from x is accepted at a rate of the mean of
    min(v(x), v(y)) over the target's y. The target's unknown constant is the same for every proposal.
    """
    count = log_ratios.shape[1]
    log_ratios = np.sort(np.where(np.isnan(log_ratios), -np.inf, log_ratios), axis=1)
    ratios = np.exp(np.minimum(log_ratios - log_ratios[:, count // 2].max(), 50.0))
    rates = np.cumsum(ratios, axis=1) + ratios * np.arange(count)[::-1]
    rates /= rates.mean(axis=1).max()
    return int(np.argmin(np.mean(1 / (rates + _LEAST_RATE), axis=1)))
