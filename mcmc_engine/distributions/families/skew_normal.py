"""Azzalini's skew normal distribution."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.compiler.graph import maths, special
from mcmc_engine.compiler.graph.elementwise import Derivative
from mcmc_engine.compiler.graph.linked import from_kernel
from mcmc_engine.compiler.graph.node import Node
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import (
    finite,
    standardise,
)
from mcmc_engine.distributions.operations import (
    erf,
    log_ndtr,
    on_arrays,
    times,
    where,
)
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import REAL_LINE
from mcmc_engine.distributions.tails import LOG_HALF, from_the_smaller
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.special import LOG_SQRT_2PI
from mcmc_kernels.maths.tail_sums import log_wedge_integral
from mcmc_kernels.random.continuous import HUGE, is_location_and_scale
from mcmc_kernels.random.stream import Stream, normal


def skew_normal(x: Numbers, loc: Numbers, scale: Numbers, alpha: Numbers) -> Numbers:
    """Normal(`loc`, `scale`) times `2 * ndtr(alpha * z)`, for the standard score `z`. `alpha > 0` skews it right."""
    z, log_jacobian = standardise(x, loc, scale)
    alpha, invalid = finite(alpha)
    return -0.5 * (z * z) + log_ndtr(times(alpha, z)) + (log_jacobian + invalid - LOG_HALF - LOG_SQRT_2PI)


@kernel
def _skew_normal_variate(stream: Stream, loc: float, scale: float, alpha: float) -> float:
    if not (is_location_and_scale(loc, scale) and abs(alpha) < HUGE):
        raise ValueError("rng.skew_normal needs a finite loc, a finite scale >= 0 and a finite alpha")
    radius = math.hypot(1.0, alpha)
    return loc + scale * (alpha / radius * abs(normal(stream)) + normal(stream) / radius)


def _draw_skew_normal(rng: Generator, loc: ArrayLike, scale: ArrayLike, alpha: ArrayLike, size: Size = None) -> Draws:
    return each(_skew_normal_variate, size, rng.stream, loc, scale, alpha)


def _derivatives_of_log_integral(result: Node, h: Node, a: Node) -> tuple[Derivative, Derivative]:
    spread = 1 + a * a
    in_h = h * spread - maths.exp(special.log_tail(a * h) + LOG_SQRT_2PI - result)
    return in_h, h * h * a - maths.exp(-result) / spread


_log_integral = on_arrays(from_kernel(log_wedge_integral, _derivatives_of_log_integral))


def _log_tails(x: Numbers, loc: Numbers, scale: Numbers, alpha: Numbers) -> Tails:
    """The textbook's `ndtr(z) - 2 * owens_t(z, alpha)` cancels on the short side, so that tail is integrated."""
    z = (x - loc) / scale
    distance, lean = where(z > 0, z, -z), where(z > 0, alpha, -alpha)  # `abs` would have no slope at 0.
    slant = where(lean > 0, lean, -lean)
    short = (
        _log_integral(distance, slant) - 0.5 * (distance * distance + np.square(distance * slant)) - math.log(math.pi)
    )
    # The tails beyond this distance on the two sides add up to those of the normal.
    both = log_ndtr(-distance) - LOG_HALF
    outer = where(lean > 0, both + np.log1p(-np.exp(short - both)), short)
    inner = where(lean > 0, np.log(erf(distance * math.sqrt(0.5)) + np.exp(short)), np.log1p(-np.exp(short)))
    return from_the_smaller(where(z > 0, inner, outer), where(z > 0, outer, inner))


SKEW_NORMAL = Family(
    skew_normal,
    _draw_skew_normal,
    REAL_LINE,
    log_tails=_log_tails,
    scipy=[ScipyName("skewnorm", lambda a, loc, scale: {"loc": loc, "scale": scale, "alpha": a}, valid=np.isfinite)],
)
