"""Independence proposals from a mixture of multivariate t distributions (Tierney 1994; Giordani and Kohn 2010)."""

import math

import numpy as np

from mcmc_kernels.jit import inline, vector_kernel
from mcmc_kernels.random.continuous import gamma
from mcmc_kernels.random.stream import Stream, fill_normal, uniform
from mcmc_kernels.struct import Matrix, Struct, Vector
from mcmc_kernels.target import Target
from mcmc_kernels.transforms import shortest_way


class Mixture(Struct):
    """The components' places and shapes. It has room for more than the `count` that are in use."""

    count: int = 0
    dense: bool = False  # If not, only the diagonals of the factors are read.
    periodic: bool  # Whether any coordinate is. Each is then cut half a period from the origin.
    origin: Vector
    weights: Vector
    log_heights: Vector  # The log of each weight over the determinant of its factor.
    centres: Matrix  # From the origin.
    roots: Matrix  # For each component in turn, the rows of a lower factor of its scale matrix,
    inverse_roots: Matrix  # and of the inverse of that.


class Independence(Struct):
    """A proposal that gives a mixture its tails."""

    mixture: Mixture
    freedom: float  # Of every component: inf for normal ones.
    width: float  # A factor on their size.
    log_density: float = 0.0  # The proposal's, up to a constant, at the chain's position,
    version_seen: int = -1  # as of this version of the point.
    trial_log_density: float = 0.0
    offset: Vector  # Work space: a position, from the origin,
    scores: Vector  # and the same from one component's centre, or in its units.


@inline
def _log_falloff(proposal: Independence, squared_distance: float) -> float:
    freedom = proposal.freedom
    if freedom == np.inf:
        return -0.5 * squared_distance
    return -0.5 * (freedom + proposal.scores.size) * math.log1p(squared_distance / freedom)


@vector_kernel
def _log_density_at_offset(proposal: Independence) -> float:
    mixture, offset, centred = proposal.mixture, proposal.offset, proposal.scores
    inverse_roots, size = mixture.inverse_roots, offset.size
    largest, total = -np.inf, 0.0
    for k in range(mixture.count):
        for i in range(size):
            centred[i] = offset[i] - mixture.centres[k, i]
        squares = 0.0
        for i in range(size):
            score = 0.0
            for j in range(0 if mixture.dense else i, i + 1):
                score += inverse_roots[k * size + i, j] * centred[j]
            squares += score * score
        log_term = mixture.log_heights[k] + _log_falloff(proposal, squares / proposal.width**2)
        if mixture.count == 1:
            return log_term
        if log_term > largest:
            largest, total = log_term, 1.0 + total * math.exp(largest - log_term)
        elif log_term > -np.inf:
            total += math.exp(log_term - largest)
    return largest + math.log(total)


@inline
def _catch_up(proposal: Independence, target: Target) -> None:
    origin, offset = proposal.mixture.origin, proposal.offset
    for i in range(offset.size):
        offset[i] = shortest_way(target.position[i] - origin[i], target.periods[i])
    proposal.log_density, proposal.version_seen = _log_density_at_offset(proposal), target.point.version


@inline
def _pick_component(stream: Stream, mixture: Mixture) -> int:
    left = uniform(stream) if mixture.count > 1 else 0.0
    for k in range(mixture.count - 1):
        left -= mixture.weights[k]
        if left < 0:
            return k
    return mixture.count - 1


@vector_kernel
def propose(proposal: Independence, target: Target) -> bool:
    """Set the trial position, and the proposal's log-density there and at the chain's position.

    If the draw lies beyond the cut in a periodic coordinate, it sets no trial and returns False: that is a rejection.
    """
    if proposal.version_seen != target.point.version:
        _catch_up(proposal, target)
    mixture, stream, offset, scores = proposal.mixture, target.point.stream, proposal.offset, proposal.scores
    k, size = _pick_component(stream, mixture), scores.size
    fill_normal(stream, scores)
    stretch = 1.0
    if proposal.freedom < np.inf:
        stretch = math.sqrt(0.5 * proposal.freedom / gamma(stream, 0.5 * proposal.freedom))
    roots, centre, factor, squares = mixture.roots, mixture.centres[k], stretch * proposal.width, 0.0
    if mixture.dense:
        for i in range(size):
            move = 0.0
            for j in range(i + 1):
                move += roots[k * size + i, j] * scores[j]
            offset[i] = centre[i] + factor * move
            squares += scores[i] * scores[i]
    else:
        for i in range(size):
            offset[i] = centre[i] + factor * roots[k * size + i, i] * scores[i]
            squares += scores[i] * scores[i]
    if mixture.periodic:
        for i in range(size):
            if abs(offset[i]) >= target.periods[i] / 2:
                return False
    trial, origin = target.trial, mixture.origin
    for i in range(size):
        trial[i] = origin[i] + offset[i]
    if mixture.count == 1:
        proposal.trial_log_density = mixture.log_heights[0] + _log_falloff(proposal, squares * stretch**2)
    else:
        proposal.trial_log_density = _log_density_at_offset(proposal)
    return True


@inline
def follow(proposal: Independence, target: Target) -> None:
    """For when the chain has moved to the trial position."""
    proposal.log_density, proposal.version_seen = proposal.trial_log_density, target.point.version
