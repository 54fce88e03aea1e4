"""Maps a block of parameters between its natural values and the unconstrained position on which samplers move."""

import math
from typing import ClassVar

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.struct import Routine, Struct, Vector

REAL, BOUNDED, PERIODIC, SIMPLEX, ORDERED, CORRELATION, INTEGER = range(7)

_TINY = float(np.finfo(float).tiny)  # Its reciprocal is finite, unlike a subnormal's.
_ALMOST_ONE = 1 - 2.0**-53
_TOLERANCE = 1e-8  # For a sum that should be 1.


class Segment(Struct):
    """A run of values with one kind of support."""

    constant: ClassVar[bool] = True

    kind: int
    value_start: int  # Its place in the model's values,
    value_stop: int
    position_start: int  # and in the block's position.
    position_stop: int
    width: int  # The length of its last axis.


class Domain(Struct):
    """The supports of a block."""

    segments: list[Segment]
    low: Vector  # Laid out like all of the model's values.
    high: Vector


class Transform(Routine):
    """Running it sets `position` from `values`."""

    domain: Domain
    values: Vector
    position: Vector


@inline
def value_slice(segment: Segment) -> slice:
    return slice(segment.value_start, segment.value_stop)


@inline
def _position_slice(segment: Segment) -> slice:
    return slice(segment.position_start, segment.position_stop)


@inline
def _unsigned_places(segment: Segment) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Its first value, first coordinate and length. For common kinds, slices would cost more than the work itself."""
    length = segment.position_stop - segment.position_start
    return np.uint64(segment.value_start), np.uint64(segment.position_start), np.uint64(length)


@inline
def _above(x: float, low: float) -> float:
    return x if x > low + _TINY else max(np.nextafter(low, np.inf), low + _TINY)


@inline
def _below(x: float, high: float) -> float:
    return -_above(-x, -high)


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
def _bounded(u: float, low: float, high: float) -> tuple[float, float]:
    """The value and the log Jacobian."""
    if low > -np.inf and high < np.inf:
        odds = math.exp(-abs(u))
        gap = (high - low) * odds / (1 + odds)  # From the nearer bound, where precision matters.
        value = _above(low + gap, low) if u < 0 else _below(high - gap, high)
        return value, -abs(u) - 2 * math.log(1 + odds)
    if low > -np.inf or high < np.inf:
        gap = math.exp(u)
        value = _above(low + gap, low) if low > -np.inf else _below(high - gap, high)
        return value, u if gap < np.inf else -np.inf
    return u, 0.0


@inline
def _simplex(u: Vector, x: Vector, width: int) -> float:
    """Stick-breaking, with the centre at zero. The Jacobian is the product of the parts."""
    log_jacobian = 0.0
    for row in range(x.size // width):
        log_stick = 0.0
        for k in range(width):
            log_part = log_stick
            if k < width - 1:
                logit = u[row * (width - 1) + k] - math.log(width - 1 - k)
                softening = math.log1p(math.exp(-abs(logit)))
                log_part += min(logit, 0.0) - softening
                log_stick -= max(logit, 0.0) + softening
            x[row * width + k] = min(max(math.exp(log_part), _TINY), _ALMOST_ONE)
            log_jacobian += log_part
    return log_jacobian


@inline
def _ordered(u: Vector, x: Vector, width: int) -> float:
    log_jacobian = 0.0
    for i in range(x.size):
        if i % width:
            gap = math.exp(u[i])
            x[i] = _above(x[i - 1] + gap, x[i - 1])
            log_jacobian += u[i] if gap < np.inf else -np.inf
        else:
            x[i] = u[i]
    return log_jacobian


@inline
def _correlation(u: Vector, x: Vector, n: int) -> float:
    """Each entry takes a share tanh(u) of what is left of its row's unit length."""
    log_jacobian, k = 0.0, 0
    for i in range(n):
        log_left = 0.0
        for j in range(i):
            log_sech = math.log(2.0) - abs(u[k]) - math.log1p(math.exp(-2 * abs(u[k])))
            x[i * n + j] = math.tanh(u[k]) * math.exp(log_left) * _ALMOST_ONE
            x[j * n + i] = 0.0
            log_jacobian += 2 * log_sech + log_left
            log_left += log_sech
            k += 1
        x[i * n + i] = max(math.exp(log_left), _TINY)
    return log_jacobian


@inline
def constrain(domain: Domain, position: Vector, values: Vector) -> float:
    """Set the values, never onto a bound, and return the log Jacobian up to a constant: -inf if one overflows."""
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
                values[at + i], part = _bounded(position[source + i], domain.low[at + i], domain.high[at + i])
                log_jacobian += part
        elif kind == PERIODIC:
            for i in range(count):
                values[at + i] = wrap(position[source + i], domain.low[at + i], domain.high[at + i])
        elif kind == SIMPLEX:
            log_jacobian += _simplex(position[_position_slice(segment)], values[value_slice(segment)], segment.width)
        elif kind == ORDERED:
            log_jacobian += _ordered(position[_position_slice(segment)], values[value_slice(segment)], segment.width)
        elif kind == CORRELATION:
            log_jacobian += _correlation(
                position[_position_slice(segment)], values[value_slice(segment)], segment.width
            )
    return log_jacobian


