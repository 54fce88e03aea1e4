"""The gamma distribution, the exponential, which is a case of it, and its reciprocal."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import nonnegative, positive
from mcmc_engine.distributions.large import (
    is_near,
    is_spread,
    log_gamma_density,
    log_mean_ratio,
    log_poisson_at_mean,
    log_poisson_ratio,
    may_exceed,
)
from mcmc_engine.distributions.operations import gammaln, where, xlogy
from mcmc_engine.distributions.rng_calls import each, first_given
from mcmc_engine.distributions.support import POSITIVE
from mcmc_engine.distributions.tails import gamma_tails, log_complement
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.random.blocks import fill_gamma
from mcmc_kernels.random.continuous import draw_exponential, draw_gamma, draw_inverse_gamma
from mcmc_kernels.random.stream import fill_exponential


@shared
def _rate(scale: Numbers | None, rate: Numbers | None) -> Numbers:
    if rate is None:
        if scale is None:
            return 1.0
        return 1 / scale
    if scale is not None:
        raise TypeError("give scale or rate, not both")
    return rate


def exponential(x: Numbers, scale: Numbers | None = None, rate: Numbers | None = None) -> Numbers:
    """Exponential with mean `scale` (by default 1), or with `rate=` its reciprocal."""
    x, outside = nonnegative(x)
    inverse, invalid = positive(_rate(scale, rate))
    return outside - inverse * x + (np.log(inverse) + invalid)


def _draw_exponential(
    rng: Generator, scale: ArrayLike | None = None, size: Size = None, rate: ArrayLike | None = None
) -> Draws:
    """Give a `scale` (the mean, by default 1) or a `rate`."""
    if scale is not None and rate is not None:
        raise ValueError("rng.exponential takes a scale or a rate, not both")
    return each(draw_exponential, size, rng.stream, first_given(scale, 1.0), first_given(rate, 1.0))


def _log_tails_of_exponential(x: Numbers, scale: Numbers | None = None, rate: Numbers | None = None) -> Tails:
    upper = -_rate(scale, rate) * x
    return log_complement(upper), upper


EXPONENTIAL = Family(
    exponential,
    _draw_exponential,
    POSITIVE,
    log_tails=_log_tails_of_exponential,
    scipy=[ScipyName("expon", lambda scale: {"scale": scale}, fill=fill_exponential)],
)


@shared
def gamma(x: Numbers, shape: Numbers, scale: Numbers | None = None, rate: Numbers | None = None) -> Numbers:
    """Gamma with mean `shape * scale`. Give `scale` (by default 1), or `rate=` its reciprocal."""
    x, outside = nonnegative(x)
    shape, invalid_shape = positive(shape)
    inverse, invalid_rate = positive(_rate(scale, rate))
    power = where(invalid_rate < 0, 0.0, shape - 1)
    if may_exceed(shape) and not is_spread(x, shape, inverse):
        return log_gamma_density(x, shape, power, inverse, np.log(inverse)) + outside + (invalid_shape + invalid_rate)
    constant = shape * np.log(inverse) - gammaln(shape) + invalid_shape + invalid_rate
    return xlogy(power, x) - inverse * x + outside + constant


def _draw_gamma(
    rng: Generator, shape: ArrayLike, scale: ArrayLike | None = None, size: Size = None, rate: ArrayLike | None = None
) -> Draws:
    """Give a `scale` (by default 1) or a `rate`. The mean is shape * scale, or shape / rate."""
    if scale is not None and rate is not None:
        raise ValueError("rng.gamma takes a scale or a rate, not both")
    return each(draw_gamma, size, rng.stream, shape, first_given(scale, 1.0), first_given(rate, 1.0))


def _log_tails_of_gamma(x: Numbers, shape: Numbers, scale: Numbers | None = None, rate: Numbers | None = None) -> Tails:
    return gamma_tails(shape, _rate(scale, rate) * x)


GAMMA = Family(
    gamma,
    _draw_gamma,
    POSITIVE,
    log_tails=_log_tails_of_gamma,
    scipy=[
        ScipyName("gamma", lambda a, scale: {"shape": a, "scale": scale}, fill=fill_gamma),
        ScipyName("chi2", lambda df, scale: {"shape": df / 2, "scale": 2 * scale}),
    ],
)


def inverse_gamma(x: Numbers, shape: Numbers, scale: Numbers) -> Numbers:
    """The distribution whose reciprocal is gamma with this `shape`, and `scale` as its rate."""
    x, outside = positive(x)
    shape, invalid_shape = positive(shape)
    scale, invalid_scale = positive(scale)
    constant = shape * np.log(scale) - gammaln(shape)
    invalid = invalid_shape + invalid_scale
    if may_exceed(shape) and not is_spread(x, shape, scale):
        excess = scale / x - shape
        near = is_near(shape, excess)
        at_mean = log_poisson_at_mean(shape) + 2 * np.log(shape) - np.log(scale)
        series = log_poisson_ratio(shape, excess) + log_mean_ratio(shape, excess) + at_mean
        return outside - (shape + 1) * np.log(where(near, 1.0, x)) + where(near, series, constant - scale / x) + invalid
    return outside - (shape + 1) * np.log(x) - scale / x + (constant + invalid)


def _draw_inverse_gamma(rng: Generator, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Draws:
    """`scale` over a standard gamma variate. The mean is scale / (shape - 1)."""
    return each(draw_inverse_gamma, size, rng.stream, shape, scale)


def _log_tails_of_inverse_gamma(x: Numbers, shape: Numbers, scale: Numbers) -> Tails:
    upper, lower = gamma_tails(shape, scale / x)
    return lower, upper


INVERSE_GAMMA = Family(
    inverse_gamma,
    _draw_inverse_gamma,
    POSITIVE,
    log_tails=_log_tails_of_inverse_gamma,
    scipy=[ScipyName("invgamma", lambda a, scale: {"shape": a, "scale": scale})],
)
