"""SciPy's distributions as proposals. Common ones are drawn by kernels, and any other by SciPy, a block at a time."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_engine.compiler.spot_checks import Auditable
from mcmc_engine.direct.pointwise import Pointwise
from mcmc_engine.direct.proposals import Proposal, Sampler, as_points
from mcmc_engine.distributions.rng import Rng
from mcmc_engine.errors import ModelError
from mcmc_kernels.direct import families
from mcmc_kernels.random.stream import fill_normal

_KERNELS: dict[str, Any] = {
    "norm": families.normal,
    "halfnorm": families.half_normal,
    "lognorm": families.lognormal,
    "uniform": families.flat,
    "expon": families.exponential,
    "laplace": families.laplace,
    "logistic": families.logistic,
    "cauchy": families.cauchy,
    "t": families.student_t,
    "gamma": families.standard_gamma,
    "beta": families.beta,
}


def as_proposal(proposal: Any) -> Proposal:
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
    return Frozen(proposal)


def _univariate(distribution: Any) -> Sampler | None:
    from scipy import stats

    family: Any = getattr(distribution, "dist", None)
    name = getattr(family, "name", None)
    if name not in _KERNELS or type(family) is not type(getattr(stats, name)):
        return None
    names = [*(family.shapes.split(", ") if family.shapes else []), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(names, distribution.args, strict=False)) | distribution.kwds
    if any(np.ndim(value) or not np.isfinite(value) for value in given.values()):
        return None
    *shapes, loc, scale = (float(given[key]) for key in names)
    if min([*shapes, scale]) <= 0:
        raise ModelError(f"The proposal's scale and shapes must be positive; got {given}.")
    if name == "t" and not families.T_RANGE[0] <= shapes[0] <= families.T_RANGE[1]:
        return None
    # The kernel leaves out a constant, which SciPy supplies at a draw that is not in a tail.
    x, log = np.empty(9), np.empty(9)
    _KERNELS[name](Rng.seeded(0).stream, x, log, *shapes)
    constant = float(np.median(family.logpdf(x, *shapes) - log)) - math.log(scale)

    def sample(rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
        x, log = np.empty(count), np.empty(count)
        _KERNELS[name](rng.stream, x, log, *shapes)
        families.place(x, log, loc, scale, constant)
        return x, log

    return sample


def _elliptical(distribution: Any) -> Sampler | None:
    match type(distribution).__name__:
        case "multivariate_normal_frozen":
            mean, matrix, df = distribution.mean, distribution.cov, math.inf
        case "multivariate_t_frozen":
            mean, matrix, df = distribution.loc, distribution.shape, float(distribution.df)
        case _:
            return None
    if np.size(mean) == 1 or np.ndim(mean) != 1:
        return None
    try:
        factor = np.ascontiguousarray(np.linalg.cholesky(matrix), float)
    except np.linalg.LinAlgError:
        raise ModelError("The proposal's covariance is singular, so it has no density.") from None
    mean, peak = np.array(mean, float), float(distribution.logpdf(mean))

    def sample(rng: Rng, count: int) -> tuple[np.ndarray, np.ndarray]:
        x, log = np.empty((count, len(mean))), np.empty(count)
        fill_normal(rng.stream, x.reshape(-1))
        families.elliptical(rng.stream, x, log, df, mean, factor, peak)
        return x, log

    return sample


def _generator(rng: Rng) -> np.random.Generator:
    return np.random.default_rng(rng.integers(2**62, size=2))


class Frozen(Proposal):
    """A distribution with SciPy's methods. One whose parameters are arrays draws arrays of independent elements."""

    knows_support = True

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution
        self._kernel = _univariate(distribution) or _elliptical(distribution)
        # A classic univariate distribution wants the shape of its parameters in `size`.
        classic = hasattr(distribution, "rvs") and hasattr(distribution, "support")
        self._elements = np.shape(distribution.support()[0]) if classic else ()
        self._meet()

    @cached_property
    def _density(self) -> Pointwise:  # type: ignore[override]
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
            return self._kernel(rng, count)[0]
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
            return np.reshape(self._distribution.logpdf(points), len(points))

    @property
    def functions(self) -> list[Auditable]:
        """A distribution with no kernel may be the user's own, and may not work on arrays as SciPy's do."""
        return [] if self._kernel else [self._density]

    def sampler(self, evaluations: float) -> Sampler:
        return self._kernel or super().sampler(0)


class KernelDensity(Proposal):
    """SciPy's `gaussian_kde`, which holds its points in columns. In one dimension a point is a number."""

    knows_support = True

    def __init__(self, estimate: Any) -> None:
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
