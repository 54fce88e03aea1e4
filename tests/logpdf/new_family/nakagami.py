"""Two families that the engine lacks, one continuous and one of counts. A test drops this file among the others."""

import math

import numpy as np

from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import LARGEST_COUNT, count, nonnegative, positive
from mcmc_engine.distributions.operations import gammaln, xlogy
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import COUNTS, POSITIVE
from mcmc_kernels.jit import kernel
from mcmc_kernels.random.continuous import gamma, is_positive
from mcmc_kernels.random.stream import Stream, exponential


def nakagami(x, m, omega):
    """The root of a gamma variate with shape `m` and mean `omega`."""
    x, outside = nonnegative(x)
    m, invalid_m = positive(m)
    omega, invalid_omega = positive(omega)
    constant = np.log(2.0) + m * np.log(m / omega) - gammaln(m) + invalid_m + invalid_omega
    return xlogy(2 * m - 1, x) - m * x * x / omega + outside + constant


@kernel
def _nakagami_variate(stream: Stream, m: float, omega: float) -> float:
    if not (is_positive(m) and is_positive(omega)):
        raise ValueError("rng.nakagami needs a positive, finite m and omega")
    return math.sqrt(gamma(stream, m) * omega / m)


def _draw_nakagami(rng, m, omega, size=None):
    return each(_nakagami_variate, size, rng.stream, m, omega)


Family(
    nakagami, _draw_nakagami, POSITIVE, scipy=[ScipyName("nakagami", lambda nu, scale: {"m": nu, "omega": scale**2})]
)


def planck(k, rate):
    """The whole part of an exponential variate."""
    k, outside = count(k, LARGEST_COUNT)
    rate, invalid = positive(rate)
    return np.log(-np.expm1(-rate)) - rate * k + outside + invalid


@kernel
def _planck_variate(stream: Stream, rate: float) -> int:
    if not is_positive(rate):
        raise ValueError("rng.planck needs a positive, finite rate")
    return int(exponential(stream) / rate)


def _draw_planck(rng, rate, size=None):
    return each(_planck_variate, size, rng.stream, rate)


Family(planck, _draw_planck, COUNTS, scipy=[ScipyName("planck", lambda lambda_: {"rate": lambda_})])
