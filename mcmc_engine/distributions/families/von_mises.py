"""The von Mises distribution of an angle."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import finite, nonnegative
from mcmc_engine.distributions.operations import detached, i0e, where
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.tails import symmetric
from mcmc_engine.distributions.values import Draws, Numbers, Size, Tails
from mcmc_kernels.random.continuous import draw_vonmises

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_NEGLIGIBLE_FALL = 40.0  # In the log-density.


def von_mises(x: Numbers, mu: Numbers, kappa: Numbers) -> Numbers:
    """Von Mises with direction `mu` and concentration `kappa`. Periodic in `x`, and normalised over one turn."""
    angle, outside = finite(x - mu)
    kappa, invalid = nonnegative(kappa)
    half = np.sin(0.5 * angle)
    return -2 * kappa * (half * half) + outside + (invalid - np.log(2 * np.pi * i0e(kappa)))


def _draw_von_mises(rng: Generator, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> Draws:
    """An angle from -pi to pi."""
    return each(draw_vonmises, size, rng.stream, mu, kappa)


def _log_tail(angle: Numbers, kappa: Numbers) -> Numbers:
    """The mass from the angle up to pi, by Gauss-Legendre quadrature as far as the density matters."""
    start = np.square(np.sin(0.5 * angle))
    end = start + 0.5 * _NEGLIGIBLE_FALL / kappa
    width = detached(where(end < 1, 2 * np.arcsin(np.sqrt(end)), np.pi)) - angle
    half_steps = np.expand_dims(width, -1) * (0.25 * (1 + _NODES))
    fall = np.sin(np.expand_dims(angle, -1) + half_steps) * np.sin(half_steps)
    mean = np.sum(0.5 * _WEIGHTS * np.exp(-2 * np.expand_dims(kappa, -1) * fall), axis=-1)
    log_mass = np.log(width * mean) - 2 * kappa * start - np.log(2 * np.pi * i0e(kappa))
    return where(width <= 0, -np.inf, log_mass)


def _within_a_turn(x: Numbers, mu: Numbers, kappa: Numbers) -> tuple[Numbers, Tails]:
    """The whole turns from `mu`, and the logs of the tails at what is left."""
    turns = np.rint((x - mu) / (2 * np.pi))
    return turns, symmetric(x - mu - 2 * np.pi * turns, lambda angle: _log_tail(angle, kappa))


def _tails(x: Numbers, mu: Numbers, kappa: Numbers) -> Tails:
    """As in SciPy, the distribution function rises by 1 with each turn."""
    turns, (lower, upper) = _within_a_turn(x, mu, kappa)
    return np.exp(lower) + turns, np.exp(upper) - turns


def _log_tails(x: Numbers, mu: Numbers, kappa: Numbers) -> Tails:
    turns, (lower, upper) = _within_a_turn(x, mu, kappa)
    below, above = _tails(x, mu, kappa)
    return where(turns == 0, lower, np.log(below)), where(turns == 0, upper, np.log(above))


VON_MISES = Family(
    von_mises,
    _draw_von_mises,
    VariateSupport("circle", -np.pi, np.pi),
    log_tails=_log_tails,
    tails=_tails,
    scipy=[ScipyName("vonmises", lambda kappa, loc: {"mu": loc, "kappa": kappa}, valid=lambda kappa: kappa >= 0)],
)
