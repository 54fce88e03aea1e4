"""Rows of increasing numbers with no bounds: the first of each, and then the logs of the gaps."""

import math

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.struct import Vector
from mcmc_kernels.supports.intervals import above
from mcmc_kernels.supports.segment import Domain, Kernels, Segment, position_slice, value_slice


@kernel
def constrain(domain: Domain, segment: Segment, position: Vector, values: Vector) -> float:
    u, x, width = position[position_slice(segment)], values[value_slice(segment)], segment.width
    log_jacobian, column = 0.0, 0
    for i in range(x.size):
        if column:
            gap = math.exp(u[i])
            x[i] = above(x[i - 1] + gap, x[i - 1])
            log_jacobian += u[i] if gap < np.inf else -np.inf
        else:
            x[i] = u[i]
        column = column + 1 if column < width - 1 else 0  # A remainder would cost more than the rest.
    return log_jacobian


@kernel
def pull_back(
    domain: Domain, segment: Segment, position: Vector, values: Vector, gradient: Vector, out: Vector
) -> None:
    u, width, later = position[position_slice(segment)], segment.width, 0.0
    of_u, of_x = out[position_slice(segment)], gradient[value_slice(segment)]
    column = width - 1
    for i in range(u.size - 1, -1, -1):
        later += of_x[i]
        if column:
            of_u[i], column = later * math.exp(u[i]) + 1, column - 1
        else:
            of_u[i], later, column = later, 0.0, width - 1


@kernel
def unconstrain(domain: Domain, segment: Segment, values: Vector, position: Vector) -> None:
    u, x, width = position[position_slice(segment)], values[value_slice(segment)], segment.width
    for i in range(x.size):
        u[i] = math.log(x[i] - x[i - 1]) if i % width else x[i]


@kernel
def admit(domain: Domain, segment: Segment, values: Vector) -> bool:
    x, inside = values[value_slice(segment)], True
    for i in range(x.size):
        inside &= i % segment.width == 0 or x[i] > x[i - 1]
    return inside


KERNELS = Kernels(constrain, pull_back, unconstrain, admit)
