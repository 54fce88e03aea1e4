"""A proposal with a t distribution at each mode, which weighted draws of its own then improve (Cappé et al. 2008)."""

import math
from typing import Self

import numpy as np

from mcmc_engine.compiler.spot_checks import Auditable
from mcmc_engine.direct.proposals import Proposal, Sampler
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.methods.mixture_fit import Fit, lower_root
from mcmc_kernels.direct.affine import elliptical
from mcmc_kernels.random.stream import fill_normal

_CORE, _TWIN, _ARMS = range(3)
_SHARES = np.array([0.75, 0.1, 0.15])
_ARM_WIDTH = 2.0  # In sds.
_LEAST_WEIGHT = 0.01  # Of a mode, since an estimate of its mass may be far too low.


def _log_t(squared_distances: np.ndarray, freedom: float, size: int) -> np.ndarray:
    """The log-density of a standard t in so many dimensions."""
    power = (freedom + size) / 2
    constant = math.lgamma(power) - math.lgamma(freedom / 2) - size / 2 * math.log(freedom * math.pi)
    return constant - power * np.log1p(squared_distances / freedom)


def _log_sum(logs: np.ndarray) -> np.ndarray:
    """Along the first axis. SciPy's `logsumexp` would take longer than most models do."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


class MixtureProposal(Proposal):
    """Beside its core, each component has two defensive parts (Hesterberg 1995), as those of Metropolis do.

    Its twin is a Cauchy in all coordinates at once, and each of its arms in one alone. They are not cut off, since no
    other move would reach what lay beyond.
    """

    knows_support = True

    def __init__(self, weights: np.ndarray, centres: np.ndarray, roots: np.ndarray) -> None:
        weights = np.maximum(weights / weights.sum(), _LEAST_WEIGHT)
        self.fit, self._size = Fit(weights / weights.sum(), centres, np.ascontiguousarray(roots)), centres.shape[1]
        # The lengths of a normal's draws differ less as the dimension grows, and so must the core's.
        self._freedom, self._sds = 5 + self._size / 2, np.linalg.norm(roots, axis=2)
        self._meet()

    @property
    def functions(self) -> list[Auditable]:
        return []

    def points(self, rng: Rng, count: int) -> np.ndarray:
        points, shares = np.empty((count, self._size)), np.outer(self.fit.weights, _SHARES).ravel()
        choices = np.searchsorted(np.cumsum(shares)[:-1], rng.random(count))
        for choice in np.unique(choices):
            (component, part), chosen = divmod(int(choice), len(_SHARES)), choices == choice
            points[chosen] = self._draw_part(rng, component, part, int(chosen.sum()))
        return points

    def _draw_part(self, rng: Rng, k: int, part: int, count: int) -> np.ndarray:
        rows, centre, root = np.empty((count, self._size)), self.fit.centres[k], self.fit.roots[k]
        fill_normal(rng.stream, rows.reshape(-1))
        elliptical(rng.stream, rows, np.empty(count), 1.0 if part == _TWIN else self._freedom, centre, root, 0.0)
        if part == _ARMS:  # One coordinate is drawn again, and the others follow it along their regression.
            coordinates = rng.integers(self._size, size=count)
            sds = self._sds[k, coordinates]
            wanted = centre[coordinates] + _ARM_WIDTH * sds * rng.standard_cauchy(count)
            moves = wanted - rows[np.arange(count), coordinates]
            rows += (moves / sds**2)[:, None] * (root @ root.T)[coordinates]
        return rows

    def _by_component(self, points: np.ndarray, squared_distances: np.ndarray) -> np.ndarray:
        """Each one's part of the log-density: (component, point)."""
        parts = np.empty((len(_SHARES), *squared_distances.shape))
        parts[_CORE] = _log_t(squared_distances, self._freedom, self._size)
        parts[_TWIN] = _log_t(squared_distances, 1.0, self._size)
        parts[_ARMS] = [self._of_arms(k, points, own) for k, own in enumerate(squared_distances)]
        return self.fit.log_heights()[:, None] + _log_sum(parts + np.log(_SHARES)[:, None, None])

    def _of_arms(self, k: int, points: np.ndarray, squared_distances: np.ndarray) -> np.ndarray:
        squares = (np.ascontiguousarray((points - self.fit.centres[k]).T) / self._sds[k, :, None]) ** 2
        of_rest = _log_t(np.maximum(squared_distances - squares, 0), self._freedom, self._size - 1)
        return _log_sum(_log_t(squares / _ARM_WIDTH**2, 1.0, 1) + of_rest) - math.log(self._size * _ARM_WIDTH)

    @np.errstate(over="ignore", invalid="ignore")
    def densities(self, points: np.ndarray) -> np.ndarray:
        return _log_sum(self._by_component(points, self.fit.squared_distances(points)))

    def sampler(self, evaluations: float) -> Sampler:
        def sample(rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
            points = self.points(rng, count)
            return points, self.densities(points)

        return sample

    def is_far(self, points: np.ndarray) -> np.ndarray:
        """Whether each lies beyond all but a billionth of any component's normal."""
        from scipy.special import chdtri

        reach = chdtri(self._size, 1e-9)
        return self.fit.squared_distances(points).min(axis=0) > reach

    def adapted(self, points: np.ndarray, log_target: np.ndarray) -> Self:
        """After a step of EM on these draws of its own. The fewer their effective number, the shorter the step."""
        distances = self.fit.squared_distances(points)
        parts = self._by_component(points, distances)
        log_proposal = _log_sum(parts)
        log_weights = np.where(np.isfinite(log_target), log_target - log_proposal, -np.inf)
        if log_weights.max() == -np.inf:
            return type(self)(self.fit.weights, self.fit.centres, self.fit.roots / 4)
        weights = np.exp(log_weights - log_weights.max())
        weights = np.minimum(weights, weights.mean() * math.sqrt(len(weights)))  # Ionides 2008.
        shares = weights * np.exp(parts - log_proposal)
        centres, roots = self.fit.centres.copy(), self.fit.roots.copy()
        for k in np.flatnonzero(shares.max(axis=1) > 0).tolist():
            centres[k], roots[k] = self._moved(k, points, shares[k] / shares[k].sum(), distances[k])
        return type(self)(shares.sum(axis=1), centres, roots)

    def _moved(
        self, k: int, points: np.ndarray, weights: np.ndarray, squared_distances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A component's next centre and root. As a t's fit does, it gives less say to points that lie far out."""
        size, freedom, effective = self._size, self._freedom, 1 / np.sum(weights**2)
        weights = weights * (freedom + size) / (freedom + squared_distances)
        offsets = points - self.fit.centres[k]
        shift = effective / (effective + size) * (weights @ offsets) / weights.sum()
        step = effective / (effective + size * (size + 1))
        scatter = np.sqrt(step * weights / weights.sum())[:, None] * (offsets - shift)
        return self.fit.centres[k] + shift, lower_root(np.vstack([scatter, math.sqrt(1 - step) * self.fit.roots[k].T]))
