"""The multivariate t distribution."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.covariances import squared_distance, unless_failed, vector_and_matrix
from mcmc_engine.distributions.family import Family, ScipyRule
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.guards import (
    guard,
)
from mcmc_engine.distributions.operations import (
    log1p_ratio,
    log_rising,
    where,
)
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import REAL_LINE
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.elliptical import draw_multivariate_t


@scalar_formula
def _log_standard(squares: Numbers, nu: Numbers, size: Numbers) -> Numbers:
    nu, invalid = guard(where(nu > 1e300, 1e300, nu), nu <= 0, 1.0)
    constant = log_rising(0.5 * nu, 0.5 * size) - size * LOG_SQRT_2PI + invalid
    return constant - 0.5 * (nu + size) * log1p_ratio(squares, nu)


def multivariate_t(x: Array, nu: Array, mu: Array, scale: Array) -> Numbers:
    """Student's t with `nu` degrees of freedom and location `mu`. The covariance is `scale * nu / (nu - 2)`."""
    squares, log_root, invalid = squared_distance(x - mu, scale)
    return unless_failed(_log_standard(squares, nu, scale.shape[-1]) - log_root, log_root) + invalid


def _draw_multivariate_t(rng: Generator, nu: ArrayLike, mu: ArrayLike, scale: ArrayLike, size: Size = None) -> Draws:
    return batched(draw_multivariate_t, size, rng.stream, nu, mu, scale)


def _as_in_scipy(
    x: ArrayLike, loc: ArrayLike | None = None, shape: ArrayLike = 1, df: ArrayLike = 1, allow_singular: bool = False
) -> Numbers:
    """SciPy squeezes its result."""
    if allow_singular:
        refuse("`multivariate_t` with `allow_singular` cannot be traced")
    return np.squeeze(MULTIVARIATE_T.logpdf(x, df, *vector_and_matrix("multivariate_t", x, loc, shape)))


MULTIVARIATE_T = Family(
    multivariate_t,
    _draw_multivariate_t,
    REAL_LINE,
    variate_axes=1,
    parameter_axes={"mu": 1, "scale": 2},
    scipy=[ScipyRule("multivariate_t", _as_in_scipy, frozen_attributes=("loc", "shape", "df"))],
)
