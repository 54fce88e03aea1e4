"""Random places from which to climb: from the prior, over many scales, and around the peaks that are known."""

import math

import numpy as np

from mcmc_kernels.jit import inline, subroutine
from mcmc_kernels.random.stream import Stream, below, next_bits, normal, open_uniform, uniform
from mcmc_kernels.struct import Indices, Matrix, Struct, Vector

LINEAR, LOGARITHMIC, CIRCULAR, WHOLE = range(4)  # The kinds of coordinate.
NEAR, PRIOR, WIDE, REDRAWN, AROUND, MIRRORED = range(6)  # The last three need a peak.

_LOG_10 = math.log(10)


class Scatter(Struct):
    stream: Stream
    kinds: Indices
    owners: Indices  # The parameter that each coordinate belongs to.
    low: Vector  # The range of each circular or whole coordinate.
    high: Vector
    prior_rows: Indices  # Each coordinate's row of quantiles, or -1.
    quantiles: Matrix
    decades: float  # How far wide draws reach, on either side of 1.


@inline
def _near(scatter: Scatter, i: int, spread: float, offset: float) -> float:
    """`offset` is of the order of 1."""
    kind, low, high = scatter.kinds[i], scatter.low[i], scatter.high[i]
    if kind == LINEAR:
        return spread * offset
    if kind == LOGARITHMIC:
        return math.log(spread) + offset
    if kind == CIRCULAR or high - low < 10 * spread:
        return low + (high - low) * uniform(scatter.stream)
    whole = min(max(0.0, low), high) + 5 * spread * offset
    return 2 * low - whole if whole < low else 2 * high - whole if whole > high else whole


@inline
def _from_prior(scatter: Scatter, i: int) -> float:
    """With no prior, a Cauchy variate or a logistic one, which is uniform between two bounds, or a multiple."""
    row, share = scatter.prior_rows[i], open_uniform(scatter.stream)
    if row < 0 and scatter.kinds[i] == LINEAR:
        return (1 + 9 * below(scatter.stream, 2)) * math.tan(math.pi * (share - 0.5))
    if row < 0:
        width = scatter.high[i] - scatter.low[i]
        spread = width if scatter.kinds[i] == WHOLE and width < 1e15 else 1.0
        return _near(scatter, i, spread, (1 + below(scatter.stream, 2)) * math.log(share / (1 - share)))
    place = share * (scatter.quantiles.shape[1] - 1)
    lower, upper = scatter.quantiles[row, int(place)], scatter.quantiles[row, int(place) + 1]
    return lower + (upper - lower) * (place - int(place))


@inline
def _magnitude(scatter: Scatter) -> float:
    """Most often above 1, since a draw near 1 already lies uphill of whatever is smaller."""
    return math.exp(
        _LOG_10 * scatter.decades * (uniform(scatter.stream) ** 2) * (1.0 if below(scatter.stream, 4) else -1.0)
    )


@subroutine
def draw(scatter: Scatter, source: int, peak: Vector, scales: Vector, out: Vector) -> None:
    stream, bits = scatter.stream, next_bits(scatter.stream)
    is_joint = uniform(stream) < 0.5  # Whether all the coordinates are treated alike.
    chosen, magnitude, reach = below(stream, out.size), _magnitude(scatter), math.exp(1 + 6 * uniform(stream) ** 2)
    shrinkage = 1.0 if is_joint else uniform(stream) ** 3  # For a density that falls off a cliff, as exp(b * age) does.
    for i in range(out.size):
        kind = scatter.kinds[i]
        if source == NEAR:
            out[i] = _near(scatter, i, 1.0, (4 * uniform(stream) - 2) * shrinkage)
        elif source == PRIOR or (source == WIDE and scatter.prior_rows[i] >= 0 and not is_joint):
            out[i] = _from_prior(scatter, i)
        elif source == WIDE:
            offset = abs(normal(stream)) if bits & np.uint64(1) and out.size > 1 else normal(stream)
            out[i] = _near(scatter, i, magnitude if is_joint else _magnitude(scatter), offset)
        elif source == MIRRORED:
            is_flipped = is_joint or (bits >> np.uint64(scatter.owners[i] % 64)) & np.uint64(1) != 0
            out[i] = -peak[i] if is_flipped and kind != LOGARITHMIC else peak[i]
        elif i != chosen and not (is_joint and (source == AROUND or uniform(stream) < 0.3)):
            out[i] = peak[i]
        elif source == REDRAWN:
            out[i] = _from_prior(scatter, i)
        else:
            out[i] = peak[i] + (min(reach * scales[i], 3.0) if kind == LOGARITHMIC else reach * scales[i]) * normal(
                stream
            )
        if kind == WHOLE:
            out[i] = np.rint(out[i])
