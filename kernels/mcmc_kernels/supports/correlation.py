"""The lower factor of an n by n correlation matrix. Each entry takes a share tanh(u) of what is left of its row."""

import math

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.struct import Vector
from mcmc_kernels.supports.intervals import ALMOST_ONE, TINY
from mcmc_kernels.supports.segment import TOLERANCE, Domain, Kernels, Segment, position_slice, value_slice


@inline
def set_factor(u: Vector, x: Vector, n: int) -> float:
    log_jacobian, k = 0.0, 0
    for i in range(n):
        log_left, left = 0.0, 1.0
        for j in range(i):
            log_sech = math.log(2.0) - abs(u[k]) - math.log1p(math.exp(-2 * abs(u[k])))
            x[i * n + j] = math.tanh(u[k]) * left * ALMOST_ONE
            x[j * n + i] = 0.0
            log_jacobian += 2 * log_sech + log_left
            log_left += log_sech
            left = math.exp(log_left)
            k += 1
        x[i * n + i] = max(left, TINY)
    return log_jacobian


@inline
def pull_factor(x: Vector, n: int, of_x: Vector, of_u: Vector) -> None:
    for i in range(n):
        left, later = x[i * n + i], of_x[i * n + i] * x[i * n + i]
        for j in range(i - 1, -1, -1):
            entry = x[i * n + j]
            before = math.hypot(left, entry)
            of_u[i * (i - 1) // 2 + j] = (of_x[i * n + j] * left * left - entry * (later + 2)) / before
            left, later = before, later + of_x[i * n + j] * entry + 1


@inline
def factor_coordinates(x: Vector, n: int, u: Vector) -> None:
    for i in range(n):
        left = x[i * n + i]
        for j in range(i - 1, -1, -1):
            u[i * (i - 1) // 2 + j] = math.asinh(x[i * n + j] / left)
            left = math.hypot(left, x[i * n + j])


@kernel
def constrain(domain: Domain, segment: Segment, position: Vector, values: Vector) -> float:
    return set_factor(position[position_slice(segment)], values[value_slice(segment)], segment.width)


@kernel
def pull_back(
    domain: Domain, segment: Segment, position: Vector, values: Vector, gradient: Vector, out: Vector
) -> None:
    of_u, of_x = out[position_slice(segment)], gradient[value_slice(segment)]
    pull_factor(values[value_slice(segment)], segment.width, of_x, of_u)


@kernel
def unconstrain(domain: Domain, segment: Segment, values: Vector, position: Vector) -> None:
    factor_coordinates(values[value_slice(segment)], segment.width, position[position_slice(segment)])


@kernel
def admit(domain: Domain, segment: Segment, values: Vector) -> bool:
    x, n, inside = values[value_slice(segment)], segment.width, True
    for i in range(n):
        squares = 0.0
        for j in range(n):
            squares += x[i * n + j] * x[i * n + j]
            inside &= j <= i or x[i * n + j] == 0
        inside &= x[i * n + i] > 0 and abs(squares - 1) < TOLERANCE
    return inside


KERNELS = Kernels(constrain, pull_back, unconstrain, admit)
