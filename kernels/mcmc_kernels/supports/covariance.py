"""An n by n covariance matrix: the logs of its variances, and then the coordinates of the factor of its correlations.

The latter are times the root of n, so that a position near the origin gives a well-conditioned matrix of any size.
"""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.struct import Vector
from mcmc_kernels.supports.correlation import factor_coordinates, pull_factor, set_factor
from mcmc_kernels.supports.intervals import ALMOST_ONE, TINY
from mcmc_kernels.supports.segment import TOLERANCE, Domain, Kernels, Segment, position_slice, value_slice

WORK_MATRICES = 2  # The room that it needs in the domain's `work`.

_SHRINKAGE = 2.0**-46  # Of the correlations, for each row, so that rounding cannot make the matrix singular.


@inline
def _factor_at(u: Vector, n: int, work: Vector) -> float:
    """Put the factor of the correlations first in `work`, and return its log Jacobian."""
    for k in range(u.size - n):
        work[n * n + k] = u[n + k] / math.sqrt(n)
    return set_factor(work[n * n :], work, n)


@inline
def _sd_product(x: Vector, n: int, i: int, j: int) -> float:
    return math.sqrt(x[i * n + i]) * math.sqrt(x[j * n + j])


@kernel
def constrain(domain: Domain, segment: Segment, position: Vector, values: Vector) -> float:
    """The Jacobian is that of the lower triangle."""
    u, x, n = position[position_slice(segment)], values[value_slice(segment)], segment.width
    factor, kept = domain.work, 1 - n * _SHRINKAGE
    log_jacobian = _factor_at(u, n, domain.work)
    for i in range(n):
        x[i * n + i] = max(math.exp(u[i]), TINY)
        if not x[i * n + i] < np.inf:
            return -np.inf
        log_jacobian += (n + 1) / 2 * u[i] + (n - 1 - i) * math.log(factor[i * n + i])
        for j in range(i):
            correlation = 0.0
            for k in range(j + 1):
                correlation += factor[i * n + k] * factor[j * n + k]
            x[i * n + j] = x[j * n + i] = kept * correlation * _sd_product(x, n, i, j)
    return log_jacobian


@kernel
def pull_back(
    domain: Domain, segment: Segment, position: Vector, values: Vector, gradient: Vector, out: Vector
) -> None:
    u, x, n = position[position_slice(segment)], values[value_slice(segment)], segment.width
    of_u, of_x = out[position_slice(segment)], gradient[value_slice(segment)]
    _factor_at(u, n, domain.work)
    factor, of_factor, kept = domain.work, domain.work[n * n :], 1 - n * _SHRINKAGE
    for i in range(n):
        of_u[i] = of_x[i * n + i] * x[i * n + i] + (n + 1) / 2
        for k in range(i):
            of_factor[i * n + k] = 0.0
        of_factor[i * n + i] = (n - 1 - i) / factor[i * n + i]
        for j in range(i):
            of_both = of_x[i * n + j] + of_x[j * n + i]
            of_u[i] += of_both * x[i * n + j] / 2
            of_u[j] += of_both * x[i * n + j] / 2
            of_correlation = of_both * kept * _sd_product(x, n, i, j)
            for k in range(j + 1):
                of_factor[i * n + k] += of_correlation * factor[j * n + k]
                of_factor[j * n + k] += of_correlation * factor[i * n + k]
    pull_factor(factor, n, of_factor, of_u[n:])
    for k in range(n, of_u.size):
        of_u[k] /= math.sqrt(n)


@inline
def _factorise(x: Vector, n: int, kept: float, factor: Vector) -> bool:
    """Factorise the correlations over `kept`, and say whether they are positive definite. No pivot is left at zero."""
    is_definite = True
    for i in range(n):
        left = 1.0
        for j in range(i):
            entry = x[i * n + j] / _sd_product(x, n, i, j) / kept
            for k in range(j):
                entry -= factor[i * n + k] * factor[j * n + k]
            factor[i * n + j] = entry / factor[j * n + j]
            left -= factor[i * n + j] ** 2
        is_definite &= left > 0 and x[i * n + i] > 0
        factor[i * n + i] = math.sqrt(max(left, 1 - ALMOST_ONE))
    return is_definite


@kernel
def unconstrain(domain: Domain, segment: Segment, values: Vector, position: Vector) -> None:
    u, x, n = position[position_slice(segment)], values[value_slice(segment)], segment.width
    _factorise(x, n, 1 - n * _SHRINKAGE, domain.work)
    factor_coordinates(domain.work, n, u[n:])
    for k in range(u.size):
        u[k] = math.log(x[k * n + k]) if k < n else u[k] * math.sqrt(n)


@kernel
def admit(domain: Domain, segment: Segment, values: Vector) -> bool:
    """A matrix that is symmetric but for rounding is made exactly so."""
    x, n = values[value_slice(segment)], segment.width
    if not _factorise(x, n, 1.0, domain.work):
        return False
    for i in range(n):
        for j in range(i):
            if not abs(x[i * n + j] - x[j * n + i]) < TOLERANCE * _sd_product(x, n, i, j):
                return False
            x[j * n + i] = x[i * n + j]
    return True


KERNELS = Kernels(constrain, pull_back, unconstrain, admit)
