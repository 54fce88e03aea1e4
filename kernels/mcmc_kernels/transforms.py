"""Maps a block of parameters between its natural values and the unconstrained position on which samplers move."""

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.routines import call_kernel
from mcmc_kernels.struct import Routine, Vector
from mcmc_kernels.supports.intervals import bounded, bounded_coordinate, pull_bounded
from mcmc_kernels.supports.segment import Domain, Segment, position_slice, value_slice

REAL, BOUNDED, PERIODIC, INTEGER = range(4)  # The kinds whose elements stand alone,
SIMPLEX, ORDERED, ZERO_SUM, CORRELATION, COVARIANCE, LINKED = range(4, 10)  # and those that have kernels of their own.


class Transform(Routine):
    """Running it sets `position` from `values`."""

    domain: Domain
    values: Vector
    position: Vector


@inline
def _unsigned_places(segment: Segment) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Its first value, first coordinate and length. For common kinds, slices would cost more than the work itself."""
    length = segment.position_stop - segment.position_start
    return np.uint64(segment.value_start), np.uint64(segment.position_start), np.uint64(length)


@inline
def wrap(x: float, low: float, high: float) -> float:
    if low <= x < high:
        return x
    x = low + (x - low) % (high - low)
    return low if x >= high else x


@inline
def shortest_way(difference: float, period: float) -> float:
    return difference if abs(difference) <= period / 2 else wrap(difference, -period / 2, period / 2)


@inline
def constrain(domain: Domain, position: Vector, values: Vector) -> float:
    """Set the values, never onto a bound, and return the log Jacobian up to a constant: -inf if that cannot be done."""
    log_jacobian = 0.0
    for k in range(len(domain.segments)):
        segment = domain.segments[k]
        kind = segment.kind
        at, source, count = _unsigned_places(segment)
        if kind == REAL:
            for i in range(count):
                values[at + i] = position[source + i]
        elif kind == BOUNDED:
            for i in range(count):
                values[at + i], part = bounded(position[source + i], domain.low[at + i], domain.high[at + i])
                log_jacobian += part
        elif kind == PERIODIC:
            for i in range(count):
                values[at + i] = wrap(position[source + i], domain.low[at + i], domain.high[at + i])
        elif kind != INTEGER:
            log_jacobian += call_kernel(segment.constrain, np.float64, (domain, segment, position, values))
    return log_jacobian


@inline
def pull_back(domain: Domain, position: Vector, values: Vector, gradient: Vector, out: Vector) -> None:
    """Turn a gradient in the values into one in the position, and add that of the log Jacobian.

    If the domain has links, this changes `gradient`.
    """
    for k in range(len(domain.segments) - 1, -1, -1):
        segment = domain.segments[k]
        kind = segment.kind
        at, to, count = _unsigned_places(segment)
        if kind == REAL or kind == PERIODIC:  # noqa: SIM109 (Numba would loop over a tuple)
            for i in range(count):
                out[to + i] = gradient[at + i]
        elif kind == BOUNDED:
            for i in range(count):
                out[to + i] = pull_bounded(values[at + i], domain.low[at + i], domain.high[at + i], gradient[at + i])
        elif kind != INTEGER:
            call_kernel(segment.pull_back, None, (domain, segment, position, values, gradient, out))


@Transform.runs
@kernel
def unconstrain(transform: Transform) -> None:
    domain = transform.domain
    for k in range(len(domain.segments)):
        segment = domain.segments[k]
        kind, natural, free = segment.kind, value_slice(segment), position_slice(segment)
        x, u, low, high = transform.values[natural], transform.position[free], domain.low[natural], domain.high[natural]
        if segment.unconstrain:
            call_kernel(segment.unconstrain, None, (domain, segment, transform.values, transform.position))
        else:
            for i in range(u.size):
                u[i] = bounded_coordinate(x[i], low[i], high[i]) if kind == BOUNDED else x[i]


@kernel
def set_values(transform: Transform) -> float:
    """Set the transform's values from its position, with no density."""
    return constrain(transform.domain, transform.position, transform.values)


@kernel
def admit(domain: Domain, values: Vector) -> bool:
    """Whether the block's values, all given as floats, lie in their supports. Periodic ones are wrapped into theirs."""
    inside = True
    for k in range(len(domain.segments)):
        segment = domain.segments[k]
        kind, natural = segment.kind, value_slice(segment)
        x, low, high = values[natural], domain.low[natural], domain.high[natural]
        if kind == INTEGER:
            for i in range(x.size):
                inside &= (low[i] <= x[i]) & (x[i] <= high[i]) & (x[i] == np.floor(x[i])) & (abs(x[i]) <= 2.0**53)
        elif kind == PERIODIC:
            for i in range(x.size):
                inside &= abs(x[i]) < np.inf
                x[i] = wrap(x[i], low[i], high[i])
        else:
            for i in range(x.size):
                inside &= (low[i] < x[i]) & (x[i] < high[i])
        if segment.admit:
            inside &= call_kernel(segment.admit, np.bool_, (domain, segment, values))
    return inside
