"""The von Mises distribution of an angle."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyName
from mcmc_engine.distributions.guards import finite, nonnegative
from mcmc_engine.distributions.operations import i0e
from mcmc_engine.distributions.rng_calls import each
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Draws, Numbers, Size
from mcmc_kernels.random.continuous import draw_vonmises


def von_mises(x: Numbers, mu: Numbers, kappa: Numbers) -> Numbers:
    """Von Mises with direction `mu` and concentration `kappa`. Periodic in `x`, and normalised over one turn."""
    angle, outside = finite(x - mu)
    kappa, invalid = nonnegative(kappa)
    half = np.sin(0.5 * angle)
    return -2 * kappa * (half * half) + outside + (invalid - np.log(2 * np.pi * i0e(kappa)))


def _draw_von_mises(rng: Generator, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> Draws:
    """An angle from -pi to pi."""
    return each(draw_vonmises, size, rng.stream, mu, kappa)


VON_MISES = Family(
    von_mises,
    _draw_von_mises,
    VariateSupport("circle", -np.pi, np.pi),
    scipy=[ScipyName("vonmises", lambda kappa, loc: {"mu": loc, "kappa": kappa}, valid=lambda kappa: kappa >= 0)],
)
