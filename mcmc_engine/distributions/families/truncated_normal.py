"""The normal distribution, restricted to an interval."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import FAR, finite, penalty, positive
from mcmc_engine.distributions.large import may_exceed
from mcmc_engine.distributions.operations import detached, log_tail, where
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import BETWEEN_LOW_AND_HIGH
from mcmc_engine.distributions.tails import from_the_smaller
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.random.continuous import draw_truncated_normal

_NARROW = 0.04  # Standard deviations, below which the difference of two tails loses digits.


@shared
def _score_of_bound(bound: Numbers, mu: Numbers, sigma: Numbers) -> Numbers:
    open_end = np.abs(bound) == np.inf
    return where(open_end, np.sign(bound) * FAR, (where(open_end, 0.0, bound) - mu) / sigma)


@shared
def _log_mass(near: Numbers, far: Numbers, width: Numbers) -> Numbers:
    """The log of the normal's mass between two scores, plus `max(near, 0)**2 / 2`. `far` is not negative."""
    fall = 0.5 * where(near > 0, width * (near + far), far * far)
    return log_tail(near) + np.log(-np.expm1(log_tail(far) - log_tail(near) - fall))


@shared
def _log_mean_density(near: Numbers, width: Numbers) -> Numbers:
    """The same mass, divided by a narrow width: the density's Taylor series about the middle, integrated."""
    half = 0.5 * width
    middle = near + half
    p, q = np.square(middle * half), half * half
    second = p - q
    fourth = p * (p - 6 * q) + 3 * q * q
    sixth = p * (p * (p - 15 * q) + 45 * q * q) - 15 * q * q * q
    fall = 0.5 * where(near > 0, half * (near + middle), middle * middle)
    return np.log1p(second / 6 + fourth / 120 + sixth / 5040) - fall - LOG_SQRT_2PI


@shared
def log_normal_mass(a: Numbers, b: Numbers, width: Numbers) -> Numbers:
    """The log of the normal's mass between two finite scores. `width` is `b - a`, with its own digits."""
    near, far = where(b < 0, -b, a), where(b < 0, -a, b)
    narrow = width * (np.abs(near) + 1) < _NARROW
    log_mass = where(narrow, _log_mean_density(near, width) + np.log(width), _log_mass(near, far, width))
    return log_mass - 0.5 * np.square(where(near > 0, near, 0.0))


@shared
def _distance(gap: Numbers) -> Numbers:
    """The distance from a bound, or 0 for a point outside it or an open end."""
    return where((gap >= 0) & (gap < np.inf), gap, 0.0)


def truncated_normal(x: Numbers, mu: Numbers, sigma: Numbers, low: Numbers, high: Numbers) -> Numbers:
    """Normal(`mu`, `sigma`) restricted to [`low`, `high`]. Either bound may be infinite."""
    mu, invalid_mu = finite(mu)
    sigma, invalid_sigma = positive(sigma)
    outside = penalty((x < low) | (x > high))
    empty = low >= high
    low, high = where(empty, -np.inf, low), where(empty, np.inf, high)
    a, b = _score_of_bound(low, mu, sigma), _score_of_bound(high, mu, sigma)
    # An interval that lies below the mean is reflected.
    near, far = where(b < 0, -b, a), where(b < 0, -a, b)
    width = where(high - low == np.inf, FAR, (high - low) / sigma)
    log_mass = _log_mass(near, far, width) + np.log(sigma)
    if may_exceed(1 / width, 1 / _NARROW):
        narrow = width * (np.abs(near) + 1) < _NARROW
        log_mass = where(narrow, _log_mean_density(near, width) + np.log(high - low), log_mass)
    # The density and the mass are both relative to the density at the mode, however far that lies from `mu`.
    z = (x - where(a > 0, low, where(b < 0, high, mu))) / sigma
    tilt = (where(a > 0, a, 0.0) * _distance(x - low) - where(b < 0, b, 0.0) * _distance(high - x)) / sigma
    return -0.5 * (z * z) - tilt + (invalid_mu + invalid_sigma + penalty(empty) - log_mass - LOG_SQRT_2PI) + outside


def _draw_truncated_normal(
    rng: Generator,
    mu: ArrayLike = 0.0,
    sigma: ArrayLike = 1.0,
    low: ArrayLike = -np.inf,
    high: ArrayLike = np.inf,
    size: Size = None,
) -> Draws:
    """N(mu, sigma) given that it lies between `low` and `high`, however far into a tail that is."""
    return each(draw_truncated_normal, size, rng.stream, mu, sigma, low, high)


def _from_truncnorm(a: Numbers, b: Numbers, loc: Numbers, scale: Numbers) -> dict[str, Numbers]:
    """SciPy's bounds are standard scores."""
    return {"mu": loc, "sigma": scale, "low": loc + a * scale, "high": loc + b * scale}


def _log_tails(x: Numbers, mu: Numbers, sigma: Numbers, low: Numbers, high: Numbers) -> Tails:
    def log_share(start: Numbers, stop: Numbers) -> Numbers:
        """The ratio of the two densities is the same all over the part, and cancels least at its mode."""
        mode = detached(where(mu < start, start, where(mu > stop, stop, mu)))
        return truncated_normal(mode, mu, sigma, low, high) - truncated_normal(mode, mu, sigma, start, stop)

    return from_the_smaller(log_share(low, x), log_share(x, high))


TRUNCATED_NORMAL = Family(
    truncated_normal,
    _draw_truncated_normal,
    BETWEEN_LOW_AND_HIGH,
    log_tails=_log_tails,
    scipy=[ScipyName("truncnorm", _from_truncnorm, valid=np.less, standardises=True)],
)
