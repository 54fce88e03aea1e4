"""Student's t distribution, and the Cauchy, which is t with one degree of freedom."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import FAR, guard, positive
from mcmc_engine.distributions.large import has_many_rows, may_exceed
from mcmc_engine.distributions.operations import log_betainc, log_rising, where
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import POSITIVE, REAL_LINE
from mcmc_engine.distributions.tails import LOG_HALF, from_one_tail, symmetric
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.blocks import can_fill_t, fill_cauchy, fill_t
from mcmc_kernels.random.continuous import draw_cauchy, draw_t, is_location_and_scale
from mcmc_kernels.random.stream import Stream

_LOG_PI = float(np.log(np.pi))
_AS_NORMAL = 1e24  # Degrees of freedom, beyond which the tails no longer change.


@shared
def _log1p_square(residual: Numbers, scale: Numbers, stretch: Numbers) -> Numbers:
    """`log1p(z**2)` for `z = residual / scale / stretch`, with no overflow."""
    z = residual / scale / stretch
    if may_exceed(1 / scale / stretch) and not has_many_rows(z):  # Even `z` can overflow.
        log_size = np.log(np.abs(residual)) - np.log(scale) - np.log(stretch)
        return where(np.abs(z) > FAR, 2 * log_size, np.log1p(z * z))
    far = np.abs(z) > 1e8
    return np.log1p(where(far, np.abs(z), z * z) - where(far, 1.0, 0.0)) * where(far, 2.0, 1.0)


def student_t(x: Numbers, nu: Numbers, mu: Numbers, sigma: Numbers) -> Numbers:
    """Student's t with `nu` degrees of freedom, location `mu` and scale `sigma`."""
    nu, invalid = guard(where(nu > 1e300, 1e300, nu), nu <= 0, 1.0)
    sigma, invalid_sigma = positive(sigma)
    constant = log_rising(0.5 * nu, 0.5) - LOG_SQRT_2PI + invalid
    return -0.5 * (nu + 1) * _log1p_square(x - mu, sigma, np.sqrt(nu)) + (invalid_sigma - np.log(sigma) + constant)


@kernel
def _student_t_variate(stream: Stream, nu: float, mu: float, sigma: float) -> float:
    if not (0.5 * nu > 0.0 and is_location_and_scale(mu, sigma)):
        raise ValueError("rng.student_t needs a positive nu, a finite mu and a finite sigma >= 0")
    return mu + sigma * draw_t(stream, nu)


def _draw_student_t(rng: Generator, nu: ArrayLike, mu: ArrayLike, sigma: ArrayLike, size: Size = None) -> Draws:
    return each(_student_t_variate, size, rng.stream, nu, mu, sigma)


def _log_tail_of_t(distance: Numbers, nu: Numbers) -> Numbers:
    """Near 0 it is a straight line, and far out a power, where the square of the distance would leave the floats."""
    size = distance / np.sqrt(nu)
    square = np.square(where(size > FAR, FAR, size))
    share = 1 / (1 + square)
    both_tails = log_betainc(0.5 * nu, 0.5, share, where(square > 1, 1 - share, square * share))
    at_centre = -2 * distance * np.exp(log_rising(0.5 * nu, 0.5) - LOG_SQRT_2PI)
    beyond = nu * np.log(where(size > FAR, size / FAR, 1.0))
    return LOG_HALF + where(size < 1e-30, at_centre, both_tails - beyond)


def _log_tails_of_t(x: Numbers, nu: Numbers, mu: Numbers, sigma: Numbers) -> Tails:
    finite_nu = where(nu > _AS_NORMAL, _AS_NORMAL, nu)
    return symmetric((x - mu) / sigma, lambda distance: _log_tail_of_t(distance, finite_nu))


STUDENT_T = Family(
    student_t,
    _draw_student_t,
    REAL_LINE,
    log_tails=_log_tails_of_t,
    centre="mu",
    scipy=[
        ScipyName(
            "t",
            lambda df, loc, scale: {"nu": df, "mu": loc, "sigma": scale},
            fill=fill_t,
            can_fill=can_fill_t,
        )
    ],
)


def cauchy(x: Numbers, loc: Numbers, scale: Numbers) -> Numbers:
    """Cauchy with median `loc` and half-width `scale`."""
    scale, invalid = positive(scale)
    return (invalid - np.log(scale) - _LOG_PI) - _log1p_square(x - loc, scale, 1.0)


@kernel
def _cauchy_variate(stream: Stream, loc: float, scale: float) -> float:
    if not is_location_and_scale(loc, scale):
        raise ValueError("rng.cauchy needs a finite loc and a finite scale >= 0")
    return loc + draw_cauchy(stream, scale)


def _draw_cauchy(rng: Generator, loc: ArrayLike, scale: ArrayLike, size: Size = None) -> Draws:
    return each(_cauchy_variate, size, rng.stream, loc, scale)


def _log_tails_of_cauchy(x: Numbers, loc: Numbers, scale: Numbers) -> Tails:
    return symmetric((x - loc) / scale, lambda distance: np.log(np.arctan2(1.0, distance)) - _LOG_PI)


CAUCHY = Family(
    cauchy,
    _draw_cauchy,
    REAL_LINE,
    log_tails=_log_tails_of_cauchy,
    centre="loc",
    scipy=[ScipyName("cauchy", lambda loc, scale: {"loc": loc, "scale": scale}, fill=fill_cauchy)],
)


def half_cauchy(x: Numbers, scale: Numbers) -> Numbers:
    return cauchy(x, 0.0, scale) + where(x < 0, -np.inf, math.log(2))


def _draw_half_cauchy(rng: Generator, scale: ArrayLike, size: Size = None) -> Draws:
    return abs(_draw_cauchy(rng, 0.0, scale, size))


def _log_tails_of_half_cauchy(x: Numbers, scale: Numbers) -> Tails:
    is_upper = x > scale
    angle = np.arctan2(where(is_upper, scale, x), where(is_upper, x, scale))
    return from_one_tail(np.log(angle) - (LOG_HALF + _LOG_PI), is_upper)


HALF_CAUCHY = Family(
    half_cauchy,
    _draw_half_cauchy,
    POSITIVE,
    log_tails=_log_tails_of_half_cauchy,
    scipy=[ScipyName("halfcauchy", lambda scale: {"scale": scale})],
    is_public=False,
)