@inline
def _pull_bounded(x: float, low: float, high: float, gradient: float) -> float:
    over, under = x - low, high - x
    if over < np.inf and under < np.inf:
        return (gradient * over * under + under - over) / (high - low)
    if over < np.inf:
        return gradient * over + 1
    if under < np.inf:
        return 1 - gradient * under
    return gradient


@inline
def _pull_simplex(x: Vector, width: int, gradient: Vector, out: Vector) -> None:
    for row in range(x.size // width):
        stick, later = 0.0, 0.0
        for k in range(width - 1, -1, -1):
            part = x[row * width + k]
            own = gradient[row * width + k] * part + 1
            if k < width - 1:
                out[row * (width - 1) + k] = (own * stick - later * part) / (stick + part)
            stick += part
            later += own


@inline
def _pull_ordered(u: Vector, width: int, gradient: Vector, out: Vector) -> None:
    later = 0.0
    for i in range(u.size - 1, -1, -1):
        later += gradient[i]
        if i % width:
            out[i] = later * math.exp(u[i]) + 1
        else:
            out[i], later = later, 0.0


@inline
def _pull_correlation(x: Vector, n: int, gradient: Vector, out: Vector) -> None:
    for i in range(n):
        left, later = x[i * n + i], gradient[i * n + i] * x[i * n + i]
        for j in range(i - 1, -1, -1):
            entry = x[i * n + j]
            before = math.hypot(left, entry)
            out[i * (i - 1) // 2 + j] = (gradient[i * n + j] * left * left - entry * (later + 2)) / before
            left, later = before, later + gradient[i * n + j] * entry + 1


@inline
def pull_back(domain: Domain, position: Vector, values: Vector, gradient: Vector, out: Vector) -> None:
    """Turn a gradient in the values into one in the position, and add that of the log Jacobian."""
    for k in range(len(domain.segments)):
        segment = domain.segments[k]
        kind, natural, free = segment.kind, value_slice(segment), _position_slice(segment)
        at, to, count = _unsigned_places(segment)
        if kind == REAL or kind == PERIODIC:  # noqa: SIM109 (Numba would loop over a tuple)
            for i in range(count):
                out[to + i] = gradient[at + i]
        elif kind == BOUNDED:
            for i in range(count):
                out[to + i] = _pull_bounded(values[at + i], domain.low[at + i], domain.high[at + i], gradient[at + i])
        elif kind == SIMPLEX:
            _pull_simplex(values[natural], segment.width, gradient[natural], out[free])
        elif kind == ORDERED:
            _pull_ordered(position[free], segment.width, gradient[natural], out[free])
        elif kind == CORRELATION:
            _pull_correlation(values[natural], segment.width, gradient[natural], out[free])


@Transform.runs
@kernel
def unconstrain(transform: Transform) -> None:
    domain = transform.domain
    for k in range(len(domain.segments)):
        segment = domain.segments[k]
        kind, natural, free, width = segment.kind, value_slice(segment), _position_slice(segment), segment.width
        x, u, low, high = transform.values[natural], transform.position[free], domain.low[natural], domain.high[natural]
        rest = 0.0  # What the later entries of a simplex, or of a row of a factor, add up to.
        for i in range(x.size - 1, -1, -1):
            row, column = i // width, i % width
            if kind == SIMPLEX:
                if column < width - 1:
                    u[i - row] = math.log(x[i]) - math.log(rest) + math.log(width - 1 - column)
                rest = rest + x[i] if column else 0.0
            elif kind == CORRELATION:
                if column < row:
                    u[row * (row - 1) // 2 + column] = math.asinh(x[i] / rest)
                rest = math.hypot(rest, x[i]) if column else 0.0
            elif kind == ORDERED and column:
                u[i] = math.log(x[i] - x[i - 1])
            elif kind == BOUNDED and (low[i] > -np.inf or high[i] < np.inf):
                over = math.log(x[i] - low[i]) if low[i] > -np.inf else 0.0
                under = math.log(high[i] - x[i]) if high[i] < np.inf else 0.0
                u[i] = over - under if low[i] > -np.inf else under
            elif kind != INTEGER:
                u[i] = x[i]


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
        kind, natural, width = segment.kind, value_slice(segment), segment.width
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
        if kind in (SIMPLEX, ORDERED, CORRELATION):
            for row in range(x.size // width):
                total = 0.0
                for column in range(width):
                    entry = x[row * width + column]
                    total += entry * entry if kind == CORRELATION else entry
                    if kind == ORDERED and column:
                        inside &= entry > x[row * width + column - 1]
                    elif kind == CORRELATION and column >= row:
                        inside &= entry > 0 if column == row else entry == 0
                inside &= kind == ORDERED or abs(total - 1) < _TOLERANCE
    return inside
