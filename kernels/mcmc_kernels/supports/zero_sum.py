"""Rows that sum to 0, by the reflection that takes the last axis to the diagonal.

It keeps lengths, so its Jacobian is constant and its transpose is its inverse.
"""

import math

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.struct import Vector
from mcmc_kernels.supports.segment import TOLERANCE, Domain, Kernels, Segment, position_slice, value_slice


@kernel
def constrain(domain: Domain, segment: Segment, position: Vector, values: Vector) -> float:
    u, x, width = position[position_slice(segment)], values[value_slice(segment)], segment.width
    root, free = math.sqrt(width), width - 1
    for row in range(x.size // width):
        total = 0.0
        for k in range(free):
            total += u[row * free + k]
        shift = total / (width + root)
        for k in range(free):
            x[row * width + k] = u[row * free + k] - shift
        x[row * width + free] = -total / root
    return 0.0


@inline
def _transpose(x: Vector, width: int, u: Vector) -> None:
    root, free = math.sqrt(width), width - 1
    for row in range(x.size // width):
        total = 0.0
        for k in range(free):
            total += x[row * width + k]
        shift = total / (width + root) + x[row * width + free] / root
        for k in range(free):
            u[row * free + k] = x[row * width + k] - shift


@kernel
def pull_back(
    domain: Domain, segment: Segment, position: Vector, values: Vector, gradient: Vector, out: Vector
) -> None:
    _transpose(gradient[value_slice(segment)], segment.width, out[position_slice(segment)])


@kernel
def unconstrain(domain: Domain, segment: Segment, values: Vector, position: Vector) -> None:
    _transpose(values[value_slice(segment)], segment.width, position[position_slice(segment)])


@kernel
def admit(domain: Domain, segment: Segment, values: Vector) -> bool:
    x, width, inside = values[value_slice(segment)], segment.width, True
    for row in range(x.size // width):
        total, magnitude = 0.0, 0.0
        for k in range(width):
            total += x[row * width + k]
            magnitude += abs(x[row * width + k])
        inside &= abs(total) < TOLERANCE * max(magnitude, 1.0)
    return inside


KERNELS = Kernels(constrain, pull_back, unconstrain, admit)
