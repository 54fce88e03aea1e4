"""Rows of positive numbers that sum to 1, by stick-breaking with the centre at zero."""

import math

from mcmc_kernels.jit import kernel
from mcmc_kernels.struct import Vector
from mcmc_kernels.supports.intervals import ALMOST_ONE, TINY
from mcmc_kernels.supports.segment import TOLERANCE, Domain, Kernels, Segment, position_slice, value_slice


@kernel
def constrain(domain: Domain, segment: Segment, position: Vector, values: Vector) -> float:
    """The Jacobian is the product of the parts."""
    u, x, width = position[position_slice(segment)], values[value_slice(segment)], segment.width
    log_jacobian = 0.0
    for row in range(x.size // width):
        log_stick = 0.0
        for k in range(width):
            log_part = log_stick
            if k < width - 1:
                logit = u[row * (width - 1) + k] - (math.log(width - 1 - k) if k < width - 2 else 0.0)
                softening = math.log1p(math.exp(-abs(logit)))
                log_part += min(logit, 0.0) - softening
                log_stick -= max(logit, 0.0) + softening
            x[row * width + k] = min(max(math.exp(log_part), TINY), ALMOST_ONE)
            log_jacobian += log_part
    return log_jacobian


@kernel
def pull_back(
    domain: Domain, segment: Segment, position: Vector, values: Vector, gradient: Vector, out: Vector
) -> None:
    x, width = values[value_slice(segment)], segment.width
    of_u, of_x = out[position_slice(segment)], gradient[value_slice(segment)]
    for row in range(x.size // width):
        stick, later = 0.0, 0.0
        for k in range(width - 1, -1, -1):
            part = x[row * width + k]
            own = of_x[row * width + k] * part + 1
            if k < width - 1:
                of_u[row * (width - 1) + k] = (own * stick - later * part) / (stick + part)
            stick += part
            later += own


@kernel
def unconstrain(domain: Domain, segment: Segment, values: Vector, position: Vector) -> None:
    u, x, width = position[position_slice(segment)], values[value_slice(segment)], segment.width
    for row in range(x.size // width):
        later = x[row * width + width - 1]
        for k in range(width - 2, -1, -1):
            u[row * (width - 1) + k] = math.log(x[row * width + k]) - math.log(later) + math.log(width - 1 - k)
            later += x[row * width + k]


@kernel
def admit(domain: Domain, segment: Segment, values: Vector) -> bool:
    x, width, inside = values[value_slice(segment)], segment.width, True
    for row in range(x.size // width):
        total = 0.0
        for k in range(width):
            total += x[row * width + k]
        inside &= abs(total - 1) < TOLERANCE
    return inside


KERNELS = Kernels(constrain, pull_back, unconstrain, admit)
