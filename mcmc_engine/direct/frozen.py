"""SciPy's distributions as proposals. Common ones are drawn by kernels, and any other by SciPy, a block at a time."""

import math
from typing import Any, TypeAlias

import numpy as np

from mcmc_engine.compiler.spot_checks import Auditable
from mcmc_engine.direct.pointwise import Pointwise
from mcmc_engine.direct.proposals import Proposal, Sampler, as_points
from mcmc_engine.direct.univariate import UnivariateKernel
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.distributions.scipy_stats import Univariate, read_frozen
from mcmc_engine.errors import ModelError
from mcmc_engine.threads import cached_property
from mcmc_kernels.direct.affine import elliptical
from mcmc_kernels.random.stream import fill_normal

# These have a family, but no kernel that fills a block. They stay with SciPy, so that a seed keeps its draws.
_DRAWN_BY_SCIPY = {
    *("halfcauchy", "chi2", "invgamma", "weibull_min", "truncnorm", "vonmises", "skewnorm", "gumbel_r", "pareto"),
    *("bernoulli", "binom", "poisson", "nbinom", "betabinom", "geom"),
}

ScipyObject: TypeAlias = Any  # SciPy's distributions share no class, and a user's own may have the same methods.


def as_proposal(proposal: Proposal | ScipyObject) -> Proposal:
    if isinstance(proposal, Proposal):
        return proposal
    from scipy import stats

    if isinstance(proposal, stats.gaussian_kde):
        return KernelDensity(proposal)
    drawn = hasattr(proposal, "rvs") or hasattr(proposal, "sample")
    if isinstance(proposal, type) or not (drawn and (hasattr(proposal, "logpdf") or hasattr(proposal, "logpmf"))):
        raise ModelError(
            "proposal must be a frozen scipy.stats distribution, such as stats.norm(0, 2), a gaussian_kde, or "
            f"Proposal(draw, log_density); got {type(proposal).__name__}."
        )
    return ScipyProposal(proposal)


def _univariate_kernel(distribution: ScipyObject) -> UnivariateKernel | None:
    frozen = read_frozen(distribution)
    if not frozen or not isinstance(frozen.form, Univariate) or frozen.form.declared.name in _DRAWN_BY_SCIPY:
        return None
    if any(np.ndim(value) or not np.isfinite(value) for value in frozen.parameters.values()):
        return None
    form, parameters = frozen.form, {name: float(value) for name, value in frozen.parameters.items()}
    if not form.is_valid(parameters):
        raise ModelError(
            f"The proposal's scale must be positive, and its shapes valid for {form.family}; got {parameters}."
        )
    if form.is_discrete and not parameters["loc"].is_integer():
        return None
    if form.declared.can_fill and not form.declared.can_fill(*form.shapes(parameters)):
        return None
    return UnivariateKernel(form, parameters)


