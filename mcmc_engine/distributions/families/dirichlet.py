"""The Dirichlet distribution on the simplex."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_engine.compiler.frontend.paths import refuse
from mcmc_engine.compiler.functions.generator import Generator
from mcmc_engine.distributions.family import Family, ScipyRule
from mcmc_engine.distributions.forms import scalar_formula, traced_floats
from mcmc_engine.distributions.guards import TOLERANCE, positive, probability
from mcmc_engine.distributions.large import log_gamma_density, log_poisson_at_mean, may_exceed, unless_spread
from mcmc_engine.distributions.last_axes import column, sum_last
from mcmc_engine.distributions.operations import gammaln, rarely, where, xlogy
from mcmc_engine.distributions.rng_batches import batched
from mcmc_engine.distributions.support import VariateSupport
from mcmc_engine.distributions.values import Array, Draws, Numbers, Size
from mcmc_kernels.maths.special import LARGE
from mcmc_kernels.random.vectors import draw_dirichlet


@scalar_formula
def _concentration(zero: Numbers, alpha: Numbers) -> Numbers:
    return positive(alpha)[0] + zero


@scalar_formula
def _log_component(x: Numbers, alpha: Numbers, rate: Numbers) -> Numbers:
    """Components are gamma variates, given that they sum to 1. The concentration as rate puts each near its mode."""
    x, outside = probability(x)
    alpha, invalid = positive(alpha)
    if may_exceed(rate):
        large = rarely(rate > LARGE)
        density = log_gamma_density(x, alpha, alpha - 1, where(large, rate, 0.0), np.log(where(large, rate, 1.0)))
        return density + outside + invalid
    return xlogy(alpha - 1, x) - gammaln(alpha) + outside + invalid


@scalar_formula
def _on_simplex(components: Numbers, total: Numbers, concentration: Numbers, rate: Numbers) -> Numbers:
    constant = gammaln(concentration)
    if may_exceed(rate):
        surplus = where(np.abs(total - 1) < 1e-14, 0.0, total - 1)  # The rounding of the sum must not be magnified.
        constant = where(rate > LARGE, rate * surplus - log_poisson_at_mean(rate) - np.log(rate), constant)
    return where(np.abs(total - 1) > TOLERANCE, -np.inf, components) + constant


def dirichlet(x: Array, alpha: Array) -> Numbers:
    """Dirichlet on the simplex along the last axis. A single `alpha` stands for all."""
    concentration = sum_last(_concentration(np.zeros(x.shape[-1]), alpha))
    rate = unless_spread(concentration, x, alpha)
    return _on_simplex(sum_last(_log_component(x, alpha, column(rate))), sum_last(x), concentration, rate)


def _draw_dirichlet(rng: Generator, alpha: ArrayLike, size: Size = None) -> Draws:
    return batched(draw_dirichlet, size, rng.stream, alpha)


def _as_in_scipy(x: ArrayLike, alpha: ArrayLike) -> Numbers:
    shape = traced_floats(x).shape
    if len(shape) != 1 or traced_floats(alpha).shape != shape:
        refuse("`dirichlet` is traced only for one whole vector")
    return DIRICHLET.logpdf(x, alpha)


DIRICHLET = Family(
    dirichlet,
    _draw_dirichlet,
    VariateSupport("simplex", 0.0, 1.0),
    variate_axes=1,
    parameter_axes={"alpha": 1},
    scipy=[ScipyRule("dirichlet", _as_in_scipy, frozen_attributes=("alpha",))],
)
