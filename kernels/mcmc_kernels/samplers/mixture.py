"""Independence proposals from a mixture of multivariate t distributions (Tierney 1994; Giordani and Kohn 2010).

Each component has two defensive parts (Hesterberg 1995), to go where the fit seldom would. Its twin is wider, with
heavy tails, but stretches all coordinates at once and so misses a long tail in one of them. Its arms each put one
coordinate far out, with the others where a normal would have them given that. All are cut off at the component's
reach, since a user's function may fail, or take very long, at absurd values.
"""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.random.continuous import gamma
from mcmc_kernels.random.stream import Stream, below, fill_normal, open_uniform, uniform
from mcmc_kernels.struct import Matrix, Struct, Vector
from mcmc_kernels.supports.intervals import bounded, bounded_coordinate
from mcmc_kernels.transforms import shortest_way

TWIN_SHARE, TWIN_FREEDOM, TWIN_WIDTH = 0.15, 4.0, 1.3
ARMS_SHARE, ARM_START = 0.1, 2.5  # Beyond so many sds, an arm's density falls as the inverse square.
SQUARED_REACH, SQUARED_REACH_A_COORDINATE = 200.0, 10.0  # In sds: the reach is 14 in one coordinate and 24 in forty.


class Frame(Struct):
    """The coordinates in which a mixture is laid out: offsets from an origin.

    One with a finite bound is on the natural scale, and a periodic one is cut half a period from the origin.
    """

    is_plain: bool = True  # Whether it has none of either.
    origin: Vector
    low: Vector
    high: Vector
    periods: Vector


class Mixture(Struct):
    """It has room for more components than the `count` that are in use."""

    frame: Frame
    count: int = 0
    dense: bool = False  # If not, only the diagonals of the factors are read.
    freedom: float = np.inf  # That of every component: a whole number, or inf for normal ones.
    weights: Vector
    heights: Vector  # The density of each at its centre, weight included, up to a common factor,
    twin_height: float = 0.0  # its twin's over that,
    arm_height: float = 0.0  # and the same for the factor of an arm's.
    centres: Matrix
    sds: Matrix  # The lengths of the rows of the factors.
    roots: Matrix  # For each component in turn, the rows of a lower factor of its scale matrix,
    inverse_roots: Matrix  # and of the inverse of that.
    offset: Vector  # Work space: a position in the frame,
    scores: Vector  # and the same from one component's centre, or in its units.


@inline
def _has_bound(frame: Frame, i: int) -> bool:
    return frame.low[i] > -np.inf or frame.high[i] < np.inf


@kernel
def _enter(frame: Frame, position: Vector, offset: Vector) -> float:
    """Set the offset from a position, and return the log Jacobian of that up to a constant."""
    log_jacobian = 0.0
    for i in range(offset.size):
        coordinate = position[i]
        if _has_bound(frame, i):
            coordinate, part = bounded(coordinate, frame.low[i], frame.high[i])
            log_jacobian += part
        offset[i] = shortest_way(coordinate - frame.origin[i], frame.periods[i])
    return log_jacobian


@kernel
def _leave(frame: Frame, offset: Vector, position: Vector) -> bool:
    """Set the position from an offset, unless that is beyond a bound or a cut."""
    for i in range(offset.size):
        if not (frame.low[i] < frame.origin[i] + offset[i] < frame.high[i] and abs(offset[i]) < frame.periods[i] / 2):
            return False
    for i in range(offset.size):
        position[i] = frame.origin[i] + offset[i]
        if _has_bound(frame, i):
            position[i] = bounded_coordinate(position[i], frame.low[i], frame.high[i])
    return True


@kernel
def enter_rows(frame: Frame, positions: Matrix, offsets: Matrix, log_jacobians: Vector) -> None:
    for row in range(len(positions)):
        log_jacobians[row] = _enter(frame, positions[row], offsets[row])


@inline
def _is_in_reach(squared_distance: float, size: int) -> bool:
    return squared_distance < SQUARED_REACH + SQUARED_REACH_A_COORDINATE * size


@inline
def _t_falloff(squared_distance: float, freedom: float, size: int) -> float:
    return (1 / math.sqrt(1 + squared_distance / freedom)) ** (int(freedom) + size)


