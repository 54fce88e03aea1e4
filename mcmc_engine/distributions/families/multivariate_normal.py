"""The multivariate normal distribution, by its covariance or by the Cholesky factor of that."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.covariances import finite_part, squared_distance, unless_failed, vector_and_matrix
from mcmc_engine.distributions.family import Family, ScipyRule
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.guards import finite, positive
from mcmc_engine.distributions.last_axes import column, diagonal, require_square, sum_last, whiten
from mcmc_engine.distributions.operations import where
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import REAL_LINE
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.elliptical import draw_normal_by_covariance, draw_normal_by_factor, draw_normal_by_precision


@scalar_formula
def _log_pivot(pivot: Numbers) -> Numbers:
    pivot, invalid = positive(pivot)
    return invalid - np.log(pivot) - LOG_SQRT_2PI


@scalar_formula
def _finite_penalty(x: Numbers) -> Numbers:
    return finite(x)[1]


@scalar_formula
def _solvable(entry: Numbers, pivot: Numbers) -> Numbers:
    return where(pivot <= 0, 1.0, entry)


def multivariate_normal_cholesky(x: Array, mean: Array, factor: Array) -> Numbers:
    """Normal with covariance `factor @ factor.T`. Only the lower triangle is read; its diagonal must be positive."""
    pivots, residual = diagonal(factor), x - mean
    require_square(factor, residual.shape[-1])
    z = whiten(_solvable(factor, column(pivots)), finite_part(residual))
    return -0.5 * sum_last(z * z) + sum_last(_finite_penalty(residual)) + sum_last(_log_pivot(pivots))


def _draw_multivariate_normal_cholesky(rng: Generator, mean: ArrayLike, factor: ArrayLike, size: Size = None) -> Draws:
    """With covariance `factor @ factor.T`. Only the lower triangle is read."""
    return batched(draw_normal_by_factor, size, rng.stream, mean, factor)


MULTIVARIATE_NORMAL_CHOLESKY = Family(
    multivariate_normal_cholesky,
    _draw_multivariate_normal_cholesky,
    REAL_LINE,
    variate_axes=1,
    parameter_axes={"mean": 1, "factor": 2},
)


def multivariate_normal(x: Array, mean: Array, cov: Array) -> Numbers:
    """Normal with covariance `cov`, which must be symmetric and positive definite."""
    squares, log_root, invalid = squared_distance(x - mean, cov)
    return unless_failed(-0.5 * squares - log_root - cov.shape[-1] * LOG_SQRT_2PI, log_root) + invalid


def _draw_multivariate_normal(
    rng: Generator,
    mean: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    size: Size = None,
    precision: ArrayLike | None = None,
    linear: ArrayLike | None = None,
) -> Draws:
    """Give `mean` with `cov` or `precision`, or give `precision` with `linear`.

    The last is the canonical form, with log-density -x'Qx / 2 + b'x for precision Q and linear term b.
    """
    if precision is None:
        if linear is None and mean is not None and cov is not None:
            return batched(draw_normal_by_covariance, size, rng.stream, mean, cov)
    elif cov is None:
        if linear is None:
            if mean is not None:
                return batched(draw_normal_by_precision, size, rng.stream, mean, precision, False)
        elif mean is None:
            return batched(draw_normal_by_precision, size, rng.stream, linear, precision, True)
    raise ValueError("rng.multivariate_normal takes mean and cov, mean and precision, or precision and linear")


def _as_in_scipy(
    x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1, allow_singular: bool = False
) -> Numbers:
    """SciPy squeezes its result."""
    if allow_singular:
        refuse("`multivariate_normal` with `allow_singular` cannot be traced")
    return np.squeeze(MULTIVARIATE_NORMAL.logpdf(x, *vector_and_matrix("multivariate_normal", x, mean, cov)))


MULTIVARIATE_NORMAL = Family(
    multivariate_normal,
    _draw_multivariate_normal,
    REAL_LINE,
    variate_axes=1,
    parameter_axes={"mean": 1, "cov": 2},
    scipy=[ScipyRule("multivariate_normal", _as_in_scipy, frozen_attributes=("mean", "cov", "allow_singular"))],
)