class EllipticalKernel:
    """A multivariate t, or a normal if `df` is infinite. Its density follows from the length of each standard draw."""

    def __init__(self, distribution: ScipyObject, mean: np.ndarray, matrix: np.ndarray, df: float) -> None:
        try:
            self._factor = np.ascontiguousarray(np.linalg.cholesky(matrix), float)
        except np.linalg.LinAlgError:
            raise ModelError("The proposal's covariance is singular, so it has no density.") from None
        self._distribution, self._mean, self._df = distribution, np.array(mean, float), df
        self._at_mean = float(distribution.logpdf(mean))

    def _sample(self, rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
        points, values = np.empty((count, len(self._mean))), np.empty(count)
        fill_normal(rng.stream, points.reshape(-1))
        elliptical(rng.stream, points, values, self._df, self._mean, self._factor, self._at_mean)
        return points, values

    def points(self, rng: Rng, count: int) -> np.ndarray:
        return self._sample(rng, count)[0]

    def densities(self, points: np.ndarray) -> np.ndarray:
        return np.reshape(self._distribution.logpdf(points), len(points))

    def sampler(self, evaluations: float) -> Sampler:
        return self._sample


def _elliptical_kernel(distribution: ScipyObject) -> EllipticalKernel | None:
    frozen = read_frozen(distribution)
    if frozen and frozen.form.name == "multivariate_normal":
        mean, matrix, df = frozen.parameters["mean"], frozen.parameters["cov"], math.inf
    elif frozen and frozen.form.name == "multivariate_t":
        mean, matrix, df = distribution.loc, distribution.shape, float(distribution.df)
    else:
        return None
    if np.size(mean) == 1 or np.ndim(mean) != 1:
        return None
    return EllipticalKernel(distribution, mean, matrix, df)


def _generator(rng: Rng) -> np.random.Generator:
    return np.random.default_rng(rng.integers(2**62, size=2))


class ScipyProposal(Proposal):
    """A distribution with SciPy's methods. One whose parameters are arrays draws arrays of independent elements."""

    knows_support = True

    def __init__(self, distribution: ScipyObject) -> None:
        self._distribution = distribution
        self._kernel = _univariate_kernel(distribution) or _elliptical_kernel(distribution)
        # A classic univariate distribution wants the shape of its parameters in `size`.
        classic = hasattr(distribution, "rvs") and hasattr(distribution, "support")
        self._elements = np.shape(distribution.support()[0]) if classic else ()
        self._meet()

    @cached_property
    def _density(self) -> Pointwise:
        distribution = self._distribution
        counts = self.dtype.kind == "i" or not hasattr(distribution, "logpdf")
        method = distribution.logpmf if counts else distribution.logpdf
        independent = hasattr(distribution, "support") and self.shape
        axes = tuple(range(-len(self.shape), 0))
        summed = (lambda x: np.sum(method(x), axis=axes)) if independent else method
        return Pointwise(summed, "The proposal's density", self.examples[-7:], kind="log-density")

    @cached_property
    def _draws_counts(self) -> bool:
        """SciPy's newer discrete distributions draw integers as floats. At an atom, their density is infinite."""
        distribution = self._distribution
        draws = distribution.sample(8, rng=np.random.default_rng(0))
        if not (hasattr(distribution, "logpmf") and np.all(draws == np.round(draws))):
            return False
        return not hasattr(distribution, "logpdf") or bool(np.all(distribution.logpdf(draws) == np.inf))

    def points(self, rng: Rng, count: int) -> np.ndarray:
        if self._kernel:
            return self._kernel.points(rng, count)
        generator, enough = _generator(rng), max(count, 2)  # SciPy squeezes a 1.
        if hasattr(self._distribution, "rvs"):
            size = (enough, *self._elements) if self._elements else enough
            return as_points(self._distribution.rvs(size=size, random_state=generator))[:count]
        draws = as_points(self._distribution.sample(enough, rng=generator))[:count]
        return draws.astype(np.int64) if self._draws_counts else draws

    def densities(self, points: np.ndarray) -> np.ndarray:
        if not (self._kernel and len(points)):
            return super().densities(points)
        with np.errstate(all="ignore"):  # These families work on arrays, and never raise.
            return self._kernel.densities(points)

    @property
    def functions(self) -> list[Auditable]:
        """A distribution with no kernel may be the user's own, and may not work on arrays as SciPy's do."""
        return [] if self._kernel else [self._density]

    def sampler(self, evaluations: float) -> Sampler:
        return self._kernel.sampler(evaluations) if self._kernel else super().sampler(0)


class KernelDensity(Proposal):
    """SciPy's `gaussian_kde`, which holds its points in columns. In one dimension a point is a number."""

    knows_support = True

    def __init__(self, estimate: ScipyObject) -> None:
        self._estimate = estimate
        self._meet()
        self._density = Pointwise(self._logpdf, "The proposal's density", self.examples[-7:], kind="log-density")

    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        leading = np.shape(x)[: np.ndim(x) - len(self.shape)]
        return self._estimate.logpdf(np.reshape(x, (-1, self._estimate.d)).T).reshape(leading)

    def points(self, rng: Rng, count: int) -> np.ndarray:
        columns = self._estimate.resample(count, seed=_generator(rng))
        return as_points(columns[0] if len(columns) == 1 else columns.T)

    @property
    def functions(self) -> list[Auditable]:
        return []

    def sampler(self, evaluations: float) -> Sampler:
        return super().sampler(0)