@inline
def _falloff(mixture: Mixture, k: int, squared_distance: float) -> float:
    """The density of a component with its defensive parts at the offset, over the component's at its centre."""
    offset, centre, sds, size = mixture.offset, mixture.centres[k], mixture.sds[k], mixture.offset.size
    total = mixture.twin_height * _t_falloff(squared_distance / TWIN_WIDTH**2, TWIN_FREEDOM, size)
    for i in range(size):
        if abs(offset[i] - centre[i]) > ARM_START * sds[i]:
            square = ((offset[i] - centre[i]) / sds[i]) ** 2
            total += mixture.arm_height * math.exp(-0.5 * max(squared_distance - square, 0.0)) / square
    if mixture.freedom == np.inf:
        return total + math.exp(-0.5 * squared_distance)
    return total + _t_falloff(squared_distance, mixture.freedom, size)


@vector_kernel
def log_density_at(mixture: Mixture, position: Vector) -> float:
    """Up to a constant."""
    offset, centred, inverse_roots, size = mixture.offset, mixture.scores, mixture.inverse_roots, position.size
    log_jacobian, total = _enter(mixture.frame, position, offset), 0.0
    for k in range(mixture.count):
        for i in range(size):
            centred[i] = offset[i] - mixture.centres[k, i]
        squares = 0.0
        if mixture.dense:
            for i in range(size):
                score = 0.0
                for j in range(i + 1):
                    score += inverse_roots[k * size + i, j] * centred[j]
                squares += score * score
        else:
            for i in range(size):
                squares += (inverse_roots[k * size + i, i] * centred[i]) ** 2
        if _is_in_reach(squares, size):
            total += mixture.heights[k] * _falloff(mixture, k, squares)
    return math.log(total) + log_jacobian if total > 0 else -np.inf


@kernel
def log_densities_at(mixture: Mixture, positions: Matrix, out: Vector) -> None:
    for row in range(len(positions)):
        out[row] = log_density_at(mixture, positions[row])


@inline
def _pick_component(stream: Stream, mixture: Mixture) -> int:
    left = uniform(stream) if mixture.count > 1 else 0.0
    for k in range(mixture.count - 1):
        left -= mixture.weights[k]
        if left < 0:
            return k
    return mixture.count - 1


@inline
def _draw_scores(stream: Stream, mixture: Mixture, k: int) -> None:
    """From a component or one of its defensive parts, in the component's units."""
    scores, size, part = mixture.scores, mixture.scores.size, uniform(stream)
    fill_normal(stream, scores)
    if part < ARMS_SHARE:
        i = below(stream, size)
        row, sd, present = mixture.roots[k * size + i], mixture.sds[k, i], 0.0
        for j in range(i + 1):
            present += row[j] / sd * scores[j]
        wanted = math.copysign(ARM_START / open_uniform(stream), present)
        for j in range(i + 1):
            scores[j] += (wanted - present) * (row[j] / sd)
        return
    freedom, stretch = (TWIN_FREEDOM, TWIN_WIDTH) if part < ARMS_SHARE + TWIN_SHARE else (mixture.freedom, 1.0)
    if freedom < np.inf:
        stretch *= math.sqrt(0.5 * freedom / gamma(stream, 0.5 * freedom))
        for i in range(size):
            scores[i] *= stretch


@vector_kernel
def draw(mixture: Mixture, stream: Stream, position: Vector) -> float:
    """Set the position to a draw, and return the log-density there.

    If the draw is out of reach or outside the frame, the position is left alone and the result is NaN.
    """
    offset, scores, roots, size = mixture.offset, mixture.scores, mixture.roots, position.size
    k = _pick_component(stream, mixture)
    _draw_scores(stream, mixture, k)
    centre, sds, squares = mixture.centres[k], mixture.sds[k], 0.0
    if mixture.dense:
        for i in range(size):
            move = 0.0
            for j in range(i + 1):
                move += roots[k * size + i, j] * scores[j]
            offset[i] = centre[i] + move
            squares += scores[i] * scores[i]
    else:
        for i in range(size):
            offset[i] = centre[i] + sds[i] * scores[i]
            squares += scores[i] * scores[i]
    if not _is_in_reach(squares, size):
        return np.nan
    if not mixture.frame.is_plain:
        return log_density_at(mixture, position) if _leave(mixture.frame, offset, position) else np.nan
    origin = mixture.frame.origin
    for i in range(size):
        position[i] = origin[i] + offset[i]
    if mixture.count > 1:
        return log_density_at(mixture, position)
    return math.log(mixture.heights[0] * _falloff(mixture, 0, squares))
