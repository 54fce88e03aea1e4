"""Log-densities of a vector or a matrix, held in the last axes. Any axes before those broadcast."""

from typing import Any

import numpy as np

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.distributions.family import family
from mcmc_engine.distributions.forms import scalar_formula
from mcmc_engine.distributions.large import log_gamma_density, log_peak, may_exceed, unless_spread
from mcmc_engine.distributions.primitives import (
    count,
    finite,
    gammaln,
    log_rising,
    penalty,
    positive,
    probability,
    rarely,
    where,
    xlogy,
)
from mcmc_engine.distributions.vectors import cholesky, column, diagonal, max_last, mirror, sum_last, whiten
from mcmc_kernels.maths.special import LARGE, LOG_SQRT_2PI

_TOLERANCE = 1e-5  # How far a sum may be from 1, or a matrix from symmetry. Data in single precision must pass.


@scalar_formula
def _select(test: Any, chosen: Any, otherwise: Any) -> Any:
    return where(test != 0, chosen, otherwise)


@scalar_formula
def _category(k: Any, size: Any, chosen: Any, largest: Any, total: Any) -> Any:
    k, outside = count(k, size - 1)
    return where(np.abs(largest) == np.inf, -np.inf, (chosen - largest) - np.log(total)) + (outside + 0 * k)


@family(eta=1)
def categorical_logit(k: Any, eta: Any) -> Any:
    """Category `k`, counted from 0, with probabilities `softmax(eta)` along the last axis."""
    size, largest = eta.shape[-1], max_last(eta)
    chosen = sum_last(_select(column(k) == np.arange(size), eta, 0.0))
    return _category(k, size, chosen, largest, sum_last(np.exp(eta - column(largest))))


@scalar_formula
def _concentration(zero: Any, alpha: Any) -> Any:
    return positive(alpha)[0] + zero


@scalar_formula
def _share(x: Any, alpha: Any, rate: Any) -> Any:
    """The shares are gamma variates, given that they sum to 1. The concentration as rate puts them near their modes."""
    x, outside = probability(x)
    alpha, invalid = positive(alpha)
    if may_exceed(rate):
        large = rarely(rate > LARGE)
        density = log_gamma_density(x, alpha, alpha - 1, where(large, rate, 0.0), np.log(where(large, rate, 1.0)))
        return density + outside + invalid
    return xlogy(alpha - 1, x) - gammaln(alpha) + outside + invalid


@scalar_formula
def _on_simplex(shares: Any, total: Any, concentration: Any, rate: Any) -> Any:
    constant = gammaln(concentration)
    if may_exceed(rate):
        surplus = where(np.abs(total - 1) < 1e-14, 0.0, total - 1)  # The rounding of the sum must not be magnified.
        constant = where(rate > LARGE, rate * surplus - log_peak(rate) - np.log(rate), constant)
    return where(np.abs(total - 1) > _TOLERANCE, -np.inf, shares) + constant


@family(1, alpha=1)
def dirichlet(x: Any, alpha: Any) -> Any:
    """Dirichlet on the simplex along the last axis. A single `alpha` stands for all."""
    concentration = sum_last(_concentration(np.zeros(x.shape[-1]), alpha))
    rate = unless_spread(concentration, x, alpha)
    return _on_simplex(sum_last(_share(x, alpha, column(rate))), sum_last(x), concentration, rate)


@scalar_formula
def _log_pivot(pivot: Any) -> Any:
    pivot, invalid = positive(pivot)
    return invalid - np.log(pivot) - LOG_SQRT_2PI


@scalar_formula
def _finite_part(x: Any) -> Any:
    return finite(x)[0]


@scalar_formula
def _finite_penalty(x: Any) -> Any:
    return finite(x)[1]


@scalar_formula
def _solvable(entry: Any, pivot: Any) -> Any:
    return where(pivot <= 0, 1.0, entry)


@shared
def _require_square(matrix: Any, size: int) -> None:
    if matrix.ndim < 2 or matrix.shape[-1] != size or matrix.shape[-2] != size:
        raise ValueError("the matrix must be square, with a row for each element of the vector")


@shared
def _normal_from_factor(x: Any, mean: Any, factor: Any) -> Any:
    pivots, residual = diagonal(factor), x - mean
    _require_square(factor, residual.shape[-1])
    z = whiten(_solvable(factor, column(pivots)), _finite_part(residual))
    return -0.5 * sum_last(z * z) + sum_last(_finite_penalty(residual)) + sum_last(_log_pivot(pivots))


@family(1, mean=1, factor=2)
def multivariate_normal_cholesky(x: Any, mean: Any, factor: Any) -> Any:
    """Normal with covariance `factor @ factor.T`. Only the lower triangle is read; its diagonal must be positive."""
    return _normal_from_factor(x, mean, factor)


@scalar_formula
def _asymmetry(entry: Any, mirrored: Any, variance: Any) -> Any:
    apart = np.abs(entry - mirrored) > _TOLERANCE * (np.abs(entry) + variance)
    return where(np.isnan(entry), np.nan, penalty(apart))


@scalar_formula
def _zero_if_failed(entry: Any) -> Any:
    return where(np.isnan(entry), 0.0, entry)


@family(1, mean=1, cov=2)
def multivariate_normal(x: Any, mean: Any, cov: Any) -> Any:
    """Normal with covariance `cov`, which must be symmetric and positive definite."""
    _require_square(cov, cov.shape[-1])
    mirrored = mirror(cov)
    invalid = sum_last(sum_last(_asymmetry(cov, mirrored, column(diagonal(cov)))))
    return _normal_from_factor(x, mean, _zero_if_failed(cholesky(0.5 * (cov + mirrored)))) + invalid


@scalar_formula
def _lkj_row(pivot: Any, length: Any, upper: Any, row: Any, size: Any, eta: Any) -> Any:
    """Lewandowski, Kurowicka and Joe's (2009) density and constant, times the Jacobian of the factor, by row."""
    pivot, outside = positive(pivot)
    eta, invalid = positive(eta)
    power = where(row == 0, 0.0, size - row - 3 + 2 * eta)
    shape = eta + 0.5 * (size - 1 - row)
    constant = log_rising(shape, 0.5 * row) + 0.5 * row * np.log(shape / np.pi)
    misshapen = where(np.isnan(length), np.nan, penalty((np.abs(length - 1) > _TOLERANCE) | (upper > _TOLERANCE)))
    return power * np.log(pivot) + (constant + invalid) + outside + misshapen


@family(2)
def lkj_cholesky(factor: Any, eta: Any) -> Any:
    """The lower Cholesky factor of a correlation matrix that is LKJ(`eta`). The density is that of the factor."""
    size = factor.shape[-1]
    _require_square(factor, size)
    rows = np.arange(size)
    upper = sum_last(_select(column(rows) < rows, np.abs(factor), 0.0))
    return sum_last(_lkj_row(diagonal(factor), sum_last(factor * factor), upper, rows, size, column(eta)))
