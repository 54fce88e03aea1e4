"""The log-normal distribution."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import positive, standardise
from mcmc_engine.distributions.operations import log_ndtr
from mcmc_engine.distributions.rng_calls import each, first_given
from mcmc_engine.distributions.support import POSITIVE
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.blocks import fill_lognormal
from mcmc_kernels.random.continuous import draw_lognormal


def lognormal(x: Numbers, mu: Numbers, sigma: Numbers) -> Numbers:
    """The distribution whose log is normal(`mu`, `sigma`)."""
    x, outside = positive(x)
    z, log_jacobian = standardise(np.log(x), mu, sigma)
    return -0.5 * (z * z) + (outside - np.log(x)) + (log_jacobian - LOG_SQRT_2PI)


def _draw_lognormal(
    rng: Generator,
    mean: ArrayLike | None = None,
    sigma: ArrayLike = 1.0,
    size: Size = None,
    mu: ArrayLike | None = None,
) -> Draws:
    """`mean` is NumPy's name for `mu`, the mean of the log, which is 0 by default."""
    if mean is not None and mu is not None:
        raise ValueError("rng.lognormal takes either NumPy's (mean, sigma) or logpdf's keywords mu= and sigma=")
    return each(draw_lognormal, size, rng.stream, first_given(mean, mu, 0.0), sigma)


def _log_tails(x: Numbers, mu: Numbers, sigma: Numbers) -> Tails:
    z = (np.log(x) - mu) / sigma
    return log_ndtr(z), log_ndtr(-z)


LOGNORMAL = Family(
    lognormal,
    _draw_lognormal,
    POSITIVE,
    log_tails=_log_tails,
    scipy=[ScipyName("lognorm", lambda s, scale: {"mu": np.log(scale), "sigma": s}, fill=fill_lognormal)],
)
