"""Counts that are drawn in two stages: first a rate or a probability, or whether the count is 0."""

import math

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.random.continuous import draw_beta, gamma, is_positive
from mcmc_kernels.random.counts import LARGEST, draw_binomial, draw_poisson, is_count
from mcmc_kernels.random.stream import Stream, uniform


@kernel
def draw_negative_binomial_by_mean(stream: Stream, mu: float, phi: float) -> int:
    """A Poisson count whose rate is gamma."""
    if not (0.0 <= mu < math.inf and phi > 0.0):
        raise ValueError("a negative binomial draw needs a finite mu >= 0 and a positive phi")
    rate = mu if phi == math.inf else mu * (gamma(stream, phi) / phi)
    if rate > LARGEST:
        raise ValueError("a negative binomial draw is above 2**53: mu is too large or phi too small")
    return draw_poisson(stream, rate)


@kernel
def draw_beta_binomial(stream: Stream, n: float, a: float, b: float) -> int:
    if not (is_count(n) and is_positive(a) and is_positive(b)):
        raise ValueError("rng.beta_binomial needs a whole n from 0 to 2**53, and a positive, finite a and b")
    if a > b:  # The smaller probability keeps its digits.
        return int(n) - draw_binomial(stream, n, draw_beta(stream, b, a))
    return draw_binomial(stream, n, draw_beta(stream, a, b))


@kernel
def draw_zero_inflated_poisson(stream: Stream, rate: float, p_extra_zero: float) -> int:
    if not (0.0 <= rate <= LARGEST and 0.0 <= p_extra_zero <= 1.0):
        raise ValueError("rng.zero_inflated_poisson needs a rate from 0 to 2**53, and a p_extra_zero from 0 to 1")
    return 0 if uniform(stream) < p_extra_zero else draw_poisson(stream, rate)


@kernel
def draw_zero_inflated_negative_binomial(stream: Stream, mu: float, phi: float, p_extra_zero: float) -> int:
    if not (0.0 <= mu < math.inf and phi > 0.0 and 0.0 <= p_extra_zero <= 1.0):
        raise ValueError(
            "rng.zero_inflated_negative_binomial needs a finite mu >= 0, a positive phi, and a p_extra_zero from 0 to 1"
        )
    return 0 if uniform(stream) < p_extra_zero else draw_negative_binomial_by_mean(stream, mu, phi)


@kernel
def draw_zero_inflated_binomial(stream: Stream, n: float, p: float, p_extra_zero: float) -> int:
    if not (is_count(n) and 0.0 <= p <= 1.0 and 0.0 <= p_extra_zero <= 1.0):
        raise ValueError(
            "rng.zero_inflated_binomial needs a whole n from 0 to 2**53, and a p and a p_extra_zero from 0 to 1"
        )
    return 0 if uniform(stream) < p_extra_zero else draw_binomial(stream, n, p)


# A count that is known to be positive is a first event and those that follow it. So nothing is rejected, however
# unlikely a positive count was.


@inline
def _hazard_before_first(stream: Stream, whole: float) -> float:
    """The cumulative hazard at the first event, given that there is one before it reaches `whole`."""
    return -math.log1p(uniform(stream) * math.expm1(-whole))


@kernel
def draw_hurdle_poisson(stream: Stream, rate: float, p_zero: float) -> int:
    if not (0.0 < rate <= LARGEST and 0.0 <= p_zero <= 1.0):
        raise ValueError("rng.hurdle_poisson needs a positive rate of at most 2**53, and a p_zero from 0 to 1")
    if uniform(stream) < p_zero:
        return 0
    return 1 + draw_poisson(stream, max(rate - _hazard_before_first(stream, rate), 0.0))


@kernel
def draw_hurdle_negative_binomial(stream: Stream, mu: float, phi: float, p_zero: float) -> int:
    """The first event raises the shape of the gamma rate by 1, and the wait for it lowers the scale."""
    if not (is_positive(mu) and phi > 0.0 and 0.0 <= p_zero <= 1.0):
        raise ValueError(
            "rng.hurdle_negative_binomial needs a positive, finite mu, a positive phi, and a p_zero from 0 to 1"
        )
    if uniform(stream) < p_zero:
        return 0
    phi = min(phi, 1e300)
    whole = math.log1p(mu / phi)
    first = _hazard_before_first(stream, phi * whole) / phi
    return 1 + draw_negative_binomial_by_mean(stream, (phi + 1.0) * math.expm1(max(whole - first, 0.0)), phi + 1.0)
