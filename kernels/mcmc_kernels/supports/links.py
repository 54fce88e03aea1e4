"""Values whose bounds are other values, as in an Interval that names a parameter, or in a bounded Ordered."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.struct import Indices, Vector
from mcmc_kernels.supports.intervals import above, below, bounded, bounded_coordinate, pull_bounded
from mcmc_kernels.supports.segment import Domain, Kernels, Segment

NO_SLOT = -1


class Links(Segment):
    """Each array has an entry for each value. A value comes after any that bounds it."""

    slots: Indices
    low_slots: Indices  # Where this is NO_SLOT, the bound is the domain's.
    high_slots: Indices
    is_held: bool  # Whether the values lie outside the block. They then stay put, and their bounds must not pass them.


@inline
def _bounds(domain: Domain, links: Links, k: int, values: Vector) -> tuple[float, float]:
    low = domain.low[links.slots[k]] if links.low_slots[k] == NO_SLOT else values[links.low_slots[k]]
    high = domain.high[links.slots[k]] if links.high_slots[k] == NO_SLOT else values[links.high_slots[k]]
    return low, high


@inline
def _coordinate(links: Links, k: int) -> int:
    return links.position_start + links.slots[k] - links.value_start


@kernel
def constrain(domain: Domain, links: Links, position: Vector, values: Vector) -> float:
    """The log Jacobian is -inf if a value does not lie between its bounds, as when they have crossed."""
    log_jacobian = 0.0
    for k in range(links.slots.size):
        low, high = _bounds(domain, links, k, values)
        if not links.is_held:
            values[links.slots[k]], part = bounded(position[_coordinate(links, k)], low, high)
            log_jacobian += part + math.log(high - low) if high - low < np.inf else part
        if not low < values[links.slots[k]] < high:
            log_jacobian = -np.inf
    return log_jacobian if log_jacobian > -np.inf else -np.inf  # Crossed bounds may have left it NaN.


@kernel
def pull_back(domain: Domain, links: Links, position: Vector, values: Vector, gradient: Vector, out: Vector) -> None:
    """It adds to `gradient` what reaches each bound by way of the values that it bounds, and of their Jacobian."""
    if links.is_held:
        return
    for k in range(links.slots.size - 1, -1, -1):
        low, high = _bounds(domain, links, k, values)
        x, of_x, has_both = values[links.slots[k]], gradient[links.slots[k]], high - low < np.inf
        out[_coordinate(links, k)] = pull_bounded(x, low, high, of_x)
        if links.low_slots[k] != NO_SLOT:
            gradient[links.low_slots[k]] += (of_x * (high - x) - 1) / (high - low) if has_both else of_x
        if links.high_slots[k] != NO_SLOT:
            gradient[links.high_slots[k]] += (of_x * (x - low) + 1) / (high - low) if has_both else of_x


@kernel
def unconstrain(domain: Domain, links: Links, values: Vector, position: Vector) -> None:
    if links.is_held:
        return
    for k in range(links.slots.size):
        low, high = _bounds(domain, links, k, values)
        # A bound that has been to its own coordinate and back may have been rounded onto the value.
        x = below(above(values[links.slots[k]], low), high)
        position[_coordinate(links, k)] = bounded_coordinate(x, low, high)


@kernel
def admit(domain: Domain, links: Links, values: Vector) -> bool:
    for k in range(links.slots.size):
        low, high = _bounds(domain, links, k, values)
        if not low < values[links.slots[k]] < high:
            return False
    return True


KERNELS = Kernels(constrain, pull_back, unconstrain, admit)
